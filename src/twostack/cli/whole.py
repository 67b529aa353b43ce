"""Results by the batch rules, from all the rows at once."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

import twostack as ts
from twostack.batch.grid import Grid, parse_step, snapped
from twostack.batch.plan import Plan, make_plan
from twostack.cli import steps
from twostack.cli.asked import ALERT
from twostack.cli.axis import key_texts, length
from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.header import LINE
from twostack.cli.settings import Settings
from twostack.features.batch import Batch
from twostack.features.expressions import Expr
from twostack.features.nodes import Frame, Window
from twostack.features.tables import Table
from twostack.features.tiles import Tile
from twostack.query.options import Options
from twostack.window import NANOSECONDS, Duration, parse_duration


def answer_whole(rows: pl.DataFrame, layout: Layout, settings: Settings, at: pl.DataFrame | None) -> pl.DataFrame:
    """The labels and the results. An alert is judged in the order of time."""
    if settings.steps_in_time:
        results = _at_steps(rows, layout, settings)
    else:
        sparing = _sparing(layout, settings)
        found = sparing.features(layout.time).batch(rows, at=at, threads=settings.threads)
        results = (rows if at is None else at).select(*layout.labels, LINE).hstack(layout.named(found))
    if isinstance(settings.step, int):
        kept = ts.rolling(rows.with_row_index(), 1, on=layout.time, by=layout.keys or None, step=settings.step)
        results = results[kept.agg(row=("index", "last"))["row"]]
    if ALERT in results and layout.time:
        return results.sort(TIME, *[pl.lit(key_texts(results, layout))] * settings.steps_in_time, maintain_order=True)
    return results


def _sparing(layout: Layout, settings: Settings) -> Layout:
    """A window that is a result as it stands need not be computed for the rows that --step leaves out."""
    results = dict(layout.results)
    for name, (title, each) in layout.results.items() if settings.step else ():
        if isinstance(node := each.node, Window) and node.frame.by is None and not node.frame.is_across:
            results[name] = title, Expr(replace(node, frame=node.frame._replace(step=settings.step)), each.places)
    return layout._replace(results=results)


def _at_steps(rows: pl.DataFrame, layout: Layout, settings: Settings) -> pl.DataFrame:
    closed, longest = "left" if steps.is_open(layout) else "right", steps.longest(layout)
    keywords: Any = {"on": TIME, "step": settings.step, "closed": closed, "time_unit": layout.time_unit}
    spells = _spells(rows.select(TIME, *layout.keys).drop_nulls(TIME), layout, longest)
    at = ts.rolling(spells, "1ns", by=[*layout.keys, "spell"], **keywords).agg(count=("spell", "count"))
    at = at.select(TIME, *layout.keys).unique(maintain_order=True)
    if longest:
        layout = layout.adding(**{steps.INSIDE: steps.count(longest), steps.SO_FAR: steps.count(closed=closed)})
    results: pl.DataFrame = at.hstack(layout.named(_batch(rows, at, layout, settings)))
    if not longest:
        return results
    is_filled, so_far = pl.col(steps.INSIDE).fill_null(0) > 0, pl.col(steps.SO_FAR).fill_null(0)
    return results.filter((is_filled | is_filled.shift() | (so_far != so_far.shift(fill_value=0))).over(layout.keys))


def _spells(rows: pl.DataFrame, layout: Layout, longest: Frame | None) -> pl.DataFrame:
    """The rows in stretches, within which a key may be reported. Each gains a time by which it has surely stopped."""
    dtype, time = rows[TIME].dtype, pl.col(TIME).to_physical()
    end, starts = pl.lit(rows[TIME].to_physical().max()), pl.lit(False)
    if layout.keys:  # in the order that they first appear
        rows = rows.with_row_index("first").with_columns(pl.col("first").min().over(layout.keys)).sort("first", TIME)
        starts = pl.col("first").diff() != 0
    if longest:
        shift = parse_duration(longest.options().shift or "0s", "shift").nanoseconds
        unit = "D" if dtype == pl.Date else getattr(dtype, "time_unit", layout.time_unit or "ns")
        reach = (length(longest, layout) + abs(shift)) * 1.125 / NANOSECONDS[unit]  # a day may have 25 hours
        starts |= time.diff() > reach
        later = time + (reach if dtype.is_float() else min(math.ceil(reach), 2**62))
        end = pl.when(end - time > reach).then(later).otherwise(end)
    rows = rows.select(TIME, *layout.keys, spell=starts.fill_null(False).cum_sum())
    ends = rows.unique("spell", keep="last", maintain_order=True).with_columns(end.cast(dtype).alias(TIME))
    return pl.concat([rows, ends])


def _batch(rows: pl.DataFrame, at: pl.DataFrame, layout: Layout, settings: Settings) -> pl.DataFrame:
    """As `batch` with `at`, but planned as steps: days are the calendar's, and a row within rounding is on a step."""
    step: Any = parse_step(settings.step)
    is_by_days = at[TIME].dtype == pl.Datetime and (not isinstance(step, Duration) or step.unit)
    dates = at[TIME].dt.date().to_physical().to_numpy().astype(np.int64) if is_by_days else None

    def planner(options: Options, tile: Tile, wanted: Any) -> Plan:
        if tile.at is None or tile.at.times is None or wanted is not tile.at:
            return make_plan(options, tile.data, wanted)
        grid = Grid(tile.at, tile.at.times, np.empty(0, np.int64), step, None if dates is None else dates[tile.at_rows])
        return make_plan(options, snapped(options, tile.data, step), grid)

    lowered = layout.features(TIME).lowered
    table = Table(lowered, rows, at)
    return table.written(Batch(lowered.at, table, settings.threads, planner).results())  # type: ignore[no-any-return]

"""The first format of --state: a zip archive with a snapshot of a `Window` for each result.

The windows all had the same rows, and each kept a key's newest. So counted from a key's end, their rows line up.
`approx_nunique` kept only the cells of its sketch, of only some rows: each becomes a value that falls in that cell.
"""

import io
import json
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from twostack.cli.faults import Refusal
from twostack.cli.feed import Feed
from twostack.cli.layout import TIME, Layout
from twostack.cli.seen import Seen
from twostack.data.kinds import Categories
from twostack.features.serving import snapshot as of_set
from twostack.live import snapshot as of_window
from twostack.live.rules import Arguments, Rules
from twostack.structures import digest
from twostack.structures.hashing import SPELT
from twostack.structures.hyperloglog import stand_ins
from twostack.window import Span

_COUNT = pl.int_range(1, pl.len() + 1)
_FILLS = "fills"
"""A column that only a sketch's rows have: whether those that it left out must not count as missing."""


def restore(data: bytes, layout: Layout, feed: Feed, seen: Seen) -> None:
    """It cannot tell which rows it has seen, so it takes none from before its clock."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        about = json.loads(archive.read("twostack.json"))
        titles = [title for name, title in layout.titles.items() if name.startswith(("key", "result"))]
        if about["job"] != ", ".join(titles).lower():
            raise Refusal(f"it was saved for {about['job']}")
        windows = [_read(archive.read(name), layout, name) for name in layout.results if name.startswith("result")]
    feed.clock, tables = about["clock"], [table for _, table in windows if table.height]
    seen.floor = None if feed.clock is None else float(feed.clock)
    if not tables:
        return
    if any(_FILLS in table for table in tables):
        tables = _completed(_lined_up(tables), layout)
    rows = pl.concat(tables, how="diagonal_relaxed").group_by("key", "back").agg(pl.all().drop_nulls().first())
    rows = rows.with_columns(pl.lit(None).alias(name) for name in {*layout.fields, "place", "number"} - {*rows.columns})
    rows = rows.with_columns(
        pl.col(TIME).fill_null(pl.col(TIME).min() - 1) if feed.on else pl.lit(None).alias(TIME),
        skipped=((pl.col("place") + pl.col("back")).max() - pl.col("back").max()).over("key").fill_null(0),
    ).sort(TIME, "back", descending=[False, True])
    if feed.on:
        seen.ties = int((rows[TIME] == rows[TIME].max()).sum())
    if len(layout.keys) == 1:
        rows = rows.with_columns(key0="key")
    elif layout.keys:
        rows = rows.with_columns(pl.DataFrame(list(map(json.loads, rows["key"])), infer_schema_length=None))
    if feed.on and not any(isinstance(each.node.frame.size, Span) for _, each in layout.results.values()):  # type: ignore[attr-defined]
        rows = rows.with_columns(pl.col(TIME).cast(pl.Datetime("ns")))
    live = feed.features.live(lateness=None, max_ahead=None)
    live.extend(rows)
    old = max((saved for saved, _ in windows), key=lambda saved: saved.clock.now is not None)
    feed.live.restore(of_set.write(_continuing(of_set.read(live.snapshot()), old, rows)))


def _read(data: bytes, layout: Layout, name: str) -> tuple[of_window.Saved, pl.DataFrame]:
    """A window's snapshot, and its rows."""
    window: Any = layout.results[name][1].node
    own = window.frame.options()
    edges = own.size, own.min_periods, own.closed, own.skipna, layout.time_unit
    arguments = Arguments(window.aggregate, *edges, ..., "raise", ..., None, "two-stacks", False)
    try:
        saved = of_window.read(rules := Rules(arguments, bool(layout.keys)), data)
    except ValueError:
        saved = of_window.read(rules := Rules(replace(arguments, algorithm="daba"), bool(layout.keys)), data)
    history = saved.history
    columns = {
        "key": pl.Series(history.keys, strict=False).gather(np.arange(len(history.keys)).repeat(history.sizes)),
        "back": pl.Series(history.ends.repeat(history.sizes) - np.arange(len(history.positions))),
        "place" if rules.by_rows else TIME: pl.Series(history.positions),
    }
    for source, column, kind in zip(window.inputs, history.columns, saved.kinds, strict=False):
        values = pl.Series(column.to_list(), dtype=pl.Enum(list(kind.ranks)) if isinstance(kind, Categories) else None)
        if digest(window.aggregate):
            values = _stand_ins(values, window.aggregate.precision, kind)
            columns[_FILLS] = pl.repeat(not own.skipna, len(values), eager=True)
        columns[source.name] = values.to_physical() if values.dtype.is_decimal() else values
        if history.numbers is not None:
            columns["number"] = pl.Series(history.numbers).set(values.is_null(), None)
    return saved, pl.DataFrame(columns).with_columns(key="key" if layout.keys else 0)


def _stand_ins(cells: pl.Series, precision: int, kind: type) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    values = pl.Series(stand_ins(distinct.to_numpy(), precision))
    return cells.replace_strict(distinct, values if kind in (int, float) else SPELT + values.cast(pl.String))


def _lined_up(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """With `back` counted over all the rows that any window has, since a sketch leaves some out."""
    tie = pl.col("back").rank("ordinal").over("key", TIME)
    back = (pl.col("place").max() + 1 - pl.col("place")).over("key")
    by_rows = [table.with_columns(back=back) for table in tables if TIME not in table]
    if not (timed := [table.with_columns(tie=tie).drop("back") for table in tables if TIME in table]):
        return by_rows
    known = pl.concat([table.select("key", TIME, "tie") for table in timed], how="vertical_relaxed").unique()
    known = known.sort(TIME, "tie", descending=[True, False]).with_columns(back=_COUNT.over("key"))
    return by_rows + [table.join(known, ["key", TIME, "tie"], nulls_equal=True).drop("tie") for table in timed]


def _completed(tables: list[pl.DataFrame], layout: Layout) -> list[pl.DataFrame]:
    """With a row for each that a sketch left out. A value hides a stand-in, as a shorter window does a longer."""
    row = ["key", "back"]
    done = [table for table in tables if _FILLS not in table]
    sketches = sorted((table for table in tables if _FILLS in table), key=lambda table: table["back"].to_numpy().max())
    everything = pl.concat([table.select(row) for table in tables], how="vertical_relaxed")
    for number, table in enumerate(sketches):
        (name,), fills = {*table.columns} & {*layout.fields} - {TIME}, table[_FILLS][0]
        span = table if any(name in later for later in sketches[number + 1 :]) else everything
        every = span.group_by("key").agg(back=pl.int_range(1, pl.col("back").max() + 1)).explode("back")
        table = every.join(table, row, "left", nulls_equal=True).sort("back")
        if fills:  # a gap would void the window, and a copy of the next value changes nothing
            kept = pl.when(pl.col(_FILLS)).then(_COUNT - 1).forward_fill()
            table = table.with_columns(pl.col(name).gather(kept).over("key"))
        for other in [each for each in done if name in each]:
            table = table.join(other, row, "anti", nulls_equal=True)
        done.append(table)
    return done


def _continuing(saved: of_set.Saved, old: of_window.Saved, rows: pl.DataFrame) -> of_set.Saved:
    """The snapshot of a set that has had just these rows, as if it had had all those before them too."""
    held, clock = saved.rows, saved.clock
    rows = rows[held.numbers]
    held.skipped = {by: skipped + rows["skipped"].to_numpy() for by, skipped in held.skipped.items()}
    held.numbers = rows["number"].fill_null(0).cast(pl.Int64).to_numpy()
    clock.events, clock.zoned = old.clock.events, old.clock.zoned
    if old.clock.now is None:
        return saved
    held.whole_from = int(held.times[-1])
    return saved._replace(horizon=clock.now, axis=(saved.axis[0], old.rounding, saved.axis[2]))

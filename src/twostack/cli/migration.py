"""The first format of --state: a zip archive with a snapshot of a `Window` for each result.

The windows all had the same rows, and each kept a key's newest. So counted from a key's end, their rows line up.
`approx_nunique` kept only the cells of its sketch: each becomes a value that falls in that cell. Over a duration, it
left out rows that newer ones had made useless.
"""

import io
import json
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from twostack.cli.axis import length
from twostack.cli.faults import Refusal
from twostack.cli.feed import Feed
from twostack.cli.layout import TIME, Layout
from twostack.cli.seen import Seen
from twostack.data.kinds import Categories
from twostack.features.nodes import Window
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
        tables = _completed(_lined_up(tables, layout), layout)
    rows = pl.concat(tables, how="diagonal_relaxed").group_by("key", "back").agg(pl.all().drop_nulls().first())
    rows = rows.with_columns(pl.lit(None).alias(name) for name in {*layout.fields, "place", "number"} - {*rows.columns})
    windows_of = [each.node for _, each in layout.results.values() if isinstance(each.node, Window)]
    long_ago = pl.col(TIME).min() - 2 * max(length(window.frame, layout) for window in windows_of)
    times = pl.col(TIME).forward_fill().over("key").fill_null(long_ago)  # a window of rows kept none
    rows = rows.sort("back", descending=True)
    rows = rows.with_columns(
        times if feed.on else pl.lit(None).alias(TIME),
        skipped=((pl.col("place") + pl.col("back")).max() - pl.col("back").max()).over("key").fill_null(0),
    ).sort(TIME, "back", descending=[False, True])
    if feed.on:
        seen.ties = int((rows[TIME] == rows[TIME].max()).sum())
    if len(layout.keys) == 1:
        rows = rows.with_columns(key0="key")
    elif layout.keys:
        rows = rows.with_columns(pl.DataFrame(list(map(json.loads, rows["key"])), infer_schema_length=None))
    if feed.on and not any(isinstance(window.frame.size, Span) for window in windows_of):
        rows = rows.with_columns(pl.col(TIME).cast(pl.Datetime("ns")))
    live = feed.features.live(lateness=None, max_ahead=None)
    live.extend(rows)
    old = max((saved for saved, _ in windows), key=lambda saved: saved.clock.now is not None)
    feed.live.restore(of_set.write(_continuing(of_set.read(live.snapshot()), old, rows)))


def _read(data: bytes, layout: Layout, name: str) -> tuple[of_window.Saved, pl.DataFrame]:
    """A window's snapshot, and its rows."""
    window: Any = layout.results[name][1].node
    own = window.frame.options()
    arguments = Arguments(window.aggregate, own.size, own.min_periods, own.closed, own.skipna, layout.time_unit)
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
            columns["cell"] = values.cast(pl.Int64)
            values = _stand_ins(columns["cell"], window.aggregate.precision, kind)
            columns[_FILLS] = pl.repeat(not own.skipna, len(values), eager=True)
        columns[source.name] = values.to_physical() if values.dtype.is_decimal() else values
        if history.numbers is not None:
            columns["number"] = pl.Series(history.numbers).set(values.is_null(), None)
    return saved, pl.DataFrame(columns).with_columns(key="key" if layout.keys else 0)


def _stand_ins(cells: pl.Series, precision: int, kind: type) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    values = pl.Series(stand_ins(distinct.to_numpy(), precision))
    return cells.replace_strict(distinct, values if kind in (int, float) else SPELT + values.cast(pl.String))


def _lined_up(tables: list[pl.DataFrame], layout: Layout) -> list[pl.DataFrame]:
    """With each row as far `back` as all the windows together show that it must be, since a sketch leaves some out."""
    by_rows, timed = ([table for table in tables if (TIME in table) is has_times] for has_times in (False, True))
    if not timed:
        return by_rows
    for recent in (table for table in by_rows if _FILLS in table):
        name = _column_of(recent, layout)
        timed = [_behind(table, recent) if _FILLS in table and name in table else table for table in timed]
    ties = [table.group_by("key", TIME).agg(count=pl.len().cast(pl.Int64), last=pl.max("back")) for table in timed]
    times = pl.concat(ties, how="vertical_relaxed").group_by("key", TIME).max().sort(TIME, descending=True)
    so_far = pl.col("count").cum_sum()
    newer = ((pl.col("last") - so_far).cum_max().clip(0) + so_far).shift(fill_value=0).over("key")
    times = times.select("key", TIME, newer=newer)
    back = pl.max_horizontal("back", pl.col("newer") + pl.col("back").rank("ordinal").over("key", TIME))
    return by_rows + [table.join(times, ["key", TIME], nulls_equal=True).with_columns(back=back) for table in timed]


def _behind(sketch: pl.DataFrame, recent: pl.DataFrame) -> pl.DataFrame:
    """`recent` is a sketch of the last rows, with none left out. Each cell is where it has that, or else before it."""
    same, nth = ["key", "cell", "nth"], pl.col("back").rank("ordinal").over("key", "cell")
    sketch = sketch.with_columns(nth=nth).join(
        recent.select("key", "cell", nth=nth, least="back"), same, "left", nulls_equal=True
    )
    sketch = sketch.join(recent.group_by("key").agg(before=pl.max("back") + 1), "key", "left", nulls_equal=True)
    least = pl.max_horizontal("back", pl.coalesce("least", "before"))
    back = ((least - _COUNT).cum_max() + _COUNT).over("key")
    return sketch.sort("back").with_columns(back=back).drop("nth", "least", "before")


def _column_of(sketch: pl.DataFrame, layout: Layout) -> str:
    return next(name for name in layout.fields if name in sketch and name != TIME)


def _completed(tables: list[pl.DataFrame], layout: Layout) -> list[pl.DataFrame]:
    """With a row for each that a sketch left out. A value hides a stand-in, as a fuller sketch does another."""
    row = ["key", "back"]
    done = [table for table in tables if _FILLS not in table]
    sketches = [table for table in tables if _FILLS in table]
    sketches.sort(key=lambda table: (TIME in table, table["back"].max()))
    everything = pl.concat([table.select(row) for table in tables], how="vertical_relaxed")
    for number, table in enumerate(sketches):
        name, fills = _column_of(table, layout), table[_FILLS][0]
        span = table if any(name in later for later in sketches[number + 1 :]) else everything
        every = span.group_by("key").agg(back=pl.int_range(1, pl.col("back").max() + 1)).explode("back")
        table = every.join(table, row, "left", nulls_equal=True).sort("back")
        if fills:  # a gap would void the window, and a copy of the next value changes nothing
            kept = pl.when(pl.col(_FILLS)).then(_COUNT - 1).forward_fill()
            table = table.with_columns(pl.col(name).gather(kept).over("key"))
        for other in [each for each in done if name in each]:
            table = table.join(other, row, "anti", nulls_equal=True)
        done.append(table)
    return done + [table.select(*row, TIME) for table in sketches if TIME in table]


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

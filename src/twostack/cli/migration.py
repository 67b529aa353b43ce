"""The first format of --state: a zip archive with a snapshot of a `Window` for each result.

The windows all had the same rows, and each kept a key's newest. So counted from a key's end, their rows line up.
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
from twostack.window import Span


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
    title, result = layout.results[name]
    window: Any = result.node
    if digest(window.aggregate):
        raise Refusal(f"its format has only a digest of the values of {title}, which this release cannot go on from")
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
        columns[source.name] = values.to_physical() if values.dtype.is_decimal() else values
        if history.numbers is not None:
            columns["number"] = pl.Series(history.numbers).set(values.is_null(), None)
    return saved, pl.DataFrame(columns).with_columns(key="key" if layout.keys else 0)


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

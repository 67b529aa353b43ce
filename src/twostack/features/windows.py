"""The windows and lags of a tile. Each window is run as `rolling` runs it, and so has the same bits."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from twostack.aggregate import NUMBER, Aggregate, Mapped
from twostack.aggregates import AnyAggregate
from twostack.aggregates.adapting import ranking
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.order import Rank
from twostack.batch.arrange import Arrangement
from twostack.batch.grid import Kept, keep, scaled
from twostack.batch.plan import Plan, make_plan
from twostack.batch.run import run
from twostack.containers.codes import StandIn, stand_ins, written
from twostack.containers.source import Source, source_of
from twostack.data.column import Column, Indices, runs
from twostack.data.ticks import to_ticks
from twostack.errors import InvalidValueError
from twostack.features.nodes import Lag, Window
from twostack.features.ranks import ranks
from twostack.features.tiles import Tile
from twostack.features.values import Held, conformed, normal, taken
from twostack.query.graph import Aggregation
from twostack.query.options import Options
from twostack.window import is_integer

Planner = Callable[[Options, Tile, Arrangement | Kept | None], Plan]


def planned(options: Options, tile: Tile, wanted: Arrangement | Kept | None) -> Plan:
    return make_plan(options, tile.data, wanted)


def lagged(tile: Tile, lag: Lag, source: Source, options: Options) -> Source:
    """`options` are those of the set, with no window."""
    offsets, rows = tile.data.offsets, tile.data.rows
    if lag.at:
        assert tile.at
        plan = make_plan(Options(1, closed="left", time_unit=options.time_unit), tile.data, tile.at)
        places = np.full(tile.at.rows, -1)
        if count := plan.windows.results:
            ranges = plan.windows.ranges(0, count)
            found = ranges.end - min(lag.rows, rows + 1)
            places[:count] = np.where(found >= offsets[:-1].repeat(np.diff(tile.at.offsets)), found, -1)
        return taken(source, np.maximum(places, 0), places < 0)
    back = min(lag.rows, rows)
    firsts = np.append(runs(offsets[:-1], np.minimum(np.diff(offsets), back)), np.arange(offsets[-1], rows))
    if isinstance(source, Held) and (values := source.column.values).dtype.kind == "f":
        moved = np.empty_like(values)
        moved[back:], moved[firsts] = values[: rows - back], np.nan
        return Held(Column(moved))
    missing = np.zeros(rows, bool)
    missing[firsts] = True
    return taken(source, np.maximum(np.arange(-back, rows - back), 0), missing)


def aggregated(
    tile: Tile,
    windows: Sequence[Window],
    inputs: Sequence[Sequence[Source]],
    kinds: Sequence[type],
    options: Options,
    planner: Planner,
    numbers: Callable[[], Indices],
) -> list[Source]:
    """The values of windows of one frame, given each one's inputs and kind."""
    frame, data = windows[0].frame, tile.data
    places = None
    wanted: Arrangement | Kept | None = tile.at if windows[0].at else None
    if frame.is_across:
        ends = data.offsets[1:][(sizes := np.diff(data.offsets)) > 0] - 1
        wanted, places = Kept(ends, ends.searchsorted(data.offsets), ends, None), np.full(data.rows, -1)
        places[: data.offsets[-1]] = np.arange(len(ends)).repeat(sizes[sizes > 0])
    elif frame.step is not None:
        if not is_integer(frame.step):
            raise InvalidValueError("a step by time makes rows of its own: pass those times to batch() as at=")
        wanted, places = keep(data, frame.step), np.full(data.rows, -1)
        places[wanted.rows] = np.arange(len(wanted.rows))
    plan = planner(options, tile, wanted)
    if any(NUMBER in window.aggregate.tags for window in windows):
        plan.numbers = numbers()
    if places is None and plan.outputs != (wanted or data).rows:
        raise InvalidValueError(f"Bounds must give a window for each of the {data.rows} rows")

    found: dict[Window, Source] = {}
    query, asked, made = [], [], dict[Any, StandIn]()
    for window, sources, kind in zip(windows, inputs, kinds, strict=True):
        aggregate = window.aggregate
        if frame.is_across and type(aggregate) is Rank:
            aggregate.check((sources[0].column.kind,))
            found[window] = Held(ranks(sources[0].column, data.offsets, aggregate.pct, options))
            continue
        if window.at and isinstance(aggregate, EwmSumNow):
            found[window] = Held(_faded(aggregate, sources[0].column, plan, tile, options))
            continue
        columns = stand_ins(aggregate, sources, options.jit, made)
        if isinstance(aggregate, Mapped):
            aggregate = ranking(aggregate, [source.categories for source in sources])
        query.append(Aggregation(aggregate, [each.column for each in columns], options, kind is not float))
        asked.append((window, sources[0], columns[0], kind))
    for (window, source, stand_in, kind), results in zip(asked, run(plan, query) if query else (), strict=True):
        if stand_in.times or (window.aggregate.picks and stand_in.rows is not None):
            value = normal(source_of(written(results, window.aggregate, source, stand_in), source.argument))
        else:
            value = Held(conformed(results, kind))
        found[window] = value if places is None else taken(value, np.maximum(places, 0), places < 0)
    return [found[window] for window in windows]


_NEWEST_TIME: AnyAggregate = Aggregate(
    lambda: None, lambda row: row[1], lambda a, b: a if b is None else b, returns=int, timed=True
)


def _faded(total: EwmSumNow, column: Column, plan: Plan, tile: Tile, options: Options) -> Column:
    """A sum by time, as of each row of `at` rather than of its newest value."""
    assert tile.at and tile.at.times
    sums, then = run(plan, [Aggregation(each, [column], options) for each in (total.inner, _NEWEST_TIME)])
    now, rows = scaled(*to_ticks(tile.at.times, options.time_unit, "at")), np.flatnonzero(~np.isnan(sums.values))
    sums.values[rows] = list(
        map(total.inner.later, sums.values[rows].tolist(), (now[rows] - then.values[rows]).tolist())
    )
    return Column(sums.values)

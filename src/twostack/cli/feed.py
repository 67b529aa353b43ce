"""Results from live windows, a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

import twostack as ts
from twostack.aggregates.order import MostCommon
from twostack.cli.faults import BadRow, worded
from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.header import LINE
from twostack.cli.settings import Settings
from twostack.containers.eager import flattened
from twostack.containers.source import source_of
from twostack.data.ticks import to_ticks

_NEWEST = "newest"


class OutOfOrder(Exception):
    """A file's rows must be sorted before the batch rules can apply."""


class Feed:
    """One window for each result. Unless it is `live`, it stands in for a batch, and takes rows in order only."""

    def __init__(self, layout: Layout, settings: Settings, *, live: bool) -> None:
        self._layout, self._live, self._resumed, self._dropped_before = layout, live, False, 0
        self.clock: Any = None
        """The newest time so far, in nanoseconds unless times are numbers."""
        kind: Any = ts.KeyedWindow if layout.keys else ts.Window
        timed = [name for name, each in layout.query.items() if not isinstance(each.window.size, int)]
        self._judge = next(iter(timed), "result0")
        """The window that goes first, and judges the times for all. None judges a file's."""
        first = layout.query[self._judge].window.size if timed else None
        shared = settings.given("time_unit", "jit")
        rules = ({"lateness": first} if first and len(layout.windows) > 1 else {}) | settings.live_rules | shared
        trusting = {"max_ahead": None} | rules
        self.windows: dict[str, Any] = {}
        for name, (aggregate, _, window, _) in layout.query.items():
            own = {each: getattr(window, each) for each in ("size", "min_periods", "closed", "skipna", "resolution")}
            own |= rules if live and name == self._judge else trusting if name in timed or not timed else shared
            self.windows[name] = kind(aggregate, **own)
        if live and first:  # the time that a result belongs to, by the windows' own rules
            self.windows[_NEWEST] = kind("max", first, **trusting, **settings.given("resolution"))

    @property
    def job(self) -> str:
        """What a snapshot does not know about itself: its columns."""
        return ", ".join(self._layout.titles[name] for name in (*self._layout.keys, *self._layout.results)).lower()

    @property
    def dropped(self) -> int:
        return int(self.windows[self._judge].dropped - self._dropped_before)

    def resume_at(self, clock: Any) -> None:
        """Call this once the windows are restored."""
        self.clock, self._resumed = clock, clock is not None
        self._dropped_before = self.windows[self._judge].dropped

    def answer(self, rows: pl.DataFrame, refuse: Callable[[BadRow], None]) -> Iterator[pl.DataFrame]:
        """The labels and results. Where a row is refused, those above it are answered first."""
        try:
            yield self._extend(rows)
        except _Untimely as error:
            if rows.height == 1:
                refuse(BadRow(rows[LINE][0], worded(error)))
            else:
                yield from self.answer(rows[: rows.height // 2], refuse)
                yield from self.answer(rows[rows.height // 2 :], refuse)

    def _extend(self, rows: pl.DataFrame) -> pl.DataFrame:
        layout = self._layout
        known = rows[TIME].drop_nulls() if layout.time else pl.Series()
        self._admit(rows, known)
        keys = [_numbered(rows[layout.keys])] if layout.keys else []
        times = source_of(rows[TIME], "times").column if layout.time else None
        columns = {name: rows[name] for name in (*layout.labels, LINE)}
        for name in dict.fromkeys([self._judge, *layout.query]):
            try:
                results = self._results(name, rows, keys, times)
            except (ts.LateEventError, ts.InvalidValueError) as error:
                raise (_Untimely(error) if name == self._judge and self._live else error) from None
            columns |= results.struct.unnest().to_dict() if results.dtype == pl.Struct else {name: results}
        if _NEWEST in self.windows:
            columns[TIME] = self._newest(rows[TIME], keys, times)
        if len(known):
            newest = _position(known.top_k(1))
            self.clock, self._resumed = newest if self.clock is None else max(self.clock, newest), False
        return pl.DataFrame(columns)

    def _admit(self, rows: pl.DataFrame, times: pl.Series) -> None:
        starts_early = self.clock is not None and len(times) > 0 and _position(times) < self.clock
        if not self._live and (starts_early or not times.is_sorted()):
            raise OutOfOrder
        if self._resumed and starts_early:
            raise _Untimely(f"{times[0]} is before the clock saved in --state: give only new rows")

    def _results(self, name: str, rows: pl.DataFrame, keys: list[pl.Series], times: Any) -> pl.Series:
        aggregate, names, window, _ = self._layout.query[name]
        by_rows = isinstance(window.size, int)
        if self._layout.time and by_rows and rows[TIME].has_nulls():
            if aggregate.numbered and not self._live:
                raise OutOfOrder  # a window of rows would not count those that it is not given
            timed = rows[TIME].is_not_null()  # a row with no time is in no window
            results = self._results(name, rows.filter(timed), [each.filter(timed) for each in keys], None)
            return results.gather((timed.cum_sum().cast(pl.Int64) - 1).set(~timed, None))
        values = tuple(rows[each] for each in names) if len(names) > 1 else rows[names[0]]
        results = self.windows[name].extend(*keys, values, None if by_rows else times, masked=True)
        if isinstance(results, tuple):
            return pl.DataFrame({column: _series(each, None) for column, each in flattened(name, results)}).to_struct()
        if isinstance(aggregate, MostCommon):
            return pl.Series(MostCommon.records(results.tolist()))
        return _series(results, rows[names[0]].dtype if aggregate.picks else None)

    def _newest(self, times: pl.Series, keys: list[pl.Series], converted: Any) -> pl.Series:
        """Each row's own time, or its key's newest if the row is late."""
        axis = times.dt.epoch("ns") if times.dtype.is_temporal() else times
        newest = _series(self.windows[_NEWEST].extend(*keys, axis, converted, masked=True), axis.dtype)
        if not (late := (newest > axis).fill_null(False)).any():
            return times
        if times.dtype.is_temporal():
            newest = newest.cast(pl.Datetime("ns")).cast(times.dtype)
        return newest.zip_with(late, times)


class _Untimely(Exception):
    """The first window refused a block, which leaves all of them as they were."""


def _position(times: pl.Series) -> Any:
    """The first of them, as `Feed.clock` holds it."""
    if not times.dtype.is_temporal():
        return times[0]
    ticks, tick = to_ticks(source_of(times[:1], "times").column, None, "times")
    return int(ticks[0]) * tick


def _numbered(keys: pl.DataFrame) -> pl.Series:
    """One value for each row's keys. Text is numbered here, once for all the windows."""
    key = keys.to_series() if keys.width == 1 else keys.to_struct().struct.json_encode()
    return key.cast(pl.Categorical(pl.Categories.random())) if key.dtype == pl.String else key


def _series(results: Any, dtype: pl.DataType | None) -> pl.Series:
    """A masked array as a column; of this type, if the results are among the input's values."""
    values, missing = results.data, np.ma.getmaskarray(results)
    if values.dtype == object:
        items = [list(item) if isinstance(item, tuple) else item for item in results.tolist()]
        series = pl.Series(items, strict=False)
    else:
        series = pl.Series(values.astype("M8[ms]") if values.dtype == "M8[s]" else values)
        series = series.set(pl.Series(missing), None) if missing.any() else series
    return series if dtype is None or series.dtype.is_float() else series.cast(dtype)

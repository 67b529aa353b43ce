"""Results from live windows, a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

import twostack as ts
from twostack.aggregates.order import MostCommon
from twostack.cli.faults import BadRow, worded
from twostack.cli.layout import TIME, Layout, Measure
from twostack.cli.options import Options
from twostack.cli.reading.table import LINE
from twostack.window import NANOSECONDS

_NEWEST = "newest"


class OutOfOrder(Exception):
    """A file's rows must be sorted before the batch rules can apply."""


class Stream:
    """One window for each result. Unless it is `live`, it stands in for a batch, and takes rows in order only."""

    def __init__(self, layout: Layout, options: Options, *, live: bool) -> None:
        self._layout, self._live = layout, live
        timed = any(size.needs_time for size in options.sizes)
        self._resumed = False
        self._dropped_before = 0
        self.clock: Any = None
        """The newest time so far, in nanoseconds unless times are numbers."""

        kind = ts.KeyedWindow if layout.keys else ts.Window
        first = next((size for size in options.sizes if size.needs_time), options.sizes[0])
        rules: dict[str, Any] = ({"lateness": first.value} if timed and len(options.sizes) > 1 else {}) | options.live
        # The first window judges the times for all, and none judges a file's.
        trusting: dict[str, Any] = {"max_ahead": None} | rules
        self.windows: dict[str, Any] = {
            name: kind(
                measure.aggregate,
                measure.size.value,
                **options.shared,
                **rules if live and name == "result0" else trusting,
            )
            for name, measure in layout.measures.items()
        }
        if live and timed:  # the time that a result belongs to, by the windows' own rules
            shared = {name: value for name, value in options.shared.items() if name in ("time_unit", "jit")}
            self.windows[_NEWEST] = kind("max", first.value, **shared, **trusting)

    @property
    def job(self) -> str:
        """What a snapshot does not know about itself: its columns."""
        return ", ".join(title for name, title in self._layout.titles.items() if name != TIME).lower()

    @property
    def dropped(self) -> int:
        return int(self.windows["result0"].dropped - self._dropped_before)

    def resume_at(self, clock: Any) -> None:
        """Call this once the windows are restored."""
        self.clock, self._resumed = clock, clock is not None
        self._dropped_before = self.windows["result0"].dropped

    def answer(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The labels and results. Where a row is refused, those above it are answered first."""
        try:
            yield self._extend(rows)
        except _Untimely as error:
            if rows.height == 1:
                raise BadRow(rows[LINE][0], worded(error)) from None
            yield from self.answer(rows[: rows.height // 2])
            yield from self.answer(rows[rows.height // 2 :])

    def _extend(self, rows: pl.DataFrame) -> pl.DataFrame:
        layout = self._layout
        times = rows[TIME].drop_nulls() if layout.time else pl.Series()
        self._admit(rows, times)
        keys = [_keys(rows[layout.keys])] if layout.keys else []
        columns = {name: rows[name] for name in (*layout.labels, LINE)}
        for name, measure in layout.measures.items():
            try:
                columns[name] = self._results(self.windows[name], measure, rows, keys)
            except (ts.LateEventError, ts.InvalidValueError) as error:
                raise (_Untimely(error) if name == "result0" and self._live else error) from None
        if _NEWEST in self.windows:
            columns[TIME] = self._newest(rows[TIME], keys)
        if len(times):
            newest = _position(times.top_k(1))
            self.clock, self._resumed = newest if self.clock is None else max(self.clock, newest), False
        return pl.DataFrame(columns)

    def _admit(self, rows: pl.DataFrame, times: pl.Series) -> None:
        starts_early = self.clock is not None and len(times) > 0 and _position(times) < self.clock
        if not self._live and (starts_early or not times.is_sorted()):
            raise OutOfOrder
        if self._resumed and starts_early:
            line = rows[LINE].filter(rows[TIME].is_not_null())[0]
            raise BadRow(line, f"{times[0]} is before the clock saved in --state: give only new rows")

    def _results(self, window: Any, measure: Measure, rows: pl.DataFrame, keys: list[pl.Series]) -> pl.Series:
        if self._layout.time and not measure.size.needs_time and rows[TIME].has_nulls():
            if measure.aggregate.numbered and not self._live:
                raise OutOfOrder  # a window of rows would not count those that it is not given
            timed = rows[TIME].is_not_null()  # a row with no time is in no window
            results = self._results(window, measure, rows.filter(timed), [each.filter(timed) for each in keys])
            return results.gather((timed.cum_sum().cast(pl.Int64) - 1).set(~timed, None))
        inputs = tuple(rows[name] for name in measure.inputs)
        times = rows[TIME] if measure.size.needs_time else None
        results = window.extend(*keys, inputs if len(inputs) > 1 else inputs[0], times, masked=True)
        if isinstance(measure.aggregate, MostCommon):
            return pl.Series(MostCommon.records(results.tolist()))
        return _series(results, inputs[0].dtype if measure.aggregate.picks else None)

    def _newest(self, times: pl.Series, keys: list[pl.Series]) -> pl.Series:
        """Each row's own time, or its key's newest if the row is late."""
        axis = times.dt.epoch("ns") if times.dtype.is_temporal() else times
        newest = _series(self.windows[_NEWEST].extend(*keys, axis, times, masked=True), axis.dtype)
        if not (late := (newest > axis).fill_null(False)).any():
            return times
        if times.dtype.is_temporal():
            newest = newest.cast(pl.Datetime("ns")).cast(times.dtype)
        return newest.zip_with(late, times)


class _Untimely(Exception):
    """The first window refused a block, which leaves all of them as they were."""


def _position(times: pl.Series) -> Any:
    """The first of them, as `Stream.clock` holds it."""
    if not times.dtype.is_temporal():
        return times[0]
    return times.to_physical()[0] * NANOSECONDS[getattr(times.dtype, "time_unit", "D")]


def _keys(keys: pl.DataFrame) -> pl.Series:
    """One value for each row's keys."""
    return keys.to_series() if keys.width == 1 else keys.to_struct().struct.json_encode()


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

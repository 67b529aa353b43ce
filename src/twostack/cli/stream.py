"""Results from live windows, a block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

import twostack as ts
from twostack.cli.faults import BadRow
from twostack.cli.layout import TIME, Layout
from twostack.cli.options import Options
from twostack.cli.reading.table import LINE

_NEWEST = "newest"


class OutOfOrder(Exception):
    """A file's rows must be sorted before the batch rules can apply."""


class Stream:
    """One window for each result. Unless it is `live`, it stands in for a batch, and takes rows in order only."""

    def __init__(self, layout: Layout, options: Options, *, live: bool) -> None:
        self._layout, self._live = layout, live
        self._timed = any(size.needs_time for size in options.sizes)
        self._sizes = {name: measure.size for name, measure in layout.measures.items()}
        self._resumed = False
        self._dropped_before = 0
        self.clock: Any = None
        """The newest time so far, in nanoseconds unless times are numbers."""

        kind = ts.KeyedWindow if layout.keys else ts.Window
        first = next((size for size in options.sizes if size.needs_time), options.sizes[0])
        rules = ({"lateness": first.value} if self._timed and len(options.sizes) > 1 else {}) | options.live
        self.windows: dict[str, Any] = {
            name: kind(measure.aggregate, measure.size.value, **options.shared, **rules)
            for name, measure in layout.measures.items()
        }
        if live and self._timed:  # the time that a result belongs to, by the windows' own rules
            shared = {name: value for name, value in options.shared.items() if name in ("time_unit", "jit")}
            self.windows[_NEWEST] = kind("max", first.value, **shared, **rules)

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
                raise BadRow(rows[LINE][0], str(error)) from None
            yield from self.answer(rows[: rows.height // 2])
            yield from self.answer(rows[rows.height // 2 :])

    def _extend(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._layout.time:
            return self._results(rows)
        timed = rows.filter(_axis(rows[TIME]).is_not_null())  # a row with no time is in no window
        axis = _axis(timed[TIME])
        starts_early = self.clock is not None and timed.height > 0 and axis[0] < self.clock
        if not self._live and (starts_early or not axis.is_sorted()):
            raise OutOfOrder
        if self._resumed and starts_early:
            raise BadRow(timed[LINE][0], f"{timed[TIME][0]} is before the clock saved in --state: give only new rows")
        results = self._results(timed)
        if timed.height:
            newest: Any = axis.max()
            self.clock = newest if self.clock is None else max(self.clock, newest)
            self._resumed = False
        if timed.height == rows.height:
            return results
        present = _axis(rows[TIME]).is_not_null()
        spread = results.select(pl.all().gather((present.cum_sum().cast(pl.Int64) - 1).set(~present, None)))
        return spread.with_columns(rows[key] for key in self._layout.keys)

    def _results(self, rows: pl.DataFrame) -> pl.DataFrame:
        layout = self._layout
        keys = [_keys(rows, layout.keys)] if layout.keys else []
        columns = {name: rows[name] for name in layout.labels}
        for name, measure in layout.measures.items():
            inputs = tuple(rows[each] for each in measure.inputs)
            times = rows[TIME] if measure.size.needs_time else None
            try:
                results = self.windows[name].extend(*keys, inputs if len(inputs) > 1 else inputs[0], times, masked=True)
            except (ts.LateEventError, ts.InvalidValueError) as error:
                raise (_Untimely(error) if name == "result0" and self._live else error) from None
            columns[name] = _series(results, inputs[0].dtype if measure.aggregate.picks else None)
        if _NEWEST in self.windows:
            axis = _axis(rows[TIME])
            newest = _series(self.windows[_NEWEST].extend(*keys, axis, rows[TIME], masked=True), axis.dtype)
            if (late := (newest > axis).fill_null(False)).any():
                columns[TIME] = _from_axis(newest, rows[TIME].dtype).zip_with(late, rows[TIME])
        return pl.DataFrame(columns)


class _Untimely(Exception):
    """The first window refused a block, which leaves all of them as they were."""


def _axis(times: pl.Series) -> pl.Series:
    if times.dtype in (pl.Date, pl.Datetime):
        return times.dt.epoch("ns")
    return times.fill_nan(None) if times.dtype.is_float() else times


def _from_axis(axis: pl.Series, dtype: pl.DataType) -> pl.Series:
    return axis.cast(pl.Datetime("ns")).cast(dtype) if dtype in (pl.Date, pl.Datetime) else axis


def _keys(rows: pl.DataFrame, names: list[str]) -> list[Any]:
    columns = [rows[name].to_list() for name in names]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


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

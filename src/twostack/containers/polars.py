"""Polars' columns and tables."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from twostack.aggregate import counts_as_records
from twostack.aggregates import AnyAggregate
from twostack.batch.keys import group_values
from twostack.batch.sorting import Groups
from twostack.containers.call import Call
from twostack.containers.eager import Eager, Named
from twostack.containers.methods import Rolling
from twostack.containers.source import Source, not_a_column
from twostack.data.column import Array, Column, Flags, Indices, from_objects, from_strings, zone_name, zone_of
from twostack.errors import InvalidTypeError, InvalidValueError

_INTEGERS = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_TIMES = {pl.Datetime, pl.Date, pl.Duration}
_DECLARED: dict[type | None, Any] = {
    str: pl.String,
    bytes: pl.Binary,
    tuple: pl.List(pl.Float64),
    list: pl.List(pl.Float64),
    date: pl.Date,
    datetime: pl.Datetime("us"),
    timedelta: pl.Duration("us"),
}
_STEADY_ZONES = {
    "-09:30": "Pacific/Marquesas",
    "+03:30": "Asia/Tehran",
    "+04:30": "Asia/Kabul",
    "+05:30": "Asia/Kolkata",
    "+05:45": "Asia/Kathmandu",
    "+06:30": "Asia/Yangon",
    "+08:45": "Australia/Eucla",
    "+09:30": "Australia/Darwin",
}
"""Polars has no zone for an offset that is not whole hours. These places keep such a one all the year."""
_SHORT = 20_000
"""Most methods of a Series plan a query, which takes as long as NumPy does over about this many rows."""


class PolarsSource(Source):
    __slots__ = ("_kind",)
    native: pl.Series

    def __init__(self, native: Any, argument: str) -> None:
        if not isinstance(native, pl.Series):
            raise not_a_column(native, argument)
        if hasattr(dtype := native.dtype, "ext_storage"):
            dtype = (native := native.ext.storage()).dtype
        self.native, self.argument, self._column, self._kind = native, argument, None, type(dtype)

    @property
    def is_number(self) -> bool:
        return self._kind.is_float() or self._kind.is_integer() or self._kind in (pl.Boolean, pl.Null)

    @property
    def is_numeric(self) -> bool:
        return super().is_numeric if self._kind is pl.Object else self.is_number or self._kind is pl.Decimal

    @property
    def is_time(self) -> bool:
        return self._kind in _TIMES

    def read(self) -> Column:
        native, kind = self.native, self._kind
        if kind in _TIMES:
            return Column(native.to_numpy(), None, zone_of(getattr(native.dtype, "time_zone", None)))
        if kind is pl.String:
            return from_strings(native.to_numpy(), self._nulls())
        if not (kind.is_float() or kind in _INTEGERS or kind is pl.Boolean):
            return from_objects(native.to_list())
        if not native.null_count():
            return Column(native.to_numpy())
        if kind.is_float():
            return Column((native if len(native) < _SHORT else native.fill_null(np.nan)).to_numpy())
        if kind in _INTEGERS and len(native) < _SHORT:
            missing = np.isnan(floats := native.to_numpy())
            if np.abs(floats := np.where(missing, 0, floats)).max() < 2**53:
                return Column(floats.astype(kind.__name__.lower()), missing)
        return Column(native.fill_null(strategy="zero").to_numpy(), self._nulls())

    def _nulls(self) -> Flags | None:
        return self.native.is_null().to_numpy() if self.native.null_count() else None

    def for_arithmetic(self) -> Column:
        if self._kind is not pl.Decimal:
            return super().for_arithmetic()
        return Column(self.native.cast(pl.String).cast(pl.Float64).to_numpy())  # a direct cast can misround

    def orders(self) -> Sequence[Sequence[Any]]:
        return [self.native.dtype.categories.to_list()] if isinstance(self.native.dtype, pl.Enum) else ()

    def absent(self) -> Flags | None:
        return super().absent() if self.is_number or self._kind is pl.Object else self._nulls()

    def groups(self, jit: bool) -> Groups:
        if self._kind is pl.String and len(self.native) > _SHORT and len(self.native[:1000].rle()) < 200:
            sizes, labels = self.native.rle().struct.unnest()  # a table that is sorted by its key has few runs
            codes, _ = source(_categorical(labels), self.argument).groups(jit)
            return group_values(Column(codes.repeat(sizes.to_numpy())), jit)
        if self._kind is pl.String:
            return source(_categorical(self.native), self.argument).groups(jit)
        if self._kind in (pl.Categorical, pl.Enum):
            return source(self.native.to_physical(), self.argument).groups(jit)
        if self.is_number or self.is_time or self._kind is pl.Object:
            return super().groups(jit)
        return source(self.native.rank("dense"), self.argument).groups(jit)

    def equals(self, text: str) -> Flags | None:
        return self.native.eq_missing(text).to_numpy() if self._kind is pl.String else None

    def sorting(self, rows: Indices) -> Indices:
        return super().sorting(rows) if self._kind is pl.Object else self.native.gather(rows).arg_sort().to_numpy()

    def take(self, rows: Indices, missing: Flags | None = None) -> pl.Series:
        return self.native.gather(_with_nulls(pl.Series(rows), missing))

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> pl.Series:
        if aggregate is not None and aggregate.lists_counts and self._kind is not pl.Object:
            pair = pl.Struct({"value": self.native.dtype, "count": pl.Int64})
            return pl.Series(self.native.name, counts_as_records(results.to_list()), pl.List(pair))
        series = to_series(results, self.native.name)
        if aggregate is not None and aggregate.picks:
            return series if type(series.dtype) is self._kind else series.cast(self.native.dtype)
        if aggregate is not None and results.values.dtype.kind == "O" and series.dtype in (pl.Null, pl.List(pl.Null)):
            return series.cast(self._declared(aggregate) or series.dtype)
        return series

    def _declared(self, aggregate: AnyAggregate) -> Any:
        """The type of results, when there are no values to tell it by."""
        if aggregate.lists_values and self._kind is not pl.Object:  # Polars has no lists of objects
            return pl.List(self.native.dtype)
        if aggregate.returns is datetime and self._kind is pl.Datetime:
            return self.native.dtype
        return _DECLARED.get(aggregate.returns)


def _categorical(strings: pl.Series) -> pl.Series:
    dtype = pl.Categorical(pl.Categories.random())  # the default categories are global, and would keep every string
    if len(strings) < 10 * _SHORT:
        return strings.cast(dtype)
    return strings.to_frame().lazy().cast(dtype).collect(engine="streaming").to_series()  # on every core


def _with_nulls(series: pl.Series, missing: Flags | None) -> pl.Series:
    if missing is None or not np.count_nonzero(missing):
        return series
    return series.zip_with(pl.Series("", ~missing), pl.Series("", [None], series.dtype))


def to_series(results: Column, name: str) -> pl.Series:
    values, missing = results.values, results.missing
    if values.dtype.kind == "f" and missing is not None and len(values) < _SHORT:
        series = pl.Series(name, values, nan_to_null=True)  # several times quicker than setting nulls
        if series.null_count() == np.count_nonzero(missing):
            return series
    if values.dtype.kind in "OUT":
        return _from_objects(name, results.to_list())
    if values.dtype.kind not in "mM" or values.dtype == "M8[D]":
        return _with_nulls(pl.Series(name, values), missing)
    values = values.astype(np.result_type(values.dtype, f"{values.dtype.kind}8[ms]"), copy=False)
    unit: Any = np.datetime_data(values.dtype)[0]
    if unit not in ("ms", "us", "ns"):
        raise InvalidTypeError(f"Polars has no times in {unit!r}: convert them to nanoseconds")
    dtype = pl.Duration(unit) if values.dtype.kind == "m" else pl.Datetime(unit, results.zone and "UTC")
    series = _with_nulls(pl.Series(name, values.view(np.int64)), results.absent()).cast(dtype)
    return series if results.zone is None else in_zone(series, zone_name(results.zone))


def in_zone(utc: pl.Series, zone: str) -> pl.Series:
    """They stay in UTC if no zone that Polars has would show the same clock."""
    if zone in _STEADY_ZONES:
        local = utc.dt.convert_time_zone(_STEADY_ZONES[zone])
        offsets = local.dt.base_utc_offset() + local.dt.dst_offset()
        return local if (offsets == datetime.strptime(zone, "%z").utcoffset()).all() else utc
    try:
        return utc.dt.convert_time_zone(zone)
    except pl.exceptions.ComputeError:
        return utc


def _from_objects(name: str, items: list[Any]) -> pl.Series:
    kinds = set(map(type, items)) - {type(None)}
    try:
        return pl.Series(name, [item and list(item) for item in items] if kinds == {tuple} else items)
    except (TypeError, pl.exceptions.PolarsError):
        return pl.Series(name, items, pl.Object)


source = PolarsSource


def own(source: Source) -> Source:
    """A column of any library as one of Polars'."""
    return source if isinstance(source, PolarsSource) else PolarsSource(to_series(source.column, ""), source.argument)


def single(expression: pl.Expr, argument: str) -> pl.Expr:
    if expression.meta.has_multiple_outputs():
        raise InvalidValueError(f"{argument} is {expression}, which may be several columns: give each on its own")
    return expression


def _evaluated(frame: pl.DataFrame, given: Any, argument: str) -> Any:
    if not isinstance(given, pl.Expr):
        return given
    try:
        return frame.select(single(given, argument)).to_series()
    except pl.exceptions.PolarsError as error:
        raise InvalidValueError(f"{argument} is {given}, which Polars cannot evaluate: {error}") from error


def _named(given: Any) -> Any:
    """`pl.col("a")` is the column "a", and so is left out of a table's results as its name would be."""
    if isinstance(given, list | tuple) and given and isinstance(given[0], str | pl.Expr):
        return list(map(_named, given))
    return given.meta.output_name() if isinstance(given, pl.Expr) and given.meta.is_column() else given


class PolarsRolling(Eager[Any, pl.DataFrame]):
    __slots__ = ()
    _has_tables = True

    def _aligned(self, given: Any, argument: str) -> Any:
        return _evaluated(self._data, given, argument) if self.is_table else given

    def table_of_floats(self, names: Sequence[str], block: Array, is_nullable: bool) -> pl.DataFrame | None:
        if (rows := block.shape[1]) >= _SHORT:
            return None
        flat = pl.Series(block.ravel(), nan_to_null=True)
        return self._as_table([(name, flat.slice(k * rows, rows)) for k, name in enumerate(names)])

    def _as_table(self, columns: Named) -> pl.DataFrame:
        series: list[pl.Series] = [column.alias(str(name)) for name, column in columns]
        return series[0].to_frame() if len(series) == 1 else pl.DataFrame(series)

    def _own(self, source: Source) -> Source:
        return own(source)


def rolling(data: Any, call: Call) -> Rolling[Any, Any]:
    if isinstance(data, pl.Series):
        return PolarsRolling(data, source(data, "data"), len(data), call)
    if isinstance(data, pl.Expr | pl.LazyFrame):
        from twostack.containers import lazy

        return lazy.rolling(data, call)
    if not isinstance(data, pl.DataFrame):
        raise not_a_column(data, "data")
    if not {str, NoneType}.issuperset(map(type, (call.on, call.by, call.tiebreak, call.at))):
        on, by, tiebreak = map(_named, (call.on, call.by, call.tiebreak))
        call = call._replace(on=on, by=by, tiebreak=tiebreak, at=_evaluated(data, call.at, "at"))
    return PolarsRolling(data, None, len(data), call)

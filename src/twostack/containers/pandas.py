"""pandas' columns and tables: plain, nullable and backed by Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from twostack.aggregates import AnyAggregate
from twostack.batch.sorting import Groups
from twostack.containers.call import Call
from twostack.containers.eager import Eager, Named, is_simple
from twostack.containers.numpy import ArrayRolling, to_column
from twostack.containers.source import Source, not_a_column
from twostack.data.column import Array, Column, Flags, Indices, from_strings
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidValueError

_NULLABLE = {"f": pd.arrays.FloatingArray, "i": pd.arrays.IntegerArray, "u": pd.arrays.IntegerArray}
_NULLABLE["b"] = pd.arrays.BooleanArray
_COLUMNS = pd.Series, pd.Index
_SLOW_TO_READ = "string", "date", "datetime", "decimal"
_SHORT = 20_000  # rows whose results take about as long as getting a column out of a table and into another


class PandasSource(Source):
    __slots__ = ("_dtype",)

    def __init__(self, native: Any, argument: str) -> None:
        if isinstance(dtype := native.dtype, np.dtype) and not dtype.isnative:  # pandas can do little with it
            native = native.astype(dtype := dtype.newbyteorder("="))
        super().__init__(native, argument)
        self._dtype = dtype

    @property
    def _holds_objects(self) -> bool:
        return type(self._dtype) is np.dtypes.ObjectDType

    @property
    def nullable(self) -> bool:
        return getattr(self._dtype, "na_value", None) is pd.NA

    @property
    def is_number(self) -> bool:
        if not self._holds_objects:
            return self._dtype.kind in "fiub"
        return infer_dtype(self.native) not in _SLOW_TO_READ and self.column.kind in NUMBERS

    @property
    def is_numeric(self) -> bool:
        if isinstance(self._dtype, pd.CategoricalDtype):
            labels = self._dtype.categories
            return len(labels) > 0 and source(labels, self.argument).is_numeric
        if self._holds_objects:
            return infer_dtype(self.native) not in ("string", "date", "datetime") and super().is_numeric
        return self._dtype.kind in "fiubc"

    @property
    def is_time(self) -> bool:
        return (self.column.values.dtype if self._holds_objects else self._dtype).kind in "mM"

    def read(self) -> Column:
        native, dtype = self.native, self._dtype
        if isinstance(dtype, np.dtype):
            return to_column(native.values, self.argument) if self._holds_objects else Column(native.values)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return Column(native.to_numpy(f"M8[{dtype.unit}]"), None, dtype.tz)
        if isinstance(dtype, pd.PeriodDtype):
            return Column(native.array.to_timestamp().to_numpy())
        if self.nullable and dtype.kind == "f":
            return Column(native.array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
        if self.nullable and dtype.kind in "iub":
            return Column(native.array.to_numpy(dtype.numpy_dtype, na_value=False), self._nulls())
        if isinstance(dtype, pd.StringDtype):
            return from_strings(native.to_numpy(object), self._nulls())
        return to_column(native.to_numpy(), self.argument)

    def _nulls(self) -> Flags | None:
        missing = np.asarray(self.native.array.isna())
        return missing if np.count_nonzero(missing) else None

    def orders(self) -> Sequence[Sequence[Any]]:
        is_ordered = isinstance(self._dtype, pd.CategoricalDtype) and self._dtype.ordered
        return [to_column(self._dtype.categories.to_numpy(), self.argument).to_list()] if is_ordered else ()

    def absent(self) -> Flags | None:
        return super().absent() if self.is_number else self._nulls()

    def groups(self, jit: bool) -> Groups:
        if self._dtype.kind in "fiubmM":
            return super().groups(jit)
        if isinstance(self._dtype, pd.CategoricalDtype):
            return Groups(np.add(self.native.array.codes, 1, dtype=np.int32), len(self._dtype.categories) + 1)
        codes, distinct = self.native.array.factorize()
        return Groups(codes + 1, len(distinct) + 1)

    def sorting(self, rows: Indices) -> Indices:
        values = self.native.array.take(rows)
        is_unordered = isinstance(self._dtype, pd.CategoricalDtype) and not self._dtype.ordered
        return (np.asarray(values) if is_unordered else values).argsort()

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        if self._holds_objects:
            return self.native.values[rows] if missing is None else np.where(missing, None, self.native.values[rows])
        return self.native.array.take(rows if missing is None else np.where(missing, -1, rows), allow_fill=True)

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        picked = aggregate is not None and aggregate.picks
        array = to_array(results)
        return pd.array(array, self._dtype, copy=False) if picked and (self.nullable or self.orders()) else array


def to_array(results: Column) -> Any:
    """Numbers are of a nullable type if they have flags."""
    values, missing = results.values, results.missing
    if missing is not None and values.dtype.kind in _NULLABLE:
        return _NULLABLE[values.dtype.kind](values, missing)
    if results.zone is not None:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(results.zone).array
    return values


def source(native: Any, argument: str) -> Source:
    if isinstance(native, pd.MultiIndex):
        native = native.to_flat_index()
    elif not isinstance(native, _COLUMNS):
        if not isinstance(native, pd.api.extensions.ExtensionArray):
            raise not_a_column(native, argument)
        native = pd.Series(native, copy=False)
    if isinstance(native.dtype, pd.ArrowDtype):
        from twostack.containers.pandas_arrow import ArrowBackedSource

        return ArrowBackedSource(native, argument)
    return PandasSource(native, argument)


class PandasRolling(Eager[Any, Any]):
    __slots__ = ()
    _has_tables = True

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        if self.is_table and not (others or named) and is_simple(aggregate) and self._is_matrix(aggregate):
            results = ArrayRolling(self._data.to_numpy(), self._call, self._schedule).agg(aggregate)
            return pd.DataFrame(results, self._index(), self._data.columns, copy=False)
        return super().agg(aggregate, *others, **named)

    def _is_matrix(self, aggregate: AnyAggregate) -> bool:
        """Whether it is short columns of floats with a number for each result, which are quicker as one array."""
        data, made = self._data, self._schedule
        if len(data) > _SHORT or data.shape[1] < 2 or self._call.masked or made.grid or None not in made.plans:
            return False
        is_numeric = aggregate.result_type((float,)) in NUMBERS
        return is_numeric and set(data.dtypes.tolist()) == {np.dtype(float)} and not self._placing_columns()

    def index_of(self, data: Any = None) -> Source | None:
        data = self._data if data is None else data
        index = data if isinstance(data, pd.Index) else getattr(data, "index", None)
        if isinstance(index, pd.MultiIndex):
            times = [k for k, level in enumerate(index.levels) if level.dtype.kind in "mM"]
            index = index.get_level_values(times[0]) if len(times) == 1 else None
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        return source(index, "the index") if isinstance(index, pd.Index) else None

    def _aligned(self, given: Any, argument: str) -> Any:
        index = getattr(self._data, "index", None)
        if index is None or not isinstance(given, pd.Series | pd.DataFrame) or given.index.equals(index):
            return given
        if len(given) == len(index) and given.index.is_unique and index.is_unique and index.isin(given.index).all():
            return given.reindex(index)
        raise InvalidValueError(
            f"{argument} has other index labels than the data: reindex it, or pass .to_numpy() to match by position"
        )

    def _index(self) -> Any:
        made, at, own = self._schedule, self._call.at, getattr(self._data, "index", None)
        if made.at is not None:
            if isinstance(at, pd.Series | pd.DataFrame | pd.Index):
                return at if isinstance(at, pd.Index) else at.index
            return pd.Index(to_array(made.at.column)) if made.on_index else None
        if made.grid is not None or own is None:
            return None
        if made.kept is not None:  # a slice keeps a range or a frequency
            return own.take(made.kept) if made.is_rearranged else own[:: self._call.step]
        return own if made.outputs == self._rows else None

    def _as_column(self, results: Any) -> Any:
        index = self._index()
        if self._schedule.grid is not None:  # a column has nowhere else to say which results these are
            (name, times), *keys = self._grid_columns()
            levels, names = [*(key for _, key in keys), times], [*(key for key, _ in keys), name]
            index = pd.MultiIndex.from_arrays(levels, names=names) if keys else self._time_index(times)
        return pd.Series(results, index, name=getattr(self._data, "name", None), copy=False)

    def _time_index(self, times: Any) -> Any:
        assert self._schedule.on is not None
        return pd.Index(times, name=self._schedule.on[1].name)

    def table_of_floats(self, names: Sequence[str], block: Array, is_nullable: bool) -> Any:
        columns = pd.Index(names, name=self._data.columns.name)
        return None if is_nullable else pd.DataFrame(block.T, self._index(), columns, copy=False)

    def _as_table(self, columns: Named) -> Any:
        made, index = self._schedule, self._index()
        if is_on_index := made.grid is not None and made.on is not None and made.on_index:
            index, columns = self._time_index(columns[0][1]), columns[1:]
        table = pd.DataFrame(dict(enumerate(column for _, column in columns)), index, copy=False)
        table.columns = pd.Index([name for name, _ in columns])
        if self.is_table and not is_on_index and table.columns.nlevels == self._data.columns.nlevels:
            table.columns.names = self._data.columns.names
        return table

    def _own(self, source: Source) -> Source:
        if isinstance(source.native, _COLUMNS):
            return source
        return PandasSource(pd.Series(to_array(source.column), copy=False), source.argument)


def rolling(data: Any, call: Call) -> PandasRolling:
    only = None if isinstance(data, pd.DataFrame) else source(data, "data")
    return PandasRolling(data, only, len(data), call)

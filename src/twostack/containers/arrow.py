"""PyArrow's arrays, tables and record batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from twostack.aggregate import counts_as_records
from twostack.aggregates import AnyAggregate
from twostack.batch.sorting import Groups
from twostack.containers.call import Call
from twostack.containers.eager import Eager, Named
from twostack.containers.source import Source, not_a_column
from twostack.data.column import Column, Flags, Indices, from_objects, from_strings, zone_name, zone_of
from twostack.errors import InvalidTypeError

_DECLARED: dict[type | None, str] = {str: "string", bytes: "binary"}
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # Arrow cannot take from views


def _is_number(kind: Any) -> bool:
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind))


def _is_time(kind: Any) -> bool:
    return bool(types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind))


def _stored(kind: Any) -> Any:
    """The type of a column's values under any dictionary, runs, views or extension."""
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _stored(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.bool_() if kind.extension_name == "arrow.bool8" else _stored(kind.storage_type)
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow cannot group these
        return pa.decimal128(kind.precision, kind.scale)
    return _VIEWS[kind] if types.is_string_view(kind) or types.is_binary_view(kind) else kind


def _decoded(array: Any) -> Any:
    """One chunk as the type that `_stored` gives. Each chunk of a dictionary may have values of its own."""
    kind = array.type
    if types.is_dictionary(kind):
        return _decoded(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return _decoded(array.values).take(array.run_ends.to_numpy().searchsorted(rows, "right"))
    return (_decoded(array.storage) if isinstance(kind, pa.BaseExtensionType) else array).cast(_stored(kind))


def _can_take_from(column: Any) -> bool:
    kind = getattr(column.type, "storage_type", column.type)
    if types.is_dictionary(column.type) and not kind.ordered:
        return not any(chunk.dictionary.null_count for chunk in _chunks(column))
    return not (types.is_run_end_encoded(kind) or types.is_string_view(kind) or types.is_binary_view(kind))


def _chunks(column: Any) -> list[Any]:
    return [column] if isinstance(column, pa.Array) else list(column.chunks)


class ArrowSource(Source):
    """Its `array` keeps any encoding that Arrow can take from, so that picked values keep their type."""

    __slots__ = ("_values", "array")

    def __init__(self, native: Any, argument: str) -> None:
        if not isinstance(native, pa.Array | pa.ChunkedArray):
            raise not_a_column(native, argument)
        super().__init__(native, argument)
        self._values: Any = None
        self.array = native
        if not _can_take_from(native):
            self.array = self.values if isinstance(native, pa.ChunkedArray) else self.values.chunk(0)

    @property
    def values(self) -> Any:
        """The column in chunks, and with no encoding."""
        if self._values is None:
            self._values = pa.chunked_array(list(map(_decoded, _chunks(self.array))), _stored(self.array.type))
        return self._values

    @property
    def is_number(self) -> bool:
        return _is_number(self.array.type)

    @property
    def is_numeric(self) -> bool:
        is_period = getattr(self.array.type, "extension_name", None) == "pandas.period"
        return not is_period and (_is_number(kind := _stored(self.array.type)) or types.is_decimal(kind))

    @property
    def is_time(self) -> bool:
        return _is_time(self.array.type)

    def read(self) -> Column:
        kind = _stored(self.array.type)
        if isinstance(self.array.type, pa.BaseExtensionType) and not (_is_number(kind) or _is_time(kind)):
            return from_objects(self.array.to_pylist())  # UUIDs, say, and not their bytes
        values = self.array if kind == self.array.type else self.values
        if _is_time(kind) or types.is_floating(kind) or (types.is_integer(kind) and not values.null_count):
            return Column(values.to_numpy(zero_copy_only=False), None, zone_of(getattr(kind, "tz", None)))
        if types.is_integer(kind) or types.is_boolean(kind):  # with nulls, they would come as floats or objects
            return Column(self.values.fill_null(pa.scalar(0).cast(kind)).to_numpy(), self._nulls())
        if types.is_string(kind) or types.is_large_string(kind):
            return from_strings(self.values.to_numpy(), self._nulls())
        return from_objects(self.values.to_pylist())

    def _nulls(self) -> Flags | None:
        return self.values.is_null().to_numpy() if self.values.null_count else None

    def for_arithmetic(self) -> Column:
        if not types.is_decimal(_stored(self.array.type)):
            return self.column
        return Column(self.values.cast(pa.string()).cast(pa.float64()).to_numpy())  # a direct cast misrounds

    def orders(self) -> Sequence[Sequence[Any]]:
        if not (types.is_dictionary(self.array.type) and self.array.type.ordered):
            return ()
        labels = [source(chunk.dictionary, self.argument).column.to_list() for chunk in _chunks(self.array)]
        return [[label for label in dict.fromkeys(each) if label is not None] for each in labels]

    def absent(self) -> Flags | None:
        return super().absent() if _is_number(self.values.type) else self._nulls()

    def groups(self, jit: bool) -> Groups:
        kind = _stored(self.array.type)
        if _is_number(kind) or _is_time(kind) or types.is_nested(kind) or not len(self.array):
            return super().groups(jit)
        coded = self.values.dictionary_encode(null_encoding="encode").combine_chunks()
        return Groups(coded.indices.to_numpy(), len(coded.dictionary) + 1)

    def sorting(self, rows: Indices) -> Indices:
        values = self.values.take(rows)
        if types.is_nested(values.type):
            return super().sorting(rows)
        if order := self.categories:
            return np.argsort([order.ranks[label] for label in source(values, self.argument).column.to_list()])
        return pc.sort_indices(values).to_numpy()  # type: ignore[no-any-return]

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        return self.array.take(pa.array(rows, mask=missing))

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        if aggregate is not None and aggregate.lists_counts:
            pair = pa.struct({"value": self.values.type, "count": pa.int64()})
            return pa.array(counts_as_records(results.to_list()), pa.list_(pair))
        array = to_array(results)
        if aggregate is not None and aggregate.picks and array.type != self.array.type:
            is_blank = array.null_count == len(array)  # then it may be of a type that Arrow cannot cast from
            return pa.nulls(len(array), self.array.type) if is_blank else array.cast(self.array.type)
        if aggregate is not None and types.is_null(array.type):  # there are no values to tell its type by
            declared = _DECLARED.get(aggregate.returns, "null")
            return array.cast(pa.list_(self.array.type) if aggregate.lists_values else declared)
        return array


def to_array(results: Column) -> Any:
    values, missing = results.values, results.missing
    if values.dtype.kind in "fiu" and missing is not None:  # Arrow's own way looks at the flags one at a time
        bits = np.packbits(missing, bitorder="little")
        buffers = [pa.py_buffer(np.invert(bits, out=bits)), pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    if values.dtype.kind in "mM" and values.dtype != "M8[D]":
        values = values.astype(np.result_type(values.dtype, f"{values.dtype.kind}8[s]"), copy=False)
    try:
        array = pa.array(results.to_list()) if values.dtype.kind in "OT" else pa.array(values, mask=missing)
    except pa.ArrowException as error:
        raise InvalidTypeError(f"Arrow cannot hold the results ({error}): convert them with .map(...)") from None
    return array if results.zone is None else array.cast(pa.timestamp(array.type.unit, zone_name(results.zone)))


source = ArrowSource


class ArrowRolling(Eager[Any, Any]):
    __slots__ = ()
    _has_tables = True

    def _as_column(self, results: Any) -> Any:
        is_chunked = isinstance(self._data, pa.ChunkedArray)
        return pa.chunked_array([results]) if is_chunked and isinstance(results, pa.Array) else results

    def _as_table(self, columns: Named) -> Any:
        make = pa.record_batch if isinstance(self._data, pa.RecordBatch) else pa.table
        return make([column for _, column in columns], names=[str(name) for name, _ in columns])

    def _own(self, source: Source) -> Source:
        return source if type(source) is ArrowSource else ArrowSource(to_array(source.column), source.argument)


def rolling(data: Any, call: Call) -> ArrowRolling:
    only = None if isinstance(data, pa.Table | pa.RecordBatch) else source(data, "data")
    return ArrowRolling(data, only, len(data), call)

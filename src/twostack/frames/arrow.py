"""PyArrow's arrays, tables and record batches."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from twostack.aggregates import AnyAggregate
from twostack.aggregates.sequences import Collect
from twostack.batch.sorting import Groups
from twostack.column import Column, Flags, Indices, zone_name
from twostack.errors import InvalidTypeError
from twostack.frames import typed
from twostack.frames.call import Call
from twostack.frames.eager import Eager
from twostack.frames.source import Source, not_a_column

_DECLARED: dict[type | None, str] = {str: "string", bytes: "binary"}
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # Arrow cannot take from views


class ArrowSource(Source):
    __slots__ = ()

    def __init__(self, native: Any, argument: str) -> None:
        if not isinstance(native, pa.Array | pa.ChunkedArray):
            raise not_a_column(native, argument)
        is_view = types.is_string_view(native.type) or types.is_binary_view(native.type)
        super().__init__(native.cast(_VIEWS[native.type]) if is_view else native, argument)

    @property
    def _chunked(self) -> Any:
        return pa.chunked_array([self.native]) if isinstance(self.native, pa.Array) else self.native

    @property
    def _is_plain(self) -> bool:
        return bool(types.is_floating(self.native.type) or types.is_integer(self.native.type))

    @property
    def is_number(self) -> bool:
        return bool(self._is_plain or types.is_boolean(self.native.type) or types.is_null(self.native.type))

    @property
    def is_time(self) -> bool:
        return any(is_kind(self.native.type) for is_kind in (types.is_timestamp, types.is_date, types.is_duration))

    def read(self) -> Column:
        native = self.native
        if self.is_time or (self._is_plain and (not native.null_count or types.is_floating(native.type))):
            return Column(native.to_numpy(zero_copy_only=False), None, typed.zone_of(getattr(native.type, "tz", None)))
        return typed.read(self._chunked)

    def decimals_as_floats(self) -> Source | None:
        if not types.is_decimal(self.native.type):
            return None
        return ArrowSource(self.native.cast(pa.string()).cast(pa.float64()), self.argument)  # a direct cast misrounds

    def absent(self) -> Flags | None:
        return super().absent() if self.is_number else typed.nulls(self._decoded())

    def _decoded(self) -> Any:
        """Each chunk of a dictionary may have values of its own, and repeats or nulls among them."""
        kind = self.native.type
        return self._chunked.cast(kind.value_type) if types.is_dictionary(kind) else self._chunked

    def groups(self, jit: bool) -> Groups:
        if self.is_number or self.is_time or types.is_nested(self.native.type):
            return super().groups(jit)
        coded = self._decoded().dictionary_encode(null_encoding="encode").combine_chunks()
        return Groups(coded.indices.to_numpy(), len(coded.dictionary) + 1)

    def sorting(self, rows: Indices) -> Indices:
        return pc.sort_indices(self._decoded().take(rows)).to_numpy()  # type: ignore[no-any-return]

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        return self.native.take(pa.array(rows, mask=missing))

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        array = to_array(results)
        if aggregate is not None and aggregate.picks and array.type != self.native.type:
            is_blank = array.null_count == len(array)  # then it may be of a type that Arrow cannot cast from
            return pa.nulls(len(array), self.native.type) if is_blank else array.cast(self.native.type)
        if aggregate is not None and types.is_null(array.type):  # there are no values to tell its type by
            is_collected = isinstance(aggregate, Collect)
            return array.cast(pa.list_(self.native.type) if is_collected else _DECLARED.get(aggregate.returns, "null"))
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

    def _as_table(self, columns: dict[Hashable, Any]) -> Any:
        make = pa.record_batch if isinstance(self._data, pa.RecordBatch) else pa.table
        return make({str(name): column for name, column in columns.items()})

    def _own(self, source: Source) -> Source:
        return source if isinstance(source, ArrowSource) else ArrowSource(to_array(source.column), source.argument)


def rolling(data: Any, call: Call) -> ArrowRolling:
    only = None if isinstance(data, pa.Table | pa.RecordBatch) else source(data, "data")
    return ArrowRolling(data, only, len(data), call)

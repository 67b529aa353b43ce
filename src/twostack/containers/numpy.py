"""Lists and NumPy arrays."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from twostack.aggregates import AnyAggregate
from twostack.batch.axes import AxisPlan
from twostack.batch.keys import group_objects
from twostack.batch.plan import Plan
from twostack.batch.sorting import Groups
from twostack.containers.call import Call
from twostack.containers.eager import Eager
from twostack.containers.schedule import Schedule
from twostack.containers.source import Source
from twostack.data.column import Array, Column, Flags, Indices, from_objects
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, InvalidValueError


def to_column(data: Any, argument: str) -> Column:
    """An array, or a list of values or of lists, with no copy where there need be none."""
    if isinstance(data, np.ndarray):
        column = _from_array(data)
    elif isinstance(data, str | bytes | Mapping | set | frozenset) or not isinstance(data, Iterable):
        raise InvalidTypeError(f"{argument} must be a list, an array, a column or a table, not a {type(data).__name__}")
    elif hasattr(data, "__array__"):
        try:
            array = np.asarray(data)
        except Exception as error:  # each library has its own
            raise InvalidTypeError(f"{argument} cannot be read as one array: {error}") from error
        column = _from_array(array)
    else:
        items = data if isinstance(data, list) else list(data)
        is_nested = bool(items) and all(_is_row(item) and len(item) == len(items[0]) for item in items)
        column = _from_array(np.array(items, object)) if is_nested else from_objects(items)
    if column.values.ndim == 0:
        raise InvalidValueError(f"{argument} is a single value: pass a list or an array of them")
    return column


def _is_row(item: Any) -> bool:
    return isinstance(item, list) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _from_array(array: Array) -> Column:
    values, mask = np.asarray(array), getattr(array, "mask", None)
    missing = mask if mask is not None and mask.dtype == bool and mask.any() else None
    if values.dtype.kind not in "OT":
        return Column(values, missing)
    items = values if missing is None else np.where(missing, np.array(None), values)
    return from_objects(items.ravel().tolist()).apply(lambda flat: flat.reshape(values.shape))


def from_column(results: Column, masked: bool) -> Array:
    if not masked:
        return results.values
    return np.ma.MaskedArray(results.values, False if results.missing is None else results.missing)


class ArraySource(Source):
    __slots__ = ("masked",)

    def __init__(self, native: Any, argument: str, column: Column | None = None, masked: bool = False) -> None:
        self.native, self.argument, self._column, self.masked = native, argument, column, masked

    @property
    def _holds_objects(self) -> bool:
        """Whether it is flat and of Python objects, which are slow to read and as a key need not be."""
        native = self.native
        if type(native) is np.ndarray:
            return native.ndim == 1 and native.dtype.kind in "OT"
        return type(native) is list and bool(native) and isinstance(native[0], str | tuple)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.native),) if self._holds_objects else self.column.values.shape

    @property
    def nullable(self) -> bool:
        return self.masked

    @property
    def is_number(self) -> bool:
        return self.column.kind in NUMBERS

    @property
    def is_time(self) -> bool:
        return self.column.values.dtype.kind in "mM"

    def read(self) -> Column:
        return to_column(self.native, self.argument)

    def groups(self, jit: bool) -> Groups:
        if self._holds_objects:
            return group_objects(self.native if type(self.native) is list else self.native.tolist())
        return super().groups(jit)

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        taken = self.column.apply(lambda array: array[rows])
        if taken.missing is not None:
            missing = taken.missing if missing is None else missing | taken.missing
        if missing is not None and missing.any():
            taken.values = taken.values if self.is_time else taken.values.astype(object)
            taken.values[missing] = None
        elif taken.values.dtype.kind == "U":
            taken.values = taken.values.astype(object)
        return self.write(Column(taken.values, missing))

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        return from_column(results, self.masked)


source = ArraySource


class ArrayRolling(Eager[Array, dict[str, Array]]):
    """An N-d array is flattened, and its many series become the groups of one plan."""

    __slots__ = ("_axis", "_order", "_shape")
    _has_axes = True

    def __init__(self, data: Any, call: Call, made: Schedule | None = None) -> None:
        column = Column(data) if type(data) is np.ndarray and data.dtype.kind == "f" and data.ndim else None
        column, axis = column or to_column(data, "data"), call.axis
        self._shape = shape = column.values.shape
        if not -len(shape) <= axis < len(shape):
            raise InvalidValueError(f"axis={axis!r} is not an axis of data with {len(shape)} dimensions")
        self._axis = axis % len(shape)
        self._order: Any = "C"
        if len(shape) > 1:
            self._order = "F" if column.values.flags.f_contiguous else "C"  # so that nothing is copied
            column = column.apply(lambda array: array.ravel(self._order))
        masked = call.masked or (type(data) is not np.ndarray and isinstance(data, np.ma.MaskedArray))
        super().__init__(data, ArraySource(None, "data", column, masked), shape[axis], call, made)

    def _is_flat(self, source: Source) -> bool:
        return source.column.values.dtype.kind in "fiub"

    def _other(self, given: Any) -> Source:
        column = to_column(given, "the other column") if len(self._shape) > 1 else None
        if column is None:
            return super()._other(given)
        if column.values.shape == (self._rows,):  # the same for every series, as a market's returns are
            along = [-1 if axis == self._axis else 1 for axis in range(len(self._shape))]
            column = column.apply(lambda array: np.broadcast_to(array.reshape(along), self._shape))
        if column.values.shape != self._shape:
            raise InvalidValueError(f"the other column has shape {column.values.shape} but the data has {self._shape}")
        return ArraySource(None, "the other column", column.apply(lambda array: array.ravel(self._order)))

    def _side_by_side(self) -> list[Column]:
        if len(self._shape) != 2 or self._only is None:
            return []
        whole = self._only.for_arithmetic().apply(lambda array: array.reshape(self._shape, order=self._order))
        across = 1 - self._axis
        return [whole.apply(lambda array, k=k: array.swapaxes(0, across)[k]) for k in range(self._shape[across])]  # type: ignore[misc]

    def _own(self, source: Source) -> Source:
        return ArraySource(None, source.argument, source.column)

    def _along_axis(self, plan: Plan) -> Plan:
        if len(self._shape) == 1:
            return plan
        if self._order == "F":  # its transpose is in C order
            return AxisPlan(plan, self._shape[::-1], len(self._shape) - 1 - self._axis)
        return AxisPlan(plan, self._shape, self._axis)

    def _shaped(self, results: Any) -> Any:
        if len(self._shape) == 1:
            return results
        outputs = self._schedule.outputs
        return results.reshape((*self._shape[: self._axis], outputs, *self._shape[self._axis + 1 :]), order=self._order)

    def has(self, name: Hashable) -> bool:
        return False


rolling = ArrayRolling

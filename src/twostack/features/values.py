"""A node's values in a batch: a `Source`, so that a library's text can stay in that library.

Numbers are float64 with NaN for the missing, or else integers or bools with flags. Times are in NumPy's types.
"""

from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np

from twostack.batch.keys import members
from twostack.batch.plan import Rows
from twostack.containers.numpy import ArraySource
from twostack.containers.source import Source, source_of
from twostack.data.column import Array, Column, Flags, Indices, from_objects, objects
from twostack.data.kinds import NUMBERS, Categories
from twostack.errors import InvalidValueError
from twostack.features.nodes import Node

_HIGHEST = np.uint64(2**63 - 1)
_HUGE_PAGE = 2 << 20

Room = Callable[[Node], Array | None]
"""An array for a node's values to go straight into, if there is one."""


def no_room(node: Node) -> None:
    """Every value gets an array of its own."""


class Held(ArraySource):
    """Values in our own form."""

    __slots__ = ("_order",)

    def __init__(self, column: Column, kind: Any = None) -> None:
        self.native, self.argument, self._column, self.masked = None, "a feature", column, True
        self._order = kind if isinstance(kind, Categories) else None

    @property
    def categories(self) -> Categories | None:
        return self._order

    def sorting(self, rows: Indices) -> Indices:
        if self._order is None:
            return super().sorting(rows)
        return np.argsort([self._order.ranks[label] for label in self.values_at(rows).to_list()])

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        return taken(self, rows, missing)

    def values_at(self, rows: Indices) -> Column:
        return taken(self, rows).column

    def write(self, results: Column, aggregate: Any = None) -> Any:
        return Held(results)


class Lists(Held):
    """Tuples, and the kind of the values that they list."""

    __slots__ = ("items",)

    def __init__(self, column: Column, items: type) -> None:
        super().__init__(column)
        self.items = items


def normal(source: Source) -> Source:
    """A column as a node's values. Decimals and narrow floats become float64, as they would a row at a time."""
    if not (source.is_number or source.is_time or isinstance(source, ArraySource) or kind_of(source) is Decimal):
        return source
    if source.categories:
        return source
    return Held(conformed(source.for_arithmetic() if not source.is_time else source.column))


def refuse_long_decimal(name: Hashable, value: Decimal) -> None:
    """Two decimals that each come back from a float cannot be the same float."""
    if not value.is_nan() and Decimal(repr(float(value))) != value:
        raise InvalidValueError(
            f"{name!r} has a decimal that a float64 cannot tell from others, {value}: convert it to integers or text"
        )


def refuse_long_decimals(name: Hashable, source: Source) -> None:
    if not source.is_number and kind_of(source) is Decimal:
        rows = members(source.groups(True))
        for value in source.values_at(rows[rows >= 0]).to_list():
            if isinstance(value, Decimal):
                refuse_long_decimal(name, value)


def conformed(column: Column, kind: type | None = None) -> Column:
    """In the form that a node's values have."""
    values, missing = column.values, column.missing
    if kind is str and is_blank(Held(column)):  # objects would have no string to show what they are
        return Column(np.zeros(len(values), "U1"), column.absent())
    if values.dtype.kind == "f" or (kind is float and values.dtype.kind in "iub"):
        values = values.astype(np.float64, copy=False)
        if kind in (int, bool) and column.absent() is not None:  # only results that are all missing are like this
            return Column(np.zeros(len(values), kind), column.absent())
        return Column(values if missing is None or not missing.any() else np.where(missing, np.nan, values))
    if values.dtype.kind in "mM" and missing is not None:
        return Column(np.where(missing, np.array("NaT", values.dtype), values), None, column.zone)
    if values.dtype.kind in "iu" and values.dtype != np.int64 and values.max(initial=0) <= _HIGHEST:
        return Column(values.astype(np.int64), missing)
    return column


def kind_of(source: Source) -> Any:
    """Of a library's own column, the first value tells, so that its text need not be read."""
    if isinstance(source, ArraySource) or source.is_number or source.is_time or is_blank(source):
        return source.categories or source.column.kind
    absent = source.absent()
    return source.categories or source.values_at(np.array([0 if absent is None else absent.argmin()])).kind


def is_blank(source: Source) -> bool:
    return not source.shape[0] or ((absent := source.absent()) is not None and bool(absent.all()))


def taken(source: Source, rows: Rows, missing: Flags | None = None) -> Source:
    """The values of some rows. A row is 0 where the result is to be `missing`."""
    if not isinstance(source, Held):
        rows = np.arange(source.shape[0])[rows] if isinstance(rows, slice) else rows
        if not source.shape[0] and len(rows):
            return Held(from_scalars([None] * len(rows), kind_of(source)))
        return source_of(source.take(rows, missing), source.argument)
    column = source.column
    if missing is not None and not len(column.values):
        column = Column(np.zeros(1, column.values.dtype), None, column.zone)
    column = column.apply(lambda array: array[rows] if isinstance(rows, slice) else array.take(rows))
    if missing is not None and column.values.dtype.kind in "fmM":
        column.values[missing] = np.nan if column.values.dtype.kind == "f" else "NaT"
    elif missing is not None:
        column.missing = missing if column.missing is None else column.missing | missing
    return Held(column, source.categories)


def unfilled(count: int, kind: type) -> Column:
    """Room for numbers, none of them flagged as missing.

    A long array lies on whole huge pages. Otherwise its two ends take 512 small ones, which cost as much as the rest.
    """
    size, flags = count * np.dtype(kind).itemsize, None if kind is float else np.zeros(count, bool)
    if size < 4 * _HUGE_PAGE:
        return Column(np.empty(count, kind), flags)
    memory = np.empty(size + -size % _HUGE_PAGE + _HUGE_PAGE, np.uint8)
    return Column(memory[-memory.ctypes.data % _HUGE_PAGE :][:size].view(kind), flags)


def repeated(value: Any, count: int) -> Source:
    return Held(conformed(from_objects([value])).apply(lambda array: array.repeat(count)))


def from_scalars(items: Sequence[Any], kind: Any) -> Column:
    """None is missing."""
    if kind in (float, NoneType):
        values = np.array(items, np.float64)
        return Column(np.where(np.isnan(values), np.nan, values))  # a NaN's sign depends on how it came about
    if kind in NUMBERS and None not in items:
        return Column(np.array(items, kind))
    missing = np.fromiter((item is None for item in items), bool, len(items))
    if kind in NUMBERS:
        return Column(np.array([item or 0 for item in items], kind), missing)
    return conformed(Column(objects(items), missing), kind) if missing.all() else from_objects(items)

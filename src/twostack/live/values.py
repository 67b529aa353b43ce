"""The type of a window's values. A row is a plain Python value, a tuple of them for several columns, or None."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from twostack.aggregate import NUMBERS, Aggregate, Joined, Kinds
from twostack.column import Column, is_missing, objects
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError

KINDS: Kinds = (*NUMBERS, str, datetime, timedelta, object)
PLAIN_KEYS = frozenset([str, int, type(None)])
"""Keys of these types are as `plain` would make them, and comparing them runs no Python code."""

_BY_BASE = {bool: bool, int: int, float: float, str: str, date: datetime, timedelta: timedelta}
_BY_BASE |= {np.datetime64: datetime, np.timedelta64: timedelta}


def parse_dtype(dtype: Any, width: int = 1) -> Kinds | None:
    """The kind of each column. One type serves all `width` of them."""
    if dtype is None:
        return None
    if type(dtype) is tuple and dtype and None not in dtype:
        return tuple([kind for each in dtype for kind in parse_dtype(each) or ()])
    if isinstance(dtype, type) and (dtype in _BY_BASE or dtype in KINDS):
        return (_kind_of_type(dtype),) * width
    try:
        return (Column(np.empty(0, dtype)).kind if np.dtype(dtype).kind not in "OSVc" else object,) * width
    except (TypeError, ValueError):
        raise InvalidTypeError(f"dtype={dtype!r} is not a type: use float, int, bool, str or a tuple of them") from None


def plain(value: Any) -> Any:
    """None for what is missing, and Python's own numbers and text for NumPy's, which wrap around and round."""
    if is_missing(value):
        return None
    if type(value) is tuple:
        return tuple(map(plain, value))
    if isinstance(value, np.generic):
        return Column(np.array([value])).to_list()[0]
    return value


def _kind_of_type(cls: type) -> type:
    return next((kind for base, kind in _BY_BASE.items() if issubclass(cls, base)), object)


def _wider(a: type, b: type) -> type:
    return a if a is b else min(a, b, key=NUMBERS.index) if a in NUMBERS and b in NUMBERS else object


def _reads(aggregate: Aggregate[Any, Any, Any], width: int) -> bool:
    """Whether it takes that many columns, whatever their kinds."""
    try:
        aggregate.check((object,) * width)
    except InvalidValueError:
        return False
    except InvalidTypeError:
        pass
    return True


def _compares(aggregate: Aggregate[Any, Any, Any]) -> bool:
    if isinstance(aggregate, Joined):
        return any(map(_compares, aggregate.parts))
    return aggregate.picks or aggregate.numbered


def to_row(aggregate: Aggregate[Any, Any, Any], value: Any) -> tuple[Any, Kinds]:
    """A value as a row, and the kinds of its columns; none if it is missing."""
    if isinstance(value, tuple | list | np.ndarray) and type(value) is not tuple and not _reads(aggregate, 1):
        value = tuple(value) if getattr(value, "ndim", 1) else value
    row = plain(value)
    if type(row) is tuple and len(row) > 1 and (_reads(aggregate, len(row)) or not _reads(aggregate, 1)):
        if any(item is None for item in row):
            return None, ()
        return row, tuple([_kind_of_type(type(item)) for item in row])
    return row, () if row is None else (_kind_of_type(type(row)),)  # to `nunique`, say, a tuple is one value


def widened(aggregate: Aggregate[Any, Any, Any], held: Kinds, new: Kinds) -> Kinds:
    """The kinds that hold both, if the aggregate takes them."""
    if not new or new == held:
        return held
    aggregate.check(new)
    kinds = new if not held else tuple(map(_wider, held, new)) if len(held) == len(new) else (object,)
    if held and kinds.count(object) > held.count(object) and _compares(aggregate):
        raise InvalidTypeError(f"{aggregate!r} cannot compare {_named(new)} with the {_named(held)} values before it")
    aggregate.check(kinds)
    return kinds


def _named(kinds: Kinds) -> str:
    return ", ".join(kind.__name__ for kind in kinds)


def converted(row: Any, kinds: Kinds) -> Any:
    """The row with its numbers in these kinds. One that would change by more than rounding is refused."""
    if row is None:
        return None
    if len(kinds) > 1:
        if type(row) is not tuple or len(row) != len(kinds):
            raise InvalidTypeError(f"the value {row!r} must be a tuple of ({_named(kinds)})")
        return tuple([converted(item, (kind,)) for item, kind in zip(row, kinds, strict=True)])
    kind, own = kinds[0], _kind_of_type(type(row))
    if kind is object or (kind is own and kind not in NUMBERS):
        return row
    if kind in NUMBERS and own in NUMBERS and (kind is float or (row % 1 == 0 and kind(row) == row)):
        try:
            return kind(row)
        except OverflowError:
            raise IntegerOverflowError(f"an integer of {row.bit_length()} bits does not fit a float") from None
    raise InvalidTypeError(f"the value {row!r} does not fit dtype={kind.__name__}: convert it, or leave dtype out")


def to_columns(rows: Sequence[Any], kinds: Kinds) -> list[Column]:
    """Converted rows as columns that share their flags: float64, int64, bool, or else the very objects."""
    missing = np.fromiter((row is None for row in rows), bool, len(rows))
    present = [row for row in rows if row is not None] if missing.any() else rows
    columns = []
    for at, kind in enumerate(kinds or (float,)):
        items = present if len(kinds) < 2 else [row[at] for row in present]
        try:
            dense = np.array(items, kind) if kind in NUMBERS else objects(items)
        except OverflowError:
            dense = objects(items)
        values = np.zeros(len(rows), dense.dtype)
        values[~missing] = dense
        columns.append(Column(values, missing if len(present) < len(rows) else None))
    return columns

"""The type of a window's values. A row is a plain Python value, a tuple of them for several columns, or None."""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate, Need, decimals_as_floats, leaves
from twostack.aggregates.matrices import as_row, takes_rows
from twostack.data.column import Column, is_incomplete, is_missing, objects, plain
from twostack.data.kinds import NUMBERS, Categories, Kinds, kind_of, wider
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError

PLAIN_KEYS = frozenset([str, int, type(None)])
"""Keys of these types are as `plain` would make them, and comparing them runs no Python code."""


def parse_dtype(dtype: Any, width: int = 1) -> Kinds | None:
    """The kind of each column. One type serves all `width` of them."""
    if dtype is None:
        return None
    if type(dtype) is tuple and dtype and None not in dtype:
        return tuple([kind for each in dtype for kind in parse_dtype(each) or ()])
    try:
        kind = kind_of(dtype) if isinstance(dtype, type) else object
        return (kind_of(np.dtype(dtype).type) if kind in (object, Decimal) else kind,) * width
    except (TypeError, ValueError):
        raise InvalidTypeError(f"dtype={dtype!r} is not a type: use float, int, bool, str or a tuple of them") from None


def _reads(aggregate: Aggregate[Any, Any, Any], width: int) -> bool:
    """Whether it takes that many columns, whatever their kinds."""
    try:
        aggregate.check((object,) * width)
    except InvalidValueError:
        return False
    except InvalidTypeError:
        pass
    return True


def to_row(aggregate: Aggregate[Any, Any, Any], value: Any) -> tuple[Any, Kinds]:
    """A value as a row, and the kinds of its columns; none if it is missing."""
    if takes_rows(aggregate) and not is_missing(value):
        return (whole := as_row(value)), tuple(map(type, whole))
    if isinstance(value, tuple | list | np.ndarray) and type(value) is not tuple and not _reads(aggregate, 1):
        value = tuple(value) if getattr(value, "ndim", 1) else value
    row = plain(value)
    if isinstance(row, Decimal | tuple) and aggregate.computes:
        row = decimals_as_floats(row)
    if type(row) is tuple and len(row) > 1 and (_reads(aggregate, len(row)) or not _reads(aggregate, 1)):
        return (None, ()) if is_incomplete(row) else (row, tuple([kind_of(type(item)) for item in row]))
    return row, () if row is None else (kind_of(type(row)),)  # to `nunique`, say, a tuple is one value


def widened(aggregate: Aggregate[Any, Any, Any], held: Kinds, new: Kinds) -> Kinds:
    """The kinds that hold both, if the aggregate takes them."""
    if not new or new == held:
        return held
    aggregate.check(new)
    kinds = new if not held else tuple(map(wider, held, new)) if len(held) == len(new) else (object,)
    compares = any(leaf.picks or (leaf.need_of(0) is Need.ORDER and not leaf.slides) for leaf in leaves(aggregate))
    if held and kinds.count(object) > held.count(object) and compares:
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
    kind, own = kinds[0], kind_of(type(row))
    if isinstance(kind, Categories):
        with suppress(KeyError, TypeError):
            return kind.labels[kind.ranks[row]]
        raise InvalidTypeError(f"the value {row!r} is not among the ordered categories that the window holds: add it")
    is_number = own in NUMBERS or own is Decimal
    if kind is object or (kind is own and kind not in NUMBERS) or (kind is Decimal and is_number):
        return row
    if kind in NUMBERS and is_number and (kind is float or (abs(row) != math.inf and kind(row) == row)):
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

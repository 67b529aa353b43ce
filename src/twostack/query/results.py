"""The types that results come in, which are the same whichever path computed them."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from twostack.compiler.tracing.program import Shape
from twostack.data.column import Array, Column, Flags, from_objects, objects
from twostack.errors import IntegerOverflowError, InvalidTypeError

_DTYPES: dict[type | None, type] = {float: np.float64, int: np.int64, bool: np.bool_}


def dtype_for(kind: type, columns: Sequence[Column]) -> Any:
    """The array type for results of this kind: float32 in gives float32 out."""
    if kind is float and all(column.values.dtype.char == "f" for column in columns):
        return np.float32
    return _DTYPES.get(kind, object)


def blank(count: int, dtype: Any, *, flagged: bool, all_missing: bool = False) -> Column:
    """Room for results."""
    values = np.empty(count, dtype)
    if all_missing and values.dtype.kind == "f":
        values[:] = np.nan
    return Column(values, (np.ones if all_missing else np.zeros)(count, bool) if flagged else None)


def from_python(
    results: list[Any], declared: type | None, columns: Sequence[Column], nullable: bool, traced: Shape = None
) -> Column:
    """Python results, None being missing, as the container can hold them.

    If it is not `nullable`, all numbers are floats and a missing one is NaN. `traced` is the type that compiled code
    would give numbers, which does not depend on which branches these values happened to take.
    """
    missing = np.fromiter((result is None for result in results), bool, len(results))
    if type(traced) is tuple and not missing.all():
        return Column(objects([conformed(traced, result) for result in results]), missing)
    column = from_objects(results)
    declared = declared or (traced if column.kind in _DTYPES and traced in _DTYPES else None)
    kind = declared if declared and declared in _DTYPES and missing.all() else column.kind
    if declared in _DTYPES and kind not in _DTYPES:
        raise InvalidTypeError(f"the aggregate returns={declared.__name__} but gave {kind.__name__} results")  # type: ignore[union-attr]
    if kind not in _DTYPES or (declared and declared not in _DTYPES and missing.all()):
        holds_objects = column.values.dtype.kind not in "mM"
        return Column(objects(results) if holds_objects else column.values, missing, column.zone)
    if nullable and float not in (kind, declared):
        return Column(_as_integers(column, declared or kind, columns, missing), missing)
    with np.errstate(over="ignore"):
        values = _as_floats(column, missing).astype(dtype_for(float, columns) if float in (kind, declared) else float)
    values[missing | np.isnan(values)] = np.nan
    return Column(values, missing if nullable else None)


def conformed(shape: Shape, result: Any) -> Any:
    """One of Python's results with its numbers as compiled code gives them, where that changes no value."""
    if type(result) is float:
        return result if result == result else math.nan  # a NaN's sign and payload depend on the order of operands
    if type(shape) is tuple and result is not None:
        return tuple.__new__(shape[0], map(conformed, shape[1:], result))
    if shape in (float, int) and type(result) in (int, bool) and result.bit_length() < 1024 and shape(result) == result:
        return shape(result)
    return result


def as_items(results: Column) -> list[Any]:
    """Python values, with None for the missing. A NaN is a result."""
    items: list[Any] = results.to_list() if results.values.dtype.kind in "mM" else results.values.tolist()
    for row in () if results.missing is None else np.flatnonzero(results.missing).tolist():
        items[row] = None
    return items


def assembled(shape: Shape, results: Iterator[list[Any]]) -> list[Any]:
    """What an aggregate returns, from the next of its program's results as items."""
    own = next(results)
    if type(shape) is not tuple:
        return own
    items = zip(*[assembled(item, results) for item in shape[1:]], strict=True) if shape[1:] else [()] * len(own)
    tuples = items if shape[0] is tuple else map(partial(tuple.__new__, shape[0]), items)
    return [None if present is None else each for present, each in zip(own, tuples, strict=True)]


def _as_floats(column: Column, missing: Flags) -> Array:
    values = np.where(missing, False, column.values)
    if column.kind is int:
        for result in values[(values > 2**53) | (values < -(2**53))].tolist():
            if result.bit_length() > 1023 or float(result) != result:
                raise IntegerOverflowError(
                    f"the result {_shown(result)} does not fit a float64 exactly: pass masked=True to get integers"
                )
    return values.astype(float) if column.missing is None else np.where(column.missing, np.nan, values.astype(float))


def _as_integers(column: Column, kind: type, columns: Sequence[Column], missing: Flags) -> Array:
    values = np.where(missing, False, column.values)
    if values.dtype == np.uint64 and any(each.values.dtype.kind == "u" for each in columns):
        return values
    if values.dtype in (np.uint64, object):
        largest = _shown(max(values.tolist(), key=abs))
        raise IntegerOverflowError(f"the result {largest} does not fit an int64: convert the values to float")
    return values.astype(_DTYPES[int if column.kind is int else kind])


def _shown(integer: int) -> str:
    return str(integer) if integer.bit_length() < 256 else f"of {integer.bit_length()} bits"

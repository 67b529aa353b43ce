"""Lists and NumPy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from twostack.column import Array, Column, from_objects
from twostack.errors import InvalidTypeError, InvalidValueError


def to_column(data: Any, argument: str) -> Column:
    """An array, or a list of values or of lists, with no copy where there need be none."""
    if isinstance(data, np.ndarray):
        column = _from_array(data)
    elif isinstance(data, str | bytes | Mapping | set | frozenset) or not isinstance(data, Iterable):
        raise InvalidTypeError(f"{argument} must be a list, an array, a column or a table, not a {type(data).__name__}")
    elif hasattr(data, "__array__"):
        column = _from_array(np.asarray(data))
    else:
        items = data if isinstance(data, list) else list(data)
        is_nested = bool(items) and all(
            isinstance(item, list | np.ndarray) and len(item) == len(items[0]) for item in items
        )
        column = _from_array(np.array(items, object)) if is_nested else from_objects(items)
    if column.values.ndim == 0:
        raise InvalidValueError(f"{argument} is a single value: pass a list or an array of them")
    return column


def _from_array(array: Array) -> Column:
    values, mask = np.asarray(array), getattr(array, "mask", None)
    missing = mask if mask is not None and mask.dtype == bool and mask.any() else None
    if values.dtype.kind not in "OT":
        return Column(values, missing)
    items = values if missing is None else np.where(missing, None, values)
    return from_objects(items.ravel().tolist()).apply(lambda flat: flat.reshape(values.shape))


def from_column(results: Column, masked: bool) -> Array:
    if not masked:
        return results.values
    return np.ma.MaskedArray(results.values, False if results.missing is None else results.missing)

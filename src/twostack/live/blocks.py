"""Reading many events at once, and handing back their results."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate, Joined, leaves, rejoined
from twostack.aggregates.adapting import compares
from twostack.aggregates.durations import holds_nanoseconds
from twostack.aggregates.matrices import Matrix, masked_if, stacked
from twostack.batch.fold import python_rows
from twostack.batch.keys import members
from twostack.containers.numpy import from_column
from twostack.containers.source import source_of
from twostack.data.column import Array, Column, Flags, Indices, objects, plain
from twostack.data.kinds import NUMBERS, Categories, Kinds
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.live.lowered import Lowered
from twostack.live.rules import Rules
from twostack.live.values import PLAIN_KEYS, converted, to_columns, to_row, widened
from twostack.query.results import as_items, assembled, dtype_for, from_python


def _column(data: Any, argument: str) -> Column:
    return data if isinstance(data, Column) else source_of(data, argument).column


def flat(data: Any, argument: str, count: int | None = None) -> Column:
    column = _column(data, argument)
    if column.values.ndim != 1 or count not in (None, len(column.values)):
        wanted = "a flat list or array" if count is None else f"one for each of the {count} values"
        raise InvalidValueError(f"{argument} has shape {column.values.shape}: give {wanted}")
    return column


def _is_array(data: Any) -> bool:
    return isinstance(data, Column) or (hasattr(data, "__array__") and not isinstance(data, np.generic))


def _items(data: Any, argument: str) -> list[Any]:
    if _is_array(data):
        return flat(data, argument).to_list()
    if isinstance(data, str | bytes | dict | set) or not hasattr(data, "__iter__"):
        raise InvalidTypeError(
            f"{argument} must be a list or an array, not a {type(data).__name__}: for one, use update"
        )
    return data if type(data) is list else list(data)


def _are_columns(values: Any) -> bool:
    return type(values) is tuple and bool(values) and all(_is_array(each) or type(each) is list for each in values)


def without(values: Any, given: list[Column], rows: Indices) -> list[Any]:
    """Values that `read_values` has read, with these rows missing."""
    items = list(python_rows(given) if _is_array(values) or _are_columns(values) else values)
    for row in rows.tolist():
        items[row] = None
    return items


def rows_of(values: Any) -> list[Any]:
    """From a list of rows, a 2-D array, a table, or a tuple of columns."""
    if _are_columns(values):
        return list(zip(*[flat(each, "a column of values", len(values[0])).to_list() for each in values], strict=True))
    return _items(np.asanyarray(values).tolist() if _is_array(values) else values, "values")


def read_values(rules: Rules, held: Kinds, values: Any) -> tuple[list[Column], Kinds, list[Column]]:
    """The columns as `to_columns` would hold them, the window's kinds with them, and the columns as given."""
    if _are_columns(values):
        given = [flat(values[0], "values")]
        given += [flat(each, "a column of values", len(given[0].values)) for each in values[1:]]
    elif _is_array(values):
        whole = _column(values, "values")
        width = whole.values.shape[1] if whole.values.ndim == 2 else 0
        given = [whole.apply(lambda array, k=k: array[:, k]) for k in range(width)] or [flat(whole, "values")]  # type: ignore[misc]
    else:
        values = _items(values, "values")
        given = [flat(values, "values")] if set(map(type, values)) <= {float, int, type(None)} else []
    order = _categories(rules, values, len(given))
    if given and not order and (found := _numbers(rules, held, given)):
        return *found, given
    rows, kinds = python_rows(given) if given else values, held
    if set(map(type, rows)) <= {str, type(None)}:
        seen: Any = [(str,)] * any(row is not None for row in rows)
    else:
        rows, seen = zip(*[to_row(rules.aggregate, row) for row in rows], strict=True)
    if order:
        seen = [(*new[:-1], order) for new in dict.fromkeys(seen) if new]
    for new in () if rules.dtype else dict.fromkeys(seen):
        kinds = widened(rules.aggregate, kinds, new)
    if kinds != (str,) or set(seen) != {kinds}:
        rows = [converted(row, kinds) for row in rows]
    return to_columns(rows, kinds), kinds, given


def _categories(rules: Rules, values: Any, width: int) -> Categories | None:
    """The order of the last column, if the aggregate compares it, and that order is not its labels' own."""
    last = values[-1] if _are_columns(values) else values
    if isinstance(last, Column) or not _is_array(last) or not compares(rules.aggregate, width - 1):
        return None
    if (order := source_of(last, "values").categories) and rules.dtype:
        raise InvalidTypeError("ordered categories would lose their order in a window with a dtype: leave dtype out")
    return order


def _numbers(rules: Rules, held: Kinds, given: list[Column]) -> tuple[list[Column], Kinds] | None:
    """The quick way, for arrays of numbers that need no look at each."""
    if not all(column.values.dtype.kind in "fiub" and column.values.dtype != np.uint64 for column in given):
        return None
    new = tuple([column.kind for column in given])
    missing = given[0].missing
    if len(given) > 1 or new != held:
        flags = [absent for column in given if (absent := column.absent()) is not None]
        missing = np.logical_or.reduce(flags) if flags else None
        if not len(given[0].values) or (missing is not None and missing.all()):
            return to_columns([None] * len(given[0].values), held), held
    kinds = rules.dtype or widened(rules.aggregate, held, new)
    if len(kinds) != len(new) or any(a not in NUMBERS[: NUMBERS.index(b) + 1] for a, b in zip(kinds, new, strict=True)):
        return None
    columns: list[Any] = [column.values.astype(kind, copy=False) for column, kind in zip(given, kinds, strict=True)]
    return [Column(values, missing) for values in columns], kinds


def read_keys(keys: Any, count: int, jit: bool) -> tuple[list[Any], Array]:
    """The distinct keys, and each event's place among them."""
    if type(keys) is np.ndarray and keys.dtype.kind in "OT":
        keys = keys.tolist()
    source = source_of(keys, "keys") if _is_array(keys) and not isinstance(keys, Column) else None
    items = [] if source else _items(keys, "keys")
    if (shape := source.shape if source else (len(items),)) != (count,):
        raise InvalidValueError(f"keys has shape {shape}: give one for each of the {count} values")
    try:
        groups = source.groups(jit) if source and count else None
        if source and groups:
            rows = members(groups)
            items = _items(source.take(rows[rows >= 0]), "keys")
        distinct = dict.fromkeys(items)
        if not PLAIN_KEYS.issuperset(map(type, distinct)):  # NaN and NaT are one key, as None is
            plainly = {key: plain(key) for key in distinct}
            distinct = dict.fromkeys(items := list(map(plainly.__getitem__, items)))
    except TypeError as error:
        raise unhashable(error) from None
    if len(distinct) == len(items):
        codes = np.arange(len(items))
    else:
        codes = np.fromiter(map(dict(zip(distinct, range(len(items)), strict=False)).get, items), np.int64, len(items))
    if groups:
        is_same = len(distinct) == len(items) and rows[: len(items)].min() >= 0
        codes = groups.codes if is_same else codes.take(np.cumsum(rows >= 0) - 1).take(groups.codes)
    return list(distinct), codes


def unhashable(error: TypeError) -> InvalidTypeError:
    return InvalidTypeError(f"a key must be hashable ({error}): use a string, a number or a tuple")


def from_results(lowered: Lowered, results: list[Any], given: Sequence[Column], masked: bool) -> list[Column]:
    """Python's results as batch would give them, a column for each part."""
    columns = []
    for part, items in zip(lowered.parts, _by_part(lowered.aggregate, results), strict=True):
        if given and holds_nanoseconds(given[0]):
            items = [getattr(item, "in_nanoseconds", item) for item in items]
        if part.declared in (datetime, timedelta) and all(item is None for item in items):
            times = np.full(len(items), "NaT", "M8[us]" if part.declared is datetime else "m8[us]")
            columns.append(Column(times, np.isnat(times)))
        else:
            columns.append(from_python(items, part.declared, given or [Column(objects([]))], masked, part.shape))
    return columns


def _by_part(aggregate: Aggregate[Any, Any, Any], results: list[Any]) -> Iterator[list[Any]]:
    if isinstance(aggregate, Joined):
        for at, part in enumerate(aggregate.parts):
            yield from _by_part(part, [None if each is None else each[at] for each in results])
    else:
        yield results


def from_compiled(lowered: Lowered, results: list[Column], given: Sequence[Column], masked: bool) -> list[Column]:
    """The same for a program's results."""
    if type(lowered.parts[0].shape) is tuple or any(column.values.dtype == object for column in results):
        return from_results(lowered, assembled(lowered.shape, map(as_items, results)), given, masked)
    return [_as_wanted(column, masked) for column in results[-len(lowered.parts) :]]


def _as_wanted(results: Column, masked: bool) -> Column:
    values, missing = results.values, results.missing
    if values.dtype == float:
        return Column(values, missing if masked else None)
    if masked:
        return results
    if values.dtype == bool or -(2**53) <= values.min() <= values.max() <= 2**53:
        return Column(values.astype(float), missing)
    return from_python(results.to_list(), int, [results], masked)


def delivered(
    lowered: Lowered, results: list[Column], given: Sequence[Column], untimed: Flags | None, masked: bool
) -> Any:
    """An array for each part, in a join's named tuples."""
    narrow = [_narrowed(each, part.result, given) for each, part in zip(results, lowered.parts, strict=True)]
    if isinstance(lowered.aggregate, Matrix):
        return masked_if(masked, stacked(_array(narrow[0], untimed, False).tolist(), len(lowered.kinds[1:])))
    aggregate = lowered.aggregate
    if not lowered.kinds and aggregate is not (aggregate := aggregate.for_columns(len(given))):
        # Only these columns tell how many fields there are, and no value is present yet.
        parts = zip(narrow, leaves(lowered.aggregate), strict=True)
        narrow = [each.apply(np.copy) for each, part in parts for _ in leaves(part.for_columns(len(given)))]
    return rejoined(aggregate, (_array(each, untimed, masked) for each in narrow))


def _narrowed(results: Column, kind: Any, given: Sequence[Column]) -> Column:
    """As in batch, float32 in gives float32 out, and times keep their unit."""
    if not given:
        return results
    values, dtype = results.values, given[0].values.dtype
    if kind is float and dtype_for(float, given) is np.float32:
        with np.errstate(over="ignore"):
            return Column(values.astype(np.float32), results.missing)
    if kind in (datetime, timedelta) and values.dtype.kind == dtype.kind != "O":
        times = values.astype(dtype)
        if np.array_equal(times.astype(values.dtype), values, equal_nan=True):  # an earlier event may need a finer one
            return Column(times, results.missing, results.zone)
    return results


def _array(results: Column, untimed: Flags | None, masked: bool) -> Array:
    """With a missing result put in for each event that had no time."""
    if untimed is not None:
        whole = Column(np.zeros(len(untimed), results.values.dtype), untimed.copy())
        whole.values[~untimed] = results.values
        whole.missing[~untimed] = False if results.missing is None else results.missing  # type: ignore[index]
        results = whole
    if results.missing is not None and (kind := results.values.dtype.kind) in "fmMO":
        results.values[results.missing] = np.nan if kind == "f" else None
    return from_column(results, masked)

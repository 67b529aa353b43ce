"""A column of any library."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from twostack.aggregates import AnyAggregate
from twostack.batch.keys import group_values
from twostack.batch.sorting import Groups
from twostack.column import Column, Flags, Indices
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.frames.libraries import handler


class Source:
    """A column, and the library's own ways to work on it. It is read only if need be: strings seldom are."""

    __slots__ = ("_column", "argument", "native")

    def __init__(self, native: Any, argument: str) -> None:
        self.native, self.argument = native, argument
        self._column: Column | None = None

    @property
    def column(self) -> Column:
        if self._column is None:
            self._column = self.read()
        return self._column

    @property
    def name(self) -> Hashable:
        return getattr(self.native, "name", None)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.native),)

    @property
    def nullable(self) -> bool:
        """Whether results of its kind can be flagged as missing."""
        return True

    @property
    def is_number(self) -> bool:
        raise NotImplementedError

    @property
    def is_time(self) -> bool:
        raise NotImplementedError

    def read(self) -> Column:
        raise NotImplementedError

    def decimals_as_floats(self) -> "Source | None":
        """None if it does not hold decimals."""
        return None

    def absent(self) -> Flags | None:
        return self.column.absent()

    def groups(self, jit: bool) -> Groups:
        """Equal values share a code, and so do the missing ones."""
        return group_values(self.column, jit)

    def sorting(self, rows: Indices) -> Indices:
        """The order that sorts the values of these rows, none of which is missing."""
        return self.column.values[rows].argsort()

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        """The values of these rows, in their own type. A row is 0 where the result is to be `missing`."""
        raise NotImplementedError

    def values_at(self, rows: Indices) -> Column:
        """A few of its values, without reading the rest."""
        return source_of(self.take(rows), self.argument).column

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        """Results as the library holds them. If the aggregate picks among this column's values, they keep its type."""
        raise NotImplementedError


def source_of(column: Any, argument: str) -> Source:
    return handler(column).source(column, argument)  # type: ignore[no-any-return]


def column_names(table: Any) -> list[Hashable] | None:
    """The names of a table's columns, whichever library it is from; None if it is no table."""
    if isinstance(table, Mapping):
        return list(table)
    for attribute in "column_names", "columns":
        if hasattr(type(table), attribute):
            return list(getattr(table, attribute))
    return None


def is_name(value: Any) -> bool:
    """Whether an argument names a column, rather than being one."""
    return isinstance(value, str | int | np.integer) or (isinstance(value, tuple) and all(map(is_name, value)))


def column_of(table: Any, name: Any, argument: str) -> Source:
    """A table's column, a level of its pandas index, or one of its xarray coordinates."""
    names = column_names(table) or []
    if names.count(name) > 1:
        raise InvalidValueError(f"{argument} names {name!r}, but the table has several such columns: rename them")
    names += getattr(table, "coords", ()) if isinstance(table, Mapping) else ()
    if name in names:
        return source_of(table[name], f"column {name!r}")
    if name in (levels := level_names(table)):
        return source_of(table.index.get_level_values(name), f"index {name!r}")
    raise unknown_name(f"column for {argument},", name, [*names, *levels])


def columns_of(table: Any) -> dict[Hashable, Source]:
    """All of a table's columns. Asking for each by name would list the names each time."""
    names = column_names(table) or []
    if (twice := repeated(names)) is not None:
        raise InvalidValueError(f"the table has several columns named {twice!r}: rename them")
    return {name: source_of(table[name], f"column {name!r}") for name in names}


def repeated(names: Iterable[Hashable]) -> Hashable:
    """A name that occurs more than once; None if none does."""
    return next((name for name, count in Counter(names).items() if count > 1), None)


def level_names(data: Any) -> list[Hashable]:
    return [name for name in getattr(getattr(data, "index", None), "names", ()) if name is not None]


def not_a_column(given: Any, argument: str) -> InvalidTypeError:
    wanted = "a column or a table (for groups, pass by=)" if argument == "data" else "a column or a column's name"
    return InvalidTypeError(f"{argument} must be {wanted}, not a {type(given).__name__}")

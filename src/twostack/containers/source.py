"""A column of any library."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np

from twostack.aggregates import AnyAggregate
from twostack.batch.keys import group_values
from twostack.batch.sorting import Groups
from twostack.containers.libraries import handler
from twostack.data.column import Column, Flags, Indices
from twostack.data.kinds import Categories
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name

_NAMES = str, int, np.integer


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
    def is_numeric(self) -> bool:
        """Whether it holds numbers of any sort, be they encoded, decimal or complex."""
        if self.is_number or self.is_time:
            return self.is_number
        return all(value is None or isinstance(value, Number) for value in self.column.to_list())

    @property
    def is_time(self) -> bool:
        raise NotImplementedError

    def read(self) -> Column:
        raise NotImplementedError

    def for_arithmetic(self) -> Column:
        """The column, with floats for any decimals."""
        column = self.column
        if column.kind is not Decimal:
            return column
        values = column.values if column.missing is None else np.where(column.missing, np.nan, column.values)
        return Column(values.astype(float))

    def orders(self) -> Sequence[Sequence[Any]]:
        """If it is of ordered categories, those of each of its pieces."""
        return ()

    @property
    def categories(self) -> Categories | None:
        """None unless its values have an order other than that of their labels."""
        orders = [list(order) for order in self.orders()]
        with suppress(TypeError):
            if all(order == sorted(order) for order in orders):
                return None
        return Categories.of(*orders)

    def absent(self) -> Flags | None:
        return self.column.absent()

    def groups(self, jit: bool) -> Groups:
        """Equal values share a code, and so do the missing ones."""
        return group_values(self.column, jit)

    def equals(self, text: str) -> Flags | None:
        """Which of its strings are that one, with anything for the missing; None if the library has no quick way."""
        return None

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


def is_lazy(data: Any) -> bool:
    """Whether it is a Polars `LazyFrame`."""
    return hasattr(type(data), "collect") and hasattr(type(data), "collect_schema")


def column_names(table: Any) -> list[Hashable] | None:
    """The names of a table's columns, whichever library it is from; None if it is no table."""
    if isinstance(table, Mapping):
        return list(table)
    for attribute in "column_names", "columns":
        if hasattr(type(table), attribute) and not is_lazy(table):
            return list(getattr(table, attribute))
    return None


def is_name(value: Any) -> bool:
    """Whether an argument names a column, rather than being one."""
    return isinstance(value, _NAMES) or (isinstance(value, tuple) and all(map(is_name, value)))


def name_counts(table: Any) -> dict[Hashable, int]:
    """How many columns, or xarray coordinates, have each name."""
    names = [*(column_names(table) or ()), *(table.coords if hasattr(type(table), "coords") else ())]
    once = dict.fromkeys(names, 1)
    return once if len(once) == len(names) else Counter(names)


def column_of(table: Any, name: Any, argument: str, counts: dict[Hashable, int] | None = None) -> Source:
    """A table's column, a level of its pandas index, or one of its xarray coordinates. `counts` saves counting."""
    counts = counts or name_counts(table)
    if name in counts:
        if counts[name] > 1:
            raise InvalidValueError(f"{argument} names {name!r}, but the table has several such columns: rename them")
        return source_of(table[name], f"column {name!r}")
    if name in (levels := level_names(table)):
        return source_of(table.index.get_level_values(name), f"index {name!r}")
    raise unknown_name(f"column for {argument},", name, [*counts, *levels])


def columns_of(table: Any) -> Iterator[tuple[Hashable, int, Source]]:
    """Each column's name, how many before it have that name, and the column."""
    seen: Counter[Hashable] = Counter()
    columns = (column for _, column in table.items()) if hasattr(type(table), "items") else _each_column(table)
    for name, column in zip(column_names(table) or (), columns, strict=True):
        yield name, seen[name], source_of(column, f"column {name!r}")
        seen[name] += 1


def _each_column(table: Any) -> Any:
    return table.itercolumns() if hasattr(table, "itercolumns") else table.iter_columns()


def level_names(data: Any) -> list[Hashable]:
    return [name for name in getattr(getattr(data, "index", None), "names", ()) if name is not None]


def not_a_column(given: Any, argument: str) -> InvalidTypeError:
    wanted = "a column or a table (for groups, pass by=)" if argument == "data" else "a column or a column's name"
    return InvalidTypeError(f"{argument} must be {wanted}, not a {type(given).__name__}")

"""The kinds of values, and the one that holds two of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache, reduce
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from twostack.errors import InvalidTypeError

Kinds = tuple[type, ...]
"""The kind of each input column: one of `KINDS`, or a `Categories`."""

NUMBERS: Kinds = (float, int, bool)

_BASES: dict[type, Kinds] = {  # a bool is also an int, and NumPy's timedelta an integer
    bool: (bool, np.bool_),
    timedelta: (timedelta, np.timedelta64),
    int: (int, np.integer),
    float: (float, np.floating),
    Decimal: (Decimal,),
    str: (str,),
    datetime: (date, np.datetime64),
    object: (object,),
}
KINDS: Kinds = tuple(_BASES)
_WIDEST_FIRST = Decimal, *NUMBERS


@dataclass(frozen=True)
class Categories:
    """The kind of a column whose values have an order of their own, such as low, medium, high."""

    labels: tuple[Any, ...]
    __name__ = "category"

    @cached_property
    def ranks(self) -> dict[Any, int]:
        return {label: rank for rank, label in enumerate(self.labels)}

    @cached_property
    def label_kind(self) -> type:
        return common_kind(set(map(type, self.labels)))

    @staticmethod
    def of(*orders: Sequence[Any]) -> Categories:
        """The one order that agrees with all of these."""
        sorter = TopologicalSorter[Any]({label: () for order in orders for label in order})
        for lower, higher in (steps := {step for order in orders for step in pairwise(order)}):
            sorter.add(higher, lower)
        with suppress(CycleError):
            if steps.issuperset(pairwise(labels := tuple(sorter.static_order()))):
                return Categories(labels)
        raise InvalidTypeError("the ordered categories differ between pieces of the data: give each the same ones")


def _kind_of(cls: type) -> type:
    return next(kind for kind, bases in _BASES.items() if issubclass(cls, bases))


kind_of: Callable[[type], type] = lru_cache(maxsize=256)(_kind_of)


def wider(a: Any, b: Any) -> Any:
    """The kind that holds the values of both. `Decimal` stands for any numbers with a decimal among them."""
    if a == b:
        return a
    if orders := [kind.labels for kind in (a, b) if isinstance(kind, Categories)]:
        return Categories.of(*orders)
    return min(a, b, key=_WIDEST_FIRST.index) if a in _WIDEST_FIRST and b in _WIDEST_FIRST else object


def common_kind(types: set[type]) -> type:
    return reduce(wider, map(kind_of, types)) if types else float

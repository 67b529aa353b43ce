"""Exact order statistics and counts of distinct values."""

import math
import numbers
import sys
from collections import Counter
from collections.abc import Hashable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from twostack.aggregate import Need
from twostack.aggregates.registry import Builtin, builtin
from twostack.data.column import Column
from twostack.data.kinds import Kinds
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError, unknown_name
from twostack.structures import Sliding
from twostack.structures.counts import Counts, Leaderboard, check_comparable
from twostack.structures.interpolation import INTERPOLATIONS, LOWER, blend, locate
from twostack.structures.ordered import Ordered
from twostack.structures.sweeps import tallies, wavelet
from twostack.structures.sweeps.distinct import distinct
from twostack.structures.sweeps.quantiles import quantiles
from twostack.structures.sweeps.segments import ColumnWindows


def number(aggregate: object, value: Any) -> float:
    """The value as a Python int or float. -0.0 becomes 0.0, or a result would depend on which of the two was picked."""
    if type(value) is float:
        return value + 0.0
    if isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        if abs(whole := int(value)) > sys.float_info.max:
            raise IntegerOverflowError(f"{aggregate!r} cannot hold an integer of {whole.bit_length()} bits: scale it")
        return whole
    if isinstance(value, float | np.floating | Decimal):
        return float(value) + 0.0
    raise InvalidTypeError(f"{aggregate!r} cannot aggregate {value!r}: convert it to float or int")


def check_q(q: Any) -> None:
    if isinstance(q, bool) or not isinstance(q, numbers.Real):
        raise InvalidTypeError(f"q={q!r} must be one number; for several quantiles, use ts.join or .agg")
    if not 0 <= float(q) <= 1:
        raise InvalidValueError(f"q={q!r} must be between 0 and 1: the 99th percentile is q=0.99")


class Sorting(Sliding, Builtin[Any, Any, Any]):
    """Statistics of the window's numbers in sorted order. They all share one structure."""

    def key(self, value: Any, /) -> float:
        return number(self, value)

    def structure(self, keys: list[float], /) -> Ordered:
        return Ordered(keys)

    @property
    def family(self) -> Hashable:
        return Sorting


class Interpolating(Sorting):
    q: float
    interpolation: str

    def of(self, keys: list[float], newest: Any, /) -> float | None:
        return self._among(sorted(keys), len(keys))

    def read(self, structure: Ordered, newest: Any, /) -> float | None:
        return self._among(structure, structure.size)

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return Column(quantiles(windows, self.q, self._method))

    def search(self, windows: ColumnWindows, /) -> Column:
        return Column(wavelet.quantiles(windows, self.q, self._method))

    def result_type(self, kinds: Kinds) -> type:
        return int if kinds[0] is not float and self._method >= LOWER else float

    @cached_property
    def _method(self) -> int:
        return INTERPOLATIONS.index(self.interpolation)

    def _among(self, ordered: Ordered | list[float], count: int) -> float | None:
        method = self._method
        if not count:
            return None if method >= LOWER else math.nan
        index, fraction = locate(count, self.q, method)
        if fraction:
            return blend(float(ordered[index]), float(ordered[index + 1]), fraction)
        return ordered[index] if method >= LOWER else float(ordered[index])


@builtin("median")
class Median(Interpolating):
    """The middle value, or the mean of the middle two.

    >>> ts.rolling([1, 9, 2, 7, 100], 3).median()
    array([nan, nan,  2.,  7.,  7.])
    """

    q = 0.5
    interpolation = "linear"


@builtin("quantile")
class Quantile(Interpolating):
    """The value at position q * (count - 1) in sorted order. The name "p99" means q=0.99.

    Between two values, `interpolation` is "linear", "midpoint", "lower", "higher" or "nearest" (the even position
    on a tie). The last three pick one of the values, so integers stay exact.

    >>> ts.rolling([10, 40, 20, 30], 3).quantile(0.75)
    array([nan, nan, 30., 35.])
    """

    q: float
    interpolation: str = "linear"

    def __post_init__(self) -> None:
        check_q(self.q)
        object.__setattr__(self, "q", float(self.q))
        if self.interpolation not in INTERPOLATIONS:
            raise unknown_name("interpolation", self.interpolation, INTERPOLATIONS)


@builtin("rank")
class Rank(Sorting):
    """The place of the newest value among the window's, from 1. Ties share the mean of their places.

    >>> ts.rolling([5, 3, 5, 1], 3).rank()
    array([nan, nan, 2.5, 1. ])
    """

    def of(self, keys: list[float], newest: float | None, /) -> float | None:
        if newest is None:
            return None
        return sum(key < newest for key in keys) + (keys.count(newest) + 1) / 2

    def read(self, structure: Ordered, newest: float | None, /) -> float | None:
        if newest is None:
            return None
        return (structure.count_below(newest) + structure.count_below(newest, inclusive=True) + 1) / 2

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return Column(ranks := tallies.ranks(windows), np.isnan(ranks))

    def search(self, windows: ColumnWindows, /) -> Column:
        return Column(ranks := wavelet.ranks(windows), np.isnan(ranks))


class Counting(Sliding, Builtin[Any, Any, Any]):
    """Statistics of how often each value occurs. They take numbers, strings and dates alike."""

    takes = None

    def key(self, value: Any, /) -> Any:
        if isinstance(value, float | np.floating):
            return float(value) + 0.0
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC)  # within a zone, Python takes the two runs of a repeated hour as equal
        try:
            hash(value)
        except TypeError:
            raise InvalidTypeError(f"{self!r} cannot count {value!r}, which has no hash: convert it first") from None
        return value


@builtin("nunique")
class NUnique(Counting):
    """The number of distinct values.

    >>> ts.rolling(["a", "b", "a", "a"], 2).nunique()
    array([nan,  2.,  2.,  1.])
    """

    needs = (Need.EQUALITY,)
    returns = int

    def of(self, keys: list[Any], newest: Any, /) -> int:
        return len(set(keys))

    def structure(self, keys: list[Any], /) -> Counts:
        return Counts(keys)

    def read(self, structure: Counts, newest: Any, /) -> int:
        return len(structure.counts)

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return Column(distinct(windows))

    def search(self, windows: ColumnWindows, /) -> Column:
        return Column(wavelet.distinct(windows))


@builtin("mode")
class Mode(Counting):
    """The most frequent value; the smallest of them on a tie.

    >>> ts.rolling([7, 2, 7, 5], 3).mode()
    array([nan, nan,  7.,  2.])
    """

    needs = (Need.ORDER,)
    picks = True
    returns = None

    def of(self, keys: list[Any], newest: Any, /) -> Any:
        counts = Counter(keys)
        for key in counts:
            check_comparable(key, keys[0])
        return min(counts, key=lambda key: (-counts[key], key), default=None)

    def structure(self, keys: list[Any], /) -> Leaderboard:
        return Leaderboard(keys)

    def read(self, structure: Leaderboard, newest: Any, /) -> Any:
        return structure.leader()

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return windows.values_of(tallies.modes(windows))

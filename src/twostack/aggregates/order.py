"""Exact order statistics and counts of distinct values."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import field
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from twostack.aggregate import Need
from twostack.aggregates.parameters import checked, checked_q
from twostack.aggregates.registry import Builtin, builtin
from twostack.data.column import Array, Column, objects
from twostack.data.kinds import Kinds
from twostack.errors import IntegerOverflowError, InvalidTypeError, unknown_name
from twostack.structures import Sliding
from twostack.structures.counts import Counts, Leaderboard, check_comparable
from twostack.structures.deviation import median_deviation
from twostack.structures.interpolation import INTERPOLATIONS, LOWER, blend, locate
from twostack.structures.ordered import Ordered
from twostack.structures.sweeps import tallies, wavelet
from twostack.structures.sweeps.distinct import distinct
from twostack.structures.sweeps.quantiles import quantiles
from twostack.structures.sweeps.segments import ColumnWindows
from twostack.window import parse_flag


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
    takes_durations = True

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
        vars(self).update(q=checked_q(self.q))
        if not isinstance(self.interpolation, str) or self.interpolation not in INTERPOLATIONS:
            raise unknown_name("interpolation", self.interpolation, INTERPOLATIONS)


@builtin("rank")
class Rank(Sorting):
    """The place of the newest value among the window's, from 1. Ties share the mean of their places.

    With `pct`, it is divided by the number of values.

    >>> ts.rolling([5, 3, 5, 1], 3).rank()
    array([nan, nan, 2.5, 1. ])
    """

    pct: bool = field(default=False, metadata={"added": True})  # older snapshots do not name it

    def __post_init__(self) -> None:
        vars(self).update(pct=parse_flag("pct", self.pct))

    def of(self, keys: list[float], newest: float | None, /) -> float | None:
        if newest is None:
            return None
        rank = sum(key < newest for key in keys) + (keys.count(newest) + 1) / 2
        return rank / len(keys) if self.pct else rank

    def read(self, structure: Ordered, newest: float | None, /) -> float | None:
        if newest is None:
            return None
        rank = (structure.count_below(newest) + structure.count_below(newest, inclusive=True) + 1) / 2
        return rank / structure.size if self.pct else rank

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return self._column(tallies.ranks(windows), windows)

    def search(self, windows: ColumnWindows, /) -> Column:
        return self._column(wavelet.ranks(windows), windows)

    def _column(self, ranks: Array, windows: ColumnWindows) -> Column:
        if self.pct:
            ranks /= np.maximum(windows.counts, 1)
        return Column(ranks, np.isnan(ranks))


@builtin("mad")
class Mad(Sorting):
    """The median absolute deviation: median(|x - median|), unscaled.

    >>> ts.rolling([1, 2, 4, 100, 7], 3).mad()
    array([nan, nan,  1.,  2.,  3.])
    """

    def of(self, keys: list[float], newest: Any, /) -> float:
        return self.read(Ordered(keys), newest)

    def read(self, structure: Ordered, newest: Any, /) -> float:
        if not structure.size:
            return math.nan
        middle = structure[structure.size // 2]
        pivot = middle if type(middle) is int else 0  # integers are subtracted before they are rounded
        return median_deviation(lambda ordered, index: float(ordered[index] - pivot), structure, structure.size, -1)[0]

    def sweep(self, windows: ColumnWindows, /) -> Column | None:
        values = windows.numbers
        if values.dtype != float and not -(2**50) < values.min() <= values.max() < 2**50:
            return None
        return Column(tallies.deviations(windows))


class Listing:
    """For aggregates whose result is a tuple of up to k items."""

    k: int
    returns: type | None = tuple
    lists_values: ClassVar[bool] = True

    def __post_init__(self) -> None:
        vars(self).update(k=checked("k", self.k, int, lambda x: x >= 1, "an integer, at least 1: how many to list"))

    def longest(self, windows: ColumnWindows) -> int:
        return min(self.k, int(windows.counts.max()))


def _listed(lengths: Array, items: Callable[..., Iterable[Any]], *tables: Array) -> Column:
    """A tuple for each row of some tables, of so many of its `items`. A row like the last shares its tuple."""
    is_new = np.ones(len(lengths), bool)
    is_new[1:] = lengths[1:] != lengths[:-1]
    for column in chain(*[table.T for table in tables]):
        is_new[1:] |= column[1:] != column[:-1]
    width, lengths = tables[0].shape[1], lengths[is_new]
    tuples = list(zip(*[iter(items(*[table[is_new].ravel() for table in tables]))] * width, strict=True))
    for row in np.flatnonzero(lengths < width).tolist():
        tuples[row] = tuples[row][: lengths[row]]
    return Column(objects(tuples).take(is_new.cumsum() - 1))


@builtin("top_k")
class TopK(Listing, Sorting):
    """A tuple of the k largest values, the largest first; of all the values, if there are fewer.

    >>> ts.rolling([3, 1, 4, 1], 3).top_k(2).tolist()
    [None, None, (4, 3), (4, 1)]
    """

    k: int

    def of(self, keys: list[float], newest: Any, /) -> tuple[float, ...]:
        return tuple(sorted(keys, reverse=True)[: self.k])

    def read(self, structure: Ordered, newest: Any, /) -> tuple[float, ...]:
        return tuple([structure[index] for index in range(structure.size)[::-1][: self.k]])

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return _listed(windows.counts, np.ndarray.tolist, tallies.largest(windows, self.longest(windows)))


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


@builtin("most_common")
class MostCommon(Listing, Counting):
    """A tuple of (value, count) for the k most frequent values; the smaller first on a tie.

    >>> ts.rolling(["b", "a", "b", "c"], 3).most_common(2).tolist()
    [None, None, (('b', 2), ('a', 1)), (('a', 1), ('b', 1))]
    """

    k: int

    lists_counts = True

    def of(self, keys: list[Any], newest: Any, /) -> tuple[tuple[Any, int], ...]:
        return self.read(Leaderboard(keys), newest)

    def structure(self, keys: list[Any], /) -> Leaderboard:
        return Leaderboard(keys)

    def read(self, structure: Leaderboard, newest: Any, /) -> tuple[tuple[Any, int], ...]:
        return tuple(structure.leaders(self.k))

    def sweep(self, windows: ColumnWindows, /) -> Column:
        def pairs(numbers: Array, counts: Array) -> Iterable[tuple[Any, int]]:
            return zip(windows.values_of(numbers).to_list(), counts.tolist(), strict=True)

        numbers, counts = tallies.commonest(windows, self.longest(windows))
        return _listed(np.count_nonzero(counts, axis=1), pairs, numbers, counts)

"""Estimates with a stated error. A window's estimate is exactly that of a fresh sketch of its values."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from twostack.aggregate import Need
from twostack.aggregates.order import number
from twostack.aggregates.parameters import checked, checked_q
from twostack.aggregates.registry import Builtin, builtin
from twostack.data.column import Array, Column
from twostack.structures import Digest, Sliding, hyperloglog
from twostack.structures.counts import Histogram
from twostack.structures.hashing import mix, word_of, words_of
from twostack.structures.hyperloglog import RANK_BITS, Registers
from twostack.structures.interpolation import LOWER, locate
from twostack.structures.sweeps import wavelet
from twostack.structures.sweeps.quantiles import quantiles
from twostack.structures.sweeps.registers import estimates
from twostack.structures.sweeps.segments import ColumnWindows

HUGE = 2.0**960  # rounding would overflow from here on, so each such value is a bucket of its own


@builtin("approx_nunique")
class ApproxNUnique(Sliding, Builtin[Any, Any, Any]):
    """The number of distinct values, by HyperLogLog. The standard error is 1.04 / sqrt(2**precision): 0.8% by default.

    >>> ts.rolling(["a", "b", "a", "a"], 2).approx_nunique()
    array([nan,  2.,  2.,  1.])
    """

    precision: int = 14

    takes = None
    needs = (Need.HASH,)
    returns = int

    def __post_init__(self) -> None:
        wanted = "an integer from 4 to 18"
        vars(self).update(precision=checked("precision", self.precision, int, lambda x: 4 <= x <= 18, wanted))

    def key(self, value: Any, /) -> int:
        return hyperloglog.cell_of(mix(word_of(value)), self.precision)

    def keys(self, column: Column, /) -> Array:
        return hyperloglog.cells_of(mix(words_of(column)), self.precision)

    def of(self, keys: list[int], newest: Any, /) -> int:
        highest = dict(divmod(cell, 1 << RANK_BITS) for cell in sorted(keys))
        total = sum(map(hyperloglog.weight, highest.values()))
        return hyperloglog.estimate(hyperloglog.empty_terms(self.precision), len(highest), total)

    def structure(self, keys: list[int], /) -> Registers:
        return Registers(keys, self.precision)

    def read(self, structure: Registers, newest: Any, /) -> int:
        return structure.estimate()

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return Column(estimates(windows, self.keys(windows.column), self.precision))

    @property
    def digest(self) -> Digest:
        needed = partial(hyperloglog.needed, precision=self.precision)
        return Digest(self.key, self.keys, needed, _OverCells(self.precision))


@dataclass(frozen=True)
class _OverCells(ApproxNUnique):
    """The same estimate from values that are already hashed."""

    def key(self, value: Any, /) -> int:
        return int(value)

    def keys(self, column: Column, /) -> Array:
        return column.values


@builtin("approx_quantile")
class ApproxQuantile(Sliding, Builtin[Any, Any, Any]):
    """The "lower" quantile to within a relative error of `accuracy`, by DDSketch.

    >>> ts.rolling([100, 400, 200, 301], 3).approx_quantile(0.5)
    array([ nan,  nan, 200., 300.])
    """

    q: float
    accuracy: float = 0.01

    def __post_init__(self) -> None:
        wanted = "a number from 1e-6 up to 1, such as 0.01 for 1%; for less, use quantile"
        accuracy = checked("accuracy", self.accuracy, float, lambda x: 1e-6 <= x < 1, wanted)
        vars(self).update(q=checked_q(self.q), accuracy=accuracy)

    def key(self, value: Any, /) -> float:
        x = float(number(self, value))
        return self._bucket(x) if abs(x) < HUGE else x

    def of(self, keys: list[float], newest: Any, /) -> float:
        return sorted(keys)[locate(len(keys), self.q, LOWER)[0]] if keys else math.nan

    def structure(self, keys: list[float], /) -> Histogram:
        return Histogram(keys)

    def read(self, structure: Histogram, newest: Any, /) -> float:
        return structure[locate(structure.size, self.q, LOWER)[0]] if structure.size else math.nan

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return self._buckets(quantiles(windows, self.q, LOWER))

    def search(self, windows: ColumnWindows, /) -> Column:
        return self._buckets(wavelet.quantiles(windows, self.q, LOWER))

    @cached_property
    def _splitter(self) -> float:
        bits = max(2, 1 - math.frexp(self.accuracy)[1])
        return 2.0 ** (53 - bits) + 1

    def _bucket(self, x: Any) -> Any:
        """Round to just enough leading bits (Veltkamp's split). Unlike a logarithm, that is the same on any machine."""
        scaled = x * self._splitter
        return scaled - (scaled - x)

    def _buckets(self, exact: Array) -> Column:
        """Rounding keeps order, so the bucket of the quantile is the quantile of the buckets."""
        x = exact.astype(float, copy=False)
        with np.errstate(all="ignore"):
            return Column(np.where(abs(x) < HUGE, self._bucket(x), x))

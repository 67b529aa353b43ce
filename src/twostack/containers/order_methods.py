"""The methods of `Rolling` for order statistics, counts, sketches and matrices."""

from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from twostack.aggregates.registry import AnyAggregate, built_in

Result = TypeVar("Result", covariant=True)
R = TypeVar("R")

Interpolation = Literal["linear", "lower", "higher", "nearest", "midpoint"]


def _percentile(name: str) -> "Callable[[OrderMethods[R]], R]":
    def method(self: "OrderMethods[R]") -> R:
        return self.agg(built_in(name))

    method.__name__, method.__doc__ = name, f"The exact quantile at {name[1:]}%."
    return method


class OrderMethods(Generic[Result]):
    __slots__ = ()

    def agg(self, aggregate: AnyAggregate, /, *others: Any) -> Result:
        raise NotImplementedError

    def median(self) -> Result:
        """The exact median."""
        return self.agg(built_in("median"))

    def quantile(self, q: float, interpolation: Interpolation = "linear") -> Result:
        """An exact quantile."""
        return self.agg(built_in("quantile", q=q, interpolation=interpolation))

    def rank(self, pct: bool = False) -> Result:
        """The newest value's place among the window's, from 1; with `pct`, over the number of values."""
        return self.agg(built_in("rank", pct=pct))

    def mad(self) -> Result:
        """The median absolute deviation from the median, unscaled."""
        return self.agg(built_in("mad"))

    def top_k(self, k: int) -> Result:
        """A tuple of the k largest values, the largest first."""
        return self.agg(built_in("top_k", k=k))

    def most_common(self, k: int) -> Result:
        """A tuple of (value, count) for the k most frequent values; the smaller first on a tie."""
        return self.agg(built_in("most_common", k=k))

    def nunique(self) -> Result:
        """The number of distinct values."""
        return self.agg(built_in("nunique"))

    def mode(self) -> Result:
        """The most frequent value; the smallest on a tie."""
        return self.agg(built_in("mode"))

    def approx_nunique(self, precision: int = 14) -> Result:
        """The number of distinct values, by HyperLogLog."""
        return self.agg(built_in("approx_nunique", precision=precision))

    def approx_quantile(self, q: float, accuracy: float = 0.01) -> Result:
        """A quantile to within a relative error, by DDSketch."""
        return self.agg(built_in("approx_quantile", q=q, accuracy=accuracy))

    def cov_matrix(self, ddof: int = 1) -> Any:
        """The covariance of each pair of the k columns of a table or a 2-D array, as an array (rows, k, k)."""
        return self.agg(built_in("cov_matrix", ddof=ddof))

    def corr_matrix(self) -> Any:
        """The correlation of each pair of the k columns of a table or a 2-D array, as an array (rows, k, k)."""
        return self.agg(built_in("corr_matrix"))

    p1 = _percentile("p1")
    p5 = _percentile("p5")
    p10 = _percentile("p10")
    p25 = _percentile("p25")
    p50 = _percentile("p50")
    p75 = _percentile("p75")
    p90 = _percentile("p90")
    p95 = _percentile("p95")
    p99 = _percentile("p99")

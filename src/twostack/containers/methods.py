"""What `rolling` returns, whatever the container."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from twostack.aggregate import Joined
from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.aggregates.registry import built_in
from twostack.aggregates.timed import Method
from twostack.containers.order_methods import OrderMethods
from twostack.containers.order_methods import Result as Result
from twostack.errors import InvalidTypeError, UnknownMethodError, unknown_name

if TYPE_CHECKING:
    from twostack.features.expressions import Expr

Table = TypeVar("Table", covariant=True)


class Rolling(OrderMethods[Result], Generic[Result, Table]):
    """Windows over some data, waiting for an aggregate.

    One aggregate gives results of the data's own kind. Named ones give a table of the same library.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Rolling({getattr(self, '_call', '...')})"

    def __dir__(self) -> list[str]:
        """Without what a library's subclass adds for its own work."""
        return dir(Rolling)

    @overload
    def agg(self, aggregate: Joined | list[str], /, *others: Any) -> Any: ...
    @overload
    def agg(self, aggregate: AnyAggregate | str, /, *others: Any) -> Result: ...
    @overload
    def agg(self, /, **named: AnyAggregate | str | tuple[Any, AnyAggregate | str]) -> Table: ...
    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        """The aggregate of each window, or several aggregates by name.

        An aggregate of several columns takes the `others` too. On a table, a named one is `(column, aggregate)` or
        `((column, column), aggregate)`.

        >>> ts.rolling([3, 1, 4], 2).agg(lo="min", hi=ts.Max())
        {'lo': array([nan,  1.,  1.]), 'hi': array([nan,  3.,  4.])}
        """
        raise NotImplementedError

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        """Which path `agg` would take with these arguments, and why. With none, the path of `mean`."""
        raise NotImplementedError

    def grid(self) -> Table:
        """The time and the keys of each result, when `step` is a duration, months or a `Span`."""
        raise InvalidTypeError("grid() needs data in memory: use named aggregates, whose results include it")

    def count(self) -> Result:
        """The number of present values."""
        return self.agg(built_in("count"))

    def sum(self) -> Result:
        """The sum: exact for integers, compensated for floats."""
        return self.agg(built_in("sum"))

    def mean(self) -> Result:
        """The mean."""
        return self.agg(built_in("mean"))

    def prod(self) -> Result:
        """The product, in float64."""
        return self.agg(built_in("prod"))

    def min(self) -> Result:
        """The smallest value."""
        return self.agg(built_in("min"))

    def max(self) -> Result:
        """The largest value."""
        return self.agg(built_in("max"))

    def first(self) -> Result:
        """The oldest present value."""
        return self.agg(built_in("first"))

    def last(self) -> Result:
        """The newest present value."""
        return self.agg(built_in("last"))

    def any(self) -> Result:
        """Whether any value is true."""
        return self.agg(built_in("any"))

    def all(self) -> Result:
        """Whether every value is true."""
        return self.agg(built_in("all"))

    def bit_and(self) -> Result:
        """The bitwise and of integers."""
        return self.agg(built_in("bit_and"))

    def bit_or(self) -> Result:
        """The bitwise or of integers."""
        return self.agg(built_in("bit_or"))

    def bit_xor(self) -> Result:
        """The bitwise exclusive or of integers."""
        return self.agg(built_in("bit_xor"))

    def argmin(self) -> Result:
        """The input's row number of the smallest value; the earliest on a tie."""
        return self.agg(built_in("argmin"))

    def argmax(self) -> Result:
        """The input's row number of the largest value; the earliest on a tie."""
        return self.agg(built_in("argmax"))

    def since_min(self) -> Result:
        """How many rows before the window's newest the smallest value is; the earliest on a tie."""
        return self.agg(built_in("since_min"))

    def since_max(self) -> Result:
        """How many rows before the window's newest the largest value is; the earliest on a tie."""
        return self.agg(built_in("since_max"))

    def min_by(self, key: Any) -> Result:
        """The value whose key is the smallest."""
        return self.agg(built_in("min_by"), key)

    def max_by(self, key: Any) -> Result:
        """The value whose key is the largest."""
        return self.agg(built_in("max_by"), key)

    def var(self, ddof: int = 1) -> Result:
        """The variance."""
        return self.agg(built_in("var", ddof=ddof))

    def std(self, ddof: int = 1) -> Result:
        """The standard deviation."""
        return self.agg(built_in("std", ddof=ddof))

    def sem(self, ddof: int = 1) -> Result:
        """The standard error of the mean."""
        return self.agg(built_in("sem", ddof=ddof))

    def skew(self) -> Result:
        """The skewness, corrected for bias as in pandas."""
        return self.agg(built_in("skew"))

    def kurt(self) -> Result:
        """The excess kurtosis, corrected for bias as in pandas."""
        return self.agg(built_in("kurt"))

    def zscore(self, ddof: int = 1) -> Result:
        """How many standard deviations the newest value is above the mean."""
        return self.agg(built_in("zscore", ddof=ddof))

    def cov(self, other: Any, ddof: int = 1) -> Result:
        """The covariance with another column."""
        return self.agg(built_in("cov", ddof=ddof), other)

    def corr(self, other: Any) -> Result:
        """The correlation with another column."""
        return self.agg(built_in("corr"), other)

    def slope(self, x: Any) -> Result:
        """The slope of the least-squares line of these values against `x`."""
        return self.agg(built_in("slope"), x)

    @overload
    def ols(self: "Rolling[Expr, Expr]", *regressors: Any, intercept: bool = True) -> "Expr": ...
    @overload
    def ols(self, *regressors: Any, intercept: bool = True) -> Any: ...
    def ols(self, *regressors: Any, intercept: bool = True) -> Any:
        """Least squares on up to 10 columns: the fields intercept, beta1, beta2..., r2, residual and sigma."""
        return self.agg(built_in("ols", intercept=intercept), *regressors)

    @overload
    def trend(self: "Rolling[Expr, Expr]") -> "Expr": ...
    @overload
    def trend(self) -> Any: ...
    def trend(self) -> Any:
        """The least-squares line against the rows' places: the fields slope, r2 and residual."""
        return self.agg(built_in("trend"))

    def weighted_mean(self, weight: Any) -> Result:
        """The mean, weighted by another column."""
        return self.agg(built_in("weighted_mean"), weight)

    def rms(self) -> Result:
        """The root mean square."""
        return self.agg(built_in("rms"))

    def geomean(self) -> Result:
        """The geometric mean."""
        return self.agg(built_in("geomean"))

    def logsumexp(self) -> Result:
        """The logarithm of the sum of exponentials."""
        return self.agg(built_in("logsumexp"))

    def leq(self) -> Result:
        """The energy mean of decibels."""
        return self.agg(built_in("leq"))

    def max_drawdown(self) -> Result:
        """The largest fall from an earlier peak, as a fraction of it."""
        return self.agg(built_in("max_drawdown"))

    def ewma(self, alpha: float) -> Result:
        """The mean with weights (1 - alpha) ** age."""
        return self.agg(built_in("ewma", alpha=alpha))

    def wma(self) -> Result:
        """The mean with weights 1, 2, 3... from the oldest row."""
        return self.agg(built_in("wma"))

    def circmean(self, period: float = 360) -> Result:
        """The mean direction, in [0, period)."""
        return self.agg(built_in("circmean", period=period))

    def time_weighted_mean(self, method: Method = "hold") -> Result:
        """The mean over time, each value being held until the next, or joined to it by a line."""
        return self.agg(built_in("time_weighted_mean", method=method))

    def integral(self, method: Method = "hold") -> Result:
        """The area under the values, in value-seconds."""
        return self.agg(built_in("integral", method=method))

    def increase(self) -> Result:
        """How much a counter has grown. After a fall, it has restarted from 0."""
        return self.agg(built_in("increase"))

    def rate(self) -> Result:
        """A counter's increase per second."""
        return self.agg(built_in("rate"))

    def concat(self, sep: str = "") -> Result:
        """The strings joined, from the oldest."""
        return self.agg(built_in("concat", sep=sep))

    def collect(self) -> Result:
        """The present values, from the oldest."""
        return self.agg(built_in("collect"))

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt method too

        def __getitem__(self, column):
            raise InvalidTypeError(f"choose columns in agg(), as in agg(high=({column!r}, 'max')), or before rolling()")

        def __getattr__(self, name):
            if re.fullmatch(r"p[0-9]+(\.[0-9]+)?", name):
                return partial(self.agg, name)
            if name.startswith("_"):
                raise AttributeError(name)
            if name in ("apply", "aggregate"):
                raise UnknownMethodError(f"there is no {name}(): pass a name or a ts.Aggregate to agg()")
            raise UnknownMethodError(str(unknown_name("method", name, ["agg", "explain", "grid", *BUILTINS])))

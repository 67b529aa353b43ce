"""`ewm`: exponentially weighted statistics of every row so far."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, Unpack, overload

from twostack.aggregates.decay import (
    Decay,
    EwmCorr,
    EwmCov,
    EwmMean,
    EwmStd,
    EwmSum,
    EwmSumNow,
    EwmVar,
    parse_decay,
)
from twostack.containers.call import CommonKeywords
from twostack.containers.methods import Result, Rolling
from twostack.containers.rolling import AColumn, ATable, Values, expanding
from twostack.data.column import Array
from twostack.errors import UnknownMethodError, unknown_name
from twostack.window import Expanding, TimeUnit, parse_min_periods

if TYPE_CHECKING:
    import polars as pl

    from twostack.features.expressions import Expr


class Ewm(Generic[Result]):
    """Some data with weights that fade, waiting for a statistic. Results are of the data's own kind."""

    __slots__ = ("_decay", "_least", "_window")

    def __init__(self, window: Rolling[Result, Any], decay: Decay, min_periods: int) -> None:
        self._window, self._decay, self._least = window, decay, min_periods

    def __repr__(self) -> str:
        return f"Ewm({self._window!r}, {self._decay!r})"

    def mean(self) -> Result:
        """The weighted mean."""
        return self._window.agg(EwmMean(self._decay))

    def sum(self) -> Result:
        """The weighted sum, in which a value starts with a weight of 1."""
        total = EwmSum(self._decay)
        return self._window.agg(EwmSumNow(total, self._least) if total.timed else total)

    def var(self, bias: bool = False) -> Result:
        """The weighted variance: that of a sample, or with `bias` that of a population."""
        return self._window.agg(EwmVar(self._decay, bias))

    def std(self, bias: bool = False) -> Result:
        """The weighted standard deviation: the square root of `var`."""
        return self._window.agg(EwmStd(self._decay, bias))

    def cov(self, other: Any, bias: bool = False) -> Result:
        """The weighted covariance with another column."""
        return self._window.agg(EwmCov(self._decay, bias), other)

    def corr(self, other: Any) -> Result:
        """The weighted correlation with another column."""
        return self._window.agg(EwmCorr(self._decay), other)

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt method too

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            raise UnknownMethodError(str(unknown_name("method of ewm", name, [x for x in dir(self) if x[0] != "_"])))


class Keywords(CommonKeywords, total=False):
    alpha: float | None
    span: float | None
    com: float | None
    halflife: Any
    adjust: bool
    ignore_na: bool
    min_periods: int | None


@overload
def ewm(data: Expr, **keywords: Unpack[Keywords]) -> Ewm[Expr]: ...
@overload
def ewm(data: Values, **keywords: Unpack[Keywords]) -> Ewm[Array]: ...
@overload
def ewm(data: pl.Expr, **keywords: Unpack[Keywords]) -> Ewm[pl.Expr]: ...
@overload
def ewm(data: AColumn, **keywords: Unpack[Keywords]) -> Ewm[AColumn]: ...
@overload
def ewm(data: ATable, **keywords: Unpack[Keywords]) -> Ewm[ATable]: ...
@overload
def ewm(data: Any, **keywords: Unpack[Keywords]) -> Ewm[Any]: ...
def ewm(
    data: Any,
    *,
    alpha: float | None = None,
    span: float | None = None,
    com: float | None = None,
    halflife: Any = None,
    adjust: bool = True,
    ignore_na: bool = False,
    on: Any = None,
    by: Any = None,
    min_periods: int | None = None,
    time_unit: TimeUnit | None = None,
    axis: int = 0,
    dim: Any = None,
    masked: bool = False,
    threads: int | None = None,
    jit: bool = True,
    tiebreak: Any = None,
) -> Ewm[Any]:
    """Every row so far, with weights that fade. Give one of `alpha`, `span`, `com` and `halflife`.

    Args:
        data: Whatever `rolling` takes. `on`, `by` and the keywords after them mean what they do there.
        alpha: The share of its weight that a value loses with each row.
        span: Means alpha = 2 / (span + 1).
        com: Means alpha = 1 / (com + 1).
        halflife: The rows in which a weight halves; or the time, such as "10min".
        adjust: Whether every value starts with the same weight. If not, mean = (1 - alpha) * mean + alpha * x.
        ignore_na: Whether missing rows leave the weights as they are.

    >>> ewm([3, 6, None, 1], alpha=0.5).sum()
    array([3.   , 7.5  , 3.75 , 2.875])
    """
    decay = parse_decay(alpha, span, com, halflife, adjust, ignore_na)
    least = max(parse_min_periods(min_periods, Expanding(), None, True), 1)
    window = expanding(
        data,
        on=on,
        by=by,
        min_periods=least,
        time_unit=time_unit,
        axis=axis,
        dim=dim,
        masked=masked,
        threads=threads,
        jit=jit,
        tiebreak=tiebreak,
    )
    return Ewm(window, decay, least)

"""Least squares.

A state holds the columns' products about their means, merged as in `moments`, so that an offset costs no digits. Each
result solves the normal equations afresh, by elimination without square roots.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from twostack.aggregate import record, where
from twostack.aggregates.fields import as_join
from twostack.aggregates.moments import NO_MOMENTS, Moments, merge, moments_of, positive
from twostack.aggregates.registry import AnyAggregate, Builtin, builtin
from twostack.data.kinds import Kinds
from twostack.errors import InvalidValueError
from twostack.window import parse_flag

MOST_REGRESSORS = 10
EPSILON = sys.float_info.epsilon


class Scatter(NamedTuple):
    """Some rows of the regressors and, last, y."""

    columns: tuple[Moments, ...]
    products: tuple[tuple[float, ...], ...]
    """For each column, the sums of the products of its deviations with those of each earlier one."""
    newest: tuple[float, ...]
    """The newest present row, about the columns' pivots."""
    gaps: float
    """How many missing rows follow it."""


def uniform(columns: tuple[Moments, ...], gaps: float = 0.0) -> Scatter:
    """The scatter of one row, or of none."""
    return Scatter(columns, tuple([(0.0,) * k for k in range(len(columns))]), tuple([x[2] for x in columns]), gaps)


def merged(a: Scatter, b: Scatter) -> Scatter:
    columns, gaps, steps = zip(*[merge(x, y) for x, y in zip(a.columns, b.columns, strict=True)], strict=True)
    products = [
        tuple([x + y + gap * step for x, y, step in zip(ours, theirs, steps, strict=False)])
        for ours, theirs, gap in zip(a.products, b.products, gaps, strict=True)
    ]
    newest = tuple([x + (own[1] - both[1]) for x, own, both in zip(b.newest, b.columns, columns, strict=True)])
    return Scatter(columns, tuple(products), *where(b.columns[0][0] > 0, (newest, b.gaps), (a.newest, a.gaps + b.gaps)))


def less(total: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """`total` less the products of as many pairs as there are."""
    for x, y in zip(xs, ys, strict=False):
        total -= x * y
    return total


def share(part: float, whole: float) -> float:
    """`part / whole`, or 0 if there is no whole."""
    return part / where(whole > 0, whole, math.inf)


Factors = tuple[list[list[float]], list[float]]
"""L and D of L D Lᵀ: how much each column holds of what is new in each earlier one, and the squares new in itself."""


def factored(scatter: Scatter, tolerances: Sequence[float]) -> Factors:
    """What is new in a column is 0 if it is within the rounding error of the terms that cancelled to leave it."""
    lower: list[list[float]] = []
    news: list[float] = []
    sizes: list[float] = []
    for column, products, tolerance in zip(scatter.columns, scatter.products, tolerances, strict=True):
        overlaps: list[float] = []
        for product, earlier in zip(products, lower, strict=True):
            overlaps.append(less(product, overlaps, earlier))
        multiples = [share(overlap, new) for overlap, new in zip(overlaps, news, strict=True)]
        size = squares = where(column[3] < math.inf, column[3], math.nan)
        for multiple, other in zip(multiples, sizes, strict=True):
            size += multiple * (multiple * other)
        new = less(squares, multiples, overlaps)
        lower.append(multiples)
        news.append(where(new <= tolerance * size, 0.0, new))
        sizes.append(size)
    return lower, news


def uncentred(factors: Factors, scatter: Scatter, means: Sequence[float], tolerances: Sequence[float]) -> Factors:
    """The factors of the products about 0: the means are rotated in as one more row, which weighs as much as all.

    Gentleman, "Least Squares Computations by Givens Transformations Without Square Roots", 1973.
    """
    lower, news = [row[:] for row in factors[0]], factors[1][:]
    weight, row = scatter.columns[0][0], [*means]
    sizes = [mean * mean + share(column[3], weight) for mean, column in zip(means, scatter.columns, strict=True)]
    for j, tolerance in enumerate(tolerances):
        x = where((news[j] == 0) & (row[j] * row[j] <= tolerance * sizes[j]), 0.0, row[j])
        new = news[j] + weight * x * x
        kept, added = where(new > 0, share(news[j], new), 1.0), share(weight * x, new)
        news[j], weight = new, weight * kept
        for i in range(j + 1, len(row)):
            multiple = lower[i][j]
            lower[i][j], row[i] = kept * multiple + added * row[i], row[i] - x * multiple
            sizes[i] += multiple * (multiple * sizes[j])
    return lower, news


class Fit(NamedTuple):
    intercept: float
    betas: list[float]
    r2: float
    residual: float | None
    sigma: float


def fitted(scatter: Scatter, has_intercept: bool) -> Fit:
    count, regressors = scatter.columns[0][0], len(scatter.columns) - 1
    centres = [column[2] / positive(count) for column in scatter.columns]
    means = [column[1] + centre for column, centre in zip(scatter.columns, centres, strict=True)]
    # Noise that passes for a regressor ruins every field, while in y it only blurs a perfect fit.
    tolerances = [(count + 32) * EPSILON] * regressors + [8 * EPSILON]
    factors = factored(scatter, tolerances)
    lower, news = factors if has_intercept else uncentred(factors, scatter, means, tolerances)

    freedom = count - (regressors + has_intercept)
    is_determined = freedom >= 0
    for new in news[:-1]:
        is_determined &= (new > 0) & (new < math.inf)
    multiples = [where(is_determined, multiple, math.nan) for multiple in lower[-1]]
    betas: list[float] = []
    explained, unexplained = 0.0, where(is_determined, news[-1], math.nan)
    for j in reversed(range(regressors)):
        betas.insert(0, less(multiples[j], [row[j] for row in lower[j + 1 : -1]], betas))
        explained += multiples[j] * (multiples[j] * news[j])

    deviations = [x - centre for x, centre in zip(scatter.newest, centres, strict=True)]
    intercept, residual = less(means[-1], betas, means), less(deviations[-1], betas, deviations)
    if not has_intercept:
        intercept, residual = where(is_determined, 0.0, math.nan), residual + intercept
    r2, sigma = explained / positive(explained + unexplained), math.sqrt(unexplained / positive(freedom))
    return Fit(intercept, betas, r2, None if scatter.gaps > 0 else residual, sigma)


def _names(regressors: int) -> tuple[str, ...]:
    return "intercept", *[f"beta{k + 1}" for k in range(regressors)], "r2", "residual", "sigma"


@builtin("ols")
class Ols(Builtin[tuple[float, ...], Scatter, Any]):
    """Least squares of (y, x1, x2...): the fields intercept, beta1, beta2..., r2, residual and sigma.

    The residual is the newest row's, and sigma is the residuals' standard error. All are NaN if the columns are
    collinear.

    >>> fit = ts.rolling([3, 5, 7, 6], 3).ols([1, 2, 3, 4])
    >>> fit.intercept, fit.beta1, fit.residual
    (array([nan, nan, 1. , 4.5]), array([nan, nan, 2. , 0.5]), array([ nan,  nan,  0. , -0.5]))
    """

    intercept: bool = True

    arity = None
    returns = None

    def __post_init__(self) -> None:
        vars(self).update(intercept=parse_flag("intercept", self.intercept))

    def check(self, kinds: Kinds) -> None:
        if not 1 <= len(kinds) - 1 <= MOST_REGRESSORS:
            raise InvalidValueError(
                f"{self!r} reads y and from 1 to {MOST_REGRESSORS} regressors, not {len(kinds) - 1}: "
                "write ols(x1, x2), or give rows of (y, x1, x2), all of one length and with any dtype as such a tuple"
            )
        super().check(kinds)

    def for_columns(self, count: int) -> AnyAggregate:
        if type(self) is not Ols or not 1 <= count - 1 <= MOST_REGRESSORS:
            return self
        return as_join(SizedOls(self.intercept, count), _names(count - 1))

    @property
    def reads_several(self) -> bool:
        return True

    @property
    def records(self) -> tuple[Any, ...]:
        """The named tuple for each number of regressors."""
        return _records()

    def empty(self) -> Scatter:
        return uniform(())  # only a row can tell how many columns there are

    def missing(self) -> Scatter:
        return uniform(self.empty().columns, 1.0)

    def unit(self, row: tuple[float, ...], /) -> Scatter:
        return uniform(tuple([moments_of(x) for x in (*row[1:], row[0])]))

    def combine(self, a: Scatter, b: Scatter, /) -> Scatter:
        if not b.columns:
            return Scatter(*a[:-1], a.gaps + b.gaps)
        if a.columns and len(a.columns) != len(b.columns):
            raise InvalidValueError("the rows of a regression differ in length: give each the same regressors")
        return merged(a, b) if a.columns else b

    def finalize(self, state: Scatter, /) -> Any:
        if not state.columns:
            return None
        intercept, betas, *rest = fitted(state, self.intercept)
        return self.records[len(betas)](intercept, *betas, *rest)


@cache
def _records() -> tuple[Any, ...]:
    return tuple([record(_names(regressors)) for regressors in range(MOST_REGRESSORS + 1)])


@dataclass(frozen=True, repr=False)
class SizedOls(Ols):
    """For a known number of columns. All its states have one shape, so compiled code has none to choose between."""

    columns: int = 2

    def empty(self) -> Scatter:
        return uniform((NO_MOMENTS,) * self.columns)

    def __repr__(self) -> str:
        return repr(Ols(self.intercept))


Line = record(("slope", "r2", "residual"))
Placed = tuple[float, Scatter]
"""(how many rows there are with the missing ones, the scatter of the values against their places among those)."""


@builtin("trend")
class Trend(Builtin[float, Placed, Any]):
    """The least-squares line against the rows' places: the fields slope, r2 and residual.

    The slope is per row, missing ones too. The residual is the newest row's.

    >>> ts.rolling([1, 3, 5, 4], 3).trend().slope
    array([nan, nan, 2. , 0.5])
    """

    returns = None

    def for_columns(self, count: int) -> AnyAggregate:
        return as_join(self, Line._fields) if type(self) is Trend else self

    def empty(self) -> Placed:
        return 0.0, uniform((NO_MOMENTS, NO_MOMENTS))

    def missing(self) -> Placed:
        return 1.0, uniform((NO_MOMENTS, NO_MOMENTS), 1.0)

    def unit(self, y: float, /) -> Placed:
        return 1.0, uniform((moments_of(0.0), moments_of(y)))

    def combine(self, a: Placed, b: Placed, /) -> Placed:
        ((count, place, total, squares), values), *rest = b[1]
        return a[0] + b[0], merged(a[1], Scatter(((count, place + a[0], total, squares), values), *rest))  # type: ignore[arg-type]

    def finalize(self, state: Placed, /) -> Any:
        fit = fitted(state[1], True)
        return Line(fit.betas[0], fit.r2, fit.residual)

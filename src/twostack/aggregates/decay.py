"""Exponentially weighted statistics of every row so far, which `ts.ewm` runs over an expanding window.

They are left folds: `combine(a, b)` needs `b` to be one row, or `a` to be empty. That is all that an expanding window
asks, and all that `adjust=False` allows, so they have no names by which another window could be given them.

Means are held as such, and not as sums, so a missing row leaves them as they are, and no gap makes one 0 / 0.
A later time changes no result but that of `EwmSum`: see its `later`.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from twostack.aggregate import Aggregate, where
from twostack.aggregates.moments import moments_of
from twostack.aggregates.pairs import Corr
from twostack.aggregates.parameters import checked, is_real
from twostack.aggregates.registry import Builtin
from twostack.data.column import Column
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import Duration, parse_duration, parse_flag

_LARGEST = sys.float_info.max
_FORGOTTEN = 80  # halvings: a float's 53 bits, and enough more that two roundings hardly ever still differ


class Decay(NamedTuple):
    """How weights fade: by `alpha` with each row, or else by half in `halflife` nanoseconds."""

    alpha: float
    halflife: int
    adjust: bool
    ignore_na: bool


_WAYS: dict[str, tuple[str, Callable[[Any], bool], Callable[[float], float]]] = {
    "alpha": ("a number above 0 and at most 1", lambda x: 0 < x <= 1, lambda x: x),
    "span": ("a finite number, at least 1", lambda x: 1 <= x <= _LARGEST, lambda x: 2 / (x + 1)),
    "com": ("a finite number, 0 or more", lambda x: 0 <= x <= _LARGEST, lambda x: 1 / (x + 1)),
    "halflife": ("finite and above 0", lambda x: 0 < x <= _LARGEST, lambda x: -math.expm1(-math.log(2) / x)),
}
"""Each one's range, in words and as a test, and the alpha that it means."""


def parse_decay(
    alpha: Any = None,
    span: Any = None,
    com: Any = None,
    halflife: Any = None,
    adjust: Any = True,
    ignore_na: Any = False,
) -> Decay:
    """From the keywords of `ewm`."""
    given = {name: x for name, x in zip(_WAYS, (alpha, span, com, halflife), strict=True) if x is not None}
    if len(given) != 1:
        found = f", not {' and '.join(given)}" if given else ", as in span=20"
        raise InvalidValueError(f"give exactly one of alpha, span, com and halflife{found}")
    adjust, ignore_na = parse_flag("adjust", adjust), parse_flag("ignore_na", ignore_na)
    ((name, value),) = given.items()
    if is_real(value):
        wanted, is_in_range, as_alpha = _WAYS[name]
        return Decay(as_alpha(checked(name, value, float, is_in_range, wanted)), 0, adjust, ignore_na)
    if name != "halflife":
        raise InvalidTypeError(f"{name}={value!r} must be a number: only halflife may be a duration")
    if not isinstance(length := parse_duration(value, name), Duration) or length.nanoseconds <= 0:
        raise InvalidValueError(f"halflife={value!r} must be a fixed duration above zero, such as '30d'")
    if ignore_na:
        raise InvalidValueError("ignore_na=True is for a decay by rows: time passes whether or not a row is missing")
    return Decay(0.0, length.nanoseconds, adjust, False)


class Weighted(NamedTuple):
    """A state: of all the rows so far if `is_folded`, or else of one."""

    own: Any
    """The statistic's part."""
    weight: float
    time: int
    """That of the newest value."""
    has_value: bool
    is_folded: bool


class Step(NamedTuple):
    """What a row does to the weights: the old shrink by `fade`, and then old and new have these shares of the whole."""

    fade: float
    kept: float
    added: float
    has_value: bool


@dataclass(frozen=True)
class Decaying(Builtin[Any, Weighted, float]):
    """The weights. A subclass says what is kept of a value, and how that is blended with what came before."""

    decay: Decay
    nothing: ClassVar[Any] = 0.0

    def own(self, value: Any) -> Any:
        return float(value)

    def blended(self, old: Any, new: Any, step: Step) -> Any:
        raise NotImplementedError

    @property
    def timed(self) -> bool:  # type: ignore[override]
        return self.decay.halflife > 0

    @property
    def forgets_after(self) -> int:
        alpha, halflife = self.decay[:2]
        return _FORGOTTEN * (halflife or math.ceil(min(math.log(2) / alpha, 2**62)))

    def empty(self) -> Weighted:
        return Weighted(self.nothing, 0.0, 0, False, True)

    def missing(self) -> Weighted:
        return Weighted(self.nothing, 0.0, 0, False, False)

    def unit(self, row: Any, /) -> Weighted:
        value, time = row if self.timed else (row, 0)
        return Weighted(self.own(value), 1.0, time, True, False)

    def combine(self, a: Weighted, b: Weighted, /) -> Weighted:
        """Wherever a loop calls it, `b.is_folded` is a constant, so only one of the two ways is compiled there."""
        if b.is_folded:
            return Weighted(b.own, b.weight, b.time, b.has_value, True)
        alpha, _, adjust, ignore_na = self.decay
        time = where(b.has_value, b.time, a.time)
        if self.timed:
            fade = self.fade_in(time - where(a.has_value, a.time, time))
        else:
            fade = where(b.has_value, 1 - alpha, 1.0) if ignore_na else 1 - alpha
        old, new = a.weight * fade, 1.0
        if not adjust:
            new = where(a.has_value, 1 - fade, 1.0) if self.timed else alpha
        share = 1 / where(old + new > 0, old + new, 1.0)
        older = where(b.has_value, self.nothing, a.own) if alpha == 1 else a.own  # 0 times an infinity would be NaN
        own = self.blended(older, b.own, Step(fade, old * share, new * share, b.has_value))
        weight = old + b.weight if adjust else where(b.has_value, 1.0, old)
        return Weighted(own, weight, time, a.has_value | b.has_value, True)

    def fade_in(self, nanoseconds: int) -> float:
        """What is left of a weight after so long."""
        return math.exp(float(nanoseconds) * (-math.log(2) / self.decay.halflife))


@dataclass(frozen=True)
class EwmMean(Decaying):
    def blended(self, old: float, new: float, step: Step) -> float:
        """About the new value, so that a constant stays exact and nothing remains of what has no weight."""
        return where(step.has_value, new + (old - where(math.isinf(new), 0.0, new)) * step.kept, old)

    def finalize(self, state: Weighted, /) -> float:
        return float(state.own)


@dataclass(frozen=True)
class EwmSum(Decaying):
    """By time, it is the sum as of the newest value, since a missing row is told no time."""

    def __post_init__(self) -> None:
        if not self.decay.adjust:
            raise InvalidValueError("sum() has no form for adjust=False, whose weights add up to 1: use mean()")

    def blended(self, old: float, new: float, step: Step) -> float:
        return old * step.fade + new

    def finalize(self, state: Weighted, /) -> float:
        return float(state.own)

    def later(self, result: float, nanoseconds: int) -> float:
        """A result by time, so long after its newest value."""
        return result * self.fade_in(nanoseconds)


Current = tuple[float, int, Weighted]
"""(how many values there are, the time of the newest row, the state of the sum)."""


@dataclass(frozen=True)
class EwmSumNow(Aggregate[Any, Current, float | None]):
    """`EwmSum` by time, as of each row, be it missing or not.

    To be told the time of every row, it reads two columns with no gaps: the values with any number in place of the
    missing ones, and whether each is present. So it applies `min_periods` itself. A row of `at` is one more gap.
    """

    inner: EwmSum
    min_periods: int

    arity = 2
    takes = NUMBERS
    returns = float
    timed = True

    def columns(self, column: Column) -> list[Column]:
        """The two, both of its type, so that float32 gives float32."""
        if column.kind not in NUMBERS:
            return [column, column]  # to be refused as any other aggregate's would be
        absent = column.absent()
        is_present = np.ones(len(column.values), bool) if absent is None else ~absent
        values = np.where(is_present, column.values, False)
        return [Column(values), Column(is_present.astype(values.dtype))]

    def empty(self) -> Current:
        return 0.0, 0, self.inner.empty()

    def unit(self, row: Any, /) -> Current:
        (value, is_present), time = row
        return where(is_present, (1.0, time, self.inner.unit((value, time))), (0.0, time, self.inner.missing()))

    def combine(self, a: Current, b: Current, /) -> Current:
        return a[0] + b[0], b[1], self.inner.combine(a[2], b[2])

    def finalize(self, state: Current, /) -> float | None:
        count, now, total = state
        if count < self.min_periods:
            return None
        return self.inner.later(self.inner.finalize(total), now - total.time)


_CORR = Corr()
_UNDERFLOWING = 1e-200  # after a gap that leaves the older values less weight than this, the newest is alone

Centre = tuple[float, float]
"""A mean, as the newest value and the distance from that, so that an offset costs no digits."""
Spread = tuple[Centre, Centre, float, float, float, float]
"""(the two means, the mean products of the deviations xx, xy and yy, 1 - the sum of the squared shares)."""


def _moved(old: Centre, new: Centre, kept: float) -> tuple[Centre, float]:
    """The mean of both, and the distance from the old one to the new."""
    gap = (new[0] - old[0] + new[1]) - old[1]
    return (new[0], new[1] - gap * kept), gap


@dataclass(frozen=True)
class Spreading(Decaying):
    """Second moments of two columns, or of one with itself. What a result does not read is never compiled."""

    nothing = (0.0, 0.0), (0.0, 0.0), 0.0, 0.0, 0.0, 0.0

    def own(self, value: Any) -> Spread:
        x, y = [moments_of(each)[1:3] for each in (value if self.arity == 2 else (value, value))]
        return x, y, 0.0, 0.0, 0.0, 0.0

    def blended(self, old: Spread, new: Spread, step: Step) -> Spread:
        _, kept, added, has_value = step
        (x, dx), (y, dy) = _moved(old[0], new[0], kept), _moved(old[1], new[1], kept)
        xx, xy, yy = old[2] + dx * dx * added, old[3] + dx * dy * added, old[4] + dy * dy * added
        return where(has_value, (x, y, xx * kept, xy * kept, yy * kept, (old[5] * kept + (added + added)) * kept), old)


@dataclass(frozen=True)
class EwmVar(Spreading):
    bias: bool = False

    def __post_init__(self) -> None:
        vars(self).update(bias=parse_flag("bias", self.bias))

    def variance(self, spread: Spread) -> float:
        return spread[3] if self.bias else spread[3] / where(spread[5] > _UNDERFLOWING, spread[5], math.nan)

    def finalize(self, state: Weighted, /) -> float:
        return self.variance(state.own)


@dataclass(frozen=True)
class EwmStd(EwmVar):
    def finalize(self, state: Weighted, /) -> float:
        return math.sqrt(self.variance(state.own))


@dataclass(frozen=True)
class EwmCov(EwmVar):
    arity = 2


@dataclass(frozen=True)
class EwmCorr(Spreading):
    arity = 2

    def finalize(self, state: Weighted, /) -> float:
        _, _, xx, xy, yy, _ = state.own
        return _CORR.finalize(((0.0, 0.0, 0.0, xx), (0.0, 0.0, 0.0, yy), xy))

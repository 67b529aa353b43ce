"""Exponentially weighted statistics of every row so far, which `ts.ewm` runs over an expanding window.

They are left folds: `combine(a, b)` needs `b` to be one row, or `a` to be empty. That is all that an expanding window
asks, and all that `adjust=False` allows, so they have no names by which another window could be given them.

Ages count from the newest value, not the newest row. So a missing row changes only the clock, and no gap, however long,
makes a result 0 / 0. A later time changes no result but that of `EwmSum`: see its `later`.
"""

import math
import numbers
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from twostack.aggregate import Aggregate, where
from twostack.aggregates.moments import moments_of, positive
from twostack.aggregates.pairs import Corr
from twostack.aggregates.registry import Builtin
from twostack.aggregates.series import times
from twostack.data.column import Column
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import Duration, parse_duration


class Decay(NamedTuple):
    """How weights fade: by `alpha` with each row, or else by half in `halflife` nanoseconds."""

    alpha: float
    halflife: int
    adjust: bool
    ignore_na: bool


_WAYS = {
    "alpha": ("above 0 and at most 1", lambda x: 0 < x <= 1, lambda x: x),
    "span": ("at least 1", lambda x: x >= 1, lambda x: 2 / (x + 1)),
    "com": ("0 or more", lambda x: x >= 0, lambda x: 1 / (x + 1)),
    "halflife": ("above 0", lambda x: x > 0, lambda x: -math.expm1(-math.log(2) / x)),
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
    _check_flag("adjust", adjust)
    _check_flag("ignore_na", ignore_na)
    ((name, value),) = given.items()
    if isinstance(value, numbers.Real) and type(value).__name__ not in ("bool", "timedelta64"):
        words, is_in_range, as_alpha = _WAYS[name]
        if not (is_in_range(value) and math.isfinite(value)):
            raise InvalidValueError(f"{name}={value!r} must be finite and {words}")
        return Decay(as_alpha(float(value)), 0, bool(adjust), bool(ignore_na))
    if name != "halflife":
        raise InvalidTypeError(f"{name}={value!r} must be a number: only halflife may be a duration")
    if not isinstance(length := parse_duration(value, name), Duration) or length.nanoseconds <= 0:
        raise InvalidValueError(f"halflife={value!r} must be a fixed duration above zero, such as '30d'")
    if ignore_na:
        raise InvalidValueError("ignore_na=True is for a decay by rows: time passes whether or not a row is missing")
    return Decay(0.0, length.nanoseconds, bool(adjust), False)


def _check_flag(name: str, flag: Any) -> None:
    if flag not in (True, False):
        raise InvalidTypeError(f"{name}={flag!r} must be True or False")


Weighted = tuple[float, Any, Any]
"""(the sum of the weights, the clock, the statistic's own part).

The clock is the time of the newest value; or, by rows, the decay over the missing rows since.
"""


@dataclass(frozen=True)
class Decaying(Builtin[Any, Weighted, float]):
    """The weights. A subclass says what is kept of a value, and how that is blended with what came before."""

    decay: Decay
    nothing: ClassVar[Any] = 0.0

    def own(self, value: Any) -> Any:
        return float(value)

    def blended(self, old: Any, new: Any, fade: float, kept: float, added: float) -> Any:
        """The old weights shrink by `fade`, and then the two have the shares `kept` and `added` of the whole."""
        raise NotImplementedError

    @property
    def timed(self) -> bool:  # type: ignore[override]
        return self.decay.halflife > 0

    def empty(self) -> Weighted:
        return 0.0, 0 if self.timed else 1.0, self.nothing

    def missing(self) -> Weighted:
        return self.empty() if self.timed or self.decay.ignore_na else (0.0, 1 - self.decay.alpha, self.nothing)

    def unit(self, row: Any, /) -> Weighted:
        return (1.0, row[1], self.own(row[0])) if self.timed else (1.0, 1.0, self.own(row))

    def combine(self, a: Weighted, b: Weighted, /) -> Weighted:
        if self.timed:
            fade, clock = self.fade_in(where(b[0] > 0, b[1], a[1]) - where(a[0] > 0, a[1], b[1])), a[1]
        else:
            fade, clock = a[1] * (1 - self.decay.alpha), times(a[1], b[1])
        if self.decay.adjust:
            old, new = a[0] * fade, 1.0
        else:
            old, new = fade, 1 - fade if self.timed else self.decay.alpha
        share = 1 / (old + new)
        both = old + new if self.decay.adjust else 1.0, b[1], self.blended(a[2], b[2], fade, old * share, new * share)
        return where((a[0] > 0) & (b[0] > 0), both, where(a[0] > 0, (a[0], clock, a[2]), b))

    def fade_in(self, nanoseconds: int) -> float:
        """What is left of a weight after so long."""
        return math.exp(float(nanoseconds) * (-math.log(2) / self.decay.halflife))


@dataclass(frozen=True)
class EwmMean(Decaying):
    def blended(self, old: float, new: float, fade: float, kept: float, added: float) -> float:
        """About the new value, so that a constant stays exact and nothing remains of what has no weight."""
        return new + (old - where(math.isinf(new), 0.0, new)) * kept

    def finalize(self, state: Weighted, /) -> float:
        return float(state[2])


@dataclass(frozen=True)
class EwmSum(Decaying):
    """By time, it is the sum as of the newest value, since a missing row is told no time."""

    def __post_init__(self) -> None:
        if not self.decay.adjust:
            raise InvalidValueError("sum() has no form for adjust=False, whose weights add up to 1: use mean()")

    def blended(self, old: float, new: float, fade: float, kept: float, added: float) -> float:
        return old * fade + new

    def finalize(self, state: Weighted, /) -> float:
        return float(state[2] if self.timed else state[2] * state[1])

    def later(self, result: float, nanoseconds: int) -> float:
        """A result by time, so long after its newest value."""
        return result * self.fade_in(nanoseconds)


Current = tuple[float, int, Weighted]
"""(how many values there are, the time of the newest row, the state of the sum)."""


@dataclass(frozen=True)
class EwmSumNow(Aggregate[Any, Current, float | None]):
    """`EwmSum` by time, as of each row, be it missing or not.

    To be told the time of every row, it reads two columns with no gaps: the values with any number in place of the
    missing ones, and whether each is present. So it applies `min_periods` itself. A row of `at` is one more missing row.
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
        return self.inner.later(self.inner.finalize(total), now - total[1])


_CORR = Corr()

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

    def blended(self, old: Spread, new: Spread, fade: float, kept: float, added: float) -> Spread:
        (x, dx), (y, dy) = _moved(old[0], new[0], kept), _moved(old[1], new[1], kept)
        xx, xy, yy = old[2] + dx * dx * added, old[3] + dx * dy * added, old[4] + dy * dy * added
        return x, y, xx * kept, xy * kept, yy * kept, (old[5] * kept + (added + added)) * kept


@dataclass(frozen=True)
class EwmVar(Spreading):
    bias: bool = False

    def __post_init__(self) -> None:
        _check_flag("bias", self.bias)
        object.__setattr__(self, "bias", bool(self.bias))

    def variance(self, spread: Spread) -> float:
        return spread[3] if self.bias else spread[3] / positive(spread[5])

    def finalize(self, state: Weighted, /) -> float:
        return self.variance(state[2])


@dataclass(frozen=True)
class EwmStd(EwmVar):
    def finalize(self, state: Weighted, /) -> float:
        return math.sqrt(self.variance(state[2]))


@dataclass(frozen=True)
class EwmCov(EwmVar):
    arity = 2


@dataclass(frozen=True)
class EwmCorr(Spreading):
    arity = 2

    def finalize(self, state: Weighted, /) -> float:
        _, _, xx, xy, yy, _ = state[2]
        return _CORR.finalize(((0.0, 0.0, 0.0, xx), (0.0, 0.0, 0.0, yy), xy))

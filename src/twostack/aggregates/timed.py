"""Sums over the steps from each present row to the next, for values that come at irregular times."""

from typing import Any, Literal

from twostack.aggregate import where
from twostack.aggregates.moments import positive
from twostack.aggregates.registry import Builtin, builtin
from twostack.aggregates.sums import NO_ERROR, Compensated, add, rounded
from twostack.data.kinds import Kinds
from twostack.errors import unknown_name

SECOND = 1e9

Method = Literal["hold", "linear"]
Row = tuple[float, int]
"""(value, nanoseconds)."""
Steps = tuple[Row, Row, Compensated]
"""(the first present row, the last, the sum over the steps between them)."""


def elapsed(older: Row, newer: Row) -> float:
    return float(newer[1] - older[1])


class Stepping(Builtin[Row, Steps | None, Any]):
    timed = True

    def step(self, older: Row, newer: Row) -> float:
        raise NotImplementedError

    def result(self, first: Row, last: Row, total: Compensated) -> float:
        raise NotImplementedError

    def empty(self) -> Steps | None:
        return None

    def combine(self, a: Steps | None, b: Steps | None, /) -> Steps | None:
        if a is None or b is None:
            return b if a is None else a
        return a[0], b[1], add(add(a[2], (self.step(a[1], b[0]), NO_ERROR)), b[2])

    def finalize(self, state: Steps | None, /) -> float | None:
        return None if state is None else self.result(*state)


class Area(Stepping):
    """The total is in value-nanoseconds."""

    method: Method

    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in ("hold", "linear"):
            raise unknown_name("method", self.method, ["hold", "linear"])

    def unit(self, row: Row, /) -> Steps:
        row = float(row[0]), row[1]
        return row, row, (0.0, NO_ERROR)

    def step(self, older: Row, newer: Row) -> float:
        height = older[0] if self.method == "hold" else (older[0] + newer[0]) / 2
        return where(newer[1] == older[1], 0.0, height * elapsed(older, newer))  # even if it is infinite


@builtin("integral")
class Integral(Area):
    """The area under the values, in value-seconds. Each is held until the next, or with method="linear" joined to it.

    >>> ts.rolling([10, 20, 5], 3, on=[0, 1, 4], time_unit="s", min_periods=1).integral()
    array([ 0., 10., 70.])
    """

    method: Method = "hold"

    def result(self, first: Row, last: Row, total: Compensated) -> float:
        return rounded(total) / SECOND


@builtin("time_weighted_mean")
class TimeWeightedMean(Area):
    """The integral over the time from the first value to the last. If there is none, it is the last value.

    >>> ts.rolling([10, 20, 5], 3, on=[0, 1, 4], time_unit="s", min_periods=1).time_weighted_mean()
    array([10. , 10. , 17.5])
    """

    method: Method = "hold"

    def result(self, first: Row, last: Row, total: Compensated) -> float:
        time = elapsed(first, last)
        return where(time > 0, rounded(total) / positive(time), last[0])


class Counting(Stepping):
    """The total of integers is an integer."""

    def unit(self, row: Row, /) -> Steps:
        row = +row[0], row[1]
        return row, row, (0 if isinstance(row[0], int) else 0.0, NO_ERROR)

    def step(self, older: Row, newer: Row) -> float:
        return where(newer[0] < older[0], newer[0], newer[0] - older[0])


@builtin("increase")
class Increase(Counting):
    """How much a counter has grown from the first value to the last. After a fall, it has restarted from 0.

    >>> ts.rolling([10, 14, 3], 3, on=[0, 1, 4], time_unit="s", min_periods=1).increase()
    array([0., 4., 7.])
    """

    returns = None

    def result(self, first: Row, last: Row, total: Compensated) -> float:
        return total[0] if isinstance(total[0], int) else rounded(total)

    def result_type(self, kinds: Kinds) -> type:
        return float if kinds[0] is float else int


@builtin("rate")
class Rate(Counting):
    """A counter's increase per second. It is NaN if there is no time from the first value to the last.

    >>> ts.rolling([10, 14, 3], 3, on=[0, 1, 4], time_unit="s", min_periods=1).rate()
    array([ nan, 4.  , 1.75])
    """

    def result(self, first: Row, last: Row, total: Compensated) -> float:
        return rounded(total) / positive(elapsed(first, last) / SECOND)

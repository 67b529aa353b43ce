"""The one wrapper that gives any aggregate missing values and `min_periods`."""

import math
from dataclasses import dataclass
from typing import Any

from twostack.aggregate import Aggregate

CountedState = tuple[float, Any]


@dataclass(frozen=True)
class Counted:
    """An aggregate over rows, a missing row being None, that also counts the present ones.

    The count is a float, as the built-ins' counts are, so that the compiler can keep one for both.
    """

    inner: Aggregate[Any, Any, Any]
    skipna: bool = True

    def empty(self) -> CountedState:
        return 0.0, self.inner.empty()

    def unit(self, row: Any) -> CountedState:
        if row is None:  # no count recovers from minus infinity, so without skipna the result is missing
            return (0.0 if self.skipna else -math.inf), self.inner.missing()
        return 1.0, self.inner.unit(row)

    def combine(self, a: CountedState, b: CountedState) -> CountedState:
        return a[0] + b[0], self.inner.combine(a[1], b[1])

    def finalize(self, state: CountedState, min_periods: float) -> Any:
        spare = state[0] - min_periods if self.skipna else 0.0
        return self.inner.finalize_sparing(state[1], spare) if state[0] >= min_periods else None

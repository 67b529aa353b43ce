"""The arguments that describe a batch of windows."""

from dataclasses import dataclass
from typing import Any

from twostack.aggregate import Wrapper, leaves
from twostack.aggregates import AnyAggregate
from twostack.aggregates.order import TopK
from twostack.aggregates.sketches import ApproxNUnique, ApproxQuantile
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.structures.rope import Keeping
from twostack.window import (
    Size,
    is_integer,
    parse_closed,
    parse_flag,
    parse_min_periods,
    parse_resolution,
    parse_time_unit,
)


@dataclass(slots=True)
class Options:
    size: Size
    min_periods: float | None = None
    closed: str | None = None
    center: bool = False
    shift: Any = None
    skipna: bool = True
    time_unit: str | None = None
    threads: int | None = None
    jit: bool = True
    resolution: Any = None

    def __post_init__(self) -> None:
        if self.resolution is not None:
            parse_resolution(self.resolution, self.size)
        if self.closed is not None:
            parse_closed(self.closed)
        if self.min_periods is not None:
            self.least(needs_values=True)
        if self.time_unit is not None:
            parse_time_unit(self.time_unit)
        if self.threads is not None and not (is_integer(self.threads) and self.threads > 0):
            error = InvalidValueError if is_integer(self.threads) else InvalidTypeError
            raise error(f"threads={self.threads!r} must be a positive integer, or None for every core")
        for name, flag in ("center", self.center), ("skipna", self.skipna), ("jit", self.jit):
            parse_flag(name, flag)

    def least(self, needs_values: bool) -> float:
        """`min_periods`, as kernels take it."""
        return float(min(parse_min_periods(self.min_periods, self.size, self.closed, needs_values), 2**1023))

    @property
    def interval(self) -> int:
        """The resolution in nanoseconds; 0 if there is none."""
        return 0 if self.resolution is None else parse_resolution(self.resolution, self.size)

    def check(self, aggregate: AnyAggregate) -> None:
        """Refuse an aggregate that these windows cannot serve."""
        if self.resolution is not None and (part := keeper(aggregate)):
            raise InvalidValueError(
                f"{getattr(part, 'name', part)!r} needs every value of its window, and resolution={self.resolution!r}"
                " keeps one state for each interval: leave resolution out, or use approx_quantile or approx_nunique"
            )


def keeper(aggregate: AnyAggregate) -> AnyAggregate | None:
    """A part of it whose state grows with its rows, if one is known to."""
    for leaf in leaves(aggregate):
        if isinstance(leaf, Wrapper) and (part := keeper(leaf.inner)):
            return part
        if (isinstance(leaf, Keeping) or leaf.slides) and not isinstance(
            leaf, Wrapper | ApproxNUnique | ApproxQuantile | TopK
        ):
            return leaf
    return None

"""The arguments that describe a batch of windows."""

from dataclasses import dataclass
from typing import Any

from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import Size, is_integer, parse_closed, parse_min_periods, parse_time_unit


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

    def __post_init__(self) -> None:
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
            if flag not in (True, False):
                raise InvalidTypeError(f"{name}={flag!r} must be True or False")

    def least(self, needs_values: bool) -> float:
        """`min_periods`, as kernels take it."""
        return float(parse_min_periods(self.min_periods, self.size, self.closed, needs_values))

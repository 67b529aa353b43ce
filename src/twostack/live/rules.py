"""A live window's arguments, checked."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from twostack.aggregate import TIME, Joined, Mapped
from twostack.aggregates import resolve
from twostack.data import edges
from twostack.data.edges import Position as Position
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.live.values import parse_dtype
from twostack.query.options import Options
from twostack.structures import digest
from twostack.window import (
    Duration,
    Span,
    is_integer,
    parse_closed,
    parse_duration,
    parse_size,
    parse_time_unit,
    row_extent,
)

SPAN_LEAP = 10**6
"""In windows. A `Span` has no present to check a position against, so only an enormous gap is suspect."""


@dataclass(frozen=True)
class Arguments:
    """As the user gave them."""

    aggregate: Any
    size: Any
    min_periods: float | None = None
    closed: str | None = None
    skipna: bool = True
    time_unit: str | None = None
    lateness: Any = ...
    on_late: str = "raise"
    max_ahead: Any = ...
    dtype: Any = None
    algorithm: str = "two-stacks"
    jit: bool = True
    resolution: Any = None


class Rules:
    """It has the fields of an `edges.Extent`. The distances `lateness` and `max_ahead` are None for no limit."""

    rounding = 0.0
    oldest, line, beyond, back, first_kept = edges.oldest, edges.line, edges.beyond, edges.back, edges.first_kept

    def __init__(self, given: Arguments, keyed: bool = False) -> None:
        self.given, self.keyed = given, keyed
        self.aggregate = resolve(given.aggregate)
        self.size = size = parse_size(given.size)
        if not isinstance(size, int | Duration | Span):
            raise InvalidValueError(
                f"size={given.size!r} is for batch only: give rows, a Span or a duration like '30d'"
            )
        if TIME in self.aggregate.tags and not isinstance(size, Duration):
            raise InvalidValueError(f"{self.aggregate!r} needs each event's time: give a duration as the size")
        settings = {name: getattr(given, name) for name in ("skipna", "time_unit", "jit", "resolution")}
        self.options = Options(size, given.min_periods, given.closed, **settings)
        self.resolution = self.options.interval
        """In nanoseconds; 0 for none. See `live.coarse`."""
        self.least = self.options.least(self.aggregate.needs_values)
        self.by_rows = isinstance(size, int)
        older, self.holds_newer = parse_closed(given.closed)
        self.holds_older, self.lag = older and not self.by_rows, int(self.by_rows and not self.holds_newer)
        self.length: Any = row_extent(size, given.closed)[0] if isinstance(size, int) else self._distance(size, "size")
        self.dtype = parse_dtype(given.dtype, _width(self.aggregate))
        self.drops = _choice("on_late", given.on_late, "raise", "drop") == "drop"
        self.daba = _choice("algorithm", given.algorithm, "two-stacks", "daba") == "daba"
        self.max_ahead = None if given.max_ahead is ... else self._distance(given.max_ahead, "max_ahead")
        usual = None if self.by_rows else 0 if self.daba else self.resolution or self.length
        self.lateness = usual if given.lateness is ... else self._distance(given.lateness, "lateness")
        if self.daba and self.lateness != usual:
            raise InvalidValueError(f"algorithm='daba' takes no late events: leave out lateness={given.lateness!r}")
        behind = self.length if self.lateness is None else self.lateness
        usual_leap = behind if isinstance(size, Duration) else SPAN_LEAP * max(self.length, behind)
        self.leap = usual_leap if given.max_ahead is ... and not self.by_rows else None
        """A time further than this past the clock may be a mistake, which `Clock` judges. None if none is."""
        self.look_back = 0 if self.by_rows or (digest(self.aggregate) and not self.resolution) else behind
        if self.resolution:
            self._check_coarse()

    def _check_coarse(self) -> None:
        self.options.check(self.aggregate)
        if self.lateness is None:
            raise InvalidValueError(
                "lateness=None would keep every row, which a resolution is to avoid: give a duration"
            )
        if self.daba:
            raise InvalidValueError(
                "algorithm='daba' keeps every row, so it takes no resolution: leave out one of them"
            )

    @cached_property
    def period(self) -> int:
        """As `coarse.intervals.Grid` has it."""
        return int(-(-self.length // self.resolution) * self.resolution)

    def rounded(self, rounding: float) -> "Rules":
        rules = copy.copy(self)
        rules.rounding = rounding
        return rules

    @property
    def on_floats(self) -> bool:
        """Whether positions are floats."""
        return isinstance(self.size, Span) and (self.rounding > 0 or type(self.length) is float)

    def _distance(self, value: Any, argument: str) -> Any:
        if value is None:
            return None
        if self.by_rows:
            raise InvalidValueError(f"{argument}={value!r} is for times, and a window of rows has none: leave it out")
        distance = value.length if isinstance(value, Span) and isinstance(self.size, Span) else value
        if is_integer(distance) or (isinstance(distance, float | np.floating) and math.isfinite(distance)):
            distance = int(distance) if distance % 1 == 0 else float(distance)
            if distance and isinstance(self.size, Duration):
                if self.given.time_unit is None:
                    raise InvalidValueError(f"{argument}={value!r} has no unit: write a duration such as '{value}s'")
                distance = round(distance * parse_time_unit(self.given.time_unit))
        elif isinstance(self.size, Duration) and isinstance(parsed := parse_duration(value, argument), Duration):
            distance = parsed.nanoseconds
        else:
            raise InvalidTypeError(
                f"{argument}={value!r} must be a fixed length of the size's kind, or None for no limit"
            )
        if distance < 0:
            raise InvalidValueError(f"{argument}={value!r} must be 0 or more, or None for no limit")
        return distance

    def horizon(self, clock: Position | None) -> Position | None:
        """A key with no row as new as this is forgotten. None if keys are kept."""
        forgets = self.keyed and clock is not None and self.lateness is not None
        return horizon_at(self, clock, self.lateness) if forgets else None

    @property
    def rows_kept(self) -> int:
        """How many of a key's newest rows a window of rows needs."""
        return int(self.length + self.lag)


def horizon_at(rules: Rules, clock: Position, lateness: Any) -> Position:
    """As the older edge does, it moves back to the first position of its interval."""
    horizon = edges.horizon(rules, clock, lateness)
    return rules.back(horizon - horizon % rules.resolution + 1, 1) if rules.resolution else horizon


def _width(aggregate: Any) -> int:
    """How many columns it is known to read."""
    if isinstance(aggregate, Joined):
        return max(map(_width, aggregate.parts))
    return _width(aggregate.inner) if isinstance(aggregate, Mapped) else aggregate.arity or 1


def _choice(argument: str, value: str, *choices: str) -> str:
    if not (isinstance(value, str) and value in choices):
        raise unknown_name(f"value of {argument}", value, choices)
    return value

"""The axis that a live set's rows lie on, its limits on time, and the windows that it cannot serve."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from twostack.data.column import Array
from twostack.data.edges import Position
from twostack.errors import IntegerOverflowError, InvalidValueError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Input, Lag, Node, Window
from twostack.features.serving.compiled import layout as at
from twostack.live.clock import Clock
from twostack.live.compiled.layout import REACH
from twostack.live.rules import Arguments, Rules
from twostack.window import (
    NANOSECONDS,
    Bounds,
    Calendar,
    Duration,
    Expanding,
    Span,
    is_integer,
    parse_closed,
    parse_duration,
    row_extent,
)

DATES, NUMBERS, ARRIVAL = "dates", "numbers", "arrival"
"""The axes: nanoseconds since the epoch, plain numbers with no unit, or a count of the rows (or a panel's) so far."""

LATEST = 2**63 - 2**50
"""No window looks ahead, so later times need less room for their edges than earlier ones."""


class Extent(NamedTuple):
    """As a step's words have it."""

    measure: int
    length: Any
    shift: Any = 0
    holds_older: bool = False
    holds_newer: bool = False
    resolution: int = 0


def is_number(time: Any) -> bool:
    return isinstance(time, Real) and not isinstance(time, np.timedelta64)


def refuse_what_live_cannot_do(lowered: Lowered) -> None:
    for node in lowered.nodes:
        if isinstance(node, Window):
            with lowered.blaming(node):
                if reason := _obstacle(lowered, node):
                    raise InvalidValueError(f"a live set cannot serve {reason}")


def _obstacle(lowered: Lowered, node: Window) -> str | None:
    if node.frame.step is not None:
        return "a step, as it answers every row: leave step out, and peek at each step"
    if isinstance(node.frame.size, Bounds):
        return "Bounds, which name the rows of one table: give a number of rows or a duration"
    if isinstance(node.frame.size, Calendar):
        return "months: give a fixed duration, such as '30d'"
    if lowered.own_reach(node).looks_ahead:
        return "a window that looks ahead: leave out center, or a shift above 0"
    return None


@dataclass(frozen=True)
class Timing:
    lowered: Lowered
    lateness: Any
    on_late: str
    max_ahead: Any
    axis: str | None = None
    """None until a row has told."""
    rounding: float = 0.0

    @cached_property
    def _windows(self) -> list[Window]:
        return [node for node in self.lowered.nodes if isinstance(node, Window) and not node.frame.is_across]

    @cached_property
    def outer_inputs(self) -> list[Input]:
        """Those that are read outside every window, which is all that a peek needs."""
        return [Input(node.name) for node in self.lowered.at.theirs if isinstance(node, Input)]

    @cached_property
    def key_columns(self) -> list[Hashable]:
        return list(dict.fromkeys([name for node in self.lowered.nodes for name in self.lowered.keys_of(node)]))

    @cached_property
    def outline(self) -> Lowered:
        """A set with the same columns and keys, and few nodes for a table to look through at each call."""
        firsts = {self.lowered.keys_of(node): node for node in reversed(self.lowered.nodes)}
        outputs = self.lowered.outputs.items()  # a table writes lists by what their window says of them
        lists = {name: node for name, node in outputs if isinstance(node, Window) and node.aggregate.lists_values}
        return replace(self.lowered, outputs={f"_{k}": node for k, node in enumerate(firsts.values())} | lists)

    @cached_property
    def needed_axis(self) -> str | None:
        """The one that its windows allow, if they tell."""
        if any(isinstance(node.frame.size, Duration) or node.aggregate.needs_times for node in self._windows):
            return DATES
        return NUMBERS if any(isinstance(node.frame.size, Span) for node in self._windows) else None

    @staticmethod
    def needs_times(node: Node) -> bool:
        return isinstance(node, Window) and (isinstance(node.frame.size, Duration | Span) or node.aggregate.needs_times)

    def axis_for(self, are_numbers: bool) -> str:
        return self.needed_axis or (NUMBERS if are_numbers and not self.lowered.time_unit else DATES)

    @cached_property
    def rules(self) -> Rules:
        """Those of a window whose clock the set's behaves as."""
        limits = [each for each in (self.lateness, self.max_ahead) if each is not ... and each is not None and each]
        axis = self.axis or self.axis_for(any(is_number(each) or isinstance(each, Span) for each in limits))
        extents = [x for x in [self._extent(node, axis) for node in self._windows] if x.measure == at.BY_TIME]
        longest = max([extent.resolution or extent.length for extent in extents], default=0)
        if axis == DATES:
            size: Any = Duration(longest or NANOSECONDS["W"])
            usual: Any = Duration(longest)
        else:
            size, usual = Span(0.5 if any(x.length % 1 or x.shift % 1 for x in extents) else 1), longest
        lateness, max_ahead = usual if self.lateness is ... else self.lateness, self.max_ahead
        if axis == ARRIVAL:
            lateness, max_ahead = 0, None
        unit = self.lowered.time_unit
        rules = Rules(
            Arguments(
                "count", size, None, None, True, unit, lateness, self.on_late, max_ahead, None, "two-stacks", True
            ),
            True,
        )
        if rules.leap is not None and not longest:  # or the next day's bar could be a leap
            rules.leap = max(rules.leap, rules.length)
        return rules.rounded(self.rounding)

    @cached_property
    def earliest(self) -> int:
        """A time after this leaves room in an int64 for the edges of its windows."""
        extents = [x for x in map(self.extent, self._windows) if x.measure == at.BY_TIME]
        return min(int(2 * max([x.length - x.shift + x.resolution for x in extents], default=0)) - LATEST, -REACH)

    def horizon(self, clock: Clock) -> int:
        """No row that is taken, and no peek, is before this word."""
        first: Position = self.earliest + 1
        if clock.now is not None and self.rules.lateness is not None:
            first = max(self.rules.back(clock.now, self.rules.lateness), first)
        return self.word(first if clock.whole_from is None else max(first, clock.whole_from))

    def extent(self, node: Node) -> Extent:
        return self._extent(node, self.axis)

    def _extent(self, node: Any, axis: str | None) -> Extent:
        if isinstance(node, Lag):
            return Extent(at.BY_ROWS, 1, 1 - min(node.rows, REACH))
        options = self.lowered.options(node)
        size, shift, closed = options.size, options.shift or 0, parse_closed(options.closed)
        if isinstance(size, Expanding):
            return Extent(at.EXPANDING, 0, shift, *closed)
        if isinstance(size, int):
            length: Any = min(row_extent(size, options.closed)[0], REACH)
            return Extent(at.BY_ROWS, length, shift + options.center * ((size - 1) // 2), *closed)
        if isinstance(size, Span):
            length, shift = size.length, getattr(shift, "length", shift)
            if axis == DATES:
                tick = NANOSECONDS[self.lowered.time_unit or "ns"]
                length, shift = round(length * tick), round(shift * tick)
        else:
            assert isinstance(size, Duration)
            length, shift = size.nanoseconds, 0 if is_integer(shift) else parse_duration(shift, "shift").nanoseconds
        half = length / 2 if axis != DATES and length % 2 else length // 2
        length = length if axis != DATES and self.rounding else min(length, REACH)
        return Extent(at.BY_TIME, length, shift + options.center * half, *closed, options.interval)

    def on(self, axis: str, rounding: float) -> "Timing":
        """For times of that sort too."""
        if self.axis not in (None, axis):
            sorts = {DATES: "dates", NUMBERS: "plain numbers as times", ARRIVAL: "no times"}
            raise InvalidValueError(f"earlier rows had {sorts[str(self.axis)]}, and these have {sorts[axis]}")
        is_same = self.axis == axis and rounding <= self.rounding
        return self if is_same else replace(self, axis=axis, rounding=max(rounding, self.rounding))

    def words(self, positions: Array) -> Array:
        """Positions as the pool holds them."""
        if self.rules.on_floats:
            return flipped((positions.astype(float) + 0.0).view(np.int64))
        if len(positions) and not self.earliest < positions.min() <= positions.max() < LATEST:
            raise IntegerOverflowError(
                "a time or its window is outside the years 1678 to 2261: correct it, or its unit"
            )
        return positions.astype(np.int64, copy=False)

    def word(self, position: Position) -> int:
        if type(position) is int and self.earliest < position < LATEST and not self.rules.on_floats:
            return position
        return int(self.words(np.array([position]))[0])

    def positions(self, words: Array) -> Array:
        return flipped(words).view(float) if self.rules.on_floats else words


def flipped(words: Array) -> Array:
    """Between a float's bits and an integer that sorts as it does, either way."""
    return np.where(words < 0, at.NO_TIME - words, words)

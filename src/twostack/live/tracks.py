"""One key's rows in Python, and what is derived from them.

A track `add`s rows and answers at any instant within `look_back` of its newest row, or later. Rows leave only in
`trim`, so until then `remove` can undo each `add`, and after a failure `forget` drops whatever was derived.

Ctrl-C can strike at any call, so changes to the rows that belong together are made with operators, and no call between.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable
from copy import copy
from itertools import chain
from typing import Any

from twostack.aggregate import Aggregate
from twostack.counted import Counted
from twostack.live.lowered import Lowered
from twostack.live.rules import Position, Rules
from twostack.query.results import conformed
from twostack.queues.daba import Daba
from twostack.stacks import NO_LINE, any_line, make_way, shift, total


def end_of(rules: Rules, positions: Any, instant: Position) -> int:
    """The first row after the window that ends at `instant`."""
    holds_all = rules.holds_newer and instant >= positions[-1]
    return len(positions) if holds_all else bisect_left(positions, rules.beyond(instant))


def first_needed(rules: Rules, positions: Any) -> int:
    """The first row that a later result can hold."""
    return bisect_left(positions, rules.first_kept(positions[-1]), 0, len(positions) - 1)


class Track:
    """Two stacks."""

    __slots__ = ("marks", "positions", "rows", "stack")
    stack: Any
    marks: Any

    def __init__(self, positions: list[Position], rows: list[Any]) -> None:
        self.positions: Any = positions
        self.rows: Any = rows
        self.forget()

    def forget(self) -> None:
        self.stack = self.marks = None

    def add(self, lowered: Lowered, position: Position, row: Any, places: list[int]) -> None:
        """Appends the row's place to `places`."""
        positions = self.positions
        at = bisect_right(positions, position) if positions and position < positions[-1] else len(positions)
        if lowered.counted and not lowered.rules.holds_newer:
            lowered.counted.unit(row)  # refuse a bad value now, not at every call after this one
        positions[at:at], self.rows[at:at] = self._singly(position, row)
        places += [at]
        if self.marks:
            self.stack.append(None)
            make_way(self.marks, at)

    def _singly(self, position: Position, row: Any) -> tuple[Any, Any]:
        """Each as a slice of the sequence that it goes in."""
        return [position], [row]

    def remove(self, at: int) -> None:
        del self.positions[at], self.rows[at]

    def result(self, lowered: Lowered, instant: Position) -> Any:
        return lowered.finish(self._total(lowered, instant, *self._edges(lowered, instant)))

    def _edges(self, lowered: Lowered, instant: Position) -> tuple[int, int]:
        end = end_of(lowered.rules, self.positions, instant)
        return bisect_left(self.positions, lowered.rules.oldest(instant), 0, end), end

    def _total(self, lowered: Lowered, instant: Position, start: int, end: int) -> Any:
        if not self.marks:
            self.stack, self.marks = [None] * len(self.rows), [0, NO_LINE, 0]
        if lowered.takes_any_line:
            line = any_line(self.marks, start, end)
        else:
            line = bisect_left(self.positions, lowered.rules.line(instant), start, end)
        return total(lowered.counted, self.rows, self.stack, self.marks, start, line, end)

    def trim(self, lowered: Lowered) -> None:
        positions = self.positions
        # Once a third has left, which is seldom enough that moving the rest costs O(1) a row.
        if positions[len(positions) // 3] < positions[-1] - lowered.rules.length - lowered.rules.look_back:
            self._cut(lowered, first_needed(lowered.rules, positions))
        if len(self.rows) == 1:  # most keys may have one event, and nothing is saved by remembering more of it
            self.forget()

    def _cut(self, lowered: Lowered, gone: int) -> None:
        del self.positions[:gone], self.rows[:gone]
        if self.marks:
            del self.stack[:gone]
            shift(self.marks, -gone)

    def needed(self, lowered: Lowered) -> tuple[Any, Any]:
        """The positions and the rows that a later result can hold."""
        first = first_needed(lowered.rules, self.positions)
        return self.positions[first:], self.rows[first:]


class SlidingTrack(Track):
    """Sliding structures that hold the `present` rows of `rows[low:high]`, and two stacks for any other parts."""

    __slots__ = ("held", "high", "keys", "low", "present")
    held: Any
    keys: Any

    def forget(self) -> None:
        self.stack = self.marks = self.held = self.keys = None
        self.low = self.high = self.present = 0

    def _key(self, lowered: Lowered, row: Any) -> Any:
        return None if row is None else lowered.slider.key(row[0] if lowered.tags else row)

    def add(self, lowered: Lowered, position: Position, row: Any, places: list[int]) -> None:
        key = self._key(lowered, row)
        super().add(lowered, position, row, places)
        if self.held:
            self.keys.insert(at := places[-1], key)
            if at < self.high:
                self.high += 1
                if at <= self.low:
                    self.low += 1
                else:
                    self._push(lowered, range(at, at + 1))

    def _push(self, lowered: Lowered, rows: Iterable[int]) -> None:
        for row in rows:
            if key := self.keys[row]:
                lowered.slider.push(self.held, key)
                self.present += 1

    def _pop(self, lowered: Lowered, rows: Iterable[int]) -> None:
        for row in rows:
            if key := self.keys[row]:
                lowered.slider.pop(self.held, key)
                self.present -= 1

    def _fill(self, lowered: Lowered, start: int, end: int) -> None:
        if not self.held:
            self.keys = [self._key(lowered, row) for row in self.rows]
        inside = [key for key in self.keys[start:end] if key]
        self.held, self.present = lowered.slider.build(inside), len(inside)

    def _slide(self, lowered: Lowered, start: int, end: int) -> None:
        low, high = self.low, self.high
        if not self.held or start >= high or end <= low:
            self._fill(lowered, start, end)
        else:
            if start != low:
                self._pop(lowered, range(low, start)) if start > low else self._push(lowered, range(start, low))
            if end != high:
                self._push(lowered, range(high, end)) if end > high else self._pop(lowered, range(end, high))
        self.low, self.high = start, end

    def result(self, lowered: Lowered, instant: Position) -> Any:
        start, end = self._edges(lowered, instant)
        self._slide(lowered, start, end)
        state = lowered.counted and self._total(lowered, instant, start, end)
        spare, skipna = self.present - lowered.least, lowered.rules.given.skipna
        if spare < 0 or (self.present < end - start and not skipna):
            return None
        newest = self.keys[end - 1] if start < end else None
        folded = state and lowered.counted.finalize(state, lowered.least)
        return conformed(lowered.shape, lowered.slider.eval(self.held, newest, folded, spare if skipna else 0))

    def _cut(self, lowered: Lowered, gone: int) -> None:
        if self.held:
            self._slide(lowered, max(self.low, gone), max(self.high, gone))
            del self.keys[:gone]
            self.low -= gone
            self.high -= gone
        super()._cut(lowered, gone)


def _queue(counted: Counted) -> Daba[list[Any], Any]:
    """It evaluates to a state. Each row comes in a list, so that the queue does not look into it."""
    return Daba(Aggregate(counted.empty, lambda boxed: counted.unit(boxed[0]), counted.combine))


class DabaTrack:
    """No call does more than O(1) work for each row that enters or leaves. Events are (position, row), in order.

    The queue holds those `inside`. Before them are those `gone` since the last trim, and after them those `waiting`
    for the window's newer edge to pass.
    """

    __slots__ = ("gone", "inside", "positions", "queue", "waiting")

    def __init__(self, positions: list[Position], rows: list[Any]) -> None:
        self.gone: list[Any] = []
        self.inside: deque[Any] = deque()
        self.waiting = deque(zip(positions, rows, strict=True))
        self.queue: Any = None
        self.positions = positions[-1:]

    def __copy__(self) -> "DabaTrack":
        twin = object.__new__(DabaTrack)
        for name in self.__slots__:
            setattr(twin, name, copy(getattr(self, name)))
        return twin

    def forget(self) -> None:
        events = deque(chain(self.gone, self.inside, self.waiting))
        self.gone, self.inside, self.waiting, self.queue = [], deque(), events, None

    def add(self, lowered: Lowered, position: Position, row: Any, places: list[int]) -> None:
        if not lowered.rules.holds_newer:
            lowered.counted.unit(row)
        self.waiting += [(position, row)]
        self.positions = [position]
        places += [-1]

    def remove(self, at: int) -> None:
        self.waiting.pop()
        self.positions = [self.waiting[-1][0]] if self.waiting else []

    def result(self, lowered: Lowered, instant: Position) -> Any:
        rules, inside, waiting = lowered.rules, self.inside, self.waiting
        queue = self.queue = _queue(lowered.counted) if self.queue is None else self.queue
        oldest = rules.oldest(instant)
        while inside and inside[0][0] < oldest:
            queue.pop()
            self.gone += [inside[0]]
            del inside[0]
        while waiting and (rules.holds_newer or waiting[0][0] < rules.beyond(instant)):
            if waiting[0][0] >= oldest:
                queue.push([waiting[0][1]])
                inside += [waiting[0]]
            else:
                self.gone += [waiting[0]]
            del waiting[0]
        return lowered.finish(queue.eval())

    def trim(self, lowered: Lowered) -> None:
        del self.gone[: None if self.inside or self.waiting else -1]

    def needed(self, lowered: Lowered) -> tuple[Any, Any]:
        positions, rows = zip(*chain(self.gone, self.inside, self.waiting), strict=True)
        first = first_needed(lowered.rules, positions)
        return positions[first:], rows[first:]

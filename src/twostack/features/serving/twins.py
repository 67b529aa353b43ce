"""Each step in Python, on the same memory. It does what has no machine code, and any row for which that faults."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from twostack.aggregate import TIME
from twostack.aggregates.decay import EwmSumNow
from twostack.batch.bounds.intervals import Intervals
from twostack.batch.intervals import Stacked
from twostack.counted import Counted
from twostack.features.nodes import Window
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.plan import Step
from twostack.features.serving.states import words_at
from twostack.stacks import LINE, NO_LINE, make_way, total
from twostack.structures import Slider

if TYPE_CHECKING:
    from twostack.features.serving.store import Store


@dataclass
class Derived:
    """What a twin remembers of one key's rows."""

    stack: dict[int, Any] = field(default_factory=dict)
    marks: list[int] = field(default_factory=lambda: [0, NO_LINE, 0])
    held: Any = None
    keys: dict[int, tuple[Any, int]] = field(default_factory=dict)
    """The key of each row from `low` up to `high`, or None, and how many rows it stands for."""
    low: int = 0
    high: int = 0
    values: int = 0
    gaps: int = 0
    """How many of the rows that those stand for are present, and how many are missing."""
    settled: Mapping[int, Any] | None = None
    first: int = 0
    """The states, and the first row that is not in them."""
    past: Any = None


class Track:
    """One key's rows, as a window's aggregate takes them."""

    def __init__(self, twin: Twin, address: int) -> None:
        track = words_at(address)
        self._twin, self._entries, self.size = twin, words_at(track[at.ENTRIES]), track[at.SIZE]

    def time(self, place: int) -> int:
        return self._entries[2 * place + 1]  # type: ignore[no-any-return]

    def row(self, place: int) -> int:
        """Its first word in the pool."""
        return (self._entries[2 * place] - self._twin.store.pool_address) >> 3  # type: ignore[no-any-return]

    def note(self, place: int) -> int:
        return self._twin.note and self._twin.store.pool_words[self.row(place) + self._twin.note]

    def __getitem__(self, place: int) -> Any:
        return self._twin.read(self.row(place))


class Twin:
    """A window that keeps its rows."""

    def __init__(self, store: Store, step: Step, node: Window) -> None:
        plan = store.plan
        self.store, self.step, self.node, self.note = store, step, node, plan.note_of(node)
        self._cache = int(store.assembly.words[plan.steps.index(step), at.CACHE])
        self._cells = [plan.cells[each] for each in node.inputs]
        aggregate, self._least, self._skipna = plan.aggregate(node), plan.least(node), plan.lowered.options(node).skipna
        self._tags = [at.TIME if tag == TIME else at.NUMBER for tag in aggregate.tags]
        self._fades = isinstance(aggregate, EwmSumNow)
        self._slider = Slider(aggregate) if aggregate.slides else None
        folded = self._slider.folded if self._slider else aggregate
        self._counted: Any = folded and Counted(folded, self._skipna)
        self._derived: dict[int, Derived] = {}

    def read(self, row: int) -> Any:
        """The row that begins at this word of the pool."""
        words, floats, vocabulary = self.store.pool_words, self.store.pool_floats, self.store.vocabulary
        values = [cell.get(words, floats, row, vocabulary) for cell in self._cells]
        if self._fades:
            values = [0, 0] if values[0] is None else [values[0], 1]
        if any(value is None for value in values):
            return None
        value = values[0] if len(values) == 1 else tuple(values)
        return (value, *[words[row + word] for word in self._tags]) if self._tags else value

    def _derived_from(self, track: int) -> Derived:
        """Less whatever came from rows that have changed."""
        derived = self._derived.get(track) or self._derived.setdefault(track, Derived())
        if (intact := words_at(track)[self._cache + at.INTACT]) < at.FOREVER:
            self._retract(derived, intact)
        return derived

    def _retract(self, derived: Derived, place: int) -> None:
        make_way(derived.marks, place)
        if derived.held and place < derived.high:
            self._slide(derived, None, min(derived.low, place), place)

    def result(self, address: int, slot: int, edges: tuple[int, int, int], place: int, time: int) -> Any:
        """For the row at that place of a track; or, if that is -1, at the time."""
        track, derived, (start, line, end) = Track(self, address), self._derived_from(address), edges
        if place >= end and (row := track[place]) is not None:  # refuse a bad value now, not at every later call
            _ = self._counted and self._counted.unit(row), self._key(row)
        folded = None
        if self._counted:
            line = start if self.store.plan.extents[self.node].resolution else line
            if derived.marks[LINE] != line:
                derived.stack.clear()
            state = total(self._counted, track, derived.stack, derived.marks, start, line, end)
            folded = self._counted.finalize(state, self._least)
        if not self._slider:
            return folded
        self._slide(derived, track, start, end)
        if (spare := derived.values - self._least) < 0 or (derived.gaps and not self._skipna):
            return None
        newest = derived.keys[end - 1][0] if start < end else None
        return self._slider.eval(derived.held, newest, folded, spare if self._skipna else 0)

    def _key(self, row: Any) -> Any:
        return None if row is None or not self._slider else self._slider.key(row[0] if self._tags else row)

    def _slide(self, derived: Derived, track: Any, start: int, end: int) -> None:
        assert self._slider
        low, high, keys = derived.low, derived.high, derived.keys
        if not derived.held or start >= high or end <= low:
            keys = derived.keys = {k: (self._key(track[k]), 1 + track.note(k)) for k in range(start, end)}
            values = [key for key, times in keys.values() if key is not None for _ in range(times)]
            derived.held, derived.values = self._slider.build(values), len(values)
            derived.gaps = sum(times for key, times in keys.values() if key is None)
        else:
            for place in (*range(low, start), *range(end, high)):
                self._count(derived, *keys.pop(place), -1)
            for place in (*range(start, low), *range(high, end)):
                self._count(derived, *keys.setdefault(place, (self._key(track[place]), 1 + track.note(place))), 1)
        derived.low, derived.high = start, end

    def _count(self, derived: Derived, key: Any, times: int, sign: int) -> None:
        assert self._slider
        if key is None:
            derived.gaps += sign * times
            return
        for _ in range(times):
            (self._slider.push if sign > 0 else self._slider.pop)(derived.held, key)
        derived.values += sign * times


class SettlingTwin(Twin):
    """A window with a resolution, or an expanding one, which has a single interval. See `window.py` for its order.

    The stack has the fold of each row's interval as far as that row.
    """

    def __init__(self, store: Store, step: Step, node: Window) -> None:
        super().__init__(store, step, node)
        extent, rounding = store.plan.extents[node], store.plan.timing.rounding
        self._intervals = Intervals(extent.resolution, extent.length, rounding) if extent.resolution else None
        self._shift = extent.shift

    def _retract(self, derived: Derived, place: int) -> None:
        derived.high, derived.past = min(derived.high, place), None

    def _interval(self, track: Track, place: int) -> int:
        return self._intervals.of(track.time(place)) if self._intervals else 0

    def _fold(self, address: int, slot: int, end: int) -> tuple[Track, Derived, Mapping[int, Any]]:
        """Fill in the stack. It returns the key's states too."""
        track, derived, counted = Track(self, address), self._derived_from(address), self._counted
        if derived.settled is None:
            derived.settled = self.store.states[self.node].of(slot)
            derived.first = bisect_left(range(track.size), True, key=lambda place: not track.note(place))
        for place in range(max(derived.high, derived.first), end):
            interval = self._interval(track, place)
            follows = place > derived.first and self._interval(track, place - 1) == interval
            before = derived.stack[place - 1] if follows else derived.settled.get(interval) or counted.empty()
            derived.stack[place] = counted.combine(before, counted.unit(track[place]))
            derived.high = place + 1
        return track, derived, derived.settled

    def _states(self, address: int, slot: int, end: int) -> dict[int, Any]:
        """Of each interval, as far as the row before `end`."""
        (track, derived, settled), found = self._fold(address, slot, end), {}
        while end > derived.first:
            found[interval := self._interval(track, end - 1)] = derived.stack[end - 1]
            end = bisect_left(range(end), interval, derived.first, key=lambda k: self._interval(track, k))
        return dict(sorted({**settled, **found}.items()))

    def result(self, address: int, slot: int, edges: tuple[int, int, int], place: int, time: int) -> Any:
        end, counted, intervals = edges[2], self._counted, self._intervals
        track, derived, settled = self._fold(address, slot, max(end, place + 1))
        if end > derived.first:
            last, newest = self._interval(track, end - 1), derived.stack[end - 1]
        else:
            last = max(settled, default=0)
            newest = settled.get(last) or counted.empty()
        past = counted.empty()
        if intervals:
            span = intervals.of(time, self._shift - intervals.size), intervals.line(time + self._shift)
            if last < span[0]:
                newest = past
            elif derived.past and derived.past[0] == (span, last):
                past = derived.past[1]
            else:
                states = self._states(address, slot, end)
                inside = [number for number in states if span[0] <= number < last]
                stacked = Stacked(counted, lambda k: states[inside[k]])
                past = stacked.past({}, [0, NO_LINE, 0], 0, bisect_left(inside, span[1]), len(inside))
                derived.past = (span, last), past
        state = counted.combine(past, newest)
        if self._fades and place < 0:  # as one more gap
            state = counted.combine(state, counted.unit(((0, 0), time)))
        return counted.finalize(state, self._least)

    def settled(self, slot: int, count: int, oldest: int) -> dict[int, Any]:
        """The key's states once so many more rows are in them, without those that are before the `oldest` time."""
        address = self.store.track(self.step.grouping, slot)
        states = self._states(address, slot, self._fold(address, slot, 0)[1].first + count)
        floor = self._intervals.of(oldest) if self._intervals else 0
        return {number: state for number, state in states.items() if number >= floor}

    def results_of(self, rows: list[int]) -> Iterator[Any]:
        """The result after each of these rows of the pool, until one is refused: they may be of several keys."""
        counted = self._counted
        state = counted.empty()
        with suppress(Exception):
            for row in rows:
                state = counted.combine(state, counted.unit(self.read(row * self.store.plan.width)))
                yield counted.finalize(state, 1)

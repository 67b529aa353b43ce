"""Each step in Python, on the same memory. It does what has no machine code, and any row for which that faults."""

from __future__ import annotations

import ctypes
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from twostack.aggregate import TIME
from twostack.aggregates.decay import EwmSumNow
from twostack.batch.bounds.intervals import Intervals
from twostack.batch.intervals import Stacked
from twostack.compiler.tracing.states import from_fields, to_fields
from twostack.counted import Counted
from twostack.features.nodes import Window
from twostack.features.serving import layout as at
from twostack.features.serving.plan import Step, as_words
from twostack.stacks import BACK, LINE, NO_LINE, make_way, total
from twostack.structures import Slider

if TYPE_CHECKING:
    from twostack.features.serving.store import Store


def words_at(address: int) -> Any:
    return _WORDS(address)


_WORDS = (ctypes.c_int64 * 2**40).from_address


@dataclass
class Derived:
    """What a twin remembers of one key's rows."""

    stack: dict[int, Any] = field(default_factory=dict)
    marks: list[int] = field(default_factory=lambda: [0, NO_LINE, 0])
    held: Any = None
    keys: dict[int, Any] = field(default_factory=dict)
    """The keys that are `held`, by their rows' places, which are those from `low` up to `high`."""
    low: int = 0
    high: int = 0
    past: Any = None


class Track:
    """One key's rows, as a window's aggregate takes them."""

    def __init__(self, twin: Twin, address: int) -> None:
        track = words_at(address)
        self._twin, self._entries, self.size = twin, words_at(track[at.ENTRIES]), track[at.SIZE]
        self.cache = words_at(address + 8 * twin.step.cache)

    def time(self, place: int) -> int:
        return self._entries[2 * place + 1]  # type: ignore[no-any-return]

    def row(self, place: int) -> int:
        """Its first word in the pool."""
        return (self._entries[2 * place] - self._twin.store.pool_address) >> 3  # type: ignore[no-any-return]

    def __getitem__(self, place: int) -> Any:
        twin, row = self._twin, self.row(place)
        words, floats, vocabulary = twin.store.pool_words, twin.store.pool_floats, twin.store.vocabulary
        values = [cell.get(words, floats, row, vocabulary) for cell in twin.cells]
        if twin.fades:
            values = [0, 0] if values[0] is None else [values[0], 1]
        if any(value is None for value in values):
            return None
        value = values[0] if len(values) == 1 else tuple(values)
        return (value, *[words[row + word] for word in twin.tags]) if twin.tags else value


class Twin:
    """A window that keeps its rows."""

    def __init__(self, store: Store, step: Step, node: Window) -> None:
        plan = store.plan
        self.store, self.step, self.node, self.cells = store, step, node, [plan.cells[x] for x in node.inputs]
        aggregate, self._least, self._skipna = plan.aggregate(node), plan.least(node), plan.lowered.options(node).skipna
        self.tags = [at.TIME if tag == TIME else at.NUMBER for tag in aggregate.tags]
        self.fades = isinstance(aggregate, EwmSumNow)
        self._slider = Slider(aggregate) if aggregate.slides else None
        folded = self._slider.folded if self._slider else aggregate
        self.counted: Any = folded and Counted(folded, self._skipna)
        extent = plan.extents[node]
        self._shift = extent.shift
        rounding = plan.timing.rounding
        self.intervals = Intervals(extent.resolution, extent.length, rounding) if extent.resolution else None
        self._derived: dict[int, Derived] = {}

    def derived(self, address: int, track: Track) -> Derived:
        """Less whatever came from rows that have changed."""
        derived = self._derived.get(address) or self._derived.setdefault(address, Derived())
        if (intact := track.cache[at.INTACT]) < at.FOREVER:
            self._retract(derived, intact)
        return derived

    def _retract(self, derived: Derived, place: int) -> None:
        make_way(derived.marks, place)
        if derived.held and place < derived.high:
            self._slide(derived, None, min(derived.low, place), place)

    def result(self, address: int, key: Any, edges: tuple[int, int, int], place: int, time: int) -> Any:
        """For the row at that place of a track; or, if that is -1, at the time."""
        track, (start, line, end) = Track(self, address), edges
        derived = self.derived(address, track)
        if place >= end and (row := track[place]) is not None:  # refuse a bad value now, not at every later call
            _ = self.counted and self.counted.unit(row), self._slider and self._key(row)
        if self.intervals:
            oldest = self.intervals.of(time, self._shift - self.intervals.size)
            start = line = bisect_left(range(end), oldest, key=lambda k: self.intervals.of(track.time(k)))  # type: ignore[union-attr]
        folded = None
        if self.counted:
            if derived.marks[LINE] != line:
                derived.stack.clear()
            state = total(self.counted, track, derived.stack, derived.marks, start, line, end)
            folded = self.counted.finalize(state, self._least)
        if not self._slider:
            return folded
        self._slide(derived, track, start, end)
        spare = len(derived.keys) - self._least
        if spare < 0 or (len(derived.keys) < end - start and not self._skipna):
            return None
        return self._slider.eval(derived.held, derived.keys.get(end - 1), folded, spare if self._skipna else 0)

    def _key(self, row: Any) -> Any:
        return self._slider and self._slider.key(row[0] if self.tags else row)

    def _slide(self, derived: Derived, track: Any, start: int, end: int) -> None:
        assert self._slider
        low, high, keys = derived.low, derived.high, derived.keys
        if not derived.held or start >= high or end <= low:
            derived.keys = {k: self._key(row) for k in range(start, end) if (row := track[k]) is not None}
            derived.held = self._slider.build(derived.keys.values())
        else:
            for place in (*range(low, start), *range(end, high)):
                if place in keys:
                    self._slider.pop(derived.held, keys.pop(place))
            for place in (*range(start, low), *range(high, end)):
                if (row := track[place]) is not None:
                    self._slider.push(derived.held, keys.setdefault(place, self._key(row)))
        derived.low, derived.high = start, end


class SettlingTwin(Twin):
    """A window with a resolution, or an expanding one, which has a single interval. See `window.py` for its order.

    The stack has the fold of each row's interval as far as that row.
    """

    @property
    def states(self) -> Mapping[Any, Mapping[int, Any]]:
        return self.store.states[self.node]

    def _retract(self, derived: Derived, place: int) -> None:
        derived.high, derived.past = min(derived.high, place), None

    def _interval(self, track: Track, place: int) -> int:
        return self.intervals.of(track.time(place)) if self.intervals else 0

    def unsettled(self, track: Track) -> int:
        """The place of the first such row."""
        words = self.store.pool_words
        return bisect_left(range(track.size), True, key=lambda k: not words[track.row(k) + self.step.settled])

    def seed(self, address: int, key: Any) -> None:
        """Tell compiled code where the key's states leave off."""
        track, base = Track(self, address), -1
        if self.step.kind == at.FOLDS:
            program, state = self.step.programs[0], self.states.get(key, {}).get(0)
            fields = program.empty if state is None else to_fields(program, state)
            base = -1 if fields is None else self.store.keep(as_words(program.fields, fields))
        track.cache[at.UNSETTLED], track.cache[at.BASE] = self.unsettled(track), base

    def _fold(self, derived: Derived, track: Track, settled: Mapping[int, Any], end: int) -> None:
        """Fill in the stack, and note in `keys` the last place of each interval."""
        first, counted = track.cache[at.UNSETTLED], self.counted
        for place in range(max(derived.high, first), end):
            interval = self._interval(track, place)
            follows = place > first and self._interval(track, place - 1) == interval
            before = derived.stack[place - 1] if follows else settled.get(interval) or counted.empty()
            derived.stack[place] = counted.combine(before, counted.unit(track[place]))
            derived.high = place + 1

    def _states(self, derived: Derived, track: Track, settled: Mapping[int, Any], end: int) -> dict[int, Any]:
        """Of each interval, as far as the row before `end`."""
        self._fold(derived, track, settled, end)
        first, found = track.cache[at.UNSETTLED], {}
        while end > first:
            found[interval := self._interval(track, end - 1)] = derived.stack[end - 1]
            end = bisect_left(range(end), interval, first, key=lambda k: self._interval(track, k))
        return dict(sorted({**settled, **found}.items()))

    def result(self, address: int, key: Any, edges: tuple[int, int, int], place: int, time: int) -> Any:
        track, end, counted, settled = Track(self, address), edges[2], self.counted, self.states.get(key, {})
        derived = self.derived(address, track)
        self._fold(derived, track, settled, max(end, place + 1))
        if end > track.cache[at.UNSETTLED]:
            last, newest = self._interval(track, end - 1), derived.stack[end - 1]
        else:
            last = max(settled, default=0)
            newest = settled.get(last) or counted.empty()
        past = counted.empty()
        if self.intervals:
            span = self.intervals.of(time, self._shift - self.intervals.size), self.intervals.line(time + self._shift)
            if last < span[0]:
                newest = past
            elif derived.past and derived.past[0] == (span, last):
                past = derived.past[1]
            else:
                states = self._states(derived, track, settled, end)
                inside = [number for number in states if span[0] <= number < last]
                stacked = Stacked(counted, lambda k: states[inside[k]])
                past = stacked.past({}, [0, NO_LINE, 0], 0, bisect_left(inside, span[1]), len(inside))
                derived.past = (span, last), past
        state = counted.combine(past, newest)
        if self.fades and place < 0:  # as one more gap
            state = counted.combine(state, counted.unit(((0, 0), time)))
        return counted.finalize(state, self._least)

    def settled(self, address: int, key: Any, count: int, oldest: int) -> dict[int, Any]:
        """The key's states once so many more rows are in them, without those that are before the `oldest` time."""
        track = Track(self, address)
        first = track.cache[at.UNSETTLED] = self.unsettled(track)
        if self.step.kind == at.FOLDS and (state := self._compiled_state(track.cache, first, first + count)):
            return {0: state}
        states = self._states(self.derived(address, track), track, self.states.get(key, {}), first + count)
        floor = oldest // self.intervals.resolution if self.intervals else 0
        return {number: state for number, state in states.items() if number >= floor}

    def _compiled_state(self, cache: Any, first: int, end: int) -> Any:
        program = self.step.programs[0]
        if not cache[at.ARRAY] or cache[at.MARKS + LINE] != first or cache[at.MARKS + BACK] < end:
            return None
        address = cache[at.ARRAY] + 8 * len(program.fields) * (end + 1 - cache[at.ORIGIN])
        words, floats = words_at(address), (ctypes.c_double * len(program.fields)).from_address(address)
        return from_fields(program, [floats[k] if x is float else x(words[k]) for k, x in enumerate(program.fields)])

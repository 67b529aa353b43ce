"""One key's intervals, with two stacks over them, in the order of operations of `window.py`.

As with the other tracks, rows leave only in `trim`, so until then `remove` can undo each `add`; and changes that belong
together are made with operators, between which Ctrl-C cannot strike.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from twostack.aggregate import TIME
from twostack.batch.intervals import Stacked
from twostack.data.column import Array, Column, Indices
from twostack.data.edges import beyond, for_each
from twostack.live.coarse.folder import FEW_ROWS, Folder, Open
from twostack.live.coarse.pages import PAGE, Pages
from twostack.stacks import NO_LINE, make_way

Place = tuple[int, int, int]
"""Where some rows were added: their interval's number, the first of them within it, and how many."""


class Settled(NamedTuple):
    """What stands for a key's settled rows: for each interval that has any, oldest first."""

    numbers: list[int]
    states: list[Any]
    tallies: list[Any]
    """Empty unless there are sketches."""


class CoarseTrack:
    """The intervals that have rows are indexed from the first that it ever held, `dropped` of which are gone.

    The last of them are `opens`, and the rest are `closed`. Its newest row is never settled.
    """

    __slots__ = ("closed", "dropped", "marks", "numbers", "opens", "past", "stack", "steady", "untrimmed")
    stack: Any
    steady: Any
    """What `push` goes by: the position at which `past` can next change, that state, and its first interval."""
    past: Any

    def __init__(self, folder: Folder, settled: Settled | None = None, origin: int = 0) -> None:
        self.closed, self.dropped, self.numbers = Pages(folder.has_plain_states), 0, array("q")
        self.opens: list[Open] = []
        self.untrimmed = 0
        if settled and settled.numbers:
            self.numbers.extend(settled.numbers)
            for index, state in enumerate(settled.states[:-1]):
                self.closed[index] = state
            self.opens.append(Open(folder, origin, settled.states[-1]))
        self.forget()

    def forget(self) -> None:
        self.stack, self.marks, self.past, self.steady = None, [0, NO_LINE, 0], None, None

    def copy(self) -> Self:
        """Another, which takes over what is derived."""
        twin = copy(self)
        twin.closed, twin.numbers, twin.opens = copy(self.closed), copy(self.numbers), list(map(copy, self.opens))
        self.forget()
        return twin

    @property
    def newest(self) -> int:
        return (last := self.opens[-1]).origin + last.offsets[-1]

    @property
    def first_open(self) -> int:
        """Its place among the `numbers`."""
        return len(self.numbers) - len(self.opens)

    def add(self, folder: Folder, position: int, row: Any, event: int, places: list[Place]) -> None:
        """Appends the row's place to `places`."""
        place, interval = self._interval(folder, position)
        offset = position - interval.origin
        events = array("q", [event] * folder.lowered.numbered)
        at = bisect_right(interval.offsets, offset)
        self._insert(place, interval, at, array("q", [offset]), folder.stored([row]), events, places)

    def push(self, folder: Folder, position: int, row: Any, event: int, places: list[Place]) -> Any:
        """`add` and `total` at once for the usual event, which is in order and leaves `past` as it is; else None."""
        if not self.opens or position < (newest := self.newest):
            return None
        rules, counted, last = folder.rules, folder.counted, self.opens[-1]
        if not self.steady and position < (limit := folder.steady_until(newest)):
            first = folder.intervals.of(newest, -rules.length)
            past = self._past(folder, newest, bisect_left(self.numbers, first), len(self.numbers) - 1)
            self.steady = limit, past, first
        if not self.steady or position >= self.steady[0] or not (rules.holds_newer or newest < rules.beyond(position)):
            return None
        tags, count = folder.lowered.tags, len(last.rows)
        before = last.states[-1] if last.counts[-1] == count else last.state(folder, count)
        tagged = (row, *[position if tag == TIME else event for tag in tags]) if tags and row is not None else row
        state = counted.combine(before, counted.unit(tagged))
        places += [(self.numbers[-1], count, 1)]  # first, as `remove` can undo half of this
        last.offsets.append(position - last.origin)
        last.rows.append(math.nan if row is None and type(last.rows) is array else row)
        if folder.lowered.numbered:
            last.events.append(event)
        last.remember(count + 1, state)
        self.untrimmed += 1
        return counted.combine(self.steady[1], state if rules.holds_newer else before)

    def append(self, folder: Folder, times: Array, columns: list[Column], events: Indices, places: list[Place]) -> None:
        """`add` for rows of one interval that are in order, and no older than any before."""
        place, interval = self._interval(folder, int(times[0]))
        offsets = array("q", ((times - times[0]).astype(np.int64) + (int(times[0]) - interval.origin)).tobytes())
        numbered = array("q", events.tobytes() if folder.lowered.numbered else b"")
        self._insert(place, interval, len(interval.rows), offsets, folder.stored_columns(columns), numbered, places)

    def _interval(self, folder: Folder, position: int) -> tuple[tuple[int, int, bool], Open]:
        """The one for a row: its number, its place among the `numbers`, and whether it is new."""
        numbers, number = self.numbers, folder.intervals.of(position)
        if numbers and number == numbers[-1]:
            return (number, len(numbers) - 1, False), self.opens[-1]
        at = bisect_left(numbers, number, first_open := self.first_open)
        if at < len(numbers) and numbers[at] == number:
            return (number, at, False), self.opens[at - first_open]
        return (number, at, True), Open(folder, position)

    def _insert(
        self,
        place: tuple[int, int, bool],
        into: Open,
        at: int,
        offsets: Any,
        rows: Any,
        events: Any,
        places: list[Place],
    ) -> None:
        number, k, is_new = place
        into.forget_after(at)
        self.steady, self.untrimmed = None, FEW_ROWS
        make_way(self.marks, self.dropped + k)
        if self.past and self.dropped + k < self.past[0][2] + is_new:
            self.past = None
        added, j, as_array = [(number, at, len(rows))], k - self.first_open, array("q", [number] * is_new)
        if is_new:
            self.numbers[k:k], self.opens[j:j] = as_array, [into]
        into.offsets[at:at], into.rows[at:at], into.events[at:at] = offsets, rows, events
        places += added

    def remove(self, place: Place) -> None:
        """Unless no result has held those rows, follow it with `forget`."""
        number, at, count = place
        k = bisect_left(self.numbers, number)
        interval = self.opens[j := k - self.first_open]
        interval.forget_after(at)
        del interval.offsets[at : at + count], interval.rows[at : at + count], interval.events[at : at + count]
        if not interval.rows and interval.base is None:
            del self.numbers[k], self.opens[j]

    def try_all(self, folder: Folder, place: Place) -> None:
        """Fold rows that have yet to enter the window, so that a bad one is refused now and not at every later call."""
        interval = self.opens[bisect_left(self.numbers, place[0]) - self.first_open]
        interval.state(folder, len(interval.rows))

    def _state(self, folder: Folder, k: int, count: int | None = None) -> Any:
        """Of the interval at a place among the `numbers`."""
        if (j := k - self.first_open) < 0:
            return self.closed[self.dropped + k]
        return self.opens[j].state(folder, len(self.opens[j].rows) if count is None else count)

    def _past(self, folder: Folder, instant: int, first: int, last: int) -> Any:
        line, dropped = bisect_left(self.numbers, folder.intervals.line(instant), first, last), self.dropped
        span = dropped + first, dropped + line, dropped + last
        if not self.past or self.past[0] != span:
            self.stack = self.stack or (first < last and Pages(self.closed.packed))
            stacked = Stacked(folder.counted, lambda index: self._state(folder, index - dropped))
            self.past = span, stacked.past(self.stack, self.marks, *span)
        return self.past[1]

    def total(self, folder: Folder, instant: int) -> Any:
        """The state of the window that ends at `instant`."""
        rules, counted, numbers, count = folder.rules, folder.counted, self.numbers, None
        first, last = bisect_left(numbers, folder.intervals.of(instant, -rules.length)), len(numbers) - 1
        if not rules.holds_newer or instant < self.newest:
            last = bisect_right(numbers, folder.intervals.of((end := rules.beyond(instant)) - 1)) - 1
            if (
                (j := last - self.first_open) >= 0
                and not (count := self.opens[j].before(end))
                and not self.opens[j].base
            ):
                last, count = last - 1, None
        if last < first:
            return counted.combine(counted.empty(), counted.empty())
        return counted.combine(self._past(folder, instant, first, last), self._state(folder, last, count))

    def result(self, folder: Folder, instant: int) -> Any:
        return self.finish(folder, self.total(folder, instant))

    def finish(self, folder: Folder, state: Any) -> Any:
        """The result for what `total` or `push` has just given."""
        return folder.lowered.finish(state)

    def extend(
        self, folder: Folder, times: Array, columns: list[Column], events: Indices, places: list[Place]
    ) -> tuple[Indices, list[Column]] | None:
        """`append` rows whose windows share their `past`, compiled. None if it has done nothing, and Python must.

        It returns how many of these rows each window holds, and the program's results. It leaves out the first few
        windows if they lack some row that was here before, or hold none of their own interval.
        """
        self.append(folder, times, columns, events, places)
        rules, interval, ends, ran = folder.rules, self.opens[-1], np.arange(1, len(times) + 1), None
        before = len(interval.rows) - len(times)
        if not rules.holds_newer:
            edges = for_each(beyond, rules, times)
            ends = interval.times(low := interval.before(int(edges[0])), len(interval.rows)).searchsorted(edges) + low
            ends = ends[ends >= max(before, 1)] - before
        if len(ends):
            columns = interval.columns(folder, before, len(interval.rows)) if folder.lowered.tags else columns
            first = bisect_left(self.numbers, folder.intervals.of(instant := int(times[-1]), -rules.length))
            past = self._past(folder, instant, first, len(self.numbers) - 1)
            ran = folder.run(past, interval.state(folder, before), columns, ends)
        if not ran or ran[0][-1].values.any():
            self.remove(places[-1])
            del places[-1]
            return None
        interval.remember(before + int(ends[-1]), ran[1])
        self.try_all(folder, places[-1])
        return ends, ran[0][:-1]

    def trim(self, folder: Folder, exactly: bool = False) -> None:
        """Settle rows and drop intervals: unless `exactly`, only when enough are due that it costs O(1) for each."""
        if self.untrimmed < FEW_ROWS and not exactly:
            return
        rules, numbers, self.untrimmed = folder.rules, self.numbers, 0
        earliest = rules.back(self.newest, rules.lateness)
        bound = earliest + 1 if rules.holds_newer else rules.beyond(earliest)
        while len(self.opens) > 1 and numbers[self.first_open] < folder.intervals.of(min(earliest, bound)):
            self._settle(folder, len(self.opens[0].rows))
            self.closed[self.dropped + self.first_open] = self.opens[0].base
            del self.opens[0]
        if exactly or len(self.opens[0].rows) > FEW_ROWS:
            due = min(self.opens[0].before(bound), len(self.opens[0].rows) - (len(self.opens) == 1))
            if exactly or due >= self._worth_settling():
                self._settle(folder, due)
        enough = 0 if exactly else max(len(numbers) // 8, PAGE // 4)
        if enough < self.first_open and numbers[enough] < (oldest := folder.intervals.of(earliest, -rules.length)):
            self._drop(folder, bisect_left(numbers, oldest, 0, self.first_open))

    def _worth_settling(self) -> int:
        return max(len(self.opens[0].rows) // 4, FEW_ROWS)

    def _settle(self, folder: Folder, count: int) -> None:
        """So many rows of the first open interval, as no later one can have any that are due."""
        if count:
            self.opens[0] = self.opens[0].settled(folder, count)

    def _drop(self, folder: Folder, count: int) -> None:
        del self.numbers[:count]
        self.dropped += count
        for pages in filter(None, (self.closed, self.stack)):
            pages.drop_before(self.dropped)

    def settled(self) -> Settled:
        states = [self.closed[self.dropped + k] for k in range(self.first_open)]
        states += [interval.base for interval in self.opens if interval.base]
        return Settled(self.numbers[: len(states)].tolist(), states, [])

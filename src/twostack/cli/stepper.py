"""Steps in time on a live feed: a peek for each key, once a later row or the machine's clock has passed one."""

import time
from collections.abc import Callable, Generator, Iterator
from itertools import compress
from typing import Any, cast
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from twostack.batch.bounds.calendar import dates_of, first_steps_after, midnights
from twostack.batch.grid import MOST_STEPS_IN_A_GAP, parse_step
from twostack.cli import steps
from twostack.cli.axis import key_columns, key_texts, length, positions, tick
from twostack.cli.faults import BadRow, worded
from twostack.cli.feed import ARRIVAL, Answer, Feed
from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.header import LINE
from twostack.cli.settings import Settings
from twostack.data.column import Array, Flags
from twostack.errors import InvalidValueError, TwostackError
from twostack.live.clock import refuse_leap
from twostack.window import NANOSECONDS, Calendar, Duration

_LAST = 2**63 - 2
"""The position of a time that has none."""
_UP_TO_DATE = NANOSECONDS["m"]
_GRACE = NANOSECONDS["s"]
"""How long the machine's clock waits for the rows of a step."""
_MOST_HELD, _MOST_PARTS = 100_000, 1_000
"""Of the rows of results that wait to go out, and of the tables that hold them."""


class Stepper(Feed):
    def __init__(self, layout: Layout, settings: Settings, *, live: bool) -> None:
        longest = steps.longest(layout)
        counting = layout.adding(**{steps.INSIDE: steps.count(longest)}) if longest else layout
        super().__init__(counting, settings, live=live)
        self._step = cast(Duration | Calendar, parse_step(settings.step))
        self._is_even = isinstance(self._step, Duration) and not self._step.unit
        self._shortest = min(self._step.nanoseconds or NANOSECONDS["W"], _LAST)
        self._is_open, self._stops = steps.is_open(layout), longest is not None
        self._reach = max([int(length(each.frame, layout)) for each in settings.windows], default=0) or NANOSECONDS["s"]
        self._arrived: list[tuple[list[str], Array]] = []
        """The keys and positions of the rows since steps were last taken."""
        self._found: list[pl.DataFrame] = []
        self._reported: list[Flags] = []
        """Which of those rows go out."""
        self._keys: tuple[list[str], pl.DataFrame] = [], pl.DataFrame()
        """Those of the last step, as text and as columns."""
        self._types: dict[str, Any] = {}
        self.due: int | None = None
        """The next step."""
        self.lag: int | None = None
        """How far the feed is behind the machine's clock, if it is up to date."""
        self.active: dict[str, None] = {}
        """The keys that are reported at the next step."""

    def resume(self, *, is_following: bool) -> None:
        """Call this once what was saved is in place. A new pipe may pause before it gives the rows that were missed."""
        self.lag = self.lag if is_following else None

    def look_at(self, rows: pl.DataFrame) -> None:
        if TIME not in self._types and self.due is not None:  # an earlier run may have had another step
            self._types |= rows.schema
            self.due = self._first_from(self.due)
        self._types |= rows.schema

    def answer(self, rows: pl.DataFrame, refuse: Callable[[BadRow], None]) -> Iterator[Answer]:
        before, rows = self.clock, rows.drop_nulls(TIME)
        try:
            while rows.height:
                rows = yield from self._until_skipped(rows, refuse)
        except TwostackError:
            yield from self._up_to_clock()
            raise
        if self.clock != before:
            self.lag = _lag(self.clock, self._types[TIME])
        yield from self._up_to_clock()

    def _until_skipped(
        self, rows: pl.DataFrame, refuse: Callable[[BadRow], None]
    ) -> Generator[Answer, None, pl.DataFrame]:
        """It returns the rows below one that was skipped for a time too far ahead.

        A step can still be taken a little after its time. So rows go in for several steps at once, but only as far as
        one that comes after its own step, and must be left out of that.
        """
        own = positions(rows, self._layout).cast(pl.Int64, strict=False).fill_null(_LAST).to_numpy() + self._is_open
        newest = np.maximum.accumulate(own if self.clock is None else own.clip(self.clock + self._is_open))
        keys, start = key_texts(rows, self._layout).to_list(), 0
        overrun = self._overrun(len(self.active) + len(set(keys)))
        stragglers = np.append(np.flatnonzero(-own // self._shortest != -newest // self._shortest), rows.height)
        while start < rows.height:
            if complaint := self._complaint((position := int(newest[start])) - self._is_open):
                refuse(BadRow(rows[LINE][start], complaint))
                return rows[start + 1 :]
            yield from self._steps_before(position)
            if self.due is None or not self.active:
                self.due = max(self._first_from(position), self.due or -(2**63))
            next_step, furthest = newest.searchsorted([self.due, min(self.due + overrun, _LAST - 1)], "right")
            stop = int(min(furthest, stragglers[stragglers.searchsorted(next_step)]))
            part = rows[start:stop]
            part = part.with_columns(pl.lit(self.due - 1).alias(ARRIVAL)) if self.on == ARRIVAL else part
            for answer in super().answer(part, refuse):
                taken = answer.rows if answer.dropped is None else answer.rows.filter(~answer.dropped)
                if taken.height == part.height:
                    self._arrived.append((keys[start:stop], own[start:stop]))
                elif taken.height:
                    places = rows[LINE].search_sorted(taken[LINE]).to_list()
                    self._arrived.append(([keys[place] for place in places], own[places]))
                yield answer
            if self.clock is None or self.clock + self._is_open < newest[stop - 1]:
                return rows[stop:]
            start = stop
        return rows.clear()

    def _overrun(self, keys: int) -> int:
        """How far the rows may get past a step that is yet to be taken: well within the lateness."""
        most = min(0.9 * min(self._reach, self.lateness), _MOST_HELD // keys * self._step.nanoseconds)
        return int(most) if self._is_even else 0

    def _labelled(self, rows: pl.DataFrame, results: pl.DataFrame, dropped: pl.Series | None) -> None:
        """Only steps have results."""

    def _complaint(self, position: int) -> str | None:
        """A wrong time must be caught before the steps up to it are taken."""
        if self.due is not None and position < self.due:
            return None
        if self._first_from(position + 1) > _LAST:
            return "its time or its step is outside the years 1678 to 2261: correct the time, its unit or --step"
        if self.due is None or self.clock is None:
            return None
        try:
            refuse_leap(self.clock, position, self._reach, self._settings.max_ahead)
        except InvalidValueError as error:
            return worded(error)
        count = (position - self.due) // self._shortest
        if count > MOST_STEPS_IN_A_GAP and not self._stops:
            older, newer = (np.datetime64(each, "ns").astype("M8[s]") for each in (self.clock, position))
            return f"--step would give {count:.1e} results between {older} and {newer}: drop the one that is a stray"
        return None

    def pause(self) -> Iterator[Answer]:
        if self.lag is not None and self._types:
            yield from self._steps_before(time.time_ns() - self.lag - _GRACE)
            yield from self._gathered()

    def finish(self) -> Iterator[Answer]:
        if self.due is not None and self.clock is not None:
            yield from self._steps_before(self._first_from(self.clock + self._is_open) + 1)
            yield from self._gathered()

    def _up_to_clock(self) -> Iterator[Answer]:
        if self.clock is not None:
            yield from self._steps_before(self.clock + self._is_open)
        yield from self._gathered()

    def _steps_before(self, position: int) -> Iterator[Answer]:
        while (self.active or self._arrived) and self.due is not None and self.due < position:
            keys = sorted(set(self.active).union(*[texts for texts, _ in self._arrived]))
            count = min(_MOST_HELD // len(keys), 2 * self._reach // self._shortest if self._stops else _MOST_HELD) + 2
            due = range(self.due, position, self._shortest)[: count if self._is_even else 1]
            self._take(np.array(due), keys)
            self.due = self._first_from(due[-1] + 1)
            if sum(map(len, self._reported)) > _MOST_HELD or len(self._reported) > _MOST_PARTS:
                yield from self._gathered()
        while self._arrived:
            self.active.update(dict.fromkeys(self._arrived.pop()[0]))

    def _take(self, due: Array, keys: list[str]) -> None:
        """A key is reported from its first row, up to and including its first empty window."""
        places, count = {key: place for place, key in enumerate(keys)}, len(keys)
        is_reported = np.zeros((len(due) + 1, count), bool)  # and at the step after these
        is_reported[0, list(map(places.__getitem__, self.active))] = True
        for texts, times in self._arrived:
            is_reported[due.searchsorted(times), list(map(places.__getitem__, texts))] = True
        if keys != self._keys[0]:
            self._keys = keys, key_columns(keys, {name: self._types.get(name, pl.String) for name in self._layout.keys})
        step, key = np.divmod(np.arange(len(due) * count), count)
        at = pl.DataFrame([self._times(due)[step], *(column[key] for column in self._keys[1])])
        results = self._layout.named(self.live.peek_all(at.hstack([pl.Series(ARRIVAL, due[step])])))
        if self._stops:
            is_filled = (results[-1].to_numpy() > 0).reshape(len(due), count)
            is_reported[1:] |= is_filled
            is_reported[:-1] |= is_filled
        else:
            is_reported = np.logical_or.accumulate(is_reported)
        self._found.append(at.hstack(results))
        self._reported.append(is_reported[:-1].ravel())
        self._arrived.clear()
        self.active.clear()
        self.active.update(dict.fromkeys(compress(keys, is_reported[-1].tolist())))

    def _gathered(self) -> Iterator[Answer]:
        if self._found:
            results = pl.concat(self._found, how="vertical_relaxed", rechunk=True).filter(np.concat(self._reported))
            self._found, self._reported = [], []
            yield Answer(pl.DataFrame(), results)

    def _first_from(self, position: int) -> int:
        """The first step that is not before it."""
        if self._is_even:
            return -(-position // self._step.nanoseconds) * self._step.nanoseconds
        zone = ZoneInfo(self._zone) if self._zone else None
        multiple = first_steps_after(np.array([(position - 1) // NANOSECONDS["s"]]), self._step, zone)
        return int(midnights(dates_of(multiple, self._step), zone)[0]) * NANOSECONDS["s"]

    @property
    def _zone(self) -> str | None:
        return getattr(self._types[TIME], "time_zone", None)

    def _times(self, positions: Array) -> pl.Series:
        """In the type of the input's, unless they fall between its ticks."""
        if (dtype := self._types[TIME]).is_numeric():
            unit = tick(self._layout)
            if dtype.is_float() or self._step.nanoseconds % unit:
                return pl.Series(TIME, [each / unit for each in positions.tolist()])  # NumPy would round twice
            return pl.Series(TIME, positions // unit)
        times = pl.Series(TIME, positions).cast(pl.Datetime("ns", self._zone))
        return times.dt.date() if dtype == pl.Date and not self._step.nanoseconds % NANOSECONDS["D"] else times


def _lag(clock: int, dtype: Any) -> int | None:
    """A time with no zone may be in UTC or local."""
    is_naive = dtype.is_temporal() and not getattr(dtype, "time_zone", None)
    lag, east = time.time_ns() - clock, time.localtime().tm_gmtoff * NANOSECONDS["s"] * is_naive
    return lag if min(abs(lag), abs(lag + east)) <= _UP_TO_DATE else None

"""Steps in time on a live feed: a `peek` for each key, once a later row or the machine's clock has passed one."""

import json
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from twostack.batch.bounds.calendar import dates_of, first_steps_after, midnights
from twostack.batch.grid import MOST_STEPS_IN_A_GAP, parse_step
from twostack.cli import steps
from twostack.cli.axis import key_texts, length, positions
from twostack.cli.faults import BadRow, worded
from twostack.cli.feed import ARRIVAL, Answer, Feed
from twostack.cli.layout import TIME, Layout
from twostack.cli.reading.header import LINE
from twostack.cli.settings import Settings
from twostack.errors import InvalidValueError, TwostackError
from twostack.live.clock import refuse_leap
from twostack.window import NANOSECONDS, Duration

_UP_TO_DATE = NANOSECONDS["m"]
_GRACE = NANOSECONDS["s"]
"""How long the machine's clock waits for the rows of a step."""
_MOST_HELD = 100_000


class Stepper(Feed):
    def __init__(self, layout: Layout, settings: Settings, *, live: bool) -> None:
        longest = steps.longest(layout)
        counting = layout.adding(**{steps.INSIDE: steps.count(longest)}) if longest else layout
        super().__init__(counting, settings, live=live)
        self._step: Any = parse_step(settings.step)
        self._is_open, self._stops = steps.is_open(layout), longest is not None
        self._reach = max([int(length(each.frame)) for each in settings.windows], default=0) or NANOSECONDS["s"]
        self._found: list[tuple[Any, ...]] = []
        """The position, the keys and the results of each row that is yet to go out."""
        self._types: dict[str, Any] = {}
        self.due: int | None = None
        """The next step."""
        self.lag: int | None = None
        """How far the feed is behind the machine's clock, if it is up to date."""
        self.active: dict[str, Any] = {}
        """The keys that are reported, by their text. Each has its values, once those are needed."""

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
                rows = yield from self._until_refused(rows, refuse)
        except TwostackError:
            yield from self._gathered()
            raise
        if self.clock != before:
            self.lag = _lag(self.clock, self._types[TIME])
        yield from self._gathered()

    def _until_refused(
        self, rows: pl.DataFrame, refuse: Callable[[BadRow], None]
    ) -> Generator[Answer, None, pl.DataFrame]:
        """It returns the rows below one that was skipped for a time too far ahead."""
        newest = positions(rows, self._layout).fill_null(np.iinfo(np.int64).max).cum_max().to_numpy()
        keys, start = key_texts(rows, self._layout).to_list(), 0
        while start < rows.height:
            if complaint := self._complaint(position := int(newest[start])):
                refuse(BadRow(rows[LINE][start], complaint))
                return rows[start + 1 :]
            yield from self._steps_before(position + self._is_open)
            if self.due is None or not self.active:
                self.due = max(self._first_from(position + self._is_open), self.due or -(2**63))
            stop = int(newest.searchsorted(self.due, "left" if self._is_open else "right"))
            part = rows[start:stop]
            part = part.with_columns(pl.lit(self.due - 1).alias(ARRIVAL)) if self.on == ARRIVAL else part
            for answer in super().answer(part, refuse):
                taken = answer.rows if answer.dropped is None else answer.rows.filter(~answer.dropped)
                texts = keys[start:stop] if taken.height == part.height else key_texts(taken, self._layout)
                self.active.update(dict.fromkeys(set(texts).difference(self.active)))
                yield answer
            start = stop
        return rows.clear()

    def _labelled(self, rows: pl.DataFrame, results: pl.DataFrame, dropped: pl.Series | None) -> None:
        self._types.update(zip(self._layout.results, results.dtypes, strict=True))

    def _complaint(self, position: int) -> str | None:
        """A wrong time must be caught before the steps up to it are taken."""
        if self.due is None or self.clock is None or position < self.due:
            return None
        try:
            refuse_leap(self.clock, position, self._reach, self._settings.max_ahead)
        except InvalidValueError as error:
            return worded(error)
        count = (position - self.due) // (self._step.nanoseconds or NANOSECONDS["W"])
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

    def _steps_before(self, position: int) -> Iterator[Answer]:
        while self.active and self.due is not None and self.due < position:
            self._found += self._peeks(self.due)
            self.due = self._first_from(self.due + 1)
            if len(self._found) > _MOST_HELD:
                yield from self._gathered()

    def _peeks(self, step: int) -> Iterator[tuple[Any, ...]]:
        """A key's steps end with its first empty window, whose count of rows is the last result."""
        at = {self.on: self._as_time(step) if self.on == TIME else step}
        for key in sorted(self.active):
            values = self.active[key] = self.active[key] or self._key_values(key)
            yield (row := (step, *values.values(), *self.live.peek(values | at).values()))
            if self._stops and not row[-1]:
                del self.active[key]

    def _gathered(self) -> Iterator[Answer]:
        if self._found:
            (times, *columns), self._found = zip(*self._found, strict=True), []
            named = zip([*self._layout.keys, *self._layout.results], columns, strict=True)
            found = [_column(name, values, self._types.get(name)) for name, values in named]
            yield Answer(pl.DataFrame(), pl.DataFrame([self._times(times), *found]))

    def _key_values(self, text: str) -> dict[str, Any]:
        keys = json.loads(text)
        types = {name: dtype for name in keys if (dtype := self._types.get(name, pl.String)) != pl.String}
        return keys | {name: pl.Series([keys[name]]).cast(dtype, strict=False)[0] for name, dtype in types.items()}  # type: ignore[no-any-return]

    def _first_from(self, position: int) -> int:
        """The first step that is not before it."""
        if isinstance(self._step, Duration) and not self._step.unit:
            return -(-position // self._step.nanoseconds) * self._step.nanoseconds
        zone = ZoneInfo(self._zone) if self._zone else None
        multiple = first_steps_after(np.array([(position - 1) // NANOSECONDS["s"]]), self._step, zone)
        return int(midnights(dates_of(multiple, self._step), zone)[0]) * NANOSECONDS["s"]

    @property
    def _zone(self) -> str | None:
        return getattr(self._types[TIME], "time_zone", None)

    def _times(self, positions: Sequence[int]) -> pl.Series:
        """In the type of the input's, unless they fall between its ticks."""
        if (dtype := self._types[TIME]).is_numeric():
            return pl.Series(TIME, list(map(self._as_time, positions)))
        times = pl.Series(TIME, positions).cast(pl.Datetime("ns", self._zone))
        return times.dt.date() if dtype == pl.Date and not self._step.nanoseconds % NANOSECONDS["D"] else times

    def _as_time(self, position: int) -> Any:
        if not (dtype := self._types[TIME]).is_numeric():
            moment = np.datetime64(position, "ns")
            return moment.astype("M8[us]").item().replace(tzinfo=UTC) if self._zone else moment
        tick = NANOSECONDS[self._layout.time_unit or "ns"]
        return position / tick if dtype.is_float() or self._step.nanoseconds % tick else position // tick


def _lag(clock: int, dtype: Any) -> int | None:
    """A time with no zone may be in UTC or local."""
    is_naive = dtype.is_temporal() and not getattr(dtype, "time_zone", None)
    lag, east = time.time_ns() - clock, time.localtime().tm_gmtoff * NANOSECONDS["s"] * is_naive
    return lag if min(abs(lag), abs(lag + east)) <= _UP_TO_DATE else None


def _column(name: str, values: Sequence[Any], dtype: Any) -> pl.Series:
    items = [list(each) if isinstance(each, tuple) else None if each != each else each for each in values]
    return pl.Series(name, items, None if dtype in (pl.Null, pl.List) else dtype, strict=False)

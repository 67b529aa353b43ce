"""Recognising the rows that a state has counted already.

A recent row is known by its fingerprint. An older one is known by its line, in an input that starts as one did before.
With no time, only a file that starts with the whole of an earlier one is known.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from twostack.cli.axis import positions
from twostack.cli.faults import Refusal, Reread
from twostack.cli.feed import Feed
from twostack.cli.layout import TIME, Layout
from twostack.cli.notes import Notes
from twostack.cli.reading.header import FINGERPRINT, LINE
from twostack.cli.reading.reader import Origin
from twostack.cli.settings import Settings
from twostack.window import NANOSECONDS

POSITION = "position"
_FEWEST_ROWS = 1 << 16
_MOST_INPUTS = 10_000


class Reading(NamedTuple):
    """An input up to some line."""

    first: int
    line: int = 0
    total: int = 0
    """The sum of its fingerprints, each times its line."""

    def on(self, prints: pl.Series, lines: pl.Series) -> "Reading":
        total = int((prints.to_numpy() * lines.to_numpy().astype(np.uint64)).sum())
        return Reading(self.first, lines[-1], (self.total + total) % 2**64) if len(lines) else self

    def __str__(self) -> str:
        return " ".join(map(str, self))


class Seen:
    """`unlike` has the earlier inputs that some input only started like. It outlasts a second reading."""

    def __init__(
        self, layout: Layout, settings: Settings, feed: Feed, unlike: set[tuple[int, Reading]], *, rereads: bool
    ) -> None:
        self._layout, self._settings, self._feed, self._unlike, self._rereads = layout, settings, feed, unlike, rereads
        self._recent = pl.DataFrame(schema={POSITION: pl.Float64, FINGERPRINT: pl.UInt64})
        self._trim_at = 2 * _FEWEST_ROWS
        self.floor: float | None = None
        """The newest position among the rows whose fingerprints were let go."""
        self.ties: float = np.inf
        """How many rows had just that position, if it is known."""
        self.inputs: dict[str, None] = {}
        self._origin: Origin | None = None
        self._is_leading = self._overlaps = False
        self._known: Reading | None = None
        """The earlier input that this one starts like."""
        self._own = self._read = Reading(0)
        """All of this input so far, and as much of it as `_known` had."""

    def resume(self) -> None:
        """Call this once what was saved is in place. Only those rows count as seen."""
        self._saved, self._clock, self._floor = self._recent[FINGERPRINT], self._feed.clock, self.floor
        self._earlier = {Reading(*map(int, each.split())) for each in self.inputs}
        self._is_blind = self._feed.on != TIME or self._saved.is_empty()
        """Whether rows down at the floor might be counted again, rather than known or refused as late."""
        self._left: Counter[int] | None = None

    def unseen(self, rows: pl.DataFrame, origin: Origin, notes: Notes) -> pl.DataFrame:
        lines, prints = rows[LINE] - origin.before, rows[FINGERPRINT]
        if origin is not self._origin:
            self._begin(origin, prints[0])
        is_known = lines <= (self._known.line if self._known else 0)
        self._read = self._read.on(prints.filter(is_known), lines.filter(is_known))
        self._remember(self._own.on(prints, lines))
        if origin.input.lines_done is not None:
            return rows.filter(lines > origin.input.lines_done)
        if self._layout.time and self._clock is not None:
            times = self._positions(rows)
            floor = -np.inf if self._floor is None else self._floor
            is_known &= times <= floor
            if self._is_blind and self._is_leading and ((times < floor) & ~is_known).any():
                if self._settings.on_late != "drop":
                    raise Refusal(
                        f"{origin.input.name} starts before --state ends: add --on-late drop to skip that part"
                    )
                self._overlaps = True
            if self._overlaps:
                is_tie = (times == floor) & rows[TIME].is_not_null()
                is_known = (times < floor) | ((times == floor) & (is_tie.cum_sum() <= self.ties))
                self.ties -= int(is_tie.sum())
            is_known = self._matched(prints, times, is_known)
        notes.seen += int(is_known.sum())
        return rows.filter(~is_known)

    def _begin(self, origin: Origin, first: int) -> None:
        self.finish()
        alike = [x for x in self._earlier if x.first == first and (origin.before, x) not in self._unlike]
        self._known = max(alike, default=None) if self._layout.time or self._rereads else None
        self._origin, self._is_leading, self._overlaps = origin, True, False
        self._read = self._own = Reading(first)

    def _remember(self, reading: Reading) -> None:
        if self._own not in self._earlier:
            self.inputs.pop(str(self._own), None)
        self.inputs[str(reading)], self._own = None, reading
        while len(self.inputs) > _MOST_INPUTS:
            del self.inputs[next(iter(self.inputs))]

    def finish(self) -> None:
        """Call this at the end of the input."""
        if self._known and self._origin and not self._layout.time and self._read != self._known:
            self._unlike.add((self._origin.before, self._known))
            raise Reread

    def _matched(self, prints: pl.Series, times: pl.Series, is_seen: pl.Series) -> pl.Series:
        """At the saved clock, a row that comes below a new one is new too, even if it has a twin."""
        clock, found = float(self._clock), is_seen.to_numpy().copy()
        doubt = NANOSECONDS["h"] if self._settings.tz else 0  # which pass of a repeated hour it is
        rows = (~is_seen & (times <= clock + doubt)).arg_true()
        beyond = next(iter((times > clock + doubt).arg_true()[:1]), len(times))
        for row, each, time in zip(rows, prints.gather(rows), times.gather(rows), strict=True):
            self._left = Counter(self._saved.to_list()) if self._left is None else self._left
            if self._left[each] and (time < clock or (self._is_leading and row < beyond)):
                self._left[each] -= 1
                found[row] = True
            elif time >= clock:
                self._is_leading = False
        self._is_leading &= beyond == len(times)
        return pl.Series(found)

    def _positions(self, rows: pl.DataFrame) -> pl.Series:
        """A row with no time goes with the one above it."""
        return positions(rows, self._layout).cast(pl.Float64).forward_fill().fill_null(float(self._feed.clock or 0))

    def add(self, rows: pl.DataFrame) -> None:
        """Rows that were counted, or what `recent` gave."""
        if self._layout.time:
            times = rows[POSITION] if POSITION in rows else self._positions(rows)
            self._recent = self._recent.vstack(pl.DataFrame({POSITION: times, FINGERPRINT: rows[FINGERPRINT]}))
            if self._recent.height > self._trim_at or self._recent.n_chunks() > 1000:
                self.recent()

    def recent(self) -> pl.DataFrame:
        """The fingerprints of the rows that could still be accepted, and of the last few anyway."""
        horizon = float(self._feed.clock or 0) - self._feed.lateness
        is_kept = (pl.col(POSITION) >= horizon) | (pl.int_range(pl.len()) >= self._recent.height - _FEWEST_ROWS)
        if (newest := self._recent.filter(~is_kept).select(pl.max(POSITION)).item()) is not None:
            self.floor = newest if self.floor is None else max(self.floor, newest)
        self._recent = self._recent.filter(is_kept).rechunk()
        self._trim_at = 2 * max(self._recent.height, _FEWEST_ROWS)
        return self._recent

"""Results from live features, a block at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import polars as pl

import twostack as ts
from twostack.cli import steps
from twostack.cli.axis import length, positions, tick
from twostack.cli.faults import BadRow, worded
from twostack.cli.layout import TIME, Layout
from twostack.cli.prelude import Prelude
from twostack.cli.reading.header import LINE
from twostack.cli.selection import DROPPED
from twostack.cli.settings import Settings
from twostack.window import Duration, Span, parse_duration

ARRIVAL = "arrival"
"""What stands for the time where rows are taken as they come, but results are at steps."""


class Answer(NamedTuple):
    rows: pl.DataFrame
    """Of the input. Steps have none."""
    results: pl.DataFrame | None
    """With their labels."""
    dropped: pl.Series | None = None
    """Which rows came too late, if any did."""


class OutOfOrder(Exception):
    """A file's rows must be sorted before the batch rules can apply."""


class Feed:
    """Unless it is `live`, it stands in for a batch, and takes rows in order only."""

    def __init__(self, layout: Layout, settings: Settings, *, live: bool) -> None:
        if isinstance(settings.step, int):
            layout = layout.adding(**{steps.SO_FAR: steps.count()})
        self._layout, self._settings, self._is_live = layout, settings, live
        is_timed = settings.has_size(Duration, Span) or any(each.aggregate.timed for each in settings.windows)
        self.on = layout.time if is_timed or not live else ARRIVAL if settings.steps_in_time else None
        self.features = layout.features(self.on)
        self.rules = self._rules() if live and self.on == TIME else {"max_ahead": None} if self.on else {}
        self.live = self.features.live(**self.rules)
        needs_live = settings.state or settings.steps_in_time or "max_ahead" in settings.live_rules
        self._prelude = Prelude(layout, self.features) if live and not needs_live else None
        self.clock: Any = None
        """The position of the newest row so far."""

    def _rules(self) -> dict[str, Any]:
        rules = self._settings.live_rules
        if rules.pop("algorithm", None) == "daba":
            rules["lateness"] = 0 if self._settings.has_size(Span) else "0s"
        return rules

    @property
    def lateness(self) -> float:
        """In positions."""
        given = self.rules.get("lateness", ...) if self.on == TIME else 0
        if given is ...:
            frames = [each.frame for each in self._settings.windows]
            return max([each.options().interval or length(each, self._layout) for each in frames], default=0)
        if isinstance(given, str):
            return parse_duration(given, "lateness").nanoseconds
        return math.inf if given is None else float(given * tick(self._layout))

    def answer(self, rows: pl.DataFrame, refuse: Callable[[BadRow], None]) -> Iterator[Answer]:
        """Where a row is refused, those above it are answered first."""
        if self._layout.time and not self._is_live:
            self._require_order(rows)
        try:
            results = self._placed(self._extend, rows)
        except (ts.LateEventError, ts.InvalidValueError, ts.IntegerOverflowError) as error:
            if not self._is_live:  # a batch takes more times, and otherwise gives the same error
                raise OutOfOrder from None
            if rows.height == 1:
                refuse(BadRow(rows[LINE][0], worded(error)))
            else:
                yield from self.answer(rows[: rows.height // 2], refuse)
                yield from self.answer(rows[rows.height // 2 :], refuse)
            return
        dropped = None if (flags := self.live.last_dropped) is None else pl.Series(flags)
        if self._layout.time and (newest := positions(rows, self._layout).max()) is not None:
            self.clock = newest if self.clock is None else max(self.clock, newest)
        yield Answer(rows, self._labelled(rows, results, dropped), dropped)

    def replay(self, live: Any, rows: pl.DataFrame) -> None:
        """Give a set rows that were answered before."""
        self._placed(live.extend, rows)

    def _placed(self, extend: Callable[[pl.DataFrame], pl.DataFrame], rows: pl.DataFrame) -> pl.DataFrame:
        if self.on is None and self._layout.time and rows[TIME].has_nulls():  # a row with no time is in no window
            timed = rows[TIME].is_not_null()
            places = (timed.cum_sum().cast(pl.Int64) - 1).set(~timed, None)
            return extend(rows.filter(timed)).select(pl.all().gather(places))
        return extend(rows)

    def _extend(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._prelude:
            if (results := self._prelude.answer(rows)) is not None:
                return results
            if self._prelude.rows is not None:
                self.live.extend(self._prelude.rows)
            self._prelude = None
        return self.live.extend(rows)

    def _labelled(self, rows: pl.DataFrame, results: pl.DataFrame, dropped: pl.Series | None) -> pl.DataFrame | None:
        results = rows.select(*self._layout.labels, LINE).hstack(self._layout.named(results))
        if dropped is not None:
            results = results.with_columns(dropped.alias(DROPPED))
        step = self._settings.step
        return results.filter((pl.col(steps.SO_FAR) - 1) % step == 0) if step else results

    def _require_order(self, rows: pl.DataFrame) -> None:
        known = rows.select(TIME).drop_nulls()
        if known.height and self.clock is not None and positions(known[:1], self._layout)[0] < self.clock:
            raise OutOfOrder
        if not known[TIME].is_sorted():
            raise OutOfOrder

    def look_at(self, rows: pl.DataFrame) -> None:
        """Call this with each block, even if it is not to be answered."""

    def pause(self) -> Iterator[Answer]:
        """What is due although no row has come."""
        return iter(())

    def finish(self) -> Iterator[Answer]:
        """What is due since no row will come."""
        return iter(())

"""`LiveFeatures`: each call on a live set, all or nothing."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from twostack.containers.source import Source
from twostack.data.column import Array, Flags, Indices, from_objects, is_missing, plain
from twostack.data.edges import Position
from twostack.data.ticks import rounding_of
from twostack.data.times import rounding_in
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError, unknown_name
from twostack.features.frames import of_dataset
from twostack.features.lowering import Lowered
from twostack.features.nodes import Window
from twostack.features.serving import snapshot
from twostack.features.serving.bars import Bars
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.intake import Intake
from twostack.features.serving.results import Results
from twostack.features.serving.rows import Form, Rows, distinct, in_time_order
from twostack.features.serving.single import UnlikeError
from twostack.features.serving.snapshot import Saved
from twostack.features.serving.timing import ARRIVAL, DATES, Timing, is_number, refuse_what_live_cannot_do
from twostack.features.values import Held, normal
from twostack.live.blocks import unhashable
from twostack.live.clock import Clock, shown
from twostack.live.locks import new_lock
from twostack.query.options import Options
from twostack.window import Expanding

if TYPE_CHECKING:
    from twostack.features.serving.store import Store

T = TypeVar("T")

BLOCK_ROWS = 1 << 16
"""The most rows of a table that go into a store at once, if it holds fewer."""


class LiveFeatures:
    """A set of features that takes rows as they come, and gives the bits that `batch` would. See `Features.live`."""

    def __init__(
        self,
        lowered: Lowered,
        history: Any = None,
        *,
        lateness: Any = ...,
        on_late: str = "raise",
        max_ahead: Any = ...,
        threads: int | None = None,
    ) -> None:
        refuse_what_live_cannot_do(lowered)
        self._threads = Options(Expanding(), threads=threads).threads
        self._given, self._names = lowered, list(lowered.outputs)
        across = (node for node in lowered.nodes if isinstance(node, Window) and node.frame.is_across)
        self._across = next(across, None)
        self._timing = Timing(lowered, 0 if self._across else lateness, on_late, max_ahead)
        _ = self._timing.rules, replace(self._timing, lateness=lateness).rules  # they check the arguments
        self._clock, self._forms = Clock(), dict[Hashable, Form]()
        self._store: Store | None = None
        self._intact: int | None = None
        """If a call failed, how many of the store's rows were there before it. All else in it is then suspect."""
        self._lock, self._is_busy = new_lock(), False
        self._last_dropped: Flags | None = None
        if history is not None:
            self._do(self._on_table, self._warm, history)

    def update(self, row: Mapping[Any, Any], /) -> dict[str, Any]:
        """Add a row, and give each feature's value for it; None where that is missing, or the row is dropped."""
        return self._do(self._one, row, at.ADD)

    def peek(self, row: Mapping[Any, Any], /) -> dict[str, Any]:
        """The features of a row that joins no window, as `batch(at=)` gives them. Nothing changes."""
        return self._do(self._peeking, self._one, row, at.PEEK)

    @overload
    def peek_all(self, data: dict[str, Any], /) -> dict[str, Array]: ...
    @overload
    def peek_all(self, data: T, /) -> T: ...
    def peek_all(self, data: Any, /) -> Any:
        """`peek` for each row of a table, as a table of the same kind."""
        return self._do(self._peeking, self._on_table, self._peek_all, data)

    @overload
    def extend(self, data: dict[str, Any], /) -> dict[str, Array]: ...
    @overload
    def extend(self, data: T, /) -> T: ...
    def extend(self, data: Any, /) -> Any:
        """Add the rows of a table or a panel, and give their features as `batch` does."""
        return self._do(self._on_table, self._extend, data)

    def snapshot(self) -> bytes:
        """All that the set holds, in a format that later versions will read."""
        return self._do(lambda: snapshot.write(self._saved()))

    def restore(self, data: bytes, /) -> None:
        """Go on from a snapshot: of this set, or of another that held the columns and the rows that this one needs."""
        self._do(lambda: self._load(snapshot.read(data)))

    @property
    def dropped(self) -> int:
        """How many rows `on_late="drop"` has left out."""
        return self._do(lambda: self._clock.dropped)

    @property
    def last_dropped(self) -> Flags | None:
        """Which rows of the last `extend` were left out; None if none was."""
        return self._last_dropped

    @property
    def clock(self) -> Any:
        """The newest time so far, or None: a number if times are numbers, else a `datetime64` in UTC."""
        now = self._do(lambda: self._clock.now)
        return None if now is None or self._timing.axis == ARRIVAL else shown(self._timing.rules, now)

    def keys(self) -> list[Any]:
        """The values of the set's `by` that it still holds a row of: tuples, unless that is one column."""
        return self._do(self._keys)

    def __repr__(self) -> str:
        names = ", ".join(self._names[:4]) + (f" and {len(self._names) - 4} more" if len(self._names) > 4 else "")
        clock = "" if (now := self.clock) is None else f", clock at {now}"
        dropped = f", {self._clock.dropped:,} dropped" if self._clock.dropped else ""
        return f"<LiveFeatures of {names}: {self._clock.events:,} rows so far{clock}{dropped}>"

    def __reduce__(self) -> tuple[Any, ...]:
        timing = self._timing
        settings = {"lateness": timing.lateness, "on_late": timing.on_late, "max_ahead": timing.max_ahead}
        return _revived, (self._given, settings | {"threads": self._threads}, self._do(self._saved))

    def _do(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call one of the methods below, alone. If it raises, put everything back."""
        with self._lock:
            if self._is_busy:
                raise InvalidValueError(
                    "a live set was called from inside one of its own calls: wait until that returns"
                )
            try:
                self._is_busy = True
                if self._intact is not None:
                    self._rebuild(self._timing, self._forms)
                clock, store, timing, forms = self._clock, self._store, self._timing, self._forms
                size = store.size if store else 0
                try:
                    self._clock = clock.copy()
                    return action(*arguments)
                except BaseException:
                    intact = size if store and store.size != size else None
                    self._clock, self._store, self._timing, self._forms = clock, store, timing, forms
                    self._intact = intact
                    raise
            finally:
                self._is_busy = False

    def _horizon(self) -> int:
        return self._timing.horizon(self._clock)

    def _swept(self, room: int = 0, horizon: int | None = None) -> Store:
        from twostack.features.serving.sweeping import swept

        assert self._store
        return swept(self._store, self._horizon() if horizon is None else horizon, room)

    def _rebuild(self, timing: Timing, forms: dict[Hashable, Form]) -> None:
        """Make a new store of the raw rows, for these types."""
        from twostack.features.serving.assembly import Assembly
        from twostack.features.serving.plan import Plan
        from twostack.features.serving.store import Store
        from twostack.features.serving.sweeping import derive

        old = self._store
        is_same = old and (old.plan.timing, old.plan.forms) == (timing, forms)
        assembly = old.assembly if old and is_same else Assembly(Plan(timing.lowered, forms, timing), self._threads)
        if old is None:
            store = Store(assembly)
        else:
            rows = snapshot.with_times(old.rows(self._intact), old.plan.timing.rules.on_floats, timing)
            derive(store := Store.of(assembly, rows), timing.horizon(self._clock))
        self._store, self._timing, self._forms, self._intact = store, timing, forms, None

    def _ready(self, timing: Timing, values: Mapping[Hashable, Source]) -> Store:
        """The store, which can hold such times and values."""
        forms = self._forms | {name: self._forms.get(name, Form()).widened(x, name) for name, x in values.items()}
        kinds = [each.get(self._given.tiebreak, Form()).kind for each in (self._forms, forms)]
        if kinds[1] is object and kinds[0] not in (object, NoneType):
            raise InvalidTypeError(f"tiebreak had {kinds[0].__name__} values, which these cannot be sorted with")
        if self._store is None or timing is not self._timing or forms != self._forms:
            self._rebuild(timing, forms)
        assert self._store
        return self._store

    def _room(self, rows: int, horizon: int | None = None) -> Store:
        assert self._store
        if self._store.size + rows > self._store.capacity:
            self._store = self._swept(rows, horizon)
        return self._store

    def _peeking(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call a method that peeks. What its rows show of types and zones is forgotten after."""
        clock, timing, forms, store = self._clock.copy(), self._timing, self._forms, self._store
        words = len(store.vocabulary) if store else 0
        results = action(*arguments)
        if store:
            store.vocabulary.cut(words)
        if not store or timing is not self._timing or forms is not self._forms:
            self._timing, self._forms, self._store = timing, forms, store
        self._clock = clock
        return results

    def _refuse_across(self) -> None:
        if self._across:
            with self._given.blaming(self._across):
                raise InvalidValueError("across needs all the rows of a time at once: pass them to extend()")

    def _refuse_if_gone(self, position: Position) -> None:
        clock, rules = self._clock, self._timing.rules
        if clock.is_late(rules, position) or (clock.whole_from is not None and position < clock.whole_from):
            raise LateEventError(
                f"the windows that end at {shown(rules, position)} are gone, as the clock is at"
                f" {shown(rules, clock.now)}: ask for a later time, or raise lateness"
            )

    def _one(self, row: Mapping[Any, Any], mode: int) -> dict[str, Any]:
        self._refuse_across()
        try:
            return self._typed_one(row, mode)
        except UnlikeError:
            pass
        lowered, timing = self._timing.lowered, self._timing
        if not hasattr(row, "keys"):
            raise InvalidTypeError(f"a row must be a dict from the names of columns to values, not {row!r}")
        values = [name for name in (*[node.name for node in timing.inputs], lowered.tiebreak) if name is not None]
        outer = [node.name for node in timing.outer_inputs]
        for name in (lowered.on, *timing.key_columns, *(outer if mode == at.PEEK else values)):
            if name is not None and name not in row:
                raise unknown_name("column", name, row.keys())
        if lowered.on is None and timing.needed_axis:
            raise InvalidValueError("a duration or a Span needs each row's time: give the set on=")
        if lowered.on is None:
            timing = timing.on(ARRIVAL, 0.0)
        elif not is_missing(time := row[lowered.on]):
            timing = timing.on(timing.axis_for(is_number(time)), rounding_in(time))
            if not self._takes(timing, self._clock.read(timing.rules, time), mode):
                return dict.fromkeys(self._names)
        self._ready(timing, {name: normal(Held(from_objects([row[name]]))) for name in values if name in row})
        return self._typed_one(row, mode, True)

    def _typed_one(self, row: Mapping[Any, Any], mode: int, is_checked: bool = False) -> dict[str, Any]:
        """It raises `UnlikeError`, having at most moved the clock, for a row unlike those before."""
        store, clock, timing = self._store, self._clock, self._timing
        if store is None:
            raise UnlikeError
        single = store.single
        try:
            position = clock.events if single.on is None else self._position(store, row[single.on], is_checked)
            if not self._takes(timing, position, mode):
                return dict.fromkeys(self._names)
            words = single.words(row, store, mode, is_checked)
            keys = [row[by[0]] if len(by) == 1 else tuple([row[name] for name in by]) for by in store.plan.key_sets]
        except (LookupError, TypeError):
            if is_checked:
                raise
            raise UnlikeError from None
        if mode == at.ADD and store.size == store.capacity:
            store = self._room(1)
            words = (single := store.single).words(row, store, mode, True)
        words[at.TIME], words[at.NUMBER] = at.NO_TIME if position is None else timing.word(position), clock.events
        try:
            found = list(map(dict.get, store.slots, keys))
        except TypeError as error:
            raise unhashable(error) from None
        if None in found:
            pairs = zip(store.slots, map(plain, keys), strict=True)
            found = [x.get(key, -1) if mode == at.PEEK else x.setdefault(key, len(x)) for x, key in pairs]
        words[at.SLOT : store.plan.first_note : 2] = found
        single.pack(store.pool_words, single.row_bytes * (index := store.size), *words)
        store.size, clock.events = index + 1, clock.events + 1  # a peek that fails leaves the store suspect too
        store.run(index, index + 1, mode)
        store.size -= mode == at.PEEK
        return single.results(store)

    def _takes(self, timing: Timing, position: Position | None, mode: int) -> bool:
        """False for a row that is dropped. This comes first, so that nothing else of such a row is noticed."""
        if position is None:
            return True
        if mode == at.PEEK:
            self._refuse_if_gone(position)
            return True
        clock = self._clock
        return clock.admits(timing.rules, position, clock.whole_from is not None and position < clock.whole_from)

    def _position(self, store: Store, time: Any, is_checked: bool) -> Position | None:
        timing = self._timing
        if not (type(time) is store.single.time_type or is_missing(time)):
            if not is_checked:
                raise UnlikeError
            store.single.time_type = type(time)
        if (
            type(time) is np.datetime64
            and timing.axis == DATES
            and timing.rules.given.time_unit is None
            and time == time
        ):
            exact = time.astype("M8[ns]")
            if exact.astype(time.dtype) == time:
                return exact.item()
        return self._clock.read(timing.rules, time)

    def _on_table(self, action: Callable[[Any], Any], data: Any) -> Any:
        """An xarray dataset is made a panel first."""
        if hasattr(type(data), "data_vars"):
            return of_dataset(self._given, data, None, lambda _, arrays, at: action(arrays) or {})
        return action(data)

    def _read(self, data: Any, to_peek: bool = False) -> tuple[Intake, Rows, Array, Flags | None]:
        """A table's rows, their positions on the clock, and which have none. The store is made ready for them."""
        intake = Intake(
            self._timing, data, self._store.keys_of(self._timing.lowered.by) if self._store else None, to_peek
        )
        timing, clock = intake.timing, self._clock
        if intake.times is None:
            timing, untimed = timing.on(ARRIVAL, 0.0), None
            positions = (0 if clock.now is None else clock.now + 1) + intake.counts
        else:
            untimed = intake.times.absent()
            if len(intake.counts) and not (untimed is not None and untimed.all()):
                are_numbers = intake.times.values.dtype.kind not in "mM"
                timing = timing.on(timing.axis_for(are_numbers), rounding_of(intake.times))
            positions = clock.read_all(timing.rules, intake.times, "on")
        self._ready(timing, intake.values)
        times = timing.words(positions)
        times = times if untimed is None else np.where(untimed, at.NO_TIME, times)
        return intake, Rows(times, clock.events + intake.counts, intake.values, intake.keys), positions, untimed

    def _warm(self, history: Any) -> None:
        from twostack.features.serving.sweeping import derive

        intake, rows, positions, untimed = self._read(history)
        order = in_time_order(rows.times, rows.values.get(self._given.tiebreak))
        order = order[0 if untimed is None else untimed.sum() :]
        self._clock.events += intake.length
        if not len(order):
            return
        assert self._store
        self._clock.now, plan = positions[order[-1:]].item(), self._store.plan
        steps = plan.inner_steps if plan.identities else 0  # what settles must be worked out
        self._feed(rows if _is_every(order, len(rows)) else rows.take(order), None, self._horizon(), steps=steps)
        self._store = self._swept()
        if not steps:
            derive(self._store, self._horizon())
        if not self._across:
            self._store.prime()

    def _peek_all(self, data: Any) -> Any:
        self._refuse_across()
        intake, rows, positions, untimed = self._read(data, to_peek=True)
        if len(timed := positions if untimed is None else positions[~untimed]):
            self._refuse_if_gone(timed[[timed.argmin()]].item())
        self._feed(rows, results := self._results(len(rows)), self._horizon(), at.PEEK)
        return intake.written(results)

    def _extend(self, data: Any) -> Any:
        if self._store and self._store.bars and (written := self._extend_bars(self._store, data)) is not None:
            return written
        intake, rows, positions, untimed = self._read(data)
        horizon, count, order = self._horizon(), len(rows), None
        if self._across or self._given.tiebreak is not None:  # without across, only the ties of a run are sorted
            runs = rows.times if self._across else np.cumsum(np.diff(rows.times, prepend=rows.times[:1]) != 0)
            order = in_time_order(runs, rows.values.get(self._given.tiebreak))
        timed = order if untimed is None else np.flatnonzero(~untimed) if order is None else order[~untimed[order]]
        dropped = None
        if (late := self._admit(positions if timed is None else positions[timed])) is not None:
            dropped = np.zeros(count, bool)
            dropped[slice(None) if timed is None else timed] = late
            order = np.flatnonzero(~dropped) if order is None else order[~dropped[order]]
            rows.numbers -= 0 if intake.is_panel else np.cumsum(dropped)
        self._clock.events += intake.length - (0 if dropped is None or intake.is_panel else int(dropped.sum()))
        if order is None or _is_every(order, count):
            self._feed(rows, results := self._results(count), horizon)
            if self._store and untimed is None and count and Bars.suit(intake, data, self._store):
                self._store.bars = Bars(intake, data, self._store) if count <= BLOCK_ROWS else None
        else:
            self._feed(rows.take(order), results := self._results(len(order)), horizon)
            results.spread(order, count)
        written, self._last_dropped = intake.written(results), dropped
        return written

    def _extend_bars(self, store: Store, data: Any) -> Any:
        """None, with nothing changed, unless they are like the last and come after the clock."""
        bars, clock, rules = store.bars, self._clock, self._timing.rules
        if not (bars and bars.are_like(data)) or store.size + len(bars) > store.capacity or clock.now is None:
            return None
        position = clock.now + 1 if bars.on is None else clock.read(rules, data[bars.on].flat[0])
        if position is None or position <= clock.now:
            return None
        clock.admits(rules, position)
        bars.write(data, store, self._timing.word(position), clock.events)
        clock.events += 1
        store.add(len(bars), (results := self._results(len(bars))).words)
        results.unbox(0, len(bars), store.vocabulary)
        written, self._last_dropped = bars.intake.written(results), None
        return written

    def _admit(self, positions: Array) -> Flags | None:
        """Move the clock over rows, and say which are dropped, if any is."""
        clock, rules, gone = self._clock, self._timing.rules, self._clock.whole_from
        if not len(positions):
            return None
        lost = None if gone is None or positions.min() >= gone else positions < gone
        if self._across and clock.now is not None and positions[0] <= clock.now:
            lost = positions <= clock.now
            if not rules.drops:
                with self._given.blaming(self._across):
                    raise LateEventError(
                        f"the rows at {shown(rules, positions[:1].item())} are not after the clock, at"
                        f" {shown(rules, clock.now)}: with across, each extend must hold whole times, in order"
                    )
        return clock.admit_all(rules, positions, lost)[1]

    def _results(self, rows: int) -> Results:
        assert self._store
        return Results(self._store.assembly, rows)

    def _feed(
        self, rows: Rows, results: Results | None, horizon: int, mode: int = at.ADD, steps: int | None = None
    ) -> None:
        """Add rows that the clock has taken, a block at a time so that a sweep can come between."""
        assert self._store
        done, times = 0, rows.times
        while done < len(rows):
            stop = min(done + max(BLOCK_ROWS, self._store.size // 2), len(rows))
            stop = int(times.searchsorted(times[stop - 1], "right")) if self._across else stop
            if done:  # no row that is still to come may find its windows gone
                coming = times[done:]
                horizon = int(coming.min(where=coming != at.NO_TIME, initial=self._horizon()))
            store = self._room(stop - done, horizon)
            store.write(rows if stop - done == len(rows) else rows.take(slice(done, stop)), to_peek=mode == at.PEEK)
            store.add(stop - done, results.words[:, done:] if results else None, mode, steps)
            store.size -= (stop - done) * (mode == at.PEEK)
            if results:
                results.unbox(done, stop, store.vocabulary)
            done = stop

    def _keys(self) -> list[Any]:
        if not self._store:
            return []
        rows, by = self._swept().rows(), self._timing.lowered.by
        return distinct([rows.keys[name] for name in by], len(rows))[0] if rows.keys.keys() >= {*by} else []

    def _saved(self) -> Saved:
        timing, rows, reaches = self._timing, Rows(np.empty(0, np.int64), np.empty(0, np.int64), {}, {}), set[str]()
        if self._store:
            from twostack.features.serving.restoring import witnesses

            rows, plan = (store := self._swept()).rows(), self._store.plan
            reaches.update(*plan.reaches(thinned=True).values())
            for node, witness in witnesses(store).items():
                rows.settled[plan.identities[node]] = rows.settled[plan.identities[node]]._replace(witness=witness)
        horizon = timing.positions(np.array([self._horizon()])).item()
        placing = timing.lowered.on, timing.lowered.by, timing.lowered.tiebreak, timing.lowered.time_unit
        axis = timing.axis, timing.rounding, timing.rules.on_floats
        return Saved(placing, axis, self._clock.copy(), horizon, self._forms, frozenset(reaches), rows)

    def _load(self, saved: Saved) -> None:
        timing = snapshot.timing_for(saved, replace(self._timing, lowered=self._given))
        clock, store = saved.clock.copy(), None
        if clock.events:
            from twostack.features.serving.restoring import restored

            store = restored(saved, timing, clock, self._threads)
        self._clock, self._timing, self._store = clock, timing, store
        self._forms, self._last_dropped = dict(store.plan.forms if store else {}), None


def _is_every(order: Indices, count: int) -> bool:
    """Whether it takes each of so many rows as they stand."""
    return len(order) == count and bool((order[1:] > order[:-1]).all())


def _revived(lowered: Lowered, settings: dict[str, Any], saved: Saved) -> LiveFeatures:
    live = LiveFeatures(lowered, **settings)
    live._do(live._load, saved)
    return live

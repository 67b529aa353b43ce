"""What a live set holds between calls, and putting that back if one fails."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from twostack.containers.source import Source
from twostack.data.column import Flags
from twostack.data.edges import Position
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Window
from twostack.features.serving import snapshot
from twostack.features.serving.rows import Form, Rows, distinct
from twostack.features.serving.snapshot import Saved
from twostack.features.serving.timing import Timing, refuse_what_live_cannot_do
from twostack.live.clock import Clock, shown
from twostack.live.locks import new_lock
from twostack.query.options import Options
from twostack.window import Expanding

if TYPE_CHECKING:
    from twostack.features.serving.store import Store

T = TypeVar("T")


class Service:
    def __init__(self, lowered: Lowered, lateness: Any, on_late: str, max_ahead: Any, threads: int | None) -> None:
        refuse_what_live_cannot_do(lowered)
        self.given, self.names = lowered, list(lowered.outputs)
        self.threads = Options(Expanding(), threads=threads).threads
        across = (node for node in lowered.nodes if isinstance(node, Window) and node.frame.is_across)
        self.across = next(across, None)
        self.timing = Timing(lowered, 0 if self.across else lateness, on_late, max_ahead)
        _ = self.timing.rules, replace(self.timing, lateness=lateness).rules  # they check the arguments
        self.clock, self.forms = Clock(), dict[Hashable, Form]()
        self.store: Store | None = None
        self.last_dropped: Flags | None = None
        self._intact: int | None = None
        """If a call failed, how many of the store's rows were there before it. All else in it is then suspect."""
        self._lock, self._is_busy = new_lock(), False

    def do(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call `action(self, *arguments)`, alone. If it raises, put everything back."""
        with self._lock:
            if self._is_busy:
                raise InvalidValueError(
                    "a live set was called from inside one of its own calls: wait until that returns"
                )
            try:
                self._is_busy = True
                if self._intact is not None:
                    self._rebuild(self.timing, self.forms)
                clock, store, timing, forms = self.clock, self.store, self.timing, self.forms
                size = store.size if store else 0
                try:
                    self.clock = clock.copy()
                    return action(self, *arguments)
                except BaseException:
                    intact = size if store and store.size != size else None
                    self.clock, self.store, self.timing, self.forms = clock, store, timing, forms
                    self._intact = intact
                    raise
            finally:
                self._is_busy = False

    def horizon(self) -> int:
        return self.timing.horizon(self.clock)

    def swept(self, room: int = 0, horizon: int | None = None) -> Store:
        from twostack.features.serving.sweeping import swept

        assert self.store
        return swept(self.store, self.horizon() if horizon is None else horizon, room)

    def _rebuild(self, timing: Timing, forms: dict[Hashable, Form]) -> None:
        """Make a new store of the raw rows, for these types."""
        from twostack.features.serving.assembly import Assembly
        from twostack.features.serving.plan import Plan
        from twostack.features.serving.store import Store
        from twostack.features.serving.sweeping import derive

        old = self.store
        is_same = old and (old.plan.timing, old.plan.forms) == (timing, forms)
        assembly = old.assembly if old and is_same else Assembly(Plan(timing.lowered, forms, timing), self.threads)
        if old is None:
            store = Store(assembly)
        else:
            rows = snapshot.with_times(old.rows(self._intact), old.plan.timing.rules.on_floats, timing)
            derive(store := Store.of(assembly, rows), timing.horizon(self.clock))
        self.store, self.timing, self.forms, self._intact = store, timing, forms, None

    def ready(self, timing: Timing, values: Mapping[Hashable, Source]) -> Store:
        """The store, which can hold such times and values."""
        forms = self.forms | {name: self.forms.get(name, Form()).widened(x, name) for name, x in values.items()}
        kinds = [each.get(self.given.tiebreak, Form()).kind for each in (self.forms, forms)]
        if kinds[1] is object and kinds[0] not in (object, NoneType):
            raise InvalidTypeError(f"tiebreak had {kinds[0].__name__} values, which these cannot be sorted with")
        if self.store is None or timing is not self.timing or forms != self.forms:
            self._rebuild(timing, forms)
        assert self.store
        return self.store

    def room(self, rows: int, horizon: int | None = None) -> Store:
        assert self.store
        if self.store.size + rows > self.store.capacity:
            self.store = self.swept(rows, horizon)
        return self.store

    def peeking(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call a function that peeks. What its rows show of types and zones is forgotten after."""
        clock, timing, forms, store = self.clock.copy(), self.timing, self.forms, self.store
        words = len(store.vocabulary) if store else 0
        results = action(self, *arguments)
        if store:
            store.vocabulary.cut(words)
        if not store or timing is not self.timing or forms is not self.forms:
            self.timing, self.forms, self.store = timing, forms, store
        self.clock = clock
        return results

    def refuse_across(self) -> None:
        if self.across:
            with self.given.blaming(self.across):
                raise InvalidValueError("across needs all the rows of a time at once: pass them to extend()")

    def refuse_if_gone(self, position: Position) -> None:
        clock, rules = self.clock, self.timing.rules
        if clock.is_late(rules, position) or (clock.whole_from is not None and position < clock.whole_from):
            raise LateEventError(
                f"the windows that end at {shown(rules, position)} are gone, as the clock is at"
                f" {shown(rules, clock.now)}: ask for a later time, or raise lateness"
            )

    def keys(self) -> list[Any]:
        if not self.store:
            return []
        rows, by = self.swept().rows(), self.timing.lowered.by
        return distinct([rows.keys[name] for name in by], len(rows))[0] if rows.keys.keys() >= {*by} else []

    def saved(self) -> Saved:
        timing, rows, reaches = self.timing, Rows(np.empty(0, np.int64), np.empty(0, np.int64), {}, {}), set[str]()
        if self.store:
            from twostack.features.serving.restoring import witnesses

            rows, plan = (store := self.swept()).rows(), self.store.plan
            reaches.update(*plan.reaches(thinned=True).values())
            for node, witness in witnesses(store).items():
                rows.settled[plan.identities[node]] = rows.settled[plan.identities[node]]._replace(witness=witness)
        horizon = timing.positions(np.array([self.horizon()])).item()
        placing = timing.lowered.on, timing.lowered.by, timing.lowered.tiebreak, timing.lowered.time_unit
        axis = timing.axis, timing.rounding, timing.rules.on_floats
        return Saved(placing, axis, self.clock.copy(), horizon, self.forms, frozenset(reaches), rows)

    def load(self, saved: Saved) -> None:
        timing = snapshot.timing_for(saved, replace(self.timing, lowered=self.given))
        clock, store = saved.clock.copy(), None
        if clock.events:
            from twostack.features.serving.restoring import restored

            store = restored(saved, timing, clock, self.threads)
        self.clock, self.timing, self.store = clock, timing, store
        self.forms, self.last_dropped = dict(store.plan.forms if store else {}), None

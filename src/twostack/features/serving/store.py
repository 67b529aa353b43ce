"""A live set's rows and their memory. A store only gains rows: `sweeping` makes another with fewer."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from twostack.compiler.numba.words import address_of, from_python
from twostack.data.column import Array, Column, Indices, objects
from twostack.errors import TwostackError
from twostack.features.nodes import Apply, Constant, Node
from twostack.features.serving.across import Across
from twostack.features.serving.arena import Arena
from twostack.features.serving.assembly import Assembly
from twostack.features.serving.bars import Bars
from twostack.features.serving.cells import Vocabulary
from twostack.features.serving.compiled import driver
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.plan import Step
from twostack.features.serving.rows import By, Rows, Settled, distinct, in_time_order
from twostack.features.serving.single import Single
from twostack.features.serving.states import States, words_at
from twostack.features.serving.twins import SettlingTwin, Twin
from twostack.features.values import Held
from twostack.live.compiled import tree
from twostack.live.compiled.events import address

SPARE_ROWS = 1 << 14
"""A store has room for at least so many more rows than it starts with."""


class Store:
    def __init__(self, assembly: Assembly, rows: int = 0, room: int = 0, whole_from: int | None = None) -> None:
        """It is empty, and can take `rows` and then `room` more."""
        self.assembly, self.plan, self.size, self.whole_from = assembly, (plan := assembly.plan), 0, whole_from
        fields = int(assembly.words[:, at.FIELDS].sum()) * all(map(plan.is_counted, plan.groupings))
        growth = 3 + min(fields // plan.width, 8)  # a sweep drops the stacks, so the larger those are, the rarer it is
        self.capacity = growth * rows + max(room, SPARE_ROWS)
        self.pool = np.zeros((self.capacity + 1, plan.width), np.int64)  # a peek takes the row after the last
        self.pool_address, self.pool_words = address(self.pool), self.pool.ravel().data
        self.pool_floats: Any = self.pool.ravel().view(float).data
        self.vocabulary = Vocabulary(plan.texts)
        self.slots: list[dict[Any, int]] = [{} for _ in plan.key_sets]
        self.states = {node: self._no_states(node, 0) for node in plan.stateful}
        self.one = np.zeros(2 * len(assembly.flags) + 2, np.int64)
        """The results of a single row."""
        self._held: list[Any] = []
        """The memory that the header points to."""
        self._hand = np.zeros(plan.hand_width, np.int64)
        self._hand_words, self._hand_floats = self._hand.data, self._hand.view(float).data
        for node, cell in plan.cells.items():
            cell.put(self._hand_words, self._hand_floats, getattr(node, "value", None), self.vocabulary)
        self.blank = self._hand[: plan.width].copy()
        """A row, but for its time, keys and inputs."""
        self.pinned = len(self.vocabulary)
        """How many of the vocabulary's items the steps refer to."""
        self._header = np.zeros(at.HEADER_WORDS, np.int64)
        self.header, self._h, self._run = address(self._header), self._header.data, from_python(driver.run)
        self._write_groupings()
        self._write_header()
        self._twins: dict[Node, Twin] = {}
        self._matters: Callable[[Node, int], Any] | None = None
        self._arena = Arena(self._h)
        self.single = Single(self)
        self.bars: Bars | None = None

    def _no_states(self, node: Node, keys: int) -> States:
        return States(next((x for step, x in self.assembly.programs.items() if step.nodes == [node]), None), keys)

    def _zeros(self, words: int) -> int:
        self._held.append(np.zeros(words, np.int64))
        return address(self._held[-1])

    def _write_groupings(self) -> None:
        plan = self.plan
        self._directories = np.zeros((len(plan.groupings), self.capacity), np.int64)
        self._groupings = np.zeros((len(plan.groupings), at.GROUPING_WORDS), np.int64)
        for k, (by, words) in enumerate(zip(plan.groupings, self.assembly.track_words, strict=True)):
            settings = address(self._directories[k]), words, plan.is_nested(by), plan.is_counted(by), self._zeros(words)
            self._groupings[k, : at.OLD_KEYS] = settings

    def _write_header(self) -> None:
        h, plan, assembly = self._h, self.plan, self.assembly
        h[at.POOL], h[at.WIDTH], h[at.IN_HAND] = self.pool_address, plan.width, address(self._hand)
        h[at.STEPS], h[at.STEP_COUNT] = address(assembly.words), len(plan.steps)
        h[at.GROUPINGS], h[at.GROUPING_COUNT] = address(self._groupings), len(plan.groupings)
        h[at.ON_FLOATS], h[at.HAS_TIEBREAK] = plan.timing.rules.on_floats, plan.lowered.tiebreak is not None
        self._header.view(float)[at.ROUNDING] = plan.timing.rounding
        self._trees = tree.Pool(assembly.finds_modes)
        h[at.TREES] = address(self._trees.words)
        h[at.OUTPUTS], h[at.OUTPUT_COUNT], h[at.STEP] = address(assembly.outputs), len(assembly.outputs), -1
        h[at.FLAGS], h[at.FEATURE_COUNT] = address(assembly.flags), len(assembly.flags)
        h[at.SEEDS], h[at.SCRATCH] = self._zeros(len(plan.steps)), self._zeros(assembly.words[:, at.FIELDS].sum())
        h[at.RUN] = address_of(driver.run)
        self._one_address = address(self.one)
        self._aim(0, len(plan.steps))

    def _aim(self, first: int, stop: int, stride: int = at.ONE_ROW, out: int = 0, row: int = 0) -> None:
        """Say which steps to do, and where the results go: by default, to `one`."""
        h = self._h
        h[at.FIRST_STEP], h[at.STOP_STEP], h[at.FIRST], h[at.STRIDE] = first, stop, row, stride
        h[at.OUT] = out or self._one_address

    def _find_memory(self) -> None:
        if self._h[at.IS_EXHAUSTED]:
            raise MemoryError
        self._arena.grow()

    def keys_of(self, by: By) -> Collection[Any]:
        return self.slots[self.plan.key_sets.index(by)] if by in self.plan.key_sets else ()

    def track(self, grouping: int, slot: int) -> int:
        return int(self._directories[grouping, slot])

    def write(self, rows: Rows, *, to_peek: bool = False) -> Array:
        """Put rows after the last, where they count for nothing until they are added."""
        plan, room = self.plan, self.pool[self.size : self.size + len(rows)]
        room[:], room[:, at.TIME], room[:, at.NUMBER] = self.blank, rows.times, rows.numbers
        for name, source in rows.values.items():
            plan.cells[plan.inputs[name]].write(room, source, self.vocabulary)
        found = [distinct([rows.keys[name] for name in by], len(rows)) for by in plan.key_sets]
        for k, (keys, places) in enumerate(found):  # last, so that a failure leaves no key without a row
            slots = self.slots[k]
            if None in (own := list(map(slots.get, keys))):
                own = [slots.get(key, -1) if to_peek else slots.setdefault(key, len(slots)) for key in keys]
            room[:, at.SLOT + 2 * k] = np.fromiter(own, np.int64, len(own)).take(places)
        return room

    def add(self, rows: int, out: Array | None, mode: int = at.ADD, steps: int | None = None) -> None:
        """Take so many rows that have been written through the steps, or the first few of those."""
        plan, first, self.size = self.plan, self.size, self.size + rows
        last = len(plan.steps) if steps is None else steps
        bundles, keys = self.assembly.bundles, len(self.slots[0]) if self.slots else 0
        turns = bundles.turns(self.header, first, self.size, mode, keys) if bundles and last else None
        if turns is not None and mode == at.ADD:
            self._aim(0, 0, at.NO_RESULTS)
            self.run(first, self.size, mode)
        cuts = [k for k, step in enumerate(plan.steps[:last]) if step.kind == at.ACROSS] if plan.has_across else []
        across = Across(plan, self.pool[first : self.size], self.vocabulary)
        for phase, (low, high) in enumerate(pairwise([0, *cuts, last])):
            if phase:
                across.do(plan.steps[low].nodes[0])
            if out is not None and high == last:
                self._aim(low, high, out.strides[0] // 8, address(out), first)
            elif phase and high == low + 1:
                continue
            else:
                self._aim(low, high, at.NO_RESULTS)
            if bundles and turns is not None:
                self._point_to_hashes()
                bundles.run(self.header, self._hand, turns, keys, slice(low, high), self._singly, self._find_memory)
            else:
                self.run(first, self.size, at.GO_ON if phase else mode)
        self._aim(0, len(plan.steps))

    def _point_to_hashes(self) -> None:
        if self.assembly.hashes_text:
            self._h[at.HASHES] = self.vocabulary.hashes()

    def _singly(self, addresses: Array) -> None:
        for row in self._indices(addresses).tolist():
            self.run(row, row + 1, at.GO_ON)

    def run(self, first: int, stop: int, mode: int) -> None:
        h = self._h
        while True:
            self._point_to_hashes()
            if not (reason := self._run(self.header, first, stop, mode)):
                return
            first = h[at.ROW]
            if reason == at.NEEDS_PYTHON:
                self._in_python(h[at.STEP], mode)
                h[at.STEP] += 1
            elif reason == at.NEEDS_MEMORY:
                self._find_memory()
            elif reason == at.NEEDS_PLACES:
                self._break_ties(first)
            else:
                self._redo_after(first)
                first += 1

    def twin(self, step: Step, node: Any) -> Twin:
        if node not in self._twins:  # in a cycle, a store that has been swept would wait for the garbage collector
            self._twins[node] = (SettlingTwin if node in self.states else Twin)(weakref.proxy(self), step, node)
        return self._twins[node]

    def _in_python(self, number: int, mode: int) -> None:
        plan, h, words, floats = self.plan, self._h, self._hand_words, self._hand_floats
        step = plan.steps[number]
        track, place = self._groupings[step.grouping, at.TRACK :].tolist() if step.kind > at.OPERATORS else (0, 0)
        for node in step.nodes:
            value = None
            try:
                if isinstance(node, Apply):
                    cells = [(each, plan.cells[each]) for each in node.inputs]
                    operands = [
                        x.value if isinstance(x, Constant) else cell.get(words, floats, 0, self.vocabulary)
                        for x, cell in cells
                    ]
                    value = plan.typed.operations[node](*operands)
                elif words[at.TIME] != at.NO_TIME:
                    edges, slot = (h[at.START], h[at.LINE], h[at.END]), words[at.SLOT + 2 * step.grouping]
                    value = self.twin(step, node).result(track, slot, edges, place, words[at.TIME])
                plan.cells[node].put(words, floats, value, self.vocabulary)
            except Exception as error:
                self._twins.pop(node, None)
                if node in plan.outer if mode == at.PEEK else not self._matters or self._matters(node, h[at.ROW]):
                    if not isinstance(error, TwostackError):
                        raise
                    with plan.lowered.blaming(node):
                        raise
                plan.cells[node].put(words, floats, None, self.vocabulary)
        if step.kind > at.LAG and words[at.TIME] != at.NO_TIME:
            words_at(track)[self.assembly.words[number, at.CACHE] + at.INTACT] = at.FOREVER

    def _indices(self, addresses: Array) -> Indices:
        return np.asarray((addresses - self.pool_address) // (8 * self.plan.width))

    def _rows_of(self, track: int) -> Indices:
        """A track's rows, in order."""
        entries, size = words_at(track)[: at.ROOM]
        return self._indices(np.frombuffer(words_at(entries), np.int64, 2 * size)[::2])

    def _break_ties(self, row: int) -> None:
        """Move a row's places back, past those of its time that have a later tiebreak. A missing one is last."""
        plan = self.plan
        cell = plan.cells[plan.inputs[plan.lowered.tiebreak]]

        def order(first_word: int) -> tuple[Any, ...]:
            value = cell.get(self.pool_words, self.pool_floats, first_word, self.vocabulary)
            rank = getattr(cell.kind, "ranks", {}).get(value, value)
            return self.pool_words[first_word + at.TIME], value is None, 0 if value is None else rank

        own = order(row * plan.width)
        for grouping in self._groupings:
            entries = words_at(words_at(int(grouping[at.TRACK]))[at.ENTRIES])
            while (place := int(grouping[at.PLACE])) and order((entries[2 * place - 2] - self.pool_address) >> 3) > own:
                grouping[at.PLACE] -= 1
        self._h[at.IS_PLACED] = True

    def _redo_after(self, late: int) -> None:
        """Work out again what windows read of the rows that can see a late one, be it through other rows."""
        plan, pool, aimed = self.plan, self.pool, self._header[at.FIRST_STEP : at.ROW].copy()
        nested, stale = np.flatnonzero(self._groupings[:, at.IS_NESTED]).tolist(), np.array([late])
        for _ in range(max(plan.levels.values()) - 1 if len(nested) > 1 else 1):
            slots = [(k, slot) for k in nested for slot in set(pool[stale, at.SLOT + 2 * k].tolist())]
            tracks = [self._rows_of(self.track(*each)) for each in slots]
            stale = np.unique(np.concatenate([rows[np.isin(rows, stale).argmax() :] for rows in tracks]))
        self._aim(0, plan.inner_steps, at.NO_RESULTS)
        for row in self.in_order(stale[stale != late]).tolist():
            self.run(row, row + 1, at.REDO)
        self._header[at.FIRST_STEP : at.ROW] = aimed

    def in_order(self, rows: Indices) -> Indices:
        plan, tiebreak = self.plan, None
        if plan.lowered.tiebreak is not None:
            tiebreak = plan.cells[plan.inputs[plan.lowered.tiebreak]].read(self.pool[rows], self.vocabulary)
        return rows[in_time_order(self.pool[rows, at.TIME], tiebreak)]

    def load(self, rows: int, states: Mapping[Node, States]) -> None:
        """Add the first rows, which are in order, and the states of their keys."""
        self.states.update(states)
        for number, step in enumerate(self.plan.steps):
            if step.kind == at.SETTLING:
                words_at(self._h[at.SEEDS])[number] = address(self.states[step.nodes[0]].spans)
        self._groupings[:, at.OLD_KEYS] = list(map(len, self.slots[: len(self._groupings)]))
        self.add(rows, None, at.LOAD, 0)

    def rows(self, size: int | None = None) -> Rows:
        """The raw rows, or the first so many, in order. It reads nothing that is derived."""
        plan, times = self.plan, self.pool[: self.size if size is None else size, at.TIME]
        pool = self.pool[self.in_order(np.flatnonzero(times != at.NO_TIME))]
        values = {name: plan.cells[node].read(pool, self.vocabulary) for name, node in plan.inputs.items()}
        rows = Rows(pool[:, at.TIME].copy(), pool[:, at.NUMBER].copy(), {**values}, {}, whole_from=self.whole_from)
        for k, by in enumerate(plan.key_sets):
            for place, name in enumerate(by):
                keys = [key[place] for key in self.slots[k]] if len(by) > 1 else list(self.slots[k])
                missing, slots = np.array([key is None for key in keys], bool), pool[:, at.SLOT + 2 * k]
                rows.keys[name] = Held(Column(objects(keys).take(slots), missing.take(slots)))
            if plan.is_counted(by):
                rows.skipped[by] = pool[:, at.SKIPPED + 2 * k].copy()
        for node, identity in plan.identities.items():
            if node in self.states:
                keys = list(self.keys_of(plan.lowered.keys_of(node)))
                states = {key: own for slot, key in enumerate(keys) if (own := self.states[node].of(slot))}
                rows.settled[identity] = Settled(pool[:, plan.notes[identity]] != 0, states)
            elif identity in plan.notes:
                rows.settled[identity] = Settled(pool[:, plan.notes[identity]].copy(), {})
        return rows

    @staticmethod
    def of(assembly: Assembly, rows: Rows) -> Store:
        """One that holds these rows. It has yet to `derive` what windows read of them."""
        store, plan = Store(assembly, len(rows), 0, rows.whole_from), assembly.plan
        room, states = store.write(rows), {}
        for k, by in enumerate(plan.groupings):
            room[:, at.SKIPPED + 2 * k] = rows.skipped.get(by, 0)
            store._groupings[k, at.IS_COUNTED] &= by in rows.skipped or rows.whole_from is None
        for identity in plan.notes.keys() & rows.settled.keys():
            room[:, plan.notes[identity]] = rows.settled[identity].notes
        for node in plan.stateful:
            slots = store.slots[plan.key_sets.index(plan.lowered.keys_of(node))]
            states[node], settled = store._no_states(node, len(slots)), rows.settled.get(plan.identities[node])
            for key in slots.keys() & settled.states.keys() if settled else ():
                states[node].put(slots[key], settled.states[key])  # type: ignore[union-attr]
        store.load(len(rows), states)
        return store

    def prime(self) -> None:
        """Fill the stacks of the newest time's keys, so that the next call need not. Its rows are in order."""
        if self.size:
            times = self.pool[: self.size, at.TIME]
            self.again(int(times.searchsorted(times[-1])), len(self.plan.steps), lambda node, row: False)

    def again(self, first: int, steps: int, matters: Callable[[Node, int], Any]) -> None:
        """Take the rows from this one on through so many steps. An error is raised only where it `matters`."""
        rows, self.size, self._matters = self.size - first, first, matters
        self.add(rows, None, at.GO_ON, steps)
        self._matters = None

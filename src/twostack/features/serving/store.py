"""A live set's rows and their memory. A store only gains rows: letting go of some makes another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np

from twostack.batch.arrange import arrange
from twostack.batch.keys import group_together, group_values
from twostack.batch.sorting import Groups
from twostack.compiler.llvm.cells import prefetch_loop
from twostack.compiler.numba.words import from_python
from twostack.data.column import Array, Column, Flags, Indices, objects
from twostack.errors import TwostackError
from twostack.features.nodes import Apply, Constant, Node
from twostack.features.serving import driver
from twostack.features.serving import layout as at
from twostack.features.serving.cells import Vocabulary
from twostack.features.serving.plan import Plan, Step
from twostack.features.serving.rows import Rows, Settled, distinct, in_time_order
from twostack.features.serving.single import Single
from twostack.features.serving.twins import SettlingTwin, Twin, words_at
from twostack.features.tiles import Tile
from twostack.features.values import Held, repeated
from twostack.features.windows import aggregated, planned
from twostack.live.compiled import tree
from twostack.live.compiled.events import address

SPARE_ROWS = 1 << 14
"""A store has room for at least so many more rows than it starts with."""
_FIRST_MEMORY = 1 << 13  # words
_NO_RESULTS = -1

Needs = dict[Node, Flags]


class Store:
    def __init__(self, plan: Plan, rows: int = 0, room: int = 0, whole_from: int | None = None) -> None:
        """It is empty, and can take `rows` and then `room` more."""
        self.plan, self.size, self.whole_from = plan, 0, whole_from
        fields = int(plan.words[:, at.FIELDS].sum()) * all(map(plan.is_counted, plan.groupings))
        growth = 3 + min(fields // plan.width, 8)  # a sweep drops the stacks, so the larger those are, the rarer it is
        self.capacity = growth * rows + max(room, SPARE_ROWS)
        self.pool = np.zeros((self.capacity + 1, plan.width), np.int64)  # a peek takes the row after the last
        self.pool_address, self.pool_words = address(self.pool), self.pool.ravel().data
        self.pool_floats: Any = self.pool.ravel().view(float).data
        self._hand = np.zeros(plan.hand_width, np.int64)
        self._hand_words, self._hand_floats = self._hand.data, self._hand.view(float).data
        self.vocabulary = Vocabulary(plan.texts)
        self.slots: list[dict[Any, int]] = [{} for _ in plan.key_sets]
        self._keys: list[list[Any]] = [[] for _ in plan.key_sets]
        self._directories = np.zeros((len(plan.groupings), self.capacity), np.int64)
        self._groupings = np.zeros((len(plan.groupings), at.GROUPING_WORDS), np.int64)
        for k, by in enumerate(plan.groupings):
            settings = address(self._directories[k]), plan.track_words[k], plan.is_nested(by), plan.is_counted(by)
            self._groupings[k, : at.OLD_KEYS] = settings
        self._memory: list[Array] = []
        self.one = np.zeros(2 * len(plan.outputs) + 2, np.int64)
        """The results of a single row."""
        self._header = np.zeros(at.HEADER_WORDS, np.int64)
        self._run, self._reach, self._renumber = map(from_python, (driver.run, driver.reach, driver.renumber))
        self._address, self._h = address(self._header), self._header.data
        self._write_header()
        self._twins: dict[Node, Twin] = {}
        self.states: dict[Node, Mapping[Any, Mapping[int, Any]]] = {node: {} for node in plan.stateful}
        self.blank = np.zeros(plan.width, np.int64)
        """A row, but for its time, keys and inputs."""
        for node, cell in plan.cells.items():
            cell.put(self._hand_words, self._hand_floats, getattr(node, "value", None), self.vocabulary)
        self.blank[:], self._pinned = self._hand[: plan.width], len(self.vocabulary)
        self._matters: Callable[[Node, int], Any] | None = None
        self.single = Single(self)

    def _write_header(self) -> None:
        h, plan = self._h, self.plan
        h[at.POOL], h[at.WIDTH], h[at.IN_HAND] = self.pool_address, plan.width, address(self._hand)
        h[at.STEPS], h[at.STEP_COUNT] = address(plan.words), len(plan.steps)
        h[at.GROUPINGS], h[at.GROUPING_COUNT] = address(self._groupings), len(plan.groupings)
        h[at.ON_FLOATS], h[at.HAS_TIEBREAK] = plan.timing.rules.on_floats, plan.lowered.tiebreak is not None
        self._header.view(float)[at.ROUNDING] = plan.timing.rounding
        self._trees = tree.Pool(False)
        h[at.PREFETCH], h[at.TREES] = prefetch_loop().address, address(self._trees.words)
        h[at.OUTPUTS], h[at.OUTPUT_COUNT] = address(plan.outputs), len(plan.outputs)
        h[at.BLANK], h[at.STEP] = self.keep([0] * max(plan.track_words, default=1)), -1
        self._aim(0, len(plan.steps))

    def _aim(self, first: int, stop: int, out: Array | None = None, row: int = 0, stride: int = 0) -> None:
        """Say which steps to do, and where the results go: by default, to `one`."""
        h = self._h
        h[at.FIRST_STEP], h[at.STOP_STEP], h[at.FIRST], h[at.STRIDE] = first, stop, row, stride
        h[at.OUT] = address(self.one if out is None else out)

    def _find_memory(self, words: int) -> None:
        self._memory.append(more := np.zeros(max(words, _FIRST_MEMORY, sum(map(len, self._memory)) // 2), np.int64))
        self._h[at.TOP], self._h[at.LIMIT] = address(more), address(more) + more.nbytes

    def keep(self, words: Sequence[int]) -> int:
        """The address of a copy."""
        h = self._h
        if h[at.TOP] + 8 * len(words) > h[at.LIMIT]:
            self._find_memory(len(words))
        words_at(start := h[at.TOP])[: len(words)] = words
        h[at.TOP] += 8 * len(words)
        return start

    def key_of(self, key_set: int, slot: int) -> Any:
        if slot >= len(self._keys[key_set]):
            self._keys[key_set] = list(self.slots[key_set])
        return self._keys[key_set][slot] if slot >= 0 else _UNKNOWN

    def write(self, rows: Rows) -> Array:
        """Put rows after the last, where they count for nothing until they are added."""
        plan, room = self.plan, self.pool[self.size : self.size + len(rows)]
        room[:], room[:, at.TIME], room[:, at.NUMBER] = self.blank, rows.times, rows.numbers
        for name, node in plan.inputs.items():
            plan.cells[node].write(room, rows.values[name], self.vocabulary)
        found = [distinct([rows.keys[name] for name in by], len(rows)) for by in plan.key_sets]
        for k, (keys, places) in enumerate(found):  # last, so that a failure leaves no key without a row
            slots = self.slots[k]
            if None in (own := list(map(slots.get, keys))):
                own = [slots.setdefault(key, len(slots)) for key in keys]
            room[:, at.SLOT + 2 * k] = np.fromiter(own, np.int64, len(own)).take(places)
        return room

    def add(self, rows: int, out: Array | None, mode: int = at.ADD, steps: int | None = None) -> None:
        """Take so many rows that have been written through the steps, or the first few of those."""
        plan, first, self.size = self.plan, self.size, self.size + rows
        last = len(plan.steps) if steps is None else steps
        cuts = [k for k, step in enumerate(plan.steps[:last]) if step.kind == at.ACROSS]
        for phase, (low, high) in enumerate(pairwise([0, *cuts, last])):
            if phase:
                self._across(plan.steps[low].nodes[0], self.pool[first : self.size])
            has_results = out is not None and high == last
            self._aim(low, high, out, first, out.strides[0] // 8 if out is not None and has_results else _NO_RESULTS)
            is_between = phase and high < last and high == low + 1
            if not is_between:
                self.run(first, self.size, at.GO_ON if phase else mode)
        self._aim(0, len(plan.steps))

    def run(self, first: int, stop: int, mode: int) -> None:
        h = self._h
        while reason := self._run(self._address, first, stop, mode):
            first = h[at.ROW]
            if reason == at.NEEDS_PYTHON:
                self._in_python(self.plan.steps[h[at.STEP]], mode)
                h[at.STEP] += 1
            elif reason == at.NEEDS_MEMORY:
                if h[at.IS_EXHAUSTED]:
                    raise MemoryError
                self._find_memory(h[at.WANTED])
            elif reason == at.NEEDS_SEED:
                step = self.plan.steps[h[at.STEP]]
                self.settling(step).seed(int(self._groupings[step.grouping, at.TRACK]), self._key_in_hand(step))
            elif reason == at.NEEDS_PLACES:
                self._break_ties(first)
            else:
                self._redo_after(first)
                first += 1

    def _key_in_hand(self, step: Step) -> Any:
        return self.key_of(step.grouping, self._hand_words[at.SLOT + 2 * step.grouping])

    def _twin(self, step: Step, node: Any) -> Twin:
        if node not in self._twins:
            self._twins[node] = (SettlingTwin if step.settled else Twin)(self, step, node)
        return self._twins[node]

    def settling(self, step: Step) -> SettlingTwin:
        return self._twin(step, step.nodes[0])  # type: ignore[return-value]

    def _in_python(self, step: Step, mode: int) -> None:
        plan, h, words, floats = self.plan, self._h, self._hand_words, self._hand_floats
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
                    edges, key = (h[at.START], h[at.LINE], h[at.END]), step.settled and self._key_in_hand(step)
                    value = self._twin(step, node).result(track, key, edges, place, words[at.TIME])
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
            words_at(track)[step.cache + at.INTACT] = at.FOREVER

    def _rows_of(self, track: int) -> Indices:
        """A track's rows, in order."""
        entries, size = words_at(track)[: at.ROOM]
        addresses = np.frombuffer(words_at(entries), np.int64, 2 * size)[::2] if size else np.empty(0, np.int64)
        return (addresses - self.pool_address) // (8 * self.plan.width)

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
            tracks = [self._rows_of(int(self._directories[each])) for each in slots]
            stale = np.unique(np.concatenate([rows[np.isin(rows, stale).argmax() :] for rows in tracks]))
        self._aim(0, plan.inner_steps, stride=_NO_RESULTS)
        for row in self._in_order(stale[stale != late]).tolist():
            self.run(row, row + 1, at.REDO)
        self._header[at.FIRST_STEP : at.ROW] = aimed

    def _in_order(self, rows: Indices) -> Indices:
        plan, tiebreak = self.plan, None
        if plan.lowered.tiebreak is not None:
            tiebreak = Held(plan.cells[plan.inputs[plan.lowered.tiebreak]].read(self.pool[rows], self.vocabulary))
        return rows[in_time_order(self.pool[rows, at.TIME], tiebreak)]

    def _times_and_keys(self, node: Node, rows: Array) -> Groups:
        k = self.plan.key_sets.index(self.plan.lowered.keys_of(node))
        return group_together([group_values(Column(rows[:, x].copy()), True) for x in (at.TIME, at.SLOT + 2 * k)], True)

    def _across(self, node: Any, rows: Array) -> None:
        """For rows that are whole times, as batch does it."""
        plan, options = self.plan, self.plan.lowered.options(node, 1)
        times = Column(rows[:, at.TIME].view("M8[ns]"))
        data = arrange(options, len(rows), times, self._times_and_keys(node, rows))
        order = np.arange(len(rows)) if data.order is None else data.order
        arranged = rows[order]
        inputs = [Held(plan.cells[each].read(arranged, self.vocabulary)) for each in node.inputs]
        tile = Tile(data._replace(rows=len(order), order=None), order)
        with plan.lowered.blaming(node):
            kinds = [plan.typed.kinds[node]]
            (found,) = aggregated(tile, [node], [inputs], kinds, options, planned, arranged[:, at.NUMBER].copy)
        plan.cells[node].write(arranged, found, self.vocabulary)
        rows[order] = arranged

    def needs(
        self, horizon: int, roots: Iterable[Node] | None = None, floors: dict[Node, Indices] | None = None
    ) -> tuple[Needs, bool]:
        """The rows at which each node's value may yet be read, and whether others that are gone would be.

        With `floors` to fill in, the windows that have states need no row that can settle.
        """
        plan, pool, lacks = self.plan, self.pool[: self.size], 0
        steps = {node: number for number, step in enumerate(plan.steps) for node in step.nodes}
        none, done = np.zeros(self.size, bool), dict[Any, Flags]()
        needs: Needs = dict.fromkeys(plan.lowered.outputs.values() if roots is None else roots, none)
        whole_from = at.NO_TIME if self.whole_from is None else self.whole_from
        for node in reversed(plan.lowered.nodes):
            if (asked := needs.get(node)) is None:
                continue
            read: Any = asked
            if node in plan.extents and (read := done.get((steps[node], id(asked)))) is None:
                keys, floor = len(self.slots[plan.steps[steps[node]].grouping]), 0
                if floors is not None and node in plan.stateful:
                    floor = address(floors.setdefault(node, np.zeros(keys, np.int64)))
                read = done[steps[node], id(asked)] = np.zeros(self.size, bool)
                lacks |= self._reach(
                    self._address, steps[node], keys, address(asked), address(read), horizon, whole_from, floor
                )
                if floor and floors is not None:
                    self._unsettled[node] = read
            elif node.inputs and node not in plan.extents and not isinstance(node, Apply) and asked.any():
                codes = self._times_and_keys(node, pool).codes
                read = np.isin(codes, codes[asked])
            for each in node.inputs:
                needs[each] = read if needs.get(each, none) is none or needs[each] is read else needs[each] | read
        return needs, bool(lacks)

    def swept(self, horizon: int, room: int = 0) -> Store:
        """Another, with only the rows that a row or a peek from the horizon on can read, and room for more."""
        plan, pool, floors = self.plan, self.pool[: self.size], dict[Node, Indices]()
        self._unsettled: Needs = {}
        needs, _ = self.needs(horizon, None, floors)
        kept = np.zeros(self.size, bool)
        for flags in {id(flags): flags for flags in needs.values()}.values():
            kept |= flags
        gone, whole_from = pool[~kept, at.TIME], self.whole_from
        if len(gone) and (newest := int(gone.max())) != at.NO_TIME:
            whole_from = newest + 1 if whole_from is None else max(whole_from, newest + 1)
        chosen = self._in_order(np.flatnonzero(kept))
        other = Store(plan, len(chosen), room, whole_from)
        rows = np.take(pool, chosen, 0, other.pool[: len(chosen)], "clip")
        for k in range(len(plan.key_sets)):
            if k < len(plan.groupings):
                skipped = np.zeros(self.size, np.int64)
                self._renumber(self._address, k, len(self.slots[k]), address(kept), address(skipped))
                rows[:, at.SKIPPED + 2 * k] = skipped[chosen]
            keys = _compacted(list(self.slots[k]), [rows[:, at.SLOT + 2 * k]], 0)
            other.slots[k] = dict(zip(keys, count()))
        boxed = [rows[:, cell.word] for node in plan.kept if (cell := plan.cells[node]).is_boxed]
        other.vocabulary = Vocabulary(_compacted(self.vocabulary, boxed, self._pinned))
        for step in plan.steps:
            if step.settled:
                settles = ~self._unsettled[node := step.nodes[0]] & (pool[:, at.TIME] != at.NO_TIME)
                states = self._settled(step, settles & (pool[:, step.settled] == 0), floors[node])
                other.states[node] = {key: states[key] for key in other.slots[step.grouping] if states.get(key)}
                rows[:, step.settled] = settles[chosen]
        other.load(len(chosen), 0)
        return other

    def _settled(self, step: Step, settles: Flags, floors: Indices) -> dict[Any, Mapping[int, Any]]:
        """Each key's states, with those rows in them too."""
        counts = np.bincount(self.pool[: self.size][settles, at.SLOT + 2 * step.grouping])
        twin, states = self.settling(step), dict(self.states[step.nodes[0]])
        for slot in np.flatnonzero(counts).tolist():
            key, track = self.key_of(step.grouping, slot), int(self._directories[step.grouping, slot])
            states[key] = twin.settled(track, key, int(counts[slot]), int(floors[slot]))
        return states

    def load(self, rows: int, steps: int) -> None:
        """Add the first rows, which are in order."""
        self._groupings[:, at.OLD_KEYS] = list(map(len, self.slots[: len(self._groupings)]))
        self.add(rows, None, at.LOAD, steps)

    def rows(self, size: int | None = None) -> Rows:
        """The raw rows, or the first so many, in order. It reads nothing that is derived."""
        plan = self.plan
        pool = self.pool[
            self._in_order(np.flatnonzero(self.pool[: self.size if size is None else size, 0] != at.NO_TIME))
        ]
        values = {name: Held(plan.cells[node].read(pool, self.vocabulary)) for name, node in plan.inputs.items()}
        rows = Rows(pool[:, at.TIME].copy(), pool[:, at.NUMBER].copy(), {**values}, {}, whole_from=self.whole_from)
        for k, by in enumerate(plan.key_sets):
            for place, name in enumerate(by):
                keys = [key[place] for key in self.slots[k]] if len(by) > 1 else list(self.slots[k])
                column = Column(objects(keys), np.array([key is None for key in keys], bool))
                rows.keys[name] = Held(column.apply(lambda array: array.take(pool[:, at.SLOT + 2 * k])))  # noqa: B023
            if plan.is_counted(by):
                rows.skipped[by] = pool[:, at.SKIPPED + 2 * k].copy()
        for k, node in enumerate(plan.stateful):
            rows.settled[plan.identity(node)] = Settled(pool[:, plan.first_flag + k] != 0, self.states[node])
        return rows

    @staticmethod
    def of(plan: Plan, rows: Rows, horizon: int | None) -> Store:
        """One that holds these rows. With no horizon, it has not worked out what windows read of them."""
        store = Store(plan, len(rows), 0, rows.whole_from)
        blank = {name: repeated(None, len(rows)) for name in plan.inputs if name not in rows.values}
        room = store.write(Rows(rows.times, rows.numbers, rows.values | blank, rows.keys))
        for k, by in enumerate(plan.groupings):
            room[:, at.SKIPPED + 2 * k] = rows.skipped.get(by, 0)
            store._groupings[k, at.IS_COUNTED] &= by in rows.skipped or rows.whole_from is None
        for k, node in enumerate(plan.stateful):
            if settled := rows.settled.get(plan.identity(node)):
                room[:, plan.first_flag + k], store.states[node] = settled
        store.load(len(rows), 0)
        if horizon is not None:
            store.derive(horizon)
        return store

    def derive(self, horizon: int) -> None:
        """Work out what windows read of the rows. Those that lack their own windows are not read, and may fail."""
        if self.plan.inner_steps and self.size:
            needs = self.needs(horizon)[0]
            self._again(0, self.plan.inner_steps, lambda node, row: needs[node][row])

    def prime(self) -> None:
        """Fill the stacks of the newest time's keys, so that the next call need not. Its rows are in order."""
        if self.size:
            times = self.pool[: self.size, at.TIME]
            self._again(int(times.searchsorted(times[-1])), len(self.plan.steps), lambda node, row: False)

    def _again(self, first: int, steps: int, matters: Callable[[Node, int], Any]) -> None:
        rows, self.size, self._matters = self.size - first, first, matters
        self.add(rows, None, at.GO_ON, steps)
        self._matters = None


_UNKNOWN = object()


def _compacted(items: list[Any], columns: Sequence[Indices], pinned: int) -> list[Any]:
    """The first few items and those whose places are in the columns, which are given the new places."""
    is_used = np.arange(len(items)) < pinned
    for column in columns:
        is_used[column] = True
    places = np.cumsum(is_used) - 1
    for column in columns:
        column[:] = places.take(column)
    return list(map(items.__getitem__, np.flatnonzero(is_used).tolist()))

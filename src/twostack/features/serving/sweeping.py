"""Letting go of what no window can reach."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from twostack.batch.bounds.intervals import Intervals
from twostack.compiler.numba.words import from_python
from twostack.data.column import Flags, Indices
from twostack.features.nodes import Apply, Node
from twostack.features.serving import thinning
from twostack.features.serving.across import times_and_keys
from twostack.features.serving.cells import Vocabulary
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled import reach, settling
from twostack.features.serving.states import States
from twostack.features.serving.store import Store
from twostack.live.compiled.events import address


class Needs:
    """The rows at which each node's value may yet be read, by a row or a peek from the horizon on."""

    def __init__(
        self, store: Store, horizon: int, roots: Iterable[Node] | None = None, noted_at: int = at.NO_TIME
    ) -> None:
        plan, self._noted_at = store.plan, noted_at
        self._store, self._horizon, self._none = store, horizon, np.zeros(store.size, bool)
        self._steps = {node: number for number, step in enumerate(plan.steps) for node in step.nodes}
        self.lacks = False
        """Whether some that are gone would be."""
        self.rows = dict.fromkeys(plan.lowered.outputs.values() if roots is None else roots, self._none)
        done: dict[Any, Flags] = {}
        for node in reversed(plan.lowered.nodes):
            if node not in self.rows:
                continue
            read = asked = self.rows[node]
            if node in plan.extents:
                if (key := (self._steps[node], id(asked), plan.identities.get(node))) not in done:
                    done[key] = self._read(node, asked)
                read = done[key]
            elif node.inputs and not isinstance(node, Apply) and asked.any():
                codes = times_and_keys(plan, node, store.pool[: store.size]).codes
                read = np.isin(codes, codes[asked])
            for each in node.inputs:
                known = self.rows.get(each, self._none)
                self.rows[each] = read if known is self._none or known is read else known | read

    def _read(self, node: Node, asked: Flags, floors: Indices | None = None) -> Flags:
        """See `reach.reach`."""
        store, read, step = self._store, np.zeros(self._store.size, bool), self._steps[node]
        keys = len(store.slots[store.plan.steps[step].grouping])
        flags = 0 if asked is self._none else address(asked), address(read)
        times = self._horizon, at.NO_TIME if store.whole_from is None else store.whole_from, self._noted_at
        written = 0 if floors is None else address(floors)
        self.lacks |= bool(from_python(reach.reach)(store.header, step, keys, *flags, *times, written))
        return read


class _Sweep(Needs):
    """The needs once windows have given up what they can: for states, or for fewer rows."""

    def __init__(self, store: Store, horizon: int) -> None:
        self.notes: dict[int, Indices] = {}
        """The new value of each, for every row."""
        self.states: dict[Node, States] = {}
        super().__init__(store, horizon)

    def _read(self, node: Any, asked: Flags, floors: Indices | None = None) -> Flags:
        store, plan = self._store, self._store.plan
        if node not in plan.identities:
            return super()._read(node, asked)
        for twin in [each for each in plan.thinned if plan.identities[each] == plan.identities[node]]:
            if twin is not node and twin in plan.inner:  # it shares these weights, and is asked for older rows
                return super()._read(node, asked)
        floors = np.zeros(len(store.slots[plan.steps[self._steps[node]].grouping]), np.int64)
        recent = super()._read(node, asked, floors)
        if node in plan.stateful:
            self._settle(node, ~recent & (store.pool[: store.size, at.TIME] != at.NO_TIME), floors)
            return recent
        read = super()._read(node, asked)
        if len(older := store.in_order(np.flatnonzero(read & ~recent))):
            read[older] = self._thin(node, older)
        return read

    def _settle(self, node: Node, settles: Flags, floors: Indices) -> None:
        store, number = self._store, self._steps[node]
        step, old, note, pool = store.plan.steps[number], store.states[node], store.plan.note_of(node), store.pool
        slots = pool[: store.size, at.SLOT + 2 * step.grouping][settles & (pool[: store.size, note] == 0)]
        counts, new = np.bincount(slots, minlength=len(floors)).astype(np.int64), States(old.program, len(floors))
        new.spans[:, 1] = settling.IN_PYTHON
        if old.program:
            most = counts if store.plan.extents[node].resolution else counts.clip(0, 1)
            arrays = *map(address, (counts, floors, new.spans)), new.room_for(len(old) + int(most.sum()) + 1)
            from_python(settling.settle)(store.header, number, len(floors), *arrays)
        for slot in np.flatnonzero(new.spans[:, 1] == settling.IN_PYTHON).tolist():
            twin: Any = store.twin(step, node)
            with store.plan.lowered.blaming(node):
                new.put(
                    slot, twin.settled(slot, int(counts[slot]), int(floors[slot])) if counts[slot] else old.of(slot)
                )
        self.states[node], self.notes[note] = new, settles.astype(np.int64)

    def _thin(self, node: Any, older: Indices) -> Flags:
        store, plan = self._store, self._store.plan
        rows, extent = store.pool[older], plan.extents[node]
        column = plan.cells[node.inputs[0]].read(rows, store.vocabulary).column
        slots = rows[:, at.SLOT + 2 * plan.steps[self._steps[node]].grouping]
        if not (note := plan.note_of(node)):
            return thinning.telling(node.aggregate, column, slots, int(plan.least(node)))
        intervals = Intervals(extent.resolution, extent.length, plan.timing.rounding).of(rows[:, at.TIME])
        weights = thinning.weights(node.aggregate, column, slots, intervals, rows[:, note] + 1)
        self.notes.setdefault(note, store.pool[: store.size, note].copy())[older] = weights - 1
        return weights > 0


def swept(store: Store, horizon: int, room: int = 0) -> Store:
    """Another store, with only the rows that a row or a peek from the horizon on can read, and room for more."""
    plan, pool, sweep = store.plan, store.pool[: store.size], _Sweep(store, horizon)
    kept, whole_from = np.zeros(store.size, bool), store.whole_from
    for flags in {id(flags): flags for flags in sweep.rows.values()}.values():
        kept |= flags
    if (newest_gone := int(pool[:, at.TIME].max(where=~kept, initial=at.NO_TIME))) != at.NO_TIME:
        whole_from = max(newest_gone + 1, at.NO_TIME if whole_from is None else whole_from)
    chosen = store.in_order(np.flatnonzero(kept))
    other = Store(store.assembly, len(chosen), max([room, *[len(x) // 4 for x in sweep.states.values()]]), whole_from)
    rows = np.take(pool, chosen, 0, other.pool[: len(chosen)], "clip")
    for note, values in sweep.notes.items():
        rows[:, note] = values[chosen]
    for k, by in enumerate(plan.key_sets):
        if k < len(plan.groupings):
            skipped = np.empty(store.size, np.int64)
            from_python(reach.renumber)(store.header, k, len(store.slots[k]), address(kept), address(skipped))
            rows[:, at.SKIPPED + 2 * k] = skipped[chosen]
        slots, keys = _compacted(len(store.slots[k]), [rows[:, at.SLOT + 2 * k]], 0), list(store.slots[k])
        other.slots[k] = dict(zip(map(keys.__getitem__, slots.tolist()), count()))
        for node in [node for node in sweep.states if plan.lowered.keys_of(node) == by]:
            sweep.states[node].keep(slots)
    boxed = [rows[:, cell.word] for node in plan.kept if (cell := plan.cells[node]).is_boxed]
    places = _compacted(len(store.vocabulary), boxed, store.pinned)
    other.vocabulary = Vocabulary(map(store.vocabulary.__getitem__, places.tolist()))
    other.load(len(chosen), sweep.states)
    return other


def derive(store: Store, horizon: int) -> None:
    """Work out what windows read of the rows. Those that lack their own windows are not read, and may fail."""
    if store.plan.inner_steps and store.size:
        needs = Needs(store, horizon).rows
        store.again(0, store.plan.inner_steps, lambda node, row: needs[node][row])


def _compacted(size: int, columns: Sequence[Indices], pinned: int) -> Indices:
    """Of so many places, the first few and those that are in the columns, which are given the new places."""
    is_used = np.arange(size) < pinned
    for column in columns:
        is_used[column] = True
    places = np.cumsum(is_used) - 1
    for column in columns:
        column[:] = places.take(column)
    return np.flatnonzero(is_used)

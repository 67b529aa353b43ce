"""An `Arena` for a window with a resolution. A settled row's number is minus its place among the tallies."""

from dataclasses import replace
from typing import Any

import numpy as np

from twostack.batch.fold import FaultError
from twostack.compiler.numba.words import address_of, from_python
from twostack.compiler.tracing.paths import FAULT
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import from_words, to_fields, to_words
from twostack.data.column import Array, Indices, objects
from twostack.live.clock import Clock
from twostack.live.coarse import tallies
from twostack.live.coarse.settling import settled
from twostack.live.compiled import folds
from twostack.live.compiled import layout as at
from twostack.live.compiled.arena import Arena
from twostack.live.compiled.events import address
from twostack.live.history import History
from twostack.live.rules import Position

FEW_ROWS = 4096
"""Settling sketches after fewer would cost more than it saves."""


class CoarseArena(Arena):
    """Among themselves its methods pass states as words. Only `history` and `settled` make Python's of them."""

    def _write_plan(self) -> None:
        super()._write_plan()
        h, lowered = self._words, self.lowered
        assert self._plan.program
        self._program: Program = self._plan.program
        layout, names = self._program.slots
        h[at.RESOLUTION], h[at.PERIOD] = lowered.rules.resolution, lowered.rules.period
        h[at.COARSE], h[at.ROW_ROUNDING] = address_of(folds.answer), h[at.ROUNDING]
        h[at.FAULT_FIELD] = names.index(fault) if (fault := layout.facts[FAULT].field) in names else -1
        if lowered.slider:
            h[at.SHARES] = len(lowered.slider.shares)
            for place, share in enumerate(lowered.slider.shares):  # those of one sketch are all alike
                h[at.CELL_SHARE if tallies.precision_of(share) else at.BUCKET_SHARE] = place
        else:
            h[at.SETTLE] = address_of(folds.settle)

    def _new_stack(self, capacity: int, tracks: Array) -> Array:
        return np.empty((capacity + 1, 2 * len(self._program.fields)))

    def _derive(self, history: History, header: Array, planes: list[Array], rows: Indices) -> Any:
        assert history.states is not None
        program, is_settled, width = self._program, history.is_settled, len(self._program.fields)
        states, counts, rows = history.states[is_settled], None, rows[is_settled]
        if states.dtype == object:
            if None in (fields := [to_fields(program, state) for state in states]):
                raise FaultError
            states = to_words(program, fields).view(float)
        planes[-1][rows, :width], planes[-1][-1, :width] = states, to_words(program, [program.empty]).view(float)
        if history.tallies is not None:
            counts = np.vstack([np.full(history.tallies.shape[1], b"", object), history.tallies[is_settled]])
            planes[-2][rows], header[at.TALLIES] = -1 - np.arange(len(rows)), address(counts)
        if from_python(folds.fold_all)(address(header)):
            raise FaultError
        return counts

    def _all_rows(self, keys: list[Any], sizes: Indices) -> History:
        return replace(super()._all_rows(keys, sizes), states=self._planes[-1][:, : len(self._program.fields)])

    def _rows(self, horizon: Position | None, events: int, keys: list[Any] | None = None) -> History:
        held = super()._rows(horizon, events, keys)
        return held if self._derived is None else replace(held, tallies=self._derived[np.maximum(-held.numbered(), 0)])

    def _compacted(self, history: History) -> tuple[History, int]:
        history = settled(self.lowered, history)
        return history, FEW_ROWS + tallies.count_entries(history.tallies) // 16 if self.lowered.slider else 0

    def _in_python(self, history: History) -> History:
        assert history.states is not None
        states, is_settled = np.empty(len(history.positions), object), history.is_settled
        states[is_settled] = objects(from_words(self._program, history.states[is_settled]))
        return replace(history, states=states)

    def history(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        return self._in_python(self._committed(horizon, keys))

    def settled(self, horizon: Position | None) -> History:
        return self._in_python(settled(self.lowered, self._committed(horizon)))

    def twin(self, horizon: Position | None) -> "CoarseArena":
        return CoarseArena(self.lowered, self._committed(horizon), Clock(events=self._words[at.EVENTS]))

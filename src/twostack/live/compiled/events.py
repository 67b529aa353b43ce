"""Blocks of events as `driver.feed` reads them. Each keeps alive the arrays whose addresses it holds."""

from itertools import count
from typing import Any

import numpy as np

from twostack.batch.fold import FaultError
from twostack.data.column import Array, Column
from twostack.data.kinds import Kinds
from twostack.live.compiled import layout as at
from twostack.live.history import Block


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _dense(array: Array) -> Array:
    return array if (flags := array.flags).c_contiguous and flags.aligned else array.copy()


class ManyEvents:
    def __init__(self, events: Block, results: Kinds, arrays: dict[int, Any]) -> None:
        """`arrays` are those that depend on the arena, by their word in the block."""
        size, self._kinds = len(events), results
        self.slots, self._misses = np.empty(len(events.keys), np.int64), np.empty((len(results), size), bool)
        self._results = [np.empty(size, np.int64) for _ in results]
        arrays |= {at.SLOTS: self.slots, at.MISSES: self._misses, at.ASKED: events.dropped}
        arrays |= {at.ABSENT: events.columns[0].missing, at.NUMBERS: events.numbers}
        arrays |= zip(count(at.ARRAYS), [*(column.values for column in events.columns), *self._results])
        self._arrays = {word: _dense(array) for word, array in arrays.items() if array is not None}
        self.block = np.zeros(max(arrays) + 1, np.int64)
        self.block[[*self._arrays]] = [*map(address, self._arrays.values())]
        self.block[[at.COUNT, at.KEY_COUNT, at.FIRST_NUMBER]] = size, len(self.slots), events.first_number

    def results(self) -> list[Column]:
        return [
            Column(words.view(float) if kind is float else words.astype(kind, copy=False), missing)
            for words, kind, missing in zip(self._results, self._kinds, self._misses, strict=True)
        ]


class OneEvent:
    """A block of one, whose arrays are all in its own last words."""

    def __init__(self, kinds: Kinds, results: Kinds) -> None:
        self._kinds, self._results = kinds, results
        self._cells = cells = at.ARRAYS + len(self._kinds) + len(results)
        self.block = np.zeros(2 * cells + len(results), np.int64)
        self._words, self._floats = self.block.data, self.block.view(float).data
        self._misses, self.slot = self.block[2 * cells :].view(bool), self.block[cells + at.SLOTS :][:1]
        for word in at.SLOTS, at.TIMES, at.ABSENT, at.ASKED, at.HORIZONS, *range(at.ARRAYS, cells):
            self.block[word] = address(self.block[cells + word :])
        self.block[[at.COUNT, at.KEY_COUNT, at.MISSES]] = 1, 1, address(self._misses)

    def fill(self, row: Any, number: int) -> None:
        self._words[at.FIRST_NUMBER], self._words[self._cells + at.ABSENT] = number, row is None
        for word, item in enumerate(() if row is None else row if len(self._kinds) > 1 else [row], at.ARRAYS):
            if type(item) is int and not -(2**63) <= item < 2**63:
                raise FaultError
            (self._floats if type(item) is float else self._words)[self._cells + word] = item

    def set(self, position: int, horizon: int | None) -> None:
        words, cells = self._words, self._cells
        words[cells + at.TIMES], words[cells + at.ASKED] = position, horizon is not None
        words[cells + at.HORIZONS] = horizon or 0

    def results(self) -> list[Any]:
        first = 2 * self._cells - len(self._results)
        return [
            None if self._misses[k] else self._floats[first + k] if kind is float else kind(self._words[first + k])
            for k, kind in enumerate(self._results)
        ]

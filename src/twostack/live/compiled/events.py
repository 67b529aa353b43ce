"""A block of events as `driver.feed` reads it. It keeps alive the arrays whose addresses it holds."""

from itertools import count
from typing import Any

import numpy as np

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

"""The results of many rows: words as the steps write them, and then columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from twostack.data.column import Array, Column, Indices
from twostack.features.serving.arena import aligned
from twostack.features.serving.compiled.layout import LINE_WORDS, NAN

if TYPE_CHECKING:
    from twostack.features.serving.assembly import Assembly
    from twostack.features.serving.cells import Vocabulary


class Results:
    def __init__(self, assembly: Assembly, rows: int) -> None:
        self.cells, self.flagged = assembly.output_cells, assembly.flagged
        # An odd number of lines, or a row's results could all fall in one set of the processor's cache.
        count, stride = len(assembly.outputs), (-(-rows // LINE_WORDS) | 1) * LINE_WORDS
        self.words = aligned(count * stride).reshape(count, stride)[:, :rows]
        self._boxed: dict[int, list[Any]] = {k: [None] for k in self.flagged if self.cells[k].is_boxed}

    def unbox(self, start: int, stop: int, vocabulary: Vocabulary) -> None:
        """Take some rows' objects from the vocabulary, whose places last only until the next sweep."""
        for k, items in self._boxed.items():
            items += map(vocabulary.__getitem__, self.words[k, start:stop].tolist())
            self.words[k, start:stop] = np.arange(start, stop) + 1

    def spread(self, places: Indices, rows: int) -> None:
        """Move them to those places among so many rows. The others are missing."""
        words = np.zeros((len(self.words), rows), np.int64)
        words[: len(self.cells)][[cell.kind is float for cell in self.cells]] = NAN
        words[:, places], self.words = self.words, words

    def columns(self, shape: tuple[int, ...]) -> list[Column | Array]:
        """Floats are bare arrays of that shape."""
        count = len(self.cells)
        columns: list[Column | Array] = list(self.words[:count].view(float).reshape(count, *shape))
        for k, present in zip(self.flagged, self.words[count:], strict=True):
            columns[k] = self.cells[k].column(self.words[k], present, self._boxed.get(k, []))
        return columns

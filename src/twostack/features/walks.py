"""Folds over windows of N rows, made ready once for all of a stage's tiles.

They are the passes and the loops of `batch.run`, whose lowering would take as long as a tile's work, and hold the GIL.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from twostack.batch.fold import CompiledFold
from twostack.containers.source import Source
from twostack.data.column import Column, Indices
from twostack.data.kinds import NUMBERS
from twostack.features.nodes import Node, Window
from twostack.features.values import Held, Room
from twostack.query.graph import Aggregation
from twostack.query.lowering import passes, typed
from twostack.query.options import Options
from twostack.window import row_extent


def walked_rows(window: Window, kinds: Mapping[Node, type]) -> int:
    """The rows in a window of N numbers that ends with each row. For any other, 0."""
    options = window.frame.options()
    if not isinstance(options.size, int) or not all(kinds[node] in NUMBERS for node in window.inputs):
        return 0
    length, lead = row_extent(options.size, options.closed)
    return 0 if lead or options.shift or options.center or window.at or window.frame.step is not None else length


class Walks:
    """For the compiled folds among some windows, which have the same inputs and `walked_rows`."""

    def __init__(self, windows: Sequence[Window], length: int, kinds: Mapping[Node, type], options: Options) -> None:
        self._inputs, self._length, self._walkers = windows[0].inputs, length, dict[Hashable, list[Any]]()
        given = tuple([kinds[node] for node in self._inputs])
        samples = [Column(np.empty(0)) for _ in given]
        parts = {
            typed(Aggregation(window.aggregate, samples, options, kinds[window] is not float), given): window
            for window in windows
            if not window.aggregate.tags
        }
        self._folds = []
        for each in passes([part for part, window in parts.items() if part.program and part.shape is kinds[window]]):
            assert each.program
            dtypes, flagged = zip(*[array for part in each.parts for array in part.arrays()], strict=True)
            fold = CompiledFold(each.program, each.parts[0].least, dtypes, flagged)
            self._folds.append((fold, [parts[part] for part in each.parts]))

    def __call__(self, values: Mapping[Node, Source], offsets: Indices, room: Room) -> dict[Node, Source]:
        """The values of those that it can do, for rows in these groups."""
        from twostack.batch.lanes import Walker

        rows, found = int(offsets[-1]), dict[Node, Source]()
        if not self._folds or rows <= self._length:
            return found
        columns = [values[node].column for node in self._inputs]
        if any(column.values.dtype.kind not in "fib" for column in columns):
            return found
        storage = tuple([(column.values.dtype.char, column.missing is None) for column in columns])
        if storage not in self._walkers:
            longer = np.array([0, self._length + 1])  # a walker for groups longer than a window suits any others
            self._walkers[storage] = [Walker(fold, columns, longer, self._length, 1) for fold, _ in self._folds]
        for walker, (fold, windows) in zip(self._walkers[storage], self._folds, strict=True):
            out = fold.room(rows)
            for window, column in zip(windows, out, strict=True):
                column.values = column.values if (spot := room(window)) is None else spot
            if walker(columns, out, offsets, 0) is None:  # else some faulted, and `run` knows what to do about that
                found.update(zip(windows, map(Held, out), strict=True))
        return found

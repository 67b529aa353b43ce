"""The loop that moves a window's edges over a structure."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, jitable
from twostack.data.column import Array, Indices
from twostack.structures.sweeps.segments import ColumnWindows, Segments

Step = Callable[..., Any]


class Sweep:
    """A compiled structure: a tuple of arrays and settings, a `state` that stays in registers, and three functions.

    Args:
        begin: `(structure, values) -> state` empties the structure for a segment with these sorted values.
        change: `(structure, state, key, sign) -> state` pushes a key if the sign is 1, and pops it if -1.
        read: `(structure, state, values, count, newest key, out, i) -> state` sets `out[i]`; `count` is never 0.
    """

    def __init__(self, begin: Step, change: Step, read: Step) -> None:
        @jitable
        def cross(structure: Any, state: Any, count: int, key: int, sign: int) -> tuple[Any, int]:
            return (state, count) if key < 0 else (change(structure, state, np.int64(key), sign), count + sign)

        def sweep(structure: Any, segments: Segments, start: Indices, end: Indices, out: Array) -> None:
            for segment, origin in enumerate(segments.origins):
                keys, values = segments.keys[segment], segments.values[segment, : segments.sizes[segment]]
                state = begin(structure, values)
                low = high = origin
                count = 0
                i, last = segments.cuts[segment], segments.cuts[segment + 1]
                while i < last:
                    first, stop = start[unsigned(i)], end[unsigned(i)]
                    for row in range(high, stop):  # grow before shrinking, so that no count goes negative
                        state, count = cross(structure, state, count, keys[unsigned(row - origin)], 1)
                    for row in range(first, low):
                        state, count = cross(structure, state, count, keys[unsigned(row - origin)], 1)
                    for row in range(low, first):
                        state, count = cross(structure, state, count, keys[unsigned(row - origin)], -1)
                    for row in range(stop, high):
                        state, count = cross(structure, state, count, keys[unsigned(row - origin)], -1)
                    low, high = first, stop
                    if not count:
                        out[unsigned(i)] = 0
                        i += 1
                        continue
                    newest = np.int64(keys[unsigned(high - 1 - origin)])
                    while True:  # while one value comes and one goes, whatever follows from the count is hoisted
                        state = read(structure, state, values, count, newest, out, unsigned(i))
                        i += 1
                        if i == last or start[unsigned(i)] != low + 1 or end[unsigned(i)] != high + 1:
                            break
                        oldest, newest = np.int64(keys[unsigned(low - origin)]), np.int64(keys[unsigned(high - origin)])
                        if oldest | newest < 0:
                            break
                        state = change(structure, change(structure, state, newest, 1), oldest, -1)
                        low, high = low + 1, high + 1

        sweep.__qualname__ += f" of {read.__module__}.{read.__qualname__}"  # which names it in the cache
        self._kernel = Kernel(sweep)

    def __call__(
        self, structure: Any, windows: ColumnWindows, dtype: DTypeLike, segments: Segments | None = None
    ) -> Array:
        """The result of each window; 0 for one with no values."""
        out = np.empty(len(windows.start), dtype)
        self._kernel.native(structure, segments or windows.segments, windows.start, windows.end, out)
        return out

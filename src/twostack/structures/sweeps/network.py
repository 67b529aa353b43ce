"""Narrow windows, many at once: quantiles by a sorting network, and ranks by comparing with every value."""

import math
from functools import cache

import numpy as np

from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, read_only
from twostack.data.column import Array, Flags, Indices
from twostack.structures.interpolation import LOWER, blend, locate
from twostack.structures.sweeps.segments import ColumnWindows

WIDEST, WIDEST_RANKED = 8, 80
"""Beyond these, the bitsets are faster."""

_LANES = 256


def quantiles(windows: ColumnWindows, q: float, interpolation: int) -> Array | None:
    """None unless the windows are narrow, each ends a row after the one before, and the results are floats."""
    start, end = windows.start, windows.end
    if end[-1] - start[-1] > WIDEST or (interpolation >= LOWER and windows.numbers.dtype != float):
        return None
    width, consecutive = _shape.native(start, end)
    if not (consecutive and 0 < width <= WIDEST):
        return None
    out, wires, counts = np.empty(len(start)), np.empty((width, _LANES)), np.empty(_LANES, np.int64)
    values = read_only(windows.numbers.astype(float, copy=False))
    _sort.native(values, windows.gaps, start, end[0], _comparators(width), wires, counts, q, interpolation, out)
    return out


def ranks(windows: ColumnWindows) -> Array | None:
    """None unless the windows are narrow, each ends a row after the one before, and the values are floats."""
    start, end = windows.start, windows.end
    if end[-1] - start[-1] > WIDEST_RANKED or windows.numbers.dtype != float:
        return None
    width, consecutive = _shape.native(start, end)
    if not (consecutive and 0 < width <= WIDEST_RANKED):
        return None
    values = np.full(width + len(start), np.nan)  # result i's newest is at width + i
    first, stop = max(end[0] - 1 - width, 0), end[-1]
    own = values[len(values) - (stop - first) :]
    own[:] = windows.numbers[first:stop]
    if windows.absent is not None:
        own[windows.absent[first:stop]] = np.nan
    out, sizes = np.empty(len(start)), end - start
    _compare.native(values, sizes, width, out)
    out[np.isnan(values[width:]) | (sizes == 0)] = np.nan
    return out


@Kernel
def _compare(values: Array, sizes: Indices, width: int, out: Array) -> None:
    """Each value below the newest adds 1 to its rank, and each that equals it, itself too, adds a half."""
    for first in range(0, len(out), _LANES):
        totals, held, newest = out[first : first + _LANES], sizes[first:], values[width + first :]
        for lane in range(len(totals)):
            totals[lane] = 0.5
        for age in range(width):
            older = values[width + first - age :]
            for lane in range(len(totals)):
                x, y = newest[lane], older[lane]
                y = y if age < held[lane] else math.nan
                totals[lane] += 1.0 if y < x else 0.5 if y == x else 0.0


@cache
def _comparators(width: int) -> Indices:
    """The pairs of Batcher's odd-even merge sort."""
    pairs = [
        (low, low + distance)
        for run in (1, 2, 4)
        for distance in (4, 2, 1)
        if distance <= run
        for low in range(distance % run, width - distance)
        if (low - distance % run) // distance % 2 == 0 and low // (2 * run) == (low + distance) // (2 * run)
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


@Kernel
def _shape(start: Indices, end: Indices) -> tuple[int, bool]:
    width = strays = 0
    for i in range(len(start)):
        width = max(width, end[i] - start[i])
        strays |= end[i] - i ^ end[0]
    return width, strays == 0


@Kernel
def _sort(
    values: Array,
    gaps: Flags,
    start: Indices,
    first_end: int,
    comparators: Indices,
    wires: Array,
    counts: Indices,
    q: float,
    interpolation: int,
    out: Array,
) -> None:
    """Wire k carries each window's kth newest value, or infinity if it has none."""
    width = len(wires)
    for first in range(0, len(out), _LANES):
        starts, results = start[first : first + _LANES], out[first : first + _LANES]
        lanes = len(results)
        for lane in range(lanes):
            counts[lane] = 0
        for age in range(width):
            wire, row = wires[age], first_end + first - 1 - age
            for lane in range(min(-row, lanes)):
                wire[lane] = math.inf
            for lane in range(max(-row, 0), lanes):
                value = values[unsigned(row + lane)] + 0.0
                present = (row + lane >= starts[unsigned(lane)]) & ~gaps[unsigned(row + lane)]
                wire[unsigned(lane)] = value if present else math.inf
                counts[unsigned(lane)] += present
        for pair in range(len(comparators)):
            lows, highs = wires[comparators[pair, 0]], wires[comparators[pair, 1]]
            for lane in range(_LANES):
                a, b = lows[lane], highs[lane]
                lows[lane], highs[lane] = a if a < b else b, a if a > b else b
        count, index, fraction = 0, 0, 0.0
        for lane in range(lanes):
            if counts[lane] != count:
                count = counts[lane]
                index, fraction = locate(max(count, 1), q, interpolation)
            low = wires[unsigned(index), lane]
            results[lane] = blend(low, wires[unsigned(index + 1), lane], fraction) if fraction else low

"""Windows in any order, each in O(log n), from a wavelet matrix (Claude, Navarro and Ordóñez, 2015).

A level splits the rows, stably, by one bit of their codes, from the highest bit down. A range of rows becomes one
range among the zeros and one among the ones. All the windows descend together, so no level is kept.
"""

from collections.abc import Iterator

import numpy as np

from twostack.data.column import Array, Indices
from twostack.structures.interpolation import LOWER, blend, locate
from twostack.structures.sweeps.segments import ColumnWindows


def quantiles(windows: ColumnWindows, q: float, interpolation: int) -> Array:
    values, codes = _coded(windows)
    counts = np.maximum(windows.counts, 1)
    distinct, which = np.unique(counts, return_inverse=True)
    indices, fractions = zip(*[locate(count, q, interpolation) for count in distinct.tolist()], strict=True)
    index, fraction = np.array(indices)[which], np.array(fractions)[which]
    low, high = values.take(_select(codes, windows, np.stack([index, index + 1])), mode="clip")
    if interpolation >= LOWER:
        return low  # type: ignore[no-any-return]
    results: Array = low.astype(float)
    between = np.flatnonzero(fraction)
    results[between] = list(map(blend, *[each[between].astype(float).tolist() for each in (low, high, fraction)]))
    return results


def ranks(windows: ColumnWindows) -> Array:
    values, codes = _coded(windows)
    newest = codes[windows.end - 1]
    below, up_to = _count_below(codes, windows, np.stack([newest, newest + 1]))
    return np.where(newest < len(values), (below + up_to + 1) / 2, np.nan)


def distinct(windows: ColumnWindows) -> Array:
    """A window's distinct values are its rows whose value last occurred before it."""
    values, codes = _coded(windows)
    rows = np.argsort(codes, kind="stable")
    after_previous = np.zeros(len(codes), np.int64)
    after_previous[rows[1:]] = np.where(np.diff(codes[rows]) == 0, rows[:-1] + 1, 0)
    after_previous[codes == len(values)] = len(codes) + 1
    return _count_below(after_previous, windows, windows.start + 1)


def _coded(windows: ColumnWindows) -> tuple[Array, Indices]:
    """The distinct values in order, and each row's index among them; past the last, if it is missing."""
    values, codes = np.unique(windows.numbers + 0, return_inverse=True)  # adding 0 turns -0.0 into 0.0
    return values, codes if windows.absent is None else np.where(windows.absent, len(values), codes)


def _levels(codes: Indices) -> Iterator[tuple[int, Indices]]:
    """Each bit, and where each edge between rows goes among the zeros (row 0) and among the ones (row 1)."""
    edges = np.arange(len(codes) + 1)
    for bit in reversed(range(int(codes.max() + 1).bit_length())):
        zero = codes >> bit & 1 == 0
        zeros = np.concatenate([[0], np.cumsum(zero)])
        yield bit, np.stack([zeros, zeros[-1] + edges - zeros])
        codes = np.concatenate([codes[zero], codes[~zero]])


def _select(codes: Indices, windows: ColumnWindows, index: Indices) -> Indices:
    """The code at each window's `index` in sorted order."""
    start, end, found = windows.start, windows.end, np.zeros_like(index)
    for bit, moves in _levels(codes):
        zeros = moves[0, end] - moves[0, start]
        side = (index >= zeros).astype(np.int64)
        start, end, index, found = moves[side, start], moves[side, end], index - side * zeros, found | side << bit
    return found


def _count_below(codes: Indices, windows: ColumnWindows, limit: Indices) -> Indices:
    """How many of each window's codes are less than its `limit`."""
    start, end, count = windows.start, windows.end, np.zeros_like(limit)
    limit = np.minimum(limit, codes.max() + 1)
    for bit, moves in _levels(codes):
        side = limit >> bit & 1
        count += side * (moves[0, end] - moves[0, start])
        start, end = moves[side, start], moves[side, end]
    return count

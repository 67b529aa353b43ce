"""Stable sorts: by counting for groups, and by NumPy's SIMD sort for times."""

from typing import Any, NamedTuple

import numpy as np

from twostack.batch.threads import share, threads_for
from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, read_only
from twostack.compiler.policy import is_warm
from twostack.data.column import Array, Indices

ROWS_PER_THREAD = 100_000
CODE_TYPES = frozenset(map(np.dtype, ["i4", "u4", "i8"]))
"""Kernels are compiled for each."""
_GLANCE = 1024  # disorder usually shows this soon


class Groups(NamedTuple):
    codes: Array
    """Each row's group, an integer from 0. Some may not occur."""
    limit: int
    """A number above every code."""


class SortedGroups(Groups):
    """Groups whose codes never decrease."""

    offsets: Indices


def is_sorted(values: Array, offsets: Indices | None = None) -> bool:
    """Whether the values never decrease, except where a group begins."""
    for some in (values[:_GLANCE], values) if len(values) > 4 * _GLANCE else (values,):
        falls = some[1:] < some[:-1]
        if offsets is not None and len(offsets) > 2:
            falls[offsets[offsets.searchsorted(1) : offsets.searchsorted(len(some))] - 1] = False
        if np.count_nonzero(falls):
            return False
    return True


def stable_order(values: Array) -> Indices | None:
    """The stable argsort of numbers; None if they are in order already.

    Sorting words is many times faster than argsort, so each word holds a value's leading bits and then its row.
    """
    if is_sorted(values):
        return None
    if len(values) < _GLANCE:
        return values.argsort(kind="stable")
    if values.dtype.kind == "f":  # flipping a negative float's magnitude makes its bits sort as an integer's do
        bits = (values.astype(np.float64, copy=False) + 0.0).view(np.int64)
        values = bits ^ (bits >> 63 & (2**63 - 1))
    words = np.subtract(values, values.min(), dtype=np.uint64, casting="unsafe")
    row_bits = len(values).bit_length()
    dropped = max(int(words.max()).bit_length() + row_bits - 64, 0)
    words >>= dropped
    words <<= row_bits
    words |= np.arange(len(values), dtype=np.uint64)
    words.sort()
    words &= (1 << row_bits) - 1
    order: Indices = words.view(np.int64)
    if dropped and not is_sorted(nearly := values.take(order)):
        return order.take(nearly.argsort(kind="stable"))
    return order


@Kernel
def _begins(codes: Array, offsets: Indices) -> bool:
    """Find the first row of each code, unless they prove to be out of order."""
    row = 0
    for code in range(len(offsets) - 1):
        offsets[code] = row
        while row + 8 <= len(codes):
            differences = 0
            for k in range(8):
                differences |= codes[unsigned(row + k)] ^ code
            if differences:
                break
            row += 8
        while row < len(codes) and codes[unsigned(row)] == code:
            row += 1
    offsets[-1] = row
    return row == len(codes)


def in_order(values: Array, most: int, jit: bool) -> SortedGroups | None:
    """Many integers as their own codes, if they rise from 0 or more to below `most`. It reads them just once."""
    if len(values) <= _GLANCE or values.dtype not in CODE_TYPES or not 0 <= values[0] <= values[-1] < most:
        return None
    if not (jit and is_warm(len(values)) and is_sorted(values[:_GLANCE])):
        return None
    groups = SortedGroups(values, int(values[-1]) + 1)
    groups.offsets = np.empty(groups.limit + 1, np.int64)
    return groups if _begins.native(read_only(np.ascontiguousarray(values)), groups.offsets) else None


@Kernel
def _count(codes: Array, counts: Indices) -> None:
    for code in codes:
        counts[np.uint64(code)] += 1


@Kernel
def _begin(counts: Indices, offsets: Indices) -> None:
    """Find where each group begins, and turn each thread's count of it into the place of the first of those rows."""
    for group in range(len(offsets) - 1):
        place = offsets[group]
        for k in range(len(counts)):
            counts[k, group], place = place, place + counts[k, group]
        offsets[group + 1] = place


@Kernel
def _deal(codes: Array, first: int, places: Indices, order: Indices, times: Any, dealt_times: Any) -> None:
    """Put each row in its group's next place. Unsigned indices spare Numba its test for negative ones."""
    for row in range(len(codes)):
        code = np.uint64(codes[row])
        place = np.uint64(places[code])
        places[code] += 1
        order[place] = first + row
        if len(times):
            dealt_times[place] = times[row]


def deal(
    groups: Groups, times: Array | None, jit: bool, most_threads: int | None
) -> tuple[Indices | None, Indices, Array | None]:
    """The rows in order of group (None if they are so), the groups' offsets, and the 8-byte times in that order."""
    codes, limit = groups
    rows = len(codes)
    if isinstance(groups, SortedGroups):
        return None, groups.offsets, times
    if is_sorted(codes):
        return None, np.append(codes.searchsorted(np.arange(limit, dtype=codes.dtype)), rows), times
    offsets = np.zeros(limit + 1, np.int64)
    if not (jit and is_warm(rows)):
        found = stable_order(codes)
        np.cumsum(np.bincount(codes.astype(np.intp, copy=False), minlength=limit), out=offsets[1:])
        return found, offsets, None if times is None else times[found]

    codes = read_only(np.ascontiguousarray(codes))
    threads = threads_for(rows, max(ROWS_PER_THREAD, 2 * limit), most_threads)
    shares = [slice(rows * k // threads, rows * (k + 1) // threads) for k in range(threads)]
    counts = np.zeros((threads, limit + 8), np.int64)  # the padding keeps threads off each other's cache lines
    share(lambda k: _count.native(codes[shares[k]], counts[k]), range(threads), threads)
    _begin.native(places := counts, offsets)
    words = read_only(np.empty(0, np.int64) if times is None else times.view(np.int64))
    order, dealt = np.empty(rows, np.int64), np.empty_like(words)

    def work(k: int) -> None:
        _deal.native(codes[shares[k]], shares[k].start, places[k], order, words[shares[k]], dealt)

    share(work, range(threads), threads)
    return order, offsets, None if times is None else dealt.view(times.dtype)

"""`top_k` and `most_common`, read from a tree into a run of records. Those beyond the end of a list are missing."""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, words
from twostack.live.compiled import layout as at
from twostack.live.compiled import tree
from twostack.live.compiled.driver import result_at, to_float, to_position
from twostack.live.compiled.statistics import COMMONEST, LARGEST, METHOD, STATISTIC


@jitable
def _write(h: Any, k: int, is_present: bool, key: int) -> None:
    record = result_at(h, k)
    h[record + at.MISSING] = not is_present
    h[record + at.VALUE] = as_word(to_float(key)) if h[record + at.KIND] == at.FLOAT else key


@jitable
def _largest(h: Any, values: Any, first: int, stop: int) -> None:
    for k in range(first, stop):
        index = tree.size_of(values) - 1 - (k - first)
        _write(h, k, index >= 0, tree.key_at(values, index) if index >= 0 else 0)


@jitable
def _commonest(h: Any, values: Any, first: int, stop: int) -> None:
    """A tree knows only its commonest key, so each is taken out to find the next, and then they are all put back."""
    pool = words(h[at.POOL])
    for k in range(first, stop, 2):
        key = count = 0
        if tree.size_of(values):
            key = tree.commonest(values)
            count = tree.find(values, key)[1]
            tree.pop(pool, values, key, count)
        _write(h, k, count > 0, key)
        _write(h, k + 1, count > 0, count)
    for k in range(first, stop, 2):
        key, count = h[result_at(h, k) + at.VALUE], h[result_at(h, k + 1) + at.VALUE]
        if count and not h[at.FAULT]:
            key = to_position(as_float(key)) if h[result_at(h, k) + at.KIND] == at.FLOAT else key
            h[at.FAULT] = not tree.push(pool, values, key, count)


def fill(header: int, track: int) -> int:
    """Every list among the results, from the track's bag of values."""
    h, values, k = words(header), words(track + 8 * at.BAGS), 0
    while k < h[at.RESULTS] and not h[at.FAULT]:
        reading = h[result_at(h, k) + at.READING]
        statistic, stop = words(reading)[STATISTIC] if reading else -1, k + 1
        if statistic >= LARGEST:
            stop = k + words(reading)[METHOD]
            _commonest(h, values, k, stop) if statistic == COMMONEST else _largest(h, values, k, stop)
        k = stop
    return 0

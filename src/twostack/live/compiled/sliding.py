"""Order statistics, distinct counts and sketches, read from a tree of a window's values and one of its cells."""

import math
from typing import Any

import numpy as np

from twostack.compiler.bits import lowest_bit
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, octets, words
from twostack.live.compiled import layout as at
from twostack.live.compiled import tree
from twostack.live.compiled.driver import result_at, to_float, to_position
from twostack.structures import hashing, hyperloglog
from twostack.structures.deviation import median_deviation
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK
from twostack.structures.interpolation import LOWER, blend, locate

FEW_ROWS = 2
"""Most keys may have one event or two, and a tree is many times their size."""
_FRACTIONAL, _HUGE = hashing._FRACTIONAL, 2.0**960

jitable(hashing.mix)


@jitable
def cell_of(word: int, is_float: bool, precision: int) -> int:
    """As `ApproxNUnique.key`, for a number as a plane holds it."""
    if is_float:
        x = as_float(word)
        is_whole = x == np.floor(x) and -(2.0**63) <= x < 2.0**64
        word = word ^ _FRACTIONAL if not is_whole else int(x) if x < 2.0**63 else int(x - 2.0**64)
    hashed = np.int64(hashing.mix(np.uint64(word)))
    register = hashed >> 64 - precision & (1 << precision) - 1
    return register << RANK_BITS | lowest_bit(hashed | 1 << TOP_RANK - 1) + 1  # type: ignore[arg-type,no-any-return]


@jitable
def _row(h: Any, row: int) -> tuple[bool, int]:
    """Whether it is present, and its value."""
    kind = h[at.COLUMNS + at.KIND]
    word = np.int64(octets(h[at.COLUMNS])[row] != 0) if kind == at.BOOL else words(h[at.COLUMNS])[row]
    return not octets(h[at.FLAGS])[row] and not (kind == at.FLOAT and math.isnan(as_float(word))), word  # type: ignore[return-value]


@jitable
def _key(h: Any, word: int) -> int:
    return to_position(as_float(word)) if h[at.COLUMNS + at.KIND] == at.FLOAT else word


@jitable
def _note_cell(t: Any, cells: Any, cell: int, sign: int) -> None:
    """Mend the sketch's sums for a cell that is about to enter its tree, or has just left."""
    below, above = tree.neighbours(cells, cell, -1)
    if above >> RANK_BITS != cell >> RANK_BITS:
        mask = (1 << RANK_BITS) - 1
        rank = below & mask if below >> RANK_BITS == cell >> RANK_BITS else 0
        t[at.FILLED] += sign * (rank == 0)
        t[at.WEIGHTS] += sign * (hyperloglog.weight(cell & mask) - hyperloglog.weight(rank))


@jitable
def _change(h: Any, track: int, start: int, stop: int, enters: bool) -> None:
    """Put rows in the trees, or take them out."""
    t, pool = words(track), words(h[at.POOL])
    for row in range(start, stop):
        is_present, word = _row(h, row)
        if not is_present or h[at.FAULT]:
            continue
        for which in range(0 if h[at.SORTS] else 1, 2 if h[at.PRECISION] else 1):
            held, key = words(track + 8 * (at.CELLS if which else at.VALUES)), _key(h, word)
            if which and not h[at.DIGESTS]:
                key = cell_of(word, h[at.COLUMNS + at.KIND] == at.FLOAT, h[at.PRECISION])
            if not enters:
                tree.pop(pool, held, key)
            if which:
                _note_cell(t, held, key, 1 if enters else -1)
            if enters and not tree.push(pool, held, key):
                h[at.FAULT] = True


@jitable
def _move(h: Any, track: int, start: int, end: int, late: int) -> None:
    """Move the trees' edges to these rows. A `late` row, if it is not -1, has come in between the old edges."""
    t = words(track)
    low, high = t[at.FIRST_IN], t[at.STOP_IN]
    for move in range(0 if late >= 0 else 1, 5):  # in a loop, so that the trees' code is here only once
        if move == 0:
            first, stop = late, late + 1
        elif move < 3:
            first, stop = (low, min(start, high)) if move == 1 else (max(end, low), high)
        else:
            first, stop = (start, min(low, end)) if move == 3 else (max(high, start), end)
        if first < stop:
            _change(h, track, first, stop, move == 0 or move > 2)
    t[at.FIRST_IN], t[at.STOP_IN] = start, end


@jitable
def _number_at(ordered: tuple[Any, bool, int], index: int) -> float:
    values, is_float, pivot = ordered
    key = tree.key_at(values, index)
    return to_float(key) if is_float else float(key - pivot)


@jitable
def _quantile(h: Any, values: Any, record: int, is_float: bool) -> int:
    index, fraction = locate(tree.size_of(values), as_float(h[record + at.Q]), h[record + at.METHOD])
    key, after = tree.pair_at(values, index)
    if h[record + at.KIND] == at.INT:
        return key
    x = to_float(key) if is_float else float(key)
    if fraction:
        after = tree.key_at(values, index + 1) if after == tree.HIGHEST else after
        x = blend(x, to_float(after) if is_float else float(after), fraction)
    if h[record + at.SOURCE] == at.BUCKET and abs(x) < _HUGE:  # as `ApproxQuantile._buckets`
        scaled = x * as_float(h[record + at.SPLITTER])
        x = scaled - (scaled - x)
    return as_word(x if x == x else math.nan)  # type: ignore[no-any-return]


@jitable
def _deviation(h: Any, t: Any, values: Any, is_float: bool) -> int:
    count, pivot = tree.size_of(values), 0
    if not is_float:  # integers are subtracted before they are rounded
        pivot = tree.key_at(values, count // 2)
        h[at.FAULT] |= tree.key_at(values, 0) <= -at.REACH or tree.key_at(values, count - 1) >= at.REACH
    x, t[at.GUESS] = median_deviation(_number_at, (values, is_float, pivot), count, t[at.GUESS])
    return as_word(x if x == x else math.nan)  # type: ignore[no-any-return]


@jitable
def _read(h: Any, track: int, record: int, end: int) -> tuple[bool, int]:
    """Whether there is a result, and its word."""
    t, values, source = words(track), words(track + 8 * at.VALUES), h[record + at.SOURCE]
    count, is_float = tree.size_of(values), h[at.COLUMNS + at.KIND] == at.FLOAT
    if source == at.ESTIMATE:
        registers = 1 << h[at.PRECISION]
        term = as_float(words(h[at.TERMS])[registers - t[at.FILLED]])
        return True, hyperloglog.estimate_from(registers, term, t[at.WEIGHTS])
    if source == at.DISTINCT:
        return True, values[tree.DISTINCT]
    if not count:  # as each aggregate's `of` has it
        picks = source == at.MODE or (source == at.QUANTILE and h[record + at.METHOD] >= LOWER)
        return not picks and source != at.RANK, as_word(math.nan)
    if source == at.MODE:
        key = tree.commonest(values)
        return True, as_word(to_float(key)) if is_float else key
    if source == at.RANK:
        is_present, word = _row(h, end - 1)
        less, equal, _, _ = tree.find(values, _key(h, word))
        rank = (2 * less + equal + 1) / 2
        return is_present, as_word(rank / count if h[record + at.METHOD] else rank)
    return True, _deviation(h, t, values, is_float) if source == at.MAD else _quantile(h, values, record, is_float)


def slide(header: int, track: int, start: int, end: int, fresh: int) -> int:
    """Leave the results for rows `start:end` in their records. `fresh` is where a row has just come in, or -1."""
    h, t, late = words(header), words(track), -1
    if 0 <= fresh < t[at.STOP_IN]:
        t[at.STOP_IN] += 1
        if fresh <= t[at.FIRST_IN]:
            t[at.FIRST_IN] += 1
        else:
            late = fresh
    for is_reading in (True, False):
        _move(h, track, start, end if is_reading else start, late if is_reading else -1)
        if h[at.FAULT] or not is_reading:
            break
        count = tree.size_of(words(track + 8 * (at.VALUES if h[at.SORTS] else at.CELLS)))
        has_enough = count >= h[at.LEAST] and (h[at.SKIPNA] != 0 or count == end - start)
        for k in range(h[at.RESULTS]):
            record = result_at(h, k)
            if h[record + at.SOURCE] != at.FOLDED:
                is_present, word = _read(h, track, record, end) if has_enough else (False, 0)
                h[record + at.MISSING] = not is_present
                h[record + at.VALUE] = word if is_present else as_word(math.nan) * (h[record + at.KIND] == at.FLOAT)
        if not h[at.KEYED] or end - start > FEW_ROWS:
            break
    return h[at.FAULT]  # type: ignore[no-any-return]

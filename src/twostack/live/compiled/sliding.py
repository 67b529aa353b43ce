"""Order statistics, distinct counts and sketches, read from a tree of a window's values and one of its cells."""

import math
from typing import Any

import numpy as np

from twostack.aggregates.sketches import HUGE
from twostack.compiler.bits import lowest_bit
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, octets, words
from twostack.live.compiled import layout as at
from twostack.live.compiled import tree
from twostack.live.compiled.driver import numbers_of, result_at, to_float, to_position
from twostack.structures import hashing, hyperloglog
from twostack.structures.deviation import median_deviation
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK
from twostack.structures.interpolation import LOWER, blend, locate

FEW_ROWS = 2
"""Most keys may have one event or two, and a tree is many times their size."""
_TALLY_SIZE, _TALLY_ENTRIES = 2, 4  # the words of a `bytes`

jitable(hashing.mix)


@jitable
def cell_of(word: int, is_float: bool, precision: int) -> int:
    """As `ApproxNUnique.key`, for a number as a plane holds it."""
    if is_float:
        x = as_float(word)
        is_whole = x == np.floor(x) and -(2.0**63) <= x < 2.0**64
        word = word ^ hashing.FRACTIONAL if not is_whole else int(x) if x < 2.0**63 else int(x - 2.0**64)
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
def _bucket(x: float, splitter: int) -> float:
    """As `ApproxQuantile.key`."""
    scaled = x * as_float(splitter)
    return scaled - (scaled - x) if abs(x) < HUGE else x  # type: ignore[no-any-return]


@jitable
def _holds_floats(h: Any) -> Any:
    """Whether the tree of values does."""
    return h[at.COLUMNS + at.KIND] == at.FLOAT or h[at.SPLITTER_OF_ROWS] != 0


@jitable
def _key(h: Any, word: int, is_cell: bool) -> int:
    is_float = h[at.COLUMNS + at.KIND] == at.FLOAT
    if is_cell:
        return word if h[at.DIGESTS] else cell_of(word, is_float, h[at.PRECISION])
    if h[at.SPLITTER_OF_ROWS]:
        return to_position(_bucket(as_float(word) if is_float else float(word), h[at.SPLITTER_OF_ROWS]))
    return to_position(as_float(word)) if is_float else word


@jitable
def _note_cell(t: Any, pool: Any, cells: Any, cell: int, sign: int) -> None:
    """Mend the sketch's sums for a cell that has just entered its tree, or left it."""
    below, above = tree.neighbours(pool, cells, cell, -1)
    if above >> RANK_BITS != cell >> RANK_BITS:
        mask = (1 << RANK_BITS) - 1
        rank = below & mask if below >> RANK_BITS == cell >> RANK_BITS else 0
        t[at.FILLED] += sign * (rank == 0)
        t[at.WEIGHTS] += sign * (hyperloglog.weight(cell & mask) - hyperloglog.weight(rank))


@jitable
def _count(h: Any, track: int, is_cell: bool, key: int, count: int, enters: bool) -> None:
    pool, held = words(h[at.POOL]), words(track + 8 * (at.CELLS if is_cell else at.VALUES))
    distinct = held[tree.DISTINCT]
    if not enters:
        tree.pop(pool, held, key, count)
    elif not tree.push(pool, held, key, count):
        h[at.FAULT] = True
    if is_cell and distinct != held[tree.DISTINCT]:
        _note_cell(words(track), pool, held, key, 1 if enters else -1)


@jitable
def _change(h: Any, track: int, start: int, stop: int, enters: bool) -> None:
    """Put rows in the trees, or take them out. A settled row stands for the entries of its tally."""
    for row in range(start, stop):
        is_present, word = _row(h, row)
        number = numbers_of(h)[row] if h[at.TALLIES] else 0
        for which in range(0 if h[at.SORTS] else 1, 2 if h[at.PRECISION] else 1):
            is_cell, entries, tally = which == 1, int(is_present), 0
            if number < 0:
                tally = words(h[at.TALLIES])[-number * h[at.SHARES] + h[at.CELL_SHARE if is_cell else at.BUCKET_SHARE]]
                entries = words(tally)[_TALLY_SIZE] // 16
            for k in range(entries):
                if tally:
                    x, count = as_float(words(tally)[_TALLY_ENTRIES + 2 * k]), words(tally)[_TALLY_ENTRIES + 2 * k + 1]
                    key = int(x) if is_cell else to_position(x)
                else:
                    key, count = _key(h, word, is_cell), 1
                if not h[at.FAULT]:
                    _count(h, track, is_cell, key, count, enters)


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
    if h[record + at.SOURCE] == at.BUCKET:
        x = _bucket(x, h[record + at.SPLITTER])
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
    count, is_float = tree.size_of(values), _holds_floats(h)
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
        less, equal, _, _ = tree.find(values, _key(h, word, False))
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
        if h[at.COARSE]:  # the program has counted, as a tally may let rows go
            has_enough = not h[result_at(h, 0 if h[at.RECORD] else 1) + at.MISSING]
        for k in range(h[at.RESULTS]):
            record = result_at(h, k)
            if h[record + at.SOURCE] != at.FOLDED:
                is_present, word = _read(h, track, record, end) if has_enough else (False, 0)
                h[record + at.MISSING] = not is_present
                h[record + at.VALUE] = word if is_present else as_word(math.nan) * (h[record + at.KIND] == at.FLOAT)
        if not h[at.KEYED] or count > FEW_ROWS or end - start > FEW_ROWS:
            break
    return h[at.FAULT]  # type: ignore[no-any-return]

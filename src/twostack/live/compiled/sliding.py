"""Keeping a track's two bags, one of values and one of a sketch's cells, at the rows of a window."""

import math
from typing import Any

import numpy as np

from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, call, octets, words
from twostack.live.compiled import layout as at
from twostack.live.compiled import readings, tree
from twostack.live.compiled.driver import numbers_of, result_at, to_position
from twostack.live.compiled.statistics import ESTIMATE, LARGEST, RANK, STATISTIC

TRACK_WORDS = at.BAGS + 2 * readings.BAG_WORDS
FEW_ROWS = 2
"""Most keys may have one event or two, and a tree is many times their size."""
_TALLY_SIZE, _TALLY_ENTRIES = 2, 4  # the words of a `bytes`


@jitable
def _bag(track: int, of_cells: bool) -> Any:
    return words(track + 8 * (at.BAGS + of_cells * readings.BAG_WORDS))


@jitable
def _row(h: Any, row: int) -> tuple[bool, int]:
    """Whether it is present, and its value."""
    kind = h[at.COLUMNS + at.KIND]
    word = np.int64(octets(h[at.COLUMNS])[row] != 0) if kind == at.BOOL else words(h[at.COLUMNS])[row]
    return not octets(h[at.FLAGS])[row] and not (kind == at.FLOAT and math.isnan(as_float(word))), word  # type: ignore[return-value]


@jitable
def _key(h: Any, word: int, is_cell: bool) -> int:
    is_float = h[at.COLUMNS + at.KIND] == at.FLOAT
    if is_cell:
        return word if h[at.DIGESTS] else readings.cell_of(word, is_float, h[at.PRECISION])
    if h[at.SPLITTER_OF_ROWS]:
        x = as_float(word) if is_float else float(word)
        return to_position(readings.bucket_of(x, as_float(h[at.SPLITTER_OF_ROWS])))
    return readings.key_of(word, is_float)


@jitable
def _change(h: Any, track: int, row: int, sign: int) -> None:
    """Put a row in the bags, or take it out. A settled row stands for the entries of its tally."""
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
            if not readings.change(words(h[at.POOL]), _bag(track, is_cell), key, sign * count, is_cell):
                h[at.FAULT] = True
                return


@jitable
def _move(h: Any, track: int, start: int, end: int, late: int) -> None:
    """Move the bags' edges to these rows. A `late` row, if it is not -1, has come in between the old edges."""
    t = words(track)
    low, high = t[at.FIRST_IN], t[at.STOP_IN]
    while (late >= 0 or low != start or high != end) and not h[at.FAULT]:
        if late >= 0:
            row, sign, late = late, 1, -1
        elif low == high != start:
            low = high = start
            continue
        elif low < start:
            row, sign, low = low, -1, low + 1
        elif high > end:
            row, sign, high = high - 1, -1, high - 1
        elif high < end:
            row, sign, high = high, 1, high + 1
        else:
            row, sign, low = low - 1, 1, low - 1
        _change(h, track, row, sign)
    t[at.FIRST_IN], t[at.STOP_IN] = start, end


@jitable
def _read(h: Any, track: int, reading: Any, end: int) -> tuple[int, int]:
    bag, has_newest, newest = _bag(track, reading[STATISTIC] == ESTIMATE), False, 0
    if reading[STATISTIC] == RANK and tree.size_of(bag):
        has_newest, word = _row(h, end - 1)
        newest = _key(h, word, False)
    holds_floats = h[at.COLUMNS + at.KIND] == at.FLOAT or h[at.SPLITTER_OF_ROWS] != 0
    return readings.read(reading, bag, holds_floats, has_newest, newest)


def slide(header: int, track: int, start: int, end: int, fresh: int) -> int:
    """Leave the results for rows `start:end` in their records. `fresh` is where a row has just come in, or -1."""
    h, t, late = words(header), words(track), -1
    if 0 <= fresh < t[at.STOP_IN]:
        t[at.STOP_IN] += 1
        if fresh <= t[at.FIRST_IN]:
            t[at.FIRST_IN] += 1
        else:
            late = fresh
    for is_reading in (True, False):  # a loop, so that the trees' code is here only once
        _move(h, track, start, end if is_reading else start, late if is_reading else -1)
        if h[at.FAULT] or not is_reading:
            break
        count = tree.size_of(_bag(track, not h[at.SORTS]))
        has_enough = count >= h[at.LEAST] and (h[at.SKIPNA] != 0 or count == end - start)
        if h[at.COARSE]:  # the program has counted, as a tally may let rows go
            has_enough = not h[result_at(h, 0 if h[at.RECORD] else 1) + at.MISSING]
        for k in range(h[at.RESULTS]):
            record = result_at(h, k)
            reading = words(h[record + at.READING])
            if h[record + at.READING]:
                is_read = has_enough and reading[STATISTIC] < LARGEST  # lists are filled in below
                outcome, word = _read(h, track, reading, end) if is_read else (readings.MISSING, 0)
                is_present = outcome == readings.PRESENT
                h[at.FAULT] |= outcome == readings.FAULT
                h[record + at.MISSING] = not is_present
                h[record + at.VALUE] = word if is_present else as_word(math.nan) * (h[record + at.KIND] == at.FLOAT)
        if h[at.LIST] and has_enough:
            call(h[at.LIST], (header, track))
        if not h[at.KEYED] or count > FEW_ROWS or end - start > FEW_ROWS:
            break
    return h[at.FAULT]  # type: ignore[no-any-return]

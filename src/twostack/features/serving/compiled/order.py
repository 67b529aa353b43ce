"""A step with a tree of values: order statistics, distinct counts and sketches."""

from typing import Any

from twostack import stacks
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled.tracks import row_at
from twostack.live.compiled import readings, statistics, tree
from twostack.live.compiled.driver import to_position

READER_WORDS = at.READING + statistics.READING_WORDS
_SKETCH = at.READER + at.READING
"""The first reading. A sketch shares its step only with others that have the same keys."""


@jitable
def has_cells(table: Any) -> Any:
    return table[_SKETCH + statistics.STATISTIC] == statistics.ESTIMATE


@jitable
def has_floats(table: Any) -> bool:
    """Whether the keys stand for floats."""
    return bool(table[at.IS_FLOAT] | table[_SKETCH + statistics.SPLITTER])


@jitable
def key_of(h: Any, table: Any, row: Any) -> tuple[bool, int]:
    """Whether a row has a value, and its key."""
    word, is_float = row[table[at.SOURCE]], table[at.IS_FLOAT] != 0
    is_present = as_float(word) == as_float(word) if is_float else row[table[at.SOURCE] + 1] != 0
    if has_cells(table):
        hashed = words(h[at.HASHES])[word] if table[at.IS_TEXT] else word
        return is_present, readings.cell_of(hashed, is_float, table[_SKETCH + statistics.METHOD])
    if table[_SKETCH + statistics.SPLITTER]:
        x = as_float(word) if is_float else float(word)
        return is_present, to_position(readings.bucket_of(x, as_float(table[_SKETCH + statistics.SPLITTER])))
    return is_present, readings.key_of(word, is_float)


@jitable
def reader_at(s: Any, number: int) -> tuple[Any, Any]:
    """Its words, and those of its reading."""
    address = s[at.TABLE] + 8 * (at.READER + number * READER_WORDS)
    return words(address), words(address + 8 * at.READING)


@jitable
def has_enough(table: Any, reader: Any, values: int, rows: int) -> bool:
    return values >= reader[at.LEAST] and (table[at.SKIPNA] != 0 or values == rows)


@jitable
def _slide(h: Any, s: Any, t: Any, cache: int, start: int, end: int) -> None:
    """Move the edges of the rows whose values are in the bag."""
    c, bag, table = words(cache), words(cache + 8 * at.BAG), words(s[at.TABLE])
    while c[at.LOW] != start or c[at.HIGH] != end:
        if c[at.LOW] == c[at.HIGH]:
            c[at.LOW] = c[at.HIGH] = start
            if start == end:
                break
        enters = c[at.LOW] >= start and c[at.HIGH] <= end
        if c[at.LOW] < start or (enters and c[at.LOW] > start):
            place = c[at.LOW] - enters
            c[at.LOW] += 1 - 2 * enters
        else:
            place = c[at.HIGH] - 1 + enters
            c[at.HIGH] += 2 * enters - 1
        row = row_at(t, place)
        times = (2 * enters - 1) * (1 + (row[s[at.EXTRA]] if s[at.EXTRA] else 0))
        c[at.ROWS] += times
        is_present, key = key_of(h, table, row)
        if is_present and times and not h[at.IS_EXHAUSTED]:
            h[at.IS_EXHAUSTED] = not readings.change(words(h[at.TREES]), bag, key, times, has_cells(table))


def answer(header: int, step: int, track: int, start: int, line: int, end: int) -> int:
    """As for `folds`. With no line, it only moves the bag to those rows."""
    h, s, t = words(header), words(step), words(track)
    cache, table, hand = track + 8 * s[at.CACHE], words(s[at.TABLE]), words(h[at.IN_HAND])
    _slide(h, s, t, cache, start, end)
    if h[at.IS_EXHAUSTED]:
        return at.NEEDS_MEMORY
    if line == stacks.NO_LINE:
        return at.DONE
    bag = words(cache + 8 * at.BAG)
    has_newest, newest = key_of(h, table, row_at(t, end - 1)) if start < end else (False, 0)
    for number in range(table[at.READERS]):
        reader, reading = reader_at(s, number)
        outcome, word = readings.MISSING, 0
        if has_enough(table, reader, tree.size_of(bag), words(cache)[at.ROWS]):
            outcome, word = readings.read(reading, bag, has_floats(table), has_newest, newest)
        if outcome == readings.FAULT:
            return at.NEEDS_PYTHON
        write(hand, 1, reader, outcome == readings.PRESENT, word)
    return at.DONE


@jitable
def write(hand: Any, stride: int, reader: Any, is_present: bool, word: int) -> None:
    """A result, in a hand whose words are so far apart."""
    hand[stride * reader[at.TARGET]] = word if is_present else 0 if reader[at.IS_FLAGGED] else at.NAN
    if reader[at.IS_FLAGGED]:
        hand[stride * (reader[at.TARGET] + 1)] = is_present

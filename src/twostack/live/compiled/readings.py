"""Order statistics, distinct counts and sketches, read from a *bag*: a tree of a window's keys, and a few more words.

Live windows and live sets both call these. Each gives what its aggregate's `read` gives in Python.
"""

import math
from typing import Any

import numpy as np

from twostack.aggregates.sketches import HUGE
from twostack.compiler.bits import lowest_bit
from twostack.compiler.kernel import jitable
from twostack.compiler.numba.words import as_float, as_word, words
from twostack.live.compiled import tree
from twostack.live.compiled.driver import to_float, to_position
from twostack.live.compiled.layout import REACH
from twostack.live.compiled.statistics import (
    DISTINCT,
    ESTIMATE,
    MAD,
    METHOD,
    MODE,
    RANK,
    SPLITTER,
    STATISTIC,
    TERMS,
    Q,
)
from twostack.structures import hashing, hyperloglog
from twostack.structures.deviation import median_deviation
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK
from twostack.structures.interpolation import LOWER, blend, locate

# A bag begins with its tree. The last two are the sums of a sketch's registers.
GUESS, FILLED, WEIGHTS, BAG_WORDS = range(2, 6)
# What came of a reading.
MISSING, PRESENT, FAULT = range(3)

jitable(hashing.mix)


@jitable
def cell_of(word: int, is_float: bool, precision: int) -> int:
    """As `ApproxNUnique.key`, for the bits of a number."""
    if is_float:
        x = as_float(word)
        is_whole = x == np.floor(x) and -(2.0**63) <= x < 2.0**64
        word = word ^ hashing.FRACTIONAL if not is_whole else int(x) if x < 2.0**63 else int(x - 2.0**64)
    hashed = np.int64(hashing.mix(np.uint64(word)))
    register = hashed >> 64 - precision & (1 << precision) - 1
    return register << RANK_BITS | lowest_bit(hashed | 1 << TOP_RANK - 1) + 1  # type: ignore[arg-type,no-any-return]


@jitable
def bucket_of(x: float, splitter: float) -> float:
    """As `ApproxQuantile.key`."""
    scaled = x * splitter
    return scaled - (scaled - x) if abs(x) < HUGE else x


@jitable
def change(pool: Any, bag: Any, key: int, times: int, is_cell: bool) -> bool:
    """Put a key in so many times, or take it out if that is negative. False if memory ran out."""
    distinct = bag[tree.DISTINCT]
    if times < 0:
        tree.pop(pool, bag, key, -times)
    elif not tree.push(pool, bag, key, times):
        return False
    if is_cell and bag[tree.DISTINCT] != distinct:
        register, mask = key >> RANK_BITS, (1 << RANK_BITS) - 1
        below, above = tree.neighbours(pool, bag, key, key & ~mask, key | mask)
        if above >> RANK_BITS != register:  # it is its register's highest
            sign, rank = 1 if times > 0 else -1, below & mask if below >> RANK_BITS == register else 0
            bag[FILLED] += sign * (rank == 0)
            bag[WEIGHTS] += sign * (hyperloglog.weight(key & mask) - hyperloglog.weight(rank))
    return True


@jitable
def _word(x: float) -> Any:
    return as_word(x if x == x else math.nan)


@jitable
def quantile(reading: Any, pair_at: Any, ordered: Any, count: int, is_float: bool) -> Any:
    """Of keys that are not none. `pair_at(ordered, index)` is as a tree's."""
    index, fraction = locate(count, as_float(reading[Q]), reading[METHOD])
    key, after = pair_at(ordered, index)
    if not is_float and reading[METHOD] >= LOWER and not reading[SPLITTER]:
        return key
    x = to_float(key) if is_float else float(key)
    if fraction:
        after = pair_at(ordered, index + 1)[0] if after == tree.HIGHEST else after
        x = blend(x, to_float(after) if is_float else float(after), fraction)
    return _word(bucket_of(x, as_float(reading[SPLITTER])) if reading[SPLITTER] else x)


@jitable
def rank(reading: Any, less: int, equal: int, count: int) -> Any:
    place = (2 * less + equal + 1) / 2
    return as_word(place / count if reading[METHOD] else place)


@jitable
def _number_at(ordered: tuple[Any, bool, int], index: int) -> float:
    bag, is_float, pivot = ordered
    key = tree.key_at(bag, index)
    return to_float(key) if is_float else float(key - pivot)


@jitable
def _deviation(bag: Any, count: int, is_float: bool) -> tuple[int, int]:
    pivot = 0 if is_float else tree.key_at(bag, count // 2)  # integers are subtracted before they are rounded
    if not is_float and (tree.key_at(bag, 0) <= -REACH or tree.key_at(bag, count - 1) >= REACH):
        return FAULT, 0
    x, bag[GUESS] = median_deviation(_number_at, (bag, is_float, pivot), count, bag[GUESS])
    return PRESENT, _word(x)


@jitable
def read(reading: Any, bag: Any, is_float: bool, has_newest: bool, newest: int) -> tuple[int, int]:
    """What came of it, and the result's word. `newest` is the key of the window's last row."""
    count, statistic = tree.size_of(bag), reading[STATISTIC]
    if statistic == ESTIMATE:
        registers = 1 << reading[METHOD]
        term = as_float(words(reading[TERMS])[registers - bag[FILLED]])
        return PRESENT, hyperloglog.estimate_from(registers, term, bag[WEIGHTS])
    if statistic == DISTINCT:
        return PRESENT, bag[tree.DISTINCT]
    if statistic == RANK:
        if not (count and has_newest):
            return MISSING, 0
        less, equal = tree.find(bag, newest)
        return PRESENT, rank(reading, less, equal, count)
    if not count:
        picks = statistic == MODE or (reading[METHOD] >= LOWER and not reading[SPLITTER])
        return MISSING if picks else PRESENT, _word(math.nan)
    if statistic == MODE:
        key = tree.commonest(bag)
        return PRESENT, as_word(to_float(key)) if is_float else key
    if statistic == MAD:
        return _deviation(bag, count, is_float)
    return PRESENT, quantile(reading, tree.pair_at, bag, count, is_float)


@jitable
def key_of(word: int, is_float: bool) -> int:
    """A word that sorts as the number does."""
    return to_position(as_float(word)) if is_float else word

"""What a settled row holds for one of the two sketches: how many of its rows fell in each bucket, or in each cell.

A *tally* is the bytes of an array of `ENTRY`, by rising key. The key NaN counts the rows that a premap made missing.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from twostack.aggregates.sketches import ApproxNUnique
from twostack.batch.fold import python_rows
from twostack.data.column import Array, Column, Flags, Indices, objects
from twostack.structures.hyperloglog import RANK_BITS
from twostack.structures.slider import Share

ENTRY = np.dtype([("key", float), ("count", np.int64)])


def precision_of(share: Share) -> int:
    """That of `approx_nunique`; 0 if it counts buckets."""
    return reader.precision if isinstance(reader := share.readers[0], ApproxNUnique) else 0


def count_entries(tallies: Array | None) -> int:
    return 0 if tallies is None else sum(map(len, tallies.ravel())) // ENTRY.itemsize


def opened(tallies: Array) -> tuple[Indices, Array, Indices]:
    """For each entry of some tallies: which of them it is in, its key and its count."""
    entries, sizes = np.frombuffer(b"".join(tallies), ENTRY), np.fromiter(map(len, tallies), np.int64, len(tallies))
    return np.repeat(np.arange(len(tallies)), sizes // ENTRY.itemsize), entries["key"], entries["count"]


def tallied(count: int, owners: Indices, keys: Array, counts: Indices) -> Array:
    """So many tallies, from entries in any order. Those of one owner and key are added up."""
    order = np.lexsort((keys, owners))
    owners, keys = owners[order], keys[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (owners[1:] != owners[:-1]) | ((keys[1:] != keys[:-1]) & (keys[:-1] == keys[:-1]))
    firsts = np.flatnonzero(is_first)
    entries = np.empty(len(firsts), ENTRY)
    entries["key"], entries["count"] = keys[firsts], np.add.reduceat(counts[order], firsts)
    data, cuts = entries.tobytes(), owners[firsts].searchsorted(np.arange(count + 1)) * ENTRY.itemsize
    return objects([data[a:b] for a, b in pairwise(cuts.tolist())])


def keys_of(share: Share, columns: list[Column]) -> Array:
    """Those of some rows that are present."""
    reader: Any = share.readers[0]
    if share.premaps or len(columns) > 1 or columns[0].values.dtype == object:
        return np.array(list(map(share.key, python_rows(columns))), float)
    keys: Array = reader.keys(columns[0]) if precision_of(share) else reader._buckets(columns[0].values).values
    return keys + 0.0


def outranked(groups: Indices, rows: Indices, cells: Array) -> Flags:
    """Which cells can never be the highest of their register, given a higher one in their group's same or later row."""
    is_outranked, present = np.zeros(len(cells), bool), np.flatnonzero(cells == cells)
    registers, ranks = np.divmod(cells[present].astype(np.int64), 1 << RANK_BITS)
    count = rows.max(initial=0) + 1  # there are no more groups than rows
    by_row, by_group = ((registers * count + each[present] << RANK_BITS) for each in (rows, groups))
    order = np.argsort(by_row + ranks)[::-1]  # in each register, the latest and highest first
    best = np.maximum.accumulate((ranks - by_group)[order])
    is_outranked[present[order[1:]]] = best[1:] == best[:-1]
    return is_outranked

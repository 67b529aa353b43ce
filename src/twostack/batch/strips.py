"""Cutting series into strips, one for each SIMD lane. A strip is whole blocks of the grid, so it needs no other."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from twostack.column import Indices, runs
from twostack.jit.fold import LANES

TASK_ROWS = 1 << 19
FEWEST_BLOCKS = 12  # a strip flips the block before it too, which a short one would not repay


class Task(NamedTuple):
    """Strips that read the memory `low:high`, and have the results for `first:high`."""

    strips: Indices
    """For each batch of lanes, three rows: where each strip begins, from `low`; its rows; the rows it has before it."""
    low: int
    first: int
    high: int
    begins_series: bool


def cut(offsets: Indices, length: int, stride: int, threads: int) -> list[Task]:
    """Strips of the groups at these offsets. With a `stride`, that many groups alternate in memory."""
    if len(offsets) == 2:
        return _cut_series(int(offsets[1]), length, threads, TASK_ROWS)
    return _cut(offsets, length, stride, threads, TASK_ROWS)


@lru_cache(maxsize=64)
def _cut_series(rows: int, length: int, threads: int, task_rows: int) -> list[Task]:
    return _cut(np.array([0, rows]), length, 1, threads, task_rows)


def _cut(offsets: Indices, length: int, stride: int, threads: int, task_rows: int) -> list[Task]:
    sizes = np.diff(offsets)
    blocks = -(-sizes // length)
    rounds = max(1, min(offsets[-1] // task_rows, blocks.sum() // (LANES * FEWEST_BLOCKS)) // threads)
    tasks = rounds * threads
    shares = np.minimum(blocks, -(-blocks * (LANES * tasks) // blocks.sum()))

    group = np.repeat(np.arange(len(sizes)), shares)
    nth = runs(np.zeros_like(shares), shares)
    begin, end = (np.minimum(k * blocks[group] // shares[group] * length, sizes[group]) for k in (nth, nth + 1))
    places = offsets[group] + begin
    if stride > 1:  # neighbouring lanes take neighbouring series, which share cache lines
        places = (offsets[group - group % stride] + begin * stride) + group % stride
        order = np.argsort(places, kind="stable")
        places, begin, end = places[order], begin[order], end[order]

    table = np.zeros((3, -(-len(group) // LANES) * LANES), np.int64)
    table[:, : len(group)] = places, end - begin, np.minimum(begin, length)
    table[0, len(group) :] = places[-1]
    batches = np.ascontiguousarray(table.reshape(3, -1, LANES).transpose(1, 0, 2))
    done = np.cumsum(batches[:, 1].sum(axis=1))
    ends = [*(done.searchsorted(done[-1] * (np.arange(1, tasks) - 0.25) / tasks) + 1), len(batches)]
    return [_task(batches[a:b], stride) for a, b in zip([0, *ends], ends, strict=False) if a < b]


def _task(strips: Indices, stride: int) -> Task:
    places, counts, behind = strips[:, 0], strips[:, 1], strips[:, 2]
    low, first, high = (places - behind * stride).min(), places[0, 0], (places + (counts - 1) * stride).max() + 1
    places -= low
    return Task(strips, int(low), int(first), int(high), bool(((behind == 0) & (counts > 0)).any()))

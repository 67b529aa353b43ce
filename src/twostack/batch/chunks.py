"""Feeding the input to passes a chunk at a time, on threads, and putting what they return in its place."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise
from typing import TYPE_CHECKING, cast

import numpy as np

from twostack.batch.bounds.rows import Ranges, RowWindows, Scattered, line_before
from twostack.batch.fold import CompiledFold, FaultError
from twostack.batch.plan import Plan, Rows
from twostack.batch.threads import share, threads_for
from twostack.data.column import Array, Column, Flags, Indices, runs

if TYPE_CHECKING:
    from twostack.batch.lanes import Walker

CHUNK_RESULTS = 1 << 16
CHUNK_WINDOWS = 3  # a chunk rereads its first window, so it is never shorter than this many
FEWEST_RESULTS = 256  # a chunk that faults is halved down to this, or to its window
SWEEP_ROWS_PER_THREAD = 20_000
LANE_WORK_PER_THREAD = 1_500_000  # values times the operations in a combine
TASK_VALUES = 1 << 20
COPIED_TASK_VALUES = 1 << 16  # so that the copies stay in the cache
TASK_BLOCKS = 32
HEAD_START = 15_000
"""The values that the calling thread does while another wakes. If it finished first, it would have to be woken too."""

Evaluate = Callable[[Sequence[Column], Ranges], list[Column]]


class Way(Enum):
    """How a job goes over the data."""

    LANES = auto()
    SWEEP = auto()
    PYTHON = auto()
    """A sweep that holds the GIL, and so gains nothing from threads."""


@dataclass(slots=True, eq=False)
class Job:
    """Work on some columns that fills some outputs."""

    columns: Sequence[Column]
    tags: tuple[str, ...]
    """What `evaluate` gets further columns of."""
    evaluate: Evaluate
    """From a chunk's rows and its ranges among them, its part of each output. Any thread may call it.

    It raises `FaultError`, or returns one more column of flags, for results that only Python gets right.
    """
    outputs: list[Column]
    way: Way
    faulted: list[Indices] = field(default_factory=list)
    """The places of those results."""


def _reader(plan: Plan, arranged: Rows, stride: int = 1) -> Callable[[Job], list[Column]]:
    """Some arranged rows of a job's columns, each of which is gathered once for all the jobs."""
    rows = plan.sources(arranged.start, arranged.stop) if isinstance(arranged, slice) else plan.sources_of(arranged)
    gathered = {}

    def tags(tag: str) -> Indices:
        if isinstance(arranged, slice):
            found = plan.tags(tag, arranged.start, arranged.stop)
            return found if stride == 1 else found.repeat(stride)
        return plan.tags(tag, 0, plan.windows.results)[arranged]

    def read(job: Job) -> list[Column]:
        for column in job.columns:
            if id(column) not in gathered:
                gathered[id(column)] = column.apply(lambda array: _rows_of(array, rows, stride))
        columns = [gathered[id(column)] for column in job.columns]
        return columns + [Column(tags(tag)) for tag in job.tags]

    return read


def _rows_of(array: Array, rows: Rows, stride: int) -> Array:
    if isinstance(rows, slice):
        return array[rows.start * stride : rows.stop * stride]
    if stride == 1:
        return array.take(rows, mode="wrap")  # the quickest mode, and no row is out of range
    return array.reshape(-1, stride).take(rows, axis=0).ravel()


def _spread(places: Rows, stride: int) -> Rows:
    """The places of the values in some rows."""
    if isinstance(places, slice):
        return slice(places.start * stride, places.stop * stride)
    return places if stride == 1 else (places[:, None] * stride + np.arange(stride)).ravel()


def _put(job: Job, places: Rows, found: Sequence[Column], *, is_clear: bool) -> None:
    for output, results in zip(job.outputs, found, strict=False):
        output.values[places] = results.values
        if output.missing is None:
            continue
        if not is_clear or isinstance(places, slice):
            output.missing[places] = False if results.missing is None else results.missing
        elif results.missing is not None:  # most flags stay clear
            output.missing[places[results.missing]] = True
    if len(found) > len(job.outputs) and found[-1].values.any():
        _note_faults(job, places, found[-1].values)


def _note_faults(job: Job, places: Rows, faults: Flags) -> None:
    job.faulted.append(places.start + np.flatnonzero(faults) if isinstance(places, slice) else places[faults])


def chunk_of(plan: Plan, first: int, stop: int) -> tuple[Callable[[Job], list[Column]], Ranges]:
    """What reads the rows behind results `first:stop`, and their ranges among those rows."""
    ranges = plan.windows.ranges(first, stop)
    low, high = ranges.start[0], ranges.end[-1]
    if isinstance(ranges, Scattered):
        low, high = ranges.start.min(), ranges.end.max()
    for edge in ranges if low else ():
        edge -= low
    return _reader(plan, slice(int(low), int(high))), ranges


def window_rows(ranges: Ranges) -> int:
    """The rows in the last of the windows, or in the widest if they scatter."""
    return int(
        (ranges.end - ranges.start).max() if isinstance(ranges, Scattered) else ranges.end[-1] - ranges.start[-1]
    )


def _evaluate(jobs: Sequence[Job], plan: Plan, first: int, stop: int) -> int:
    """Do results `first:stop`, and return their `window_rows`."""
    read, ranges = chunk_of(plan, first, stop)
    here, rows = plan.places(first, stop), window_rows(ranges)
    for job in jobs:
        try:
            _put(job, here, job.evaluate(read(job), ranges), is_clear=not plan.has_gaps)
        except FaultError:
            if stop - first <= max(FEWEST_RESULTS, rows):
                _note_faults(job, here, np.ones(stop - first, bool))
                continue
            for half in pairwise([first, (first + stop) // 2, stop]):
                _evaluate([job], plan, *half)
    return rows


def sweep_threads(jobs: Sequence[Job], plan: Plan, most: int | None) -> int:
    """A few results may still cover many rows."""
    rows = max(len(jobs[0].columns[0].values), plan.windows.results)
    return min(threads_for(rows, SWEEP_ROWS_PER_THREAD, most), plan.windows.results or 1)


def _keep_pages(rows: int) -> None:
    """Stop glibc from returning each chunk's scratch to the system, only to fault it in again for the next.

    It keeps free up to twice the largest block, below 32 MB, that it has seen freed. This one is never touched.
    """
    np.empty(min(48 * rows, 31 << 20), np.uint8)


def sweep_chunks(jobs: Sequence[Job], plan: Plan, threads: int) -> None:
    """Do all the jobs, finding each chunk's ranges once for all of them."""

    def advance(task: tuple[int, int, int]) -> list[tuple[int, int, int]]:
        first, end, rows = task
        size = max(CHUNK_RESULTS, CHUNK_WINDOWS * rows)
        stop = first + size if 2 * (end - first) > 3 * size else end
        _keep_pages(stop - first + rows)
        rows = _evaluate(jobs, plan, first, stop)
        return [(stop, end, rows)] if stop < end else []

    def last_window(first: int, end: int) -> int:
        return window_rows(plan.windows.ranges(end - 1, end)) if end - first > CHUNK_RESULTS else 0

    cuts = [plan.windows.results * k // threads for k in range(threads + 1)]
    share(advance, [(a, b, last_window(a, b)) for a, b in pairwise(cuts) if a < b], threads)


def suits_lanes(plan: Plan) -> bool:
    """Whether there is a window of N rows for each row."""
    return isinstance(plan.windows, RowWindows) and plan.windows.anchors is None and plan.windows.results > 0


def lane_threads(jobs: Sequence[Job], plan: Plan, most: int | None) -> int:
    """No more than there are blocks."""
    operations = sum([cast(CompiledFold, job.evaluate).effort for job in jobs])
    threads = threads_for(plan.outputs * operations * (1 if plan.order is None else 4), LANE_WORK_PER_THREAD, most)
    if threads == 1 or any(forgets(job, plan) for job in jobs):
        return threads
    return min(threads, _blocks(cast(RowWindows, plan.as_panel()[0].windows)))


def forgets(job: Job, whole: Plan) -> bool:
    """Whether it is a fold of one series, from its first row, that `strips` may take."""
    if not cast(CompiledFold, job.evaluate).program.forgets_after:
        return False
    plan, stride = whole.as_panel()
    return stride == 1 and _blocks(cast(RowWindows, plan.windows)) == 1


def _blocks(windows: RowWindows) -> int:
    return windows.results // windows.length + len(windows.offsets) - 1


def walker_for(job: Job, whole: Plan) -> "Walker":
    from twostack.batch.lanes import Walker

    plan, stride = whole.as_panel()
    assert isinstance(job.evaluate, CompiledFold) and isinstance(plan.windows, RowWindows)
    columns = [*job.columns, *[Column(plan.windows.offsets)] * len(job.tags)]
    return Walker(job.evaluate, columns, plan.windows.offsets, plan.windows.length, stride)


def lane_chunks(jobs: Sequence[Job], walkers: Sequence["Walker"], whole: Plan, threads: int) -> None:
    """Do compiled jobs on windows of N rows, each with its walker."""
    from twostack.batch.strips import in_strips

    plan, stride = whole.as_panel()
    windows = plan.windows
    assert isinstance(windows, RowWindows)
    offsets, rows, length, lead = windows.offsets, windows.results, windows.length, windows.lead
    is_unmoved, needed = isinstance(plan.places(0, 0), slice), max(rows + min(lead, 0), 0)

    def work(task: tuple[int, int]) -> None:
        """A window that ends with row i is the result of row i - lead. If that is another group's, it is redone."""
        first, high = task
        groups = slice(bisect_right(offsets, first) - 1, bisect_left(offsets, high) + 1)  # NumPy would drop the GIL
        low = max(first - length, int(offsets[groups.start]))
        own, read = offsets[groups] - low, _reader(plan, slice(low, high), stride)
        own[0], own[-1], first_wanted = 0, high - low, max(first, lead)
        places, in_place = _spread(plan.places(first_wanted - lead, high - lead), stride), is_unmoved and low >= lead
        wanted = slice((first_wanted - low) * stride, None)
        for job, walker in zip(jobs, walkers, strict=True):
            if in_place:
                out = [
                    each.apply(lambda x: _rows_of(x, slice(low - lead, high - lead), stride)) for each in job.outputs
                ]
            else:
                out = walker.fold.room((high - low) * stride)
            is_done = forgets(job, whole) and in_strips(walker.fold, read(job), out, threads)
            if not is_done and (faults := walker(read(job), out, own, first - low)) is not None:
                _note_faults(job, places, faults[wanted])
            if not in_place:
                _put(job, places, [each.apply(lambda array: array[wanted]) for each in out], is_clear=not plan.has_gaps)

    by_size = rows * stride // (TASK_VALUES if is_unmoved else COPIED_TASK_VALUES)
    tasks = max(min(by_size, _blocks(windows) * stride // TASK_BLOCKS) // threads, 1) * threads
    cuts = [rows * k // tasks + min(HEAD_START // stride, rows // tasks // 4) for k in range(1, tasks)]
    cuts += [lead + 3 * length] if lead > 0 and rows > 16 * (lead + length) else []  # the rest can then be in place
    lines = sorted({0, needed, *[min(int(line_before(offsets, cut, length, cut // tasks)), needed) for cut in cuts]})
    spans = [span for span in pairwise(lines) if span[1] > lead]
    apart = -(-len(spans) // threads)  # threads on neighbouring tasks would wait for each other to fault in pages
    share(work, [span for k in range(apart) for span in spans[k::apart]], threads)
    if lead:
        _overhanging(jobs, whole)


def _overhanging(jobs: Sequence[Job], plan: Plan) -> None:
    """Do the results whose windows end outside their group, which no lane reaches, from just the rows behind them."""
    windows = cast(RowWindows, plan.windows)
    results = windows.overhanging()
    if windows.lead < 0:  # they end before it, so one empty window stands for them all
        rows, ranges = results[:0], Ranges(*np.zeros((3, 1), np.int64))
    else:
        start, line, end = RowWindows(windows.offsets, windows.length, windows.lead, results).ranges(0, len(results))
        fresh = np.maximum(start, np.append(0, end[:-1]))  # where the rows that no earlier window has begin
        skipped = end - np.cumsum(end - fresh)
        rows, ranges = runs(fresh, end - fresh), Ranges(start - skipped, line - skipped, end - skipped)
    read, copies = _reader(plan, rows), len(results) // len(ranges.end)
    for job in jobs:
        found = [each.apply(lambda array: array.repeat(copies)) for each in job.evaluate(read(job), ranges)]
        _put(job, plan.places_of(results), found, is_clear=False)

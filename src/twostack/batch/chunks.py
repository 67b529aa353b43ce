"""Feeding the input to kernels a chunk at a time, on threads, and putting what they return in its place."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from twostack.batch.fold import FaultError, NativeSweep, kernel_arrays, kernel_outputs
from twostack.batch.lanes import run_strips
from twostack.batch.plan import Plan, Rows
from twostack.batch.results import blank
from twostack.batch.strips import Task, cut
from twostack.batch.threads import share, threads_for
from twostack.batch.windows import Ranges, RowWindows, Scattered, Windows
from twostack.column import Column

CHUNK_RESULTS = 1 << 16
CHUNK_WINDOWS = 3  # a chunk rereads its first window, so it is never shorter than this many
SWEEP_ROWS_PER_THREAD = 20_000
LANE_WORK_PER_THREAD = 2_500_000  # rows times the operations in a combine


class Job(NamedTuple):
    """Work on some columns that fills some outputs."""

    columns: Sequence[Column]
    numbered: bool
    """Whether `evaluate` gets one more column, of row numbers."""
    evaluate: Callable[[Sequence[Column], Ranges], list[Column]]
    """From a chunk's rows and its ranges among them, its part of each output. Any thread may call it."""
    outputs: list[Column]
    holds_gil: bool = False


def _arranged(job: Job, plan: Plan, rows: Rows, low: int, high: int) -> list[Column]:
    columns = [
        column.apply(lambda array: array[rows] if isinstance(rows, slice) else array.take(rows))
        for column in job.columns
    ]
    return [*columns, Column(plan.row_numbers(low, high))] if job.numbered else columns


def _put(output: Column, places: Rows, results: Column, *, is_clear: bool) -> None:
    output.values[places] = results.values
    if output.missing is None:
        return
    if not is_clear or isinstance(places, slice):
        output.missing[places] = False if results.missing is None else results.missing
    elif results.missing is not None:  # most flags stay clear
        output.missing[places[results.missing]] = True


def _evaluate(jobs: Sequence[Job], plan: Plan, windows: Windows, first: int, stop: int, places: Rows) -> int:
    """Do results `first:stop`, and return the rows in the last of their windows, or in the widest if they scatter."""
    ranges = windows.ranges(first, stop)
    low, high, window_rows = ranges.start[0], ranges.end[-1], ranges.end[-1] - ranges.start[-1]
    if isinstance(ranges, Scattered):
        low, high, window_rows = ranges.start.min(), ranges.end.max(), (ranges.end - ranges.start).max()
    low, high = int(low), int(high)
    for edge in ranges if low else ():
        edge -= low
    rows = plan.sources(low, high)
    for job in jobs:
        found = job.evaluate(_arranged(job, plan, rows, low, high), ranges)
        for output, results in zip(job.outputs, found, strict=True):
            _put(output, places, results, is_clear=windows is plan.windows and not plan.has_gaps)
    return int(window_rows)


def sweep_threads(plan: Plan, rows: int, most: int | None) -> int:
    """A few results may still cover many rows."""
    return min(threads_for(max(rows, plan.windows.results), SWEEP_ROWS_PER_THREAD, most), plan.windows.results or 1)


def _keep_pages(rows: int) -> None:
    """Stop glibc from returning each chunk's scratch to the system, only to fault it in again for the next.

    It keeps free up to twice the largest block, below 32 MB, that it has seen freed. This one is never touched.
    """
    np.empty(min(48 * rows, 31 << 20), np.uint8)


def sweep_chunks(jobs: Sequence[Job], plan: Plan, most_threads: int | None) -> None:
    """Do all the jobs, finding each chunk's ranges once for all of them."""
    results = plan.windows.results
    threads = sweep_threads(plan, len(jobs[0].columns[0].values), most_threads)

    def advance(task: tuple[int, int, int]) -> list[tuple[int, int, int]]:
        first, end, window_rows = task
        size = max(CHUNK_RESULTS, CHUNK_WINDOWS * window_rows)
        stop = first + size if 2 * (end - first) > 3 * size else end
        _keep_pages(stop - first + window_rows)
        window_rows = _evaluate(jobs, plan, plan.windows, first, stop, plan.places(first, stop))
        return [(stop, end, window_rows)] if stop < end else []

    def last_window(first: int, end: int) -> int:
        if end - first <= CHUNK_RESULTS:
            return 0
        last = plan.windows.ranges(end - 1, end)
        return int(last.end[0] - last.start[0])

    cuts = [results * k // threads for k in range(threads + 1)]
    share(advance, [(a, b, last_window(a, b)) for a, b in pairwise(cuts) if a < b], threads)


def suits_lanes(plan: Plan) -> bool:
    """Whether the windows are of N rows, and there is more than one block to share out."""
    windows = plan.windows
    if not isinstance(windows, RowWindows) or windows.anchors is not None or not windows.results:
        return False
    return windows.length < windows.results or len(windows.offsets) > 2


def lane_threads(sweep: NativeSweep, plan: Plan, most: int | None) -> int:
    return threads_for(plan.outputs * len(sweep.fold.program.combine.nodes), LANE_WORK_PER_THREAD, most)


def lane_chunks(job: Job, plan: Plan, most_threads: int | None) -> None:
    """Do a compiled job on windows of N rows."""
    windows, sweep, (output,) = plan.windows, job.evaluate, job.outputs
    assert isinstance(windows, RowWindows) and isinstance(sweep, NativeSweep)
    results, length, lead = windows.results, windows.length, windows.lead
    threads = lane_threads(sweep, plan, most_threads)
    stride = 1 if lead or job.numbered else plan.interleaving
    if stride > 1:  # each task reaches across the array, so convert it once
        job = job._replace(columns=[Column(array) for array in kernel_arrays(job.columns)])

    def work(task: Task) -> None:
        _, low, first, high, _ = task
        rows = slice(low, high) if stride > 1 else plan.sources(low, high)
        is_direct = not lead and isinstance(rows, slice)
        if is_direct:
            out = output.apply(lambda array: array[rows])
        else:
            out = blank(high - low, sweep.dtype, flagged=sweep.flagged)
        columns = kernel_arrays(_arranged(job, plan, rows, low, high))
        if not run_strips(sweep.fold, columns, task, stride, length, sweep.least, kernel_outputs(out)):
            raise FaultError
        if not is_direct:  # a window that ends at row i is the result of row i - lead
            a, b = max(first - lead, 0), min(high - lead, results)
            if a < b:
                results_here = out.apply(lambda array: array[a + lead - low : b + lead - low])
                _put(output, plan.places(a, b), results_here, is_clear=not plan.has_gaps)

    tasks = cut(windows.offsets, length, stride, threads)
    if len(tasks) == 1:
        work(tasks[0])
    else:  # threads on neighbouring tasks would wait for each other to fault in the same pages
        apart = -(-len(tasks) // threads)
        share(work, [task for k in range(apart) for task in tasks[k::apart]], threads)
    if lead:
        _overhanging(job, plan, windows)


def _overhanging(job: Job, plan: Plan, windows: RowWindows) -> None:
    """Do the results whose windows end outside their group, which no lane reaches."""
    rows = windows.overhanging()
    edges = RowWindows(windows.offsets, windows.length, windows.lead, rows)
    cuts = np.unique(rows.searchsorted(np.arange(0, windows.results + 2**20, 2**20))).tolist()
    for first, stop in pairwise(cuts):
        low = int(rows[first])
        places, chosen = plan.places(low, int(rows[stop - 1]) + 1), rows[first:stop]
        _evaluate([job], plan, edges, first, stop, chosen if isinstance(places, slice) else places[chosen - low])

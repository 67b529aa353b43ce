"""The job that does a pass, and the way that it goes over the data."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from twostack.aggregate import together
from twostack.batch import chunks
from twostack.batch.bounds.rows import Ranges, RowWindows
from twostack.batch.chunks import Job, Way
from twostack.batch.fold import CompiledFold, PythonFold
from twostack.batch.plan import Plan
from twostack.batch.slide import Slide
from twostack.compiler import policy
from twostack.data.column import Array, Column, Flags, Indices, objects
from twostack.query.lowering import Part, Pass
from twostack.query.results import blank

_MOST_KEPT = 4096
"""The groups of a walker that is kept. Its memory grows with them."""


class Worker:
    """A pass made ready for any plan, and for any columns of the types that it was lowered for."""

    __slots__ = ("_dtypes", "_flagged", "_walker", "_way", "evaluate", "fold", "parts", "reads", "tags")

    def __init__(self, each: Pass, reads: Sequence[int], is_warm: bool) -> None:
        """It `reads` the columns in these places, among the distinct ones of its query."""
        first, nullable = each.parts[0], each.parts[0].asked.nullable
        self.parts, self.reads, self.tags = each.parts, reads, first.aggregate.tags
        self._walker: tuple[Any, Any] = None, None
        self.evaluate: chunks.Evaluate
        self.fold: CompiledFold | None = None
        """Its compiled fold, if that takes any values of those types and gives the results as they are wanted."""
        if each.program and is_warm:
            self._dtypes, self._flagged = zip(*[array for part in each.parts for array in part.arrays()], strict=True)
            self.evaluate = CompiledFold(each.program, first.least, self._dtypes, self._flagged)
            self._way = Way.LANES if self.evaluate.takes(first.asked.inputs) else Way.SWEEP
            if self._way is Way.LANES and not any(type(part.shape) is tuple for part in each.parts):
                self.fold = self.evaluate
            return
        self.evaluate, self._way = interpreter(each, is_warm and not first.reason), Way.PYTHON
        self._dtypes = (object,) * len(each.parts)
        if isinstance(self.evaluate, Slide):
            self._dtypes = tuple([output.dtype for output in self.evaluate.outputs])
            self._way = Way.PYTHON if self.evaluate.holds_gil else Way.SWEEP
        self._flagged = tuple([nullable and dtype is not object for dtype in self._dtypes])

    def job(self, columns: Sequence[Column], plan: Plan) -> Job:
        arrays = zip(self._dtypes, self._flagged, strict=True)
        outputs = [blank(plan.outputs, dtype, flagged=flagged, all_missing=plan.has_gaps) for dtype, flagged in arrays]
        way = Way.SWEEP if self._way is Way.LANES and not chunks.suits_lanes(plan) else self._way
        return Job([columns[place] for place in self.reads], self.tags, self.evaluate, outputs, way)

    def walk(self, columns: Sequence[Column], out: Sequence[Column], whole: Plan, windows: Any) -> Flags | None:
        """Fold every window of N rows in lanes. The walker is kept, for a run of calls on data of one shape."""
        kept, walker = self._walker
        if kept != (shape := (windows.length, whole.outputs, windows.offsets.tobytes())):
            job = Job(columns[: len(self.reads)], self.tags, self.evaluate, [], Way.LANES)
            walker = chunks.walker_for(job, whole)
            if len(windows.offsets) < _MOST_KEPT:
                self._walker = shape, walker
        return walker(columns, out, windows.offsets, 0)  # type: ignore[no-any-return]


def at_once(workers: Sequence[Worker], columns: Sequence[Column], whole: Plan) -> dict[Part, Column] | None:
    """The results of compiled folds that are too little work to cut into chunks; None if not so, or if any faults."""
    plan, stride = whole.as_panel()
    windows, count = plan.windows, whole.outputs
    in_lanes = type(windows) is RowWindows and windows.anchors is None and not windows.lead
    is_in_place = in_lanes and plan.is_direct
    if not (is_in_place or (stride == 1 and (type(plan) is Plan or plan.is_direct))):
        return None
    if not _is_little(workers, whole, len(columns[0].values), is_in_place=is_in_place):
        return None
    ranges = None if in_lanes else windows.ranges(0, count)
    arranged = columns if plan.order is None else [column.take(plan.order) for column in columns]
    found: dict[Part, Column] = {}
    for worker in workers:
        assert worker.fold
        inputs = [arranged[place] for place in worker.reads]
        for tag in worker.tags:
            inputs.append(Column(plan.tags(tag, 0, len(inputs[0].values) // stride).repeat(stride)))
        if ranges:
            *outputs, faults = worker.fold(inputs, ranges)
            if np.count_nonzero(faults.values):
                return None
        elif worker.walk(inputs, outputs := worker.fold.room(count), whole, windows) is not None:
            return None
        if plan.targets is not None:
            outputs = [each.apply(partial(_placed, plan.targets)) for each in outputs]
        for place, part in enumerate(worker.parts):
            found[part] = outputs[place]
    return found


def _is_little(workers: Sequence[Worker], plan: Plan, rows: int, *, is_in_place: bool) -> bool:
    if not 0 < plan.outputs == plan.windows.results or workers[0].parts[0].asked.window.resolution is not None:
        return False
    operations = 0
    for worker in workers:
        if not worker.fold:
            return False
        operations += worker.fold.effort
        is_in_place = is_in_place and not worker.fold.program.forgets_after  # it may gain from strips
    if is_in_place:  # then only threads could gain from chunks
        return rows * operations < 2 * chunks.LANE_WORK_PER_THREAD
    return max(rows, plan.outputs) <= min(chunks.CHUNK_RESULTS, chunks.SWEEP_ROWS_PER_THREAD)


def _placed(targets: Indices, results: Array) -> Array:
    placed = np.empty_like(results)
    placed[targets] = results
    return placed


def interpreter(each: Pass, may_sweep: bool) -> chunks.Evaluate:
    """What evaluates a pass without its program."""
    first = each.parts[0]
    if first.aggregate.slides:
        return Slide([part.aggregate for part in each.parts], first.asked, first.kinds, may_sweep)
    if len(each.parts) == 1:
        return PythonFold(first.aggregate, first.asked.window.skipna, first.least)
    fold = PythonFold(together([part.aggregate for part in each.parts]), first.asked.window.skipna, first.least)

    def evaluate(columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        results = fold(columns, ranges)[0].values.tolist()
        return [Column(objects([result and result[at] for result in results])) for at in range(len(each.parts))]

    return evaluate


def rounds(jobs: Sequence[Job], plan: Plan, most: int | None) -> Iterator[tuple[list[Job], int]]:
    """The jobs that go over the data together, and on how many threads."""
    for way in dict.fromkeys([job.way for job in jobs]):
        chosen = [job for job in jobs if job.way is way]
        count = chunks.lane_threads if way is Way.LANES else chunks.sweep_threads
        yield chosen, 1 if way is Way.PYTHON else count(chosen, plan, most)


def do(jobs: Sequence[Job], plan: Plan, most: int | None) -> None:
    for chosen, threads in rounds(jobs, plan, most):
        if chosen[0].way is Way.LANES:
            chunks.lane_chunks(chosen, [chunks.walker_for(job, plan) for job in chosen], plan, threads)
        else:
            chunks.sweep_chunks(chosen, plan, threads)


def described(job: Job, part: Part, place: int, plan: Plan, threads: int) -> str:
    """How the job does the part that is in this place among its own."""
    fold, on = job.evaluate, f"on {threads} thread{'s' * (threads > 1)}"
    if job.way is Way.LANES and (width := chunks.walker_for(job, plan).width) > 1:
        return f"compiled, in {width} SIMD lanes, {on}"
    if isinstance(fold, CompiledFold):
        caveat = "" if fold.takes(job.columns) else "; but windows with integers beyond 64 bits run in Python"
        return f"compiled, a row at a time, {on}{caveat}"
    if isinstance(fold, Slide) and fold.is_compiled:
        caveat = fold.outputs[place].caveat
        return f"compiled, as a sliding structure, {on}" + (caveat and f"; but {caveat}")
    return f"runs in Python, because {part.reason or policy.COLD}"

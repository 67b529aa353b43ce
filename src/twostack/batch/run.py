"""Choosing the path that each aggregate takes, and running them all."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import Aggregate, Joined
from twostack.batch.chunks import SWEEP_ROWS_PER_THREAD, Job, lane_chunks, lane_threads, sweep_chunks
from twostack.batch.fold import FaultError, NativeSweep, PythonSweep
from twostack.batch.options import Options
from twostack.batch.plan import Plan
from twostack.batch.results import blank, dtype_for, from_python
from twostack.batch.slide import Slide, can_sweep
from twostack.batch.threads import threads_for
from twostack.batch.windows import RowWindows
from twostack.column import Column
from twostack.jit import kernel
from twostack.jit.fold import LANES, NativeFold, native_fold


class Request(NamedTuple):
    """An aggregate of some flat columns."""

    aggregate: Aggregate[Any, Any, Any]
    columns: Sequence[Column]
    nullable: bool = False
    """Whether its results are flagged even if the call's are not."""


class _Part:
    """A request that gives one column of results: a `join` is several."""

    __slots__ = ("aggregate", "columns", "kinds", "least", "nullable", "results", "times")
    results: Column

    def __init__(self, aggregate: Aggregate[Any, Any, Any], columns: Sequence[Column], least: float, nullable: bool):
        kinds = tuple([column.kind for column in columns])
        aggregate.check(kinds)
        self.times = None
        if aggregate.picks and kinds[0] in (datetime, timedelta):  # picking among times is picking among integers
            self.times = columns[0]
            values = self.times.values.astype(self.times.values.dtype.newbyteorder("="), copy=False)
            columns, kinds = [Column(values.view(np.int64), self.times.absent()), *columns[1:]], (int, *kinds[1:])
            nullable = True
        self.aggregate, self.columns, self.kinds, self.least, self.nullable = aggregate, columns, kinds, least, nullable

    def finished(self) -> Column:
        results = self.results
        if results.values.dtype == object:
            declared = self.aggregate.result_type(self.kinds)
            results = from_python(results.values.tolist(), declared, self.columns, self.nullable)
        if self.times is None:
            return results
        times = results.values.view(self.times.values.dtype.newbyteorder("="))
        times[results.missing] = "NaT"
        return Column(times, results.missing, self.times.zone)


def _parts(aggregate: Aggregate[Any, Any, Any], columns: Sequence[Column], least: float, nullable: bool) -> list[_Part]:
    if isinstance(aggregate, Joined):
        return [part for inner in aggregate.parts for part in _parts(inner, columns, least, nullable)]
    return [_Part(aggregate, columns, least, nullable)]


def _assembled(aggregate: Aggregate[Any, Any, Any], parts: Iterator[_Part]) -> Any:
    if isinstance(aggregate, Joined):
        return aggregate.record(*[_assembled(inner, parts) for inner in aggregate.parts])
    return next(parts).finished()


def _suits_lanes(plan: Plan) -> bool:
    """Whether the windows are of N rows, and there is more than one block to share out."""
    windows = plan.windows
    if not isinstance(windows, RowWindows) or windows.anchors is not None or not windows.results:
        return False
    return windows.length < windows.results or len(windows.offsets) > 2


def _compiled(part: _Part, plan: Plan, options: Options, *, count: bool = True) -> NativeSweep | str:
    """The part's compiled form, or why it runs in Python."""
    if not options.jit:
        return "jit=False"
    fold = native_fold(part.aggregate, part.kinds, options.skipna)
    if isinstance(fold, str):
        return fold
    dtype = dtype_for(fold.program.result, part.columns)
    if fold.program.result is not float and not part.nullable:
        fold, dtype = native_fold(part.aggregate, part.kinds, options.skipna, float), np.float64
        assert isinstance(fold, NativeFold)
    work = fold.program.digest, type(plan.windows)
    if not kernel.is_warm(work, max(plan.outputs, part.columns[0].values.size), count=count):
        return _too_few()
    return NativeSweep(fold, part.least, dtype, part.nullable)


def _job(part: _Part, plan: Plan, options: Options, compiled: NativeSweep | str) -> Job:
    if isinstance(compiled, str):
        part.results = blank(plan.outputs, object, flagged=False)
        evaluate: Any = PythonSweep(part.aggregate, options.skipna, part.least)
    else:
        has_gaps = plan.windows.results < plan.outputs
        part.results = blank(plan.outputs, compiled.dtype, flagged=compiled.flagged, all_missing=has_gaps)
        evaluate = compiled
    return Job(part.columns, part.aggregate.numbered, evaluate, [part.results])


def _why_python(part: _Part, plan: Plan, options: Options, *, count: bool = True) -> str | None:
    """Why a part that slides runs in Python, if it does."""
    if not options.jit:
        return "jit=False"
    if not all(map(can_sweep, part.columns)):
        return "the values are Python objects"
    rows = max(plan.outputs, part.columns[0].values.size)
    return None if kernel.is_warm((type(part.aggregate).__name__, part.kinds), rows, count=count) else _too_few()


def _too_few() -> str:
    return f"it has had under {kernel.WARM_UP_ROWS:,} rows so far, too few to repay compiling it"


def _slide_jobs(parts: Sequence[_Part], plan: Plan, options: Options) -> Iterator[Job]:
    """One job for all the parts that slide over the same columns."""
    alike: dict[object, list[_Part]] = {}
    for part in parts:
        sources = [(id(column.values), id(column.missing)) for column in part.columns]
        alike.setdefault((part.least, part.nullable, *sources), []).append(part)
    for group in alike.values():
        first, compiled = group[0], {_why_python(part, plan, options) for part in group} == {None}
        own = replace(options, jit=compiled, nullable=first.nullable)
        slide = Slide([part.aggregate for part in group], first.columns, first.kinds, first.least, own)
        for part, dtype in zip(group, slide.dtypes, strict=True):
            flagged = part.nullable and dtype is not object
            part.results = blank(plan.outputs, dtype, flagged=flagged, all_missing=plan.windows.results < plan.outputs)
        yield Job(first.columns, slide.numbered, slide, [part.results for part in group])


def _compute(parts: Sequence[_Part], plan: Plan, options: Options) -> None:
    jobs = [_job(part, plan, options, _compiled(part, plan, options)) for part in parts if not part.aggregate.slides]
    if len(jobs) < len(parts):
        jobs += _slide_jobs([part for part in parts if part.aggregate.slides], plan, options)
    swept, in_lanes = [], _suits_lanes(plan)
    for job in jobs:
        if in_lanes and isinstance(job.evaluate, NativeSweep):
            lane_chunks(job, plan, options.threads)
        else:
            swept.append(job)
    if swept:
        holds_gil = any(isinstance(job.evaluate, PythonSweep) or getattr(job.evaluate, "holds_gil", 0) for job in swept)
        sweep_chunks(swept, plan, 1 if holds_gil else options.threads)


def _compute_or_redo(parts: Sequence[_Part], plan: Plan, options: Options) -> None:
    """After a fault, find the parts that cause it, and do those in Python."""
    try:
        return _compute(parts, plan, options)
    except FaultError:
        pass
    if len(parts) == 1:
        return _compute(parts, plan, replace(options, jit=False))
    for part in parts:
        _compute_or_redo([part], plan, options)
    return None


def _all_parts(requests: Sequence[Request], options: Options) -> list[_Part]:
    parts = []
    for aggregate, columns, nullable in requests:
        parts += _parts(aggregate, columns, options.least(aggregate.needs_values), nullable or options.nullable)
    return parts


def run(plan: Plan, requests: Sequence[Request], options: Options) -> list[Any]:
    """A `Column` of results for each request, or for a `join` a named tuple of them."""
    parts = _all_parts(requests, options)
    _compute_or_redo(parts, plan, options)
    each = iter(parts)
    return [_assembled(aggregate, each) for aggregate, _, _ in requests]


def explain(plan: Plan, requests: Sequence[Request], options: Options) -> str:
    """A line for each aggregate: the path that `run` would take now, and why."""
    lines = []
    for part in _all_parts(requests, options):
        compiled = (_why_python if part.aggregate.slides else _compiled)(part, plan, options, count=False)
        if isinstance(compiled, str):
            path = f"runs in Python, because {compiled}"
        elif compiled is None:
            threads = threads_for(plan.windows.results, SWEEP_ROWS_PER_THREAD, options.threads)
            path = f"compiled, as a sliding structure, on {threads} thread{'s' * (threads > 1)}"
        elif _suits_lanes(plan):
            threads = lane_threads(compiled, plan, options.threads)
            path = f"compiled, in {LANES} SIMD lanes, on {threads} thread{'s' * (threads > 1)}"
        else:
            threads = threads_for(plan.windows.results, SWEEP_ROWS_PER_THREAD, options.threads)
            path = f"compiled, as a scalar kernel, on {threads} thread{'s' * (threads > 1)}"
            path += ", because the windows are not many blocks of N rows"
        lines.append(f"{part.aggregate!r}: {path}")
    return "\n".join(lines)

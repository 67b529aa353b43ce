"""Choosing the path that each part takes: in Python, compiled, or as a sliding structure."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twostack.batch.chunks import Job, lane_threads, suits_lanes, sweep_threads
from twostack.batch.fold import NativeSweep, PythonSweep
from twostack.batch.options import Options
from twostack.batch.parts import Part
from twostack.batch.plan import Plan
from twostack.batch.results import blank, dtype_for
from twostack.batch.slide import Slide, can_sweep
from twostack.column import Column
from twostack.jit import kernel
from twostack.jit.fold import LANES, NativeFold, native_fold


def make_jobs(parts: Sequence[Part], plan: Plan, options: Options) -> Iterator[Job]:
    """A job for each part that folds, and one for all the parts that slide over the same columns."""
    sliding: dict[object, list[Part]] = {}
    for part in parts:
        if part.aggregate.slides:
            sources = [(id(column.values), id(column.missing)) for column in part.columns]
            sliding.setdefault((part.least, part.nullable, *sources), []).append(part)
        else:
            yield _fold_job(part, plan, options)
    for group in sliding.values():
        yield _slide_job(group, plan, options)


def _fold_job(part: Part, plan: Plan, options: Options) -> Job:
    numbered, compiled = part.aggregate.numbered, _compiled(part, plan, options, count=True)
    if isinstance(compiled, NativeSweep):
        return Job(part.columns, numbered, compiled, [_room(part, plan, compiled.dtype)])
    in_python = PythonSweep(part.aggregate, options.skipna, part.least)
    return Job(part.columns, numbered, in_python, [_room(part, plan, object)], holds_gil=True)


def _slide_job(parts: Sequence[Part], plan: Plan, options: Options) -> Job:
    first, reasons = parts[0], [_why_not_swept(part, plan, options, count=True) for part in parts]
    own = replace(options, jit=not any(reasons), nullable=first.nullable)
    slide = Slide([part.aggregate for part in parts], first.columns, first.kinds, first.least, own)
    outputs = [_room(part, plan, dtype) for part, dtype in zip(parts, slide.dtypes, strict=True)]
    return Job(first.columns, slide.numbered, slide, outputs, slide.holds_gil)


def _room(part: Part, plan: Plan, dtype: Any) -> Column:
    part.results = blank(plan.outputs, dtype, flagged=part.nullable and dtype is not object, all_missing=plan.has_gaps)
    return part.results


def _compiled(part: Part, plan: Plan, options: Options, *, count: bool) -> NativeSweep | str:
    """The compiled form of a part that folds, or why it runs in Python."""
    fold = native_fold(part.aggregate, part.kinds, options.skipna) if options.jit else "jit=False"
    if isinstance(fold, str):
        return fold
    dtype = dtype_for(fold.program.result, part.columns)
    if fold.program.result is not float and not part.nullable:
        fold, dtype = native_fold(part.aggregate, part.kinds, options.skipna, float), np.float64
        assert isinstance(fold, NativeFold)
    too_few = _why_cold((fold.program.digest, type(plan.windows)), part, plan, count)
    return too_few or NativeSweep(fold, part.least, dtype, part.nullable)


def _why_not_swept(part: Part, plan: Plan, options: Options, *, count: bool) -> str:
    """Why a part that slides runs in Python; empty if it does not."""
    if not options.jit:
        return "jit=False"
    if not all(map(can_sweep, part.columns)):
        return "the values are Python objects"
    return _why_cold((type(part.aggregate).__name__, part.kinds), part, plan, count)


def _why_cold(work: tuple[Any, ...], part: Part, plan: Plan, count: bool) -> str:
    if kernel.is_warm(work, max(plan.outputs, part.columns[0].values.size), count=count):
        return ""
    return f"it has had under {kernel.WARM_UP_ROWS:,} rows so far, too few to repay compiling it"


def describe(part: Part, plan: Plan, options: Options) -> str:
    """The path that the part would take now, and why."""
    choice = (_why_not_swept if part.aggregate.slides else _compiled)(part, plan, options, count=False)
    threads = sweep_threads(plan, len(part.columns[0].values), options.threads)
    if isinstance(choice, str):
        if choice:
            return f"runs in Python, because {choice}"
        path = "as a sliding structure"
    elif suits_lanes(plan):
        path, threads = f"in {LANES} SIMD lanes", lane_threads(choice, plan, options.threads)
    else:
        path = "as a scalar kernel (lanes need many blocks of N rows)"
    return f"compiled, {path}, on {threads} thread{'s' * (threads > 1)}"

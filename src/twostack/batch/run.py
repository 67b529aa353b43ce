"""The way in: running a query over one plan."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from twostack.aggregate import together
from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.batch import chunks
from twostack.batch.bounds.rows import Ranges, RowWindows
from twostack.batch.chunks import Job
from twostack.batch.fold import CompiledFold, FaultError, PythonFold
from twostack.batch.plan import Plan
from twostack.batch.slide import Slide, why_not_swept
from twostack.compiler import policy
from twostack.data.column import Column, objects
from twostack.errors import InvalidTypeError
from twostack.query.graph import Aggregation
from twostack.query.lowering import Part, Pass, passes, typed
from twostack.query.options import Options
from twostack.query.results import as_items, assembled, blank, dtype_for, from_python
from twostack.window import Expanding


def run(plan: Plan, query: Sequence[Aggregation]) -> list[Column]:
    """The results of each field of some aggregations of flat columns."""
    parts, rows = _parts(query), _rows(plan, query)
    if not policy.is_warm() and not all(part.reason for part in parts):
        policy.count(rows)
    work = [(each, _job(each, plan, policy.is_warm())) for each in passes(parts)]
    _do([job for _, job in work], plan, rows, query[0].window.threads)
    found = {part: results for each, job in work for part, results in _finished(each, job, plan)}
    return [found[part] for part in parts]


def run_one(plan: Plan, asked: Aggregation) -> Column:
    """`run` for a built-in on one column. Lowering can take far longer than the work, so that of a series is kept."""
    aggregate, (column,), window, nullable = asked
    windows, rows = plan.windows, len(column.values)
    if type(windows) is RowWindows and len(windows.offsets) == 2 and windows.anchors is plan.order is None:
        settings = column.values.dtype, nullable, window.skipna, asked.least, rows, windows.length
        is_usual = rows and column.missing is None and window.jit and policy.is_warm()
        if is_usual and (walker := _kept_walker(aggregate, *settings)):
            job = Job([column], (), walker.fold, walker.fold.room(rows))
            if (threads := chunks.lane_threads([walker.fold], plan, window.threads)) > 1 or windows.lead:
                chunks.lane_chunks([job], [walker], plan, threads)
                has_faults = bool(job.faulted)
            else:
                has_faults = walker([column], job.outputs, windows.offsets, 0) is not None
            if not has_faults:
                return job.outputs[0]
    return run(plan, [asked])[0]


@lru_cache(maxsize=32)
def _kept_walker(
    aggregate: AnyAggregate, dtype: Any, nullable: bool, skipna: bool, least: float, rows: int, length: int
) -> Any:
    """None unless it is a fold of ours, which reads no globals, with one number for a result."""
    if type(aggregate) not in BUILTINS.values() or aggregate.tags or dtype.kind not in "fib":
        return None
    window, plan = Options(Expanding(), int(least), skipna=skipna), Plan(RowWindows(np.array([0, rows]), length), 0)
    part = _typed(Aggregation(aggregate, [Column(np.empty(0, dtype))], window, nullable))
    is_simple = part.program and type(part.shape) is not tuple
    return chunks.walker_for(_job(Pass([part], part.program), plan, True), plan) if is_simple else None


def explain(plan: Plan, query: Sequence[Aggregation]) -> list[str]:
    """For each field, the path that `run` would take now, and why."""
    parts, rows = _parts(query), _rows(plan, query)
    work = [(each, _job(each, plan, policy.is_warm(rows))) for each in passes(parts)]
    paths = {}
    for way, jobs, threads in _rounds([job for _, job in work], plan, rows, query[0].window.threads):
        for each, job in work:
            for place, part in enumerate(each.parts) if job in jobs else ():
                shared = ", ".join(repr(other.aggregate) for other in each.parts if other is not part)
                paths[part] = _path(part, place, job, way, plan, threads) + (shared and f" (in one pass with {shared})")
    return [f"{part.aggregate!r}: {paths[part]}" for part in parts]


def _path(part: Part, place: int, job: Job, way: str, plan: Plan, threads: int) -> str:
    fold, on = job.evaluate, f"on {threads} thread{'s' * (threads > 1)}"
    if way == "lanes":
        width = chunks.walker_for(job, plan).width
        return f"compiled, in {width} SIMD lanes, {on}" if width > 1 else f"compiled, a row at a time, {on}"
    if isinstance(fold, CompiledFold):
        return f"compiled, a row at a time, {on}"
    if isinstance(fold, Slide) and fold.is_compiled:
        caveat = fold.outputs[place].caveat
        return f"compiled, as a sliding structure, {on}" + (f"; but {caveat}" if caveat else "")
    return f"runs in Python, because {part.reason or policy.COLD}"


def _rows(plan: Plan, query: Sequence[Aggregation]) -> int:
    return max(plan.outputs, int(query[0].inputs[0].values.size))


def _parts(query: Sequence[Aggregation]) -> list[Part]:
    return [_typed(field) for aggregation in query for field in aggregation.fields()]


def _typed(field: Aggregation) -> Part:
    """Columns with no value at all are of whichever kind the aggregate takes."""
    aggregate, columns = field.aggregate, field.inputs
    kinds = tuple([column.kind for column in columns])
    try:
        aggregate.check(kinds)
    except InvalidTypeError:
        gaps = [column.absent() for column in columns]
        if len(columns[0].values) and not all(flags is not None and flags.all() for flags in gaps):
            raise
        aggregate.check(kinds := (aggregate.takes or (str,))[:1] * len(columns))
        field = field._replace(inputs=[Column(np.zeros(len(columns[0].values), kinds[0]), flags) for flags in gaps])
    part = typed(field, kinds)
    part.reason = part.reason or (why_not_swept(field.inputs) if aggregate.slides else "")
    return part


def _job(each: Pass, plan: Plan, is_warm: bool) -> Job:
    first = each.parts[0]
    _, columns, _, nullable = first.asked
    if each.program and is_warm:
        # The items of a tuple become Python's own values, which may be None.
        in_tuple = [type(part.shape) is tuple for part in each.parts for _ in part.program.results]  # type: ignore[union-attr]
        dtypes = [
            kind if item else dtype_for(kind, columns)
            for kind, item in zip(each.program.results, in_tuple, strict=True)
        ]
        fold = CompiledFold(each.program, first.least, dtypes, [nullable or item for item in in_tuple])
        return Job(columns, first.aggregate.tags, fold, fold.room(plan.outputs, all_missing=plan.has_gaps))
    evaluate = _interpreter(each, is_warm and not first.reason)
    dtypes = [each.dtype for each in evaluate.outputs] if isinstance(evaluate, Slide) else [object] * len(each.parts)
    outputs = [blank(plan.outputs, x, flagged=nullable and x is not object, all_missing=plan.has_gaps) for x in dtypes]
    return Job(columns, first.aggregate.tags, evaluate, outputs)


def _interpreter(each: Pass, may_sweep: bool) -> chunks.Evaluate:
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


def _rounds(jobs: Sequence[Job], plan: Plan, rows: int, most: int | None) -> Iterator[tuple[str, list[Job], int]]:
    """The jobs that go over the data together, each way that they can, and on how many threads."""
    ways: dict[str, list[Job]] = {}
    for job in jobs:
        if isinstance(job.evaluate, CompiledFold):
            ways.setdefault("lanes" if chunks.suits_lanes(plan) else "sweep", []).append(job)
        else:
            ways.setdefault("python" if getattr(job.evaluate, "holds_gil", True) else "sweep", []).append(job)
    for way, chosen in ways.items():
        if way == "lanes":
            yield way, chosen, chunks.lane_threads([job.evaluate for job in chosen], plan, most)  # type: ignore[misc]
        else:
            yield way, chosen, chunks.sweep_threads(plan, rows, most) if way == "sweep" else 1


def _do(jobs: Sequence[Job], plan: Plan, rows: int, most: int | None) -> None:
    for way, chosen, threads in _rounds(jobs, plan, rows, most):
        if way == "lanes":
            with suppress(FaultError):  # a column holds what no machine number can, and a sweep finds where
                chunks.lane_chunks(chosen, [chunks.walker_for(job, plan) for job in chosen], plan, threads)
                continue
        chunks.sweep_chunks(chosen, plan, threads)


def _finished(each: Pass, job: Job, plan: Plan) -> Iterator[tuple[Part, Column]]:
    """Each part's results, with those that faulted done again."""
    outputs, is_compiled = iter(job.outputs), isinstance(job.evaluate, CompiledFold)
    for part in each.parts:
        if is_compiled and type(part.shape) is tuple:
            results = Column(objects(assembled(part.shape, map(as_items, outputs))))
            if not (job.faulted or (missing := np.equal(results.values, None)).all()):  # type: ignore[call-overload]
                yield part, Column(results.values, missing)
                continue
        else:
            results = next(outputs)
        if job.faulted and part.kinds == (int,) and (roomier := part.aggregate.roomier):
            (results,) = run(plan, [part.asked._replace(aggregate=roomier)])
        elif job.faulted:
            results = _mended(part, results, job, plan)
        yield part, _from_python(part, results) if results.values.dtype == object else results


def _from_python(part: Part, results: Column) -> Column:
    return from_python(results.values.tolist(), part.declared, part.asked.inputs, part.asked.nullable, part.shape)


def _mended(part: Part, results: Column, job: Job, plan: Plan) -> Column:
    """Python does each stretch of results that faulted. Stretches under a window apart share rows, and become one."""
    faults = np.zeros(plan.outputs, bool)
    faults[np.concatenate(job.faulted)] = True
    numbers = np.flatnonzero(faults[plan.places(0, plan.windows.results)])
    apart = max(chunks.window_rows(plan.windows.ranges(k, k + 1)) for k in numbers[[0, -1]].tolist())
    redo = replace(job, evaluate=_interpreter(Pass([part], None), False))
    for stretch in np.split(numbers, np.flatnonzero(np.diff(numbers) > max(apart, 64)) + 1):
        for first in range(stretch[0], stop := int(stretch[-1]) + 1, size := max(chunks.CHUNK_RESULTS, 3 * apart)):
            read, ranges = chunks.chunk_of(plan, plan.windows, first, last := min(first + size, stop))
            (patch,) = redo.evaluate(read(redo), ranges)
            if (
                results.values.dtype != object
                and (narrow := _from_python(part, patch)).values.dtype == results.values.dtype
            ):
                patch = narrow
            elif results.values.dtype != object:  # such as unsigned results from 2**63 up
                results = Column(objects(as_items(results)))
            results.values[places := plan.places(first, last)] = patch.values
            if results.missing is not None:
                results.missing[places] = patch.missing
    return results

"""The way in: running a query over one plan."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.aggregates.adapting import adapted
from twostack.batch import chunks
from twostack.batch.bounds.rows import RowWindows
from twostack.batch.chunks import Job, Way
from twostack.batch.fold import CompiledFold
from twostack.batch.jobs import described, do, job_for, rounds
from twostack.batch.mending import mended
from twostack.batch.plan import Plan
from twostack.batch.slide import why_not_swept
from twostack.compiler import policy
from twostack.data.column import Column, objects
from twostack.errors import InvalidTypeError, TwostackError
from twostack.query.graph import Aggregation
from twostack.query.lowering import Part, Pass, passes, typed
from twostack.query.options import Options
from twostack.query.results import as_items, assembled
from twostack.window import Expanding


def run(plan: Plan, query: Sequence[Aggregation]) -> list[Column]:
    """The results of each field of some aggregations of flat columns."""
    parts, rows = _parts(query), _rows(plan, query)
    if not policy.is_warm() and not all(part.reason for part in parts):
        policy.count(rows)
    work = [(each, job_for(each, plan, policy.is_warm())) for each in passes(parts)]
    try:
        do([job for _, job in work], plan, query[0].window.threads)
    except (TypeError, ValueError) as error:
        if isinstance(error, TwostackError) or not all(_is_ours(each.aggregate) for each in query):
            raise
        raise InvalidTypeError(f"the values cannot be compared ({error}): convert them to one type") from error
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
            job = Job([column], (), walker.fold, walker.fold.room(rows), Way.LANES)
            if (threads := chunks.lane_threads([job], plan, window.threads)) > 1 or windows.lead:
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
    return chunks.walker_for(job_for(Pass([part], part.program), plan, True), plan) if is_simple else None


def explain(plan: Plan, query: Sequence[Aggregation]) -> list[str]:
    """For each field, the path that `run` would take now, and why."""
    parts, is_warm, paths = _parts(query), policy.would_be_warm(_rows(plan, query)), {}
    work = {job_for(each, plan, is_warm): each.parts for each in passes(parts)}
    for jobs, threads in rounds(list(work), plan, query[0].window.threads):
        for job in jobs:
            for place, part in enumerate(work[job]):
                shared = ", ".join(repr(other.aggregate) for other in work[job] if other is not part)
                paths[part] = described(job, part, place, plan, threads) + (shared and f" (in one pass with {shared})")
    return [f"{part.aggregate!r}: {paths[part]}" for part in parts]


def _is_ours(aggregate: AnyAggregate) -> bool:
    """Whether it is sure to run none of a user's code."""
    return type(aggregate.field_of or aggregate).__module__.startswith("twostack.aggregates.")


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
    part = typed(field._replace(aggregate=adapted(aggregate, kinds)), kinds)
    part.reason = part.reason or (why_not_swept(field.inputs) if aggregate.slides else "")
    return part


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
            results = mended(part, results, job, plan)
        yield part, part.from_python(results) if results.values.dtype == object else results

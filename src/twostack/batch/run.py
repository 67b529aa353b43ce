"""The way in: running a query over one plan."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from twostack.aggregates.adapting import adapted
from twostack.aggregates.registry import blame_values, is_built_in
from twostack.batch.chunks import Job
from twostack.batch.fold import CompiledFold
from twostack.batch.jobs import Worker, at_once, described, do, rounds
from twostack.batch.mending import mended
from twostack.batch.plan import Plan
from twostack.batch.slide import why_not_swept
from twostack.compiler import policy
from twostack.data.column import Column, objects
from twostack.errors import InvalidTypeError
from twostack.query.graph import Aggregation
from twostack.query.lowering import Part, passes, typed
from twostack.query.options import Options
from twostack.query.results import as_items, assembled
from twostack.window import Expanding

_Lowered = tuple[list[Part], list[Worker]]


def run(plan: Plan, query: Sequence[Aggregation]) -> list[Column]:
    """The results of each field of some aggregations of flat columns."""
    (parts, workers), columns = _recalled(query) or _afresh(plan, query)
    found = at_once(workers, columns, plan) or _in_chunks(workers, columns, plan)
    return [found[part] for part in parts]


def _in_chunks(workers: Sequence[Worker], columns: Sequence[Column], plan: Plan) -> dict[Part, Column]:
    work = {worker.job(columns, plan): worker.parts for worker in workers}
    try:
        do(list(work), plan, workers[0].parts[0].asked.window.threads)
        return {part: results for job, parts in work.items() for part, results in _finished(parts, job, plan)}
    except Exception as error:
        blame_values(error, [part.aggregate for parts in work.values() for part in parts])
        raise


def explain(plan: Plan, query: Sequence[Aggregation]) -> list[str]:
    """For each field, the path that `run` would take now, and why."""
    (parts, workers), columns = _lowered(_parts(query), policy.would_be_warm(_rows(plan, query)))
    work, paths = {worker.job(columns, plan): worker.parts for worker in workers}, {}
    for jobs, threads in rounds(list(work), plan, query[0].window.threads):
        for job in jobs:
            for place, part in enumerate(work[job]):
                shared = ", ".join(repr(other.aggregate) for other in work[job] if other is not part)
                paths[part] = described(job, part, place, plan, threads) + (shared and f" (in one pass with {shared})")
    return [f"{part.aggregate!r}: {paths[part]}" for part in parts]


def _afresh(plan: Plan, query: Sequence[Aggregation]) -> tuple[_Lowered, list[Column]]:
    parts = _parts(query)
    if not policy.is_warm() and not all(part.reason for part in parts):
        policy.count(_rows(plan, query))
    return _lowered(parts, policy.is_warm())


def _lowered(parts: list[Part], is_warm: bool) -> tuple[_Lowered, list[Column]]:
    """With the distinct columns that they read."""
    columns = {id(column): column for part in parts for column in part.asked.inputs}
    places = {key: place for place, key in enumerate(columns)}
    workers = [Worker(each, [places[id(x)] for x in each.parts[0].asked.inputs], is_warm) for each in passes(parts)]
    return (parts, workers), list(columns.values())


def _recalled(query: Sequence[Aggregation]) -> tuple[_Lowered, list[Column]] | None:
    """Lowering can take far longer than the work. For built-ins on numbers it depends only on types, so it is kept."""
    places: dict[int, int] = {}
    columns: list[Column] = []
    types, asked = [], []
    for aggregate, inputs, window, nullable in query:
        if not (window.jit and window.resolution is None and is_built_in(aggregate)):
            return None
        key = [aggregate, window.least(aggregate.needs_values), window.skipna, window.threads, nullable]
        for column in inputs:
            if id(column) not in places:
                places[id(column)] = len(columns)
                columns.append(column)
                types.append((column.values.dtype, column.missing is not None))
            key.append(places[id(column)])
        asked.append(tuple(key))
    lowered = _for_types(tuple(asked), *types) if policy.is_warm() else None
    return lowered and (lowered, columns)


@lru_cache(maxsize=128)
def _for_types(asked: tuple[Any, ...], *types: tuple[Any, bool]) -> _Lowered | None:
    """The query lowered for a sample of each column; None if their values may matter too."""
    if not all(dtype.kind in "fib" or (dtype.kind == "u" and dtype.itemsize < 8) for dtype, _ in types):
        return None
    samples = [Column(np.zeros(1, dtype), np.zeros(1, bool) if is_flagged else None) for dtype, is_flagged in types]
    window = cache(lambda least, skipna, threads: Options(Expanding(), int(least), skipna=skipna, threads=threads))
    query = [
        Aggregation(aggregate, [samples[place] for place in places], window(least, skipna, threads), nullable)
        for aggregate, least, skipna, threads, nullable, *places in asked
    ]
    try:
        return _lowered(_parts(query), is_warm=True)[0]
    except InvalidTypeError:  # a column with no value would still be taken
        return None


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


def _finished(parts: Sequence[Part], job: Job, plan: Plan) -> Iterator[tuple[Part, Column]]:
    """Each part's results, with those that faulted done again."""
    outputs, is_compiled = iter(job.outputs), isinstance(job.evaluate, CompiledFold)
    for part in parts:
        if is_compiled and type(part.shape) is tuple:
            results = Column(objects(assembled(part.shape, map(as_items, outputs))))
            if not (job.faulted or (missing := np.equal(results.values, None)).all()):  # type: ignore[call-overload]
                yield part, Column(results.values, missing)
                continue
        else:
            results = next(outputs)
        if job.faulted and part.kinds == (int,) and (roomier := part.aggregate.roomier):
            (results,) = run(plan, [part.asked._replace(aggregate=roomier, inputs=job.columns)])
        elif job.faulted:
            results = mended(part, results, job, plan)
        if results.values.dtype.kind != "O":
            yield part, results
        elif part.aggregate.lists_values:  # tuples, whose type need not be found out
            yield part, Column(results.values, np.equal(results.values, None))  # type: ignore[call-overload]
        else:
            yield part, part.from_python(results)

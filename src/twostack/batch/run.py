"""The way in: running some aggregates over one plan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from twostack.batch.chunks import lane_chunks, suits_lanes, sweep_chunks
from twostack.batch.fold import FaultError, NativeSweep
from twostack.batch.jobs import describe, make_jobs
from twostack.batch.options import Options
from twostack.batch.parts import Part, Request, assembled, split
from twostack.batch.plan import Plan
from twostack.batch.repeat import remember, repeat

__all__ = ["Request", "explain", "run"]


def run(plan: Plan, requests: Sequence[Request], options: Options) -> list[Any]:
    """A `Column` of results for each request, or for a `join` a named tuple of them."""
    if plan.repeats and len(requests) == 1 and (results := repeat(plan, requests[0], options)):
        return [results]
    parts = split(requests, options)
    _compute_or_redo(parts, plan, options)
    each = iter(parts)
    return [assembled(request.aggregate, each) for request in requests]


def explain(plan: Plan, requests: Sequence[Request], options: Options) -> str:
    """A line for each aggregate: the path that `run` would take now, and why."""
    return "\n".join(f"{part.aggregate!r}: {describe(part, plan, options)}" for part in split(requests, options))


def _compute(parts: Sequence[Part], plan: Plan, options: Options) -> None:
    swept = []
    for job in make_jobs(parts, plan, options):
        if isinstance(job.evaluate, NativeSweep) and suits_lanes(plan):
            lane_chunks(job, plan, options.threads)
            if len(parts) == 1:
                remember(plan, parts[0], options, job.evaluate)
        else:
            swept.append(job)
    if swept:
        sweep_chunks(swept, plan, 1 if any(job.holds_gil for job in swept) else options.threads)


def _compute_or_redo(parts: Sequence[Part], plan: Plan, options: Options) -> None:
    """After a fault, find the parts that cause it, and do those in Python."""
    with suppress(FaultError):
        _compute(parts, plan, options)
        return
    if len(parts) > 1:
        for part in parts:
            _compute_or_redo([part], plan, options)
        return
    part, aggregate = parts[0], parts[0].aggregate
    if part.kinds == (int,) and (roomier := aggregate.roomier):
        part.aggregate = roomier
        with suppress(FaultError):
            _compute(parts, plan, options)
            return
        part.aggregate = aggregate
    _compute(parts, plan, replace(options, jit=False))

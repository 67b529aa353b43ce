"""Redoing in Python the results that faulted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from twostack.batch.chunks import CHUNK_RESULTS, Job, chunk_of
from twostack.batch.jobs import interpreter
from twostack.batch.plan import Plan
from twostack.data.column import Column, objects
from twostack.query.lowering import Part, Pass
from twostack.query.results import as_items

NEAR_ROWS = 64
"""Fewer rows than this between two stretches cost less than beginning again."""


def mended(part: Part, results: Column, job: Job, plan: Plan) -> Column:
    """They become Python's own objects if a stretch does not fit their type, as unsigned ones from 2**63 up do not."""
    in_python = replace(job, evaluate=interpreter(Pass([part], None), may_sweep=False))
    for first, stop in _stretches(job, plan):
        read, ranges = chunk_of(plan, first, stop)
        patch, places = in_python.evaluate(read(in_python), ranges)[0], plan.places(first, stop)
        if results.values.dtype != object:
            narrow = part.from_python(patch)
            fits = narrow.values.dtype == results.values.dtype
            results, patch = (results, narrow) if fits else (Column(objects(as_items(results))), patch)
        results.values[places] = patch.values
        if results.missing is not None:
            results.missing[places] = patch.missing
    return results


def _stretches(job: Job, plan: Plan) -> Iterator[tuple[int, int]]:
    """Runs of results that hold all the faults. Windows that share rows are in one, so that no row is folded twice."""
    faults = np.zeros(plan.outputs, bool)
    faults[np.concatenate(job.faulted)] = True
    numbers = np.flatnonzero(faults[plan.places(0, plan.windows.results)])
    starts, ends = [], []
    for some in np.split(numbers, np.flatnonzero(np.diff(numbers // CHUNK_RESULTS)) + 1):
        ranges = plan.windows.ranges(int(some[0]), int(some[-1]) + 1)
        starts.append(ranges.start[some - some[0]])
        ends.append(ranges.end[some - some[0]])
    is_apart = np.concatenate(starts)[1:] > np.maximum.accumulate(np.concatenate(ends))[:-1] + NEAR_ROWS
    for stretch in np.split(numbers, np.flatnonzero(is_apart) + 1):
        yield int(stretch[0]), int(stretch[-1]) + 1

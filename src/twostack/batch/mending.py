"""Redoing in Python the results that faulted."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from twostack.batch.bounds.rows import Ranges
from twostack.batch.chunks import CHUNK_RESULTS, Job, chunk_of
from twostack.batch.fold import CompiledFold, python_rows
from twostack.batch.jobs import interpreter
from twostack.batch.plan import Plan
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.memo import trace_admitted
from twostack.counted import Counted
from twostack.data.column import Column, Indices, objects
from twostack.query.lowering import Part, Pass
from twostack.query.results import as_items, assembled

NEAR_ROWS = 64
"""Fewer rows than this between two stretches cost less than beginning again."""
PIECE_ROWS = 2048
"""In an expanding window, a fault puts so many rows in Python."""


def mended(part: Part, results: Column, job: Job, plan: Plan) -> Column:
    """They become Python's own objects if a stretch does not fit their type, as unsigned ones from 2**63 up do not."""
    in_python = interpreter(Pass([part], None), may_sweep=False)
    for first, stop in _stretches(job, plan):
        read, ranges = chunk_of(plan, first, stop)
        patch, places = _resumed(part, read(job), ranges) or in_python(read(job), ranges)[0], plan.places(first, stop)
        if results.values.dtype != object:
            narrow = part.from_python(patch)
            fits = narrow.values.dtype == results.values.dtype
            results, patch = (results, narrow) if fits else (Column(objects(as_items(results))), patch)
        results.values[places] = patch.values
        if results.missing is not None:
            results.missing[places] = patch.missing
    return results


def _resumed(part: Part, columns: Sequence[Column], ranges: Ranges) -> Column | None:
    """The results of long expanding windows, for which Python and compiled code hand one state back and forth."""
    start, line, end = ranges
    if type(ranges) is not Ranges or part.aggregate.slides or (end - start).max() <= PIECE_ROWS or (start < line).any():
        return None
    counted = Counted(part.aggregate, part.asked.window.skipna)
    program = trace_admitted(Admission(), part.aggregate, part.kinds, counted.skipna, whole=True).program
    if isinstance(program, str):
        return None
    fold = CompiledFold(program, part.least, program.results, [True] * len(program.results))

    def take(state: Any, piece: Sequence[Column], ends: Indices) -> tuple[list[Any], Any]:
        """The results at these ends, and the state after the whole piece."""
        found = fold.onward(counted.empty(), state, piece, np.append(ends, len(piece[0].values)))
        if found and not found[0][-1].values[:-1].any():
            return assembled(program.shape, map(as_items, found[0]))[:-1], found[1]
        rows = map(counted.unit, python_rows(piece, len(part.aggregate.tags)))
        states = list(accumulate(rows, counted.combine, initial=state))
        return [counted.finalize(counted.combine(counted.empty(), states[k]), part.least) for k in ends], states[-1]

    results: list[Any] = []
    for ends in np.split(end, np.flatnonzero(np.diff(start)) + 1):
        state, first, origin = counted.empty(), len(results), int(start[len(results)])
        for low, high in pairwise([origin, *range(origin + PIECE_ROWS, ends[-1], PIECE_ROWS), ends[-1]]):
            piece = [column.apply(itemgetter(slice(low, high))) for column in columns]
            found, state = take(state, piece, ends[len(results) - first : ends.searchsorted(high, "right")] - low)
            results += found
    return Column(objects(results))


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

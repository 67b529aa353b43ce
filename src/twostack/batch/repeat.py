"""Doing again what a plan has just done. For a thousand rows, choosing the path takes longer than following it."""

from twostack.batch.chunks import lane_threads
from twostack.batch.fold import NativeSweep, kernel_arrays, kernel_outputs
from twostack.batch.lanes import run_strips
from twostack.batch.options import Options
from twostack.batch.parts import Part, Request
from twostack.batch.plan import Plan
from twostack.batch.results import blank
from twostack.batch.strips import cut
from twostack.batch.windows import RowWindows
from twostack.column import Column
from twostack.jit.fold import traced

_MOST = 64


def remember(plan: Plan, part: Part, options: Options, sweep: NativeSweep) -> None:
    """Note a job that is one call of the lanes' kernel, on one column of floats as it stands."""
    windows, (column, *others) = plan.windows, part.columns
    assert isinstance(windows, RowWindows)
    is_bare = type(plan) is Plan and plan.order is None and not (windows.lead or others or part.aggregate.numbered)
    if is_bare and part.kinds == (float,) and len(plan.repeats) < _MOST and lane_threads(sweep, plan, None) == 1:
        tasks = cut(windows.offsets, windows.length, 1, 1)
        if len(tasks) == 1:  # the entry holds the aggregate and the options, so that their ids stay theirs
            key = id(part.aggregate), id(options), column.values.dtype, part.nullable
            admission, _ = traced(part.aggregate, part.kinds, options.skipna)
            plan.repeats[key] = admission, sweep, tasks[0], windows.length, part.aggregate, options


def repeat(plan: Plan, request: Request, options: Options) -> Column | None:
    """The results, if the request is like one remembered and nothing goes wrong."""
    aggregate, columns, nullable = request
    known = plan.repeats.get((id(aggregate), id(options), columns[0].values.dtype, nullable or options.nullable))
    if not known or len(columns) > 1:
        return None
    admission, sweep, task, length, _, _ = known
    if not admission.is_current():
        return None
    out = blank(plan.outputs, sweep.dtype, flagged=sweep.flagged)
    return (
        out
        if run_strips(sweep.fold, kernel_arrays(columns), task, 1, length, sweep.least, kernel_outputs(out))
        else None
    )

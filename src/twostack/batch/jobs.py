"""The job that does a pass, and the way that it goes over the data."""

from collections.abc import Iterator, Sequence

from twostack.aggregate import together
from twostack.batch import chunks
from twostack.batch.bounds.rows import Ranges
from twostack.batch.chunks import Job, Way
from twostack.batch.fold import CompiledFold, PythonFold
from twostack.batch.plan import Plan
from twostack.batch.slide import Slide
from twostack.compiler import policy
from twostack.data.column import Column, objects
from twostack.query.lowering import Part, Pass
from twostack.query.results import blank


def job_for(each: Pass, plan: Plan, is_warm: bool) -> Job:
    first = each.parts[0]
    _, columns, _, nullable = first.asked
    if each.program and is_warm:
        dtypes, flagged = zip(*[array for part in each.parts for array in part.arrays()], strict=True)
        fold = CompiledFold(each.program, first.least, dtypes, flagged)
        way = Way.LANES if chunks.suits_lanes(plan) and fold.takes(columns) else Way.SWEEP
        return Job(columns, first.aggregate.tags, fold, fold.room(plan.outputs, all_missing=plan.has_gaps), way)
    evaluate, way = interpreter(each, is_warm and not first.reason), Way.PYTHON
    dtypes = (object,) * len(each.parts)
    if isinstance(evaluate, Slide):
        dtypes, way = tuple([output.dtype for output in evaluate.outputs]), way if evaluate.holds_gil else Way.SWEEP
    outputs = [blank(plan.outputs, x, flagged=nullable and x is not object, all_missing=plan.has_gaps) for x in dtypes]
    return Job(columns, first.aggregate.tags, evaluate, outputs, way)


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
    for way in Way:
        if chosen := [job for job in jobs if job.way is way]:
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

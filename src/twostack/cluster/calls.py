"""`rolling` in rounds. A `step` of rows numbers them first, and a `step` of time makes its grid into labels."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.batch.bounds.instants import CalendarWindows
from twostack.batch.grid import Stride, grid, parse_step, snapped
from twostack.batch.plan import make_plan
from twostack.cluster.job import Columns, LazyJob, reach
from twostack.cluster.parcel import NUMBER, Parcel, alike
from twostack.cluster.piece import evaluated
from twostack.cluster.rounds import HOME, OWN, PIECE, Itinerary, Round, Rows, Work, covering, measure, regridded, result
from twostack.containers.call import Call
from twostack.containers.schedule import Schedule, arranged
from twostack.containers.source import source_of
from twostack.data.column import Indices
from twostack.query.options import Options
from twostack.window import NANOSECONDS, Bounds, Calendar, Duration, Expanding

PLACE = "twostack:place"
"""Each row's number in its group; -1 if it has no time."""


def takes_rounds(call: Call) -> bool:
    """Whether it needs more than a fixed reach from each row."""
    is_unbounded = any(isinstance(each.size, Bounds | Calendar | Expanding) for each in call.windows().values())
    return is_unbounded or call.at is not None or parse_step(call.step) is not None


def itinerary(job: LazyJob, step: int | Stride | None, has_labels: bool) -> Itinerary:
    """The job is that of the same call with no `at` and no `step`."""
    keys, stride = job.call.by, None if isinstance(step, int) else step
    cuts = [measure(window, keys) for window in job.windows]
    cuts = cuts if all(cuts) else [None] * len(cuts)  # if one size needs a series whole, all of them get it so
    answers = has_labels or stride is not None
    call = job.call._replace(by=[PIECE]) if any(cuts) else job.call
    first: list[Work] = []
    if step is not None:
        first.append(Places(call) if stride is None else Steps(call, job.windows[0], stride))
    names, rounds = [result(k) for k in range(len(job.outputs()))], []
    for cut_by in dict.fromkeys(cuts):
        windows = [window for window, its in zip(job.windows, cuts, strict=True) if its is cut_by]
        work = Answers(replace(job, call=call), windows, stride)
        if cut_by is None:
            rounds.append(Round([*first, work], keys, None, answers))
            continue
        before, after, _ = map(max, zip(*map(reach, windows), strict=True))
        if cut_by is Duration and (isinstance(stride, Calendar) or getattr(stride, "unit", None)):
            before += NANOSECONDS["D"]  # such windows begin at midnight, and some days are long
        rounds.append(Round([work], (), covering(cut_by, before, after), answers))
    if first and any(cuts):
        rounds.insert(0, Round(first, (), covering(int, 0, 0)))
    if isinstance(step, int):
        rounds[-1] = rounds[-1]._replace(works=[*rounds[-1].works, Every(step)])
    return Itinerary(job.call, rounds, names, job.is_numbered, stride is not None)


def _placing(call: Call) -> list[Hashable]:
    return [name for name in (call.on, *call.by, call.tiebreak) if name is not None]


def _arranged(call: Call, data: Parcel, labels: Parcel | None = None) -> tuple[Arrangement, Any]:
    call = call._replace(at=None if labels is None else labels.columns)
    placing = Columns(data.select(_placing(call)).columns, call, Schedule({}))
    return arranged(placing, len(data), call, Options(1, threads=call.threads, jit=call.jit), ())[1:]


@dataclass(frozen=True)
class Places:
    """Adds the column `PLACE`."""

    call: Call
    reads = ()

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        data, places = _arranged(self.call, rows.data)[0], np.full(len(rows.data), -1)
        numbers = np.arange(data.offsets[-1]) - data.offsets[:-1].repeat(np.diff(data.offsets))
        places[slice(None) if data.order is None else data.order] = numbers + skipped
        return rows._replace(data=rows.data.with_columns({PLACE: places}))


@dataclass(frozen=True)
class Every:
    """Keeps every kth row of each group."""

    step: int
    reads = (PLACE,)

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        places = np.asarray(rows.data.columns[PLACE])
        return Rows(rows.data.take(np.flatnonzero((places >= 0) & (places % min(self.step, 2**62) == 0))))


@dataclass(frozen=True)
class Steps:
    """Makes a label at each step. A key's labels have the `HOME` of its first row."""

    call: Call
    window: Options
    step: Stride
    reads = ()

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        data, shared = rows.data, 0
        if OWN in data.columns:  # a piece has the steps after the one that holds the row before its own
            order = _arranged(self.call, data)[0].order
            order = np.arange(len(data)) if order is None else order
            own = np.flatnonzero(data.columns[OWN][order])
            shared = int(len(own) > 0 and own[0] > 0)
            data = data.take(order[own[0] - shared : own[-1] + 1] if len(own) else own)
        made = grid(self.window, snapped(self.window, _arranged(self.call, data)[0], self.step), self.step)
        names = [*self.call.by, *[HOME] * (HOME in data.columns and OWN not in data.columns)]
        on, labels = data.columns[self.call.on], data.select(names).take(made.members[shared:])
        times = source_of(on, "on").write(made.times.apply(lambda array: array[shared:]))
        return Rows(rows.data, labels.with_columns({self.call.on: alike(times, on)}))


@dataclass
class _Continued(CalendarWindows):
    skipped: int = 0

    def origins(self, first: int, stop: int) -> Indices:
        return super().origins(first, stop) - self.skipped


@dataclass(frozen=True)
class Answers:
    """Adds the results of some of a job's windows: to the labels if there are any, and otherwise to the data."""

    job: LazyJob
    windows: Sequence[Options]
    stride: Stride | None

    @property
    def reads(self) -> list[Hashable]:
        return [*self.job.values, NUMBER]

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        like = rows.data.columns[self.job.values[0]]
        found = {name: alike(values, like) for name, values in self._results(rows, skipped)}
        if rows.labels is None:
            return Rows(rows.data.with_columns(found))
        return Rows(rows.data, rows.labels.with_columns(found))

    def _results(self, rows: Rows, skipped: int) -> Iterator[tuple[str, Any]]:
        job, steps = self.job, None
        whole, at = _arranged(job.call, *rows)
        if self.stride is not None:  # each label is on the grid, so the grid of the labels is the labels
            whole = snapped(self.windows[0], whole, self.stride)
            steps = grid(replace(self.windows[0], closed=None), at, self.stride)
        owners = [each.window for each in job.query for _ in each.fields()]
        for window in self.windows:
            data, wanted = regridded(window, skipped, whole, at)
            plan = make_plan(window, data, wanted if steps is None else steps._replace(queries=wanted))
            if isinstance(plan.windows, CalendarWindows):  # their lines count from the series' first row
                plan.windows = _Continued(**vars(plan.windows), skipped=skipped)
            names = [result(k) for k, owner in enumerate(owners) if owner is window]
            yield from zip(names, evaluated(job, window, plan, rows.data), strict=True)

"""A call as tasks get it. The eager code reads its arguments, on columns with no rows, so they mean the same here."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.aggregates.matrices import Matrix
from twostack.batch.arrange import Arrangement
from twostack.batch.bounds.rows import RowWindows
from twostack.batch.bounds.times import TimeWindows
from twostack.batch.plan import make_plan
from twostack.cluster.parcel import shown
from twostack.compiler.tracing.memo import traced
from twostack.containers.call import Call
from twostack.containers.eager import Eager
from twostack.containers.schedule import Schedule
from twostack.containers.source import Source, source_of
from twostack.data.column import Column
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError
from twostack.query.graph import Aggregation
from twostack.query.options import Options
from twostack.window import Span

DATA = "twostack:data"
"""The name of the data, when it is a column and not a table."""

_ENDLESS = 2**58  # rows


class Reach(NamedTuple):
    """How far from a row the rows that it needs can be: in rows, in nanoseconds, or along a Span's axis."""

    before: Any
    after: Any
    grid: Any
    """The distance between grid lines."""


def reach(options: Options) -> Reach:
    """N rows reach back further than the window, to a grid line: their piece must begin on one."""
    axis = Column(np.empty(0, float if isinstance(options.size, Span) else "M8[ns]"))
    exact = replace(options, resolution=None)  # which would become the unit
    windows = make_plan(exact, Arrangement(_ENDLESS, None, np.array([0, 0]), axis)).windows
    if isinstance(windows, TimeWindows):
        before = windows.size + options.interval - windows.shift
        return Reach(max(before, 0), max(windows.shift, 0), windows.size)
    assert isinstance(windows, RowWindows)
    if windows.lead <= -_ENDLESS:  # it holds no rows
        return Reach(0, 0, 1)
    return Reach(max(windows.length - 1 - windows.lead, 0) + windows.length - 1, max(windows.lead, 0), windows.length)


@dataclass(frozen=True)
class LazyJob:
    call: Call
    """Its `on` and `tiebreak` are names of columns, and its `by` is a list of them."""
    query: Sequence[Aggregation]
    """Of columns by name."""

    @cached_property
    def windows(self) -> list[Options]:
        return list({id(each.window): each.window for each in self.query}.values())

    @cached_property
    def reaches(self) -> list[Reach]:
        return list(map(reach, self.windows))

    @property
    def reach(self) -> Reach:
        """The furthest of any of the sizes. It is a distance only if they are all rows, or none is."""
        return Reach(*map(max, zip(*self.reaches, strict=True)))

    @property
    def counts_rows(self) -> set[bool]:
        """Whether the sizes are numbers of rows: both answers, if only some are."""
        return {isinstance(options.size, int) for options in self.windows}

    @property
    def is_numbered(self) -> bool:
        return any(each.aggregate.numbered for each in self.query)

    @property
    def placing(self) -> list[Hashable]:
        """The columns that say where a row stands."""
        named = [*self.call.by, self.call.on, self.call.tiebreak]
        return list(dict.fromkeys(name for name in named if name is not None))

    @property
    def values(self) -> list[Hashable]:
        return list(dict.fromkeys(name for each in self.query for name in each.inputs))

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys([*self.placing, *self.values]))

    def outputs(self) -> list[Aggregation]:
        """What makes each column of results."""
        return [output for each in self.query for output in each.fields()]


class Columns(Eager[Any, dict[Hashable, Any]]):
    """Windows over named columns of any library. Those that were passed beside a table are not its `own`."""

    __slots__ = ("_sources",)

    def __init__(self, columns: Mapping[Hashable, Any], call: Call, made: Schedule | None = None, own: Any = None):
        self._sources = sources = {name: source_of(x, f"column {shown(name)}") for name, x in columns.items()}
        table = columns if own is None else {name: columns[name] for name in own}
        only = sources.get(DATA) if made is None else None
        super().__init__(table, only, len(next(iter(columns.values()), ())), call, made)
        self._named.update(sources)

    def has(self, name: Any) -> bool:
        return isinstance(name, Hashable) and name in self._sources

    def lookup(self, given: Any, argument: str) -> Source:
        if self.has(given):
            return self._sources[given]
        if not isinstance(given, str):
            raise InvalidTypeError(
                f"{argument} must name a column of the data, not be a {type(given).__name__}: add it to the data first"
            )
        return super().lookup(given, argument)

    def _own(self, source: Source) -> Source:
        return source

    def job(self, aggregate: Any, others: Sequence[Any], named: Mapping[str, Any]) -> LazyJob:
        """The job that does, a piece at a time, what `agg` does with these arguments."""
        names = {id(source): name for name, source in self._sources.items()}
        by = [names[id(key)] for _, key in self._schedule.by]
        call = self._call._replace(by=by, threads=self._call.threads or 1)  # an engine already runs a task on each core
        windows, entries = call.windows().values(), self._entries(aggregate, others, named)
        if isinstance(matrix := entries[0].aggregate, Matrix):
            raise matrix.misplaced()
        asked = [(entry.aggregate, [names[id(source)] for source in entry.sources]) for entry in entries]
        return LazyJob(call, [Aggregation(*each, window) for each in asked for window in windows])


def tuple_of(aggregate: AnyAggregate, kinds: Sequence[Any]) -> Sequence[Any]:
    """If a user's aggregate gives tuples, the kinds of their items, which no sample without rows would show."""
    if aggregate.slides or type(aggregate) in BUILTINS.values():
        return ()
    program = traced(aggregate, tuple([kind if kind in NUMBERS else float for kind in kinds]), True).program
    return shape[1:] if isinstance(shape := getattr(program, "shape", None), tuple) else ()


def unexpected(maker: object, expected: object, found: object) -> InvalidTypeError:
    return InvalidTypeError(
        f"{maker!r} gave results of type {found}, but a lazy result was declared as {expected}: "
        "give the aggregate their type, as in returns=str"
    )


def explained(sample: str) -> str:
    return f"each task chooses for itself; for a few rows:\n{sample}"

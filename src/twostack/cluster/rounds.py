"""Work in rounds. In each, an engine brings together the rows that some windows need, and a task adds their results.

Windows with keys get all the rows of a key. One long series is cut by time into pieces, with copies of the rows in
reach; if that has no bound, one task gets it whole. The rows of `at`, called *labels* here, go where a row of the data
with their key and time would.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from twostack.aggregates import resolve
from twostack.batch.arrange import Arrangement
from twostack.cluster.job import LazyJob, reach
from twostack.cluster.parcel import Parcel
from twostack.containers.call import Call
from twostack.containers.schedule import refuse_ragged_at
from twostack.containers.source import Source, column_names, column_of, level_names, source_of
from twostack.errors import InvalidValueError
from twostack.features.tables import as_rows
from twostack.query.graph import Aggregation
from twostack.query.options import Options
from twostack.window import Bounds, Calendar, Duration, Expanding, Span

PIECE, OWN = "twostack:piece", "twostack:own"
"""In a round with no keys, each row's piece of the series, and whether it is that piece's own and not a copy."""
HOME = "twostack:home"
"""If the input has an order, a number that tells each row's place in it."""


class Rows(NamedTuple):
    data: Parcel
    labels: Parcel | None = None


class Work(Protocol):
    @property
    def reads(self) -> Iterable[Hashable]:
        """The names of the columns that it needs, whether of the data or of the labels."""

    def __call__(self, rows: Rows, skipped: int) -> Rows:
        """The rows with more columns. If they are a piece of a series, so many rows came before it."""


class Round(NamedTuple):
    works: Sequence[Work]
    keys: Sequence[Hashable] = ()
    window: Options | None = None
    """With no keys, one that holds all that a row's results need. With neither, one task gets all the rows."""
    answers: bool = False
    """Whether it has windows that end at the labels. If not, these need not have its keys."""
    stays: bool = False
    """Whether it has no windows at all, so that the rows can stay where they are."""

    def run(self, rows: Rows, skipped: int = 0) -> Rows:
        for work in self.works:
            rows = work(rows, skipped)
        if self.window is None:
            return rows
        own = rows.data.take(np.flatnonzero(rows.data.columns[OWN]))
        return Rows(own.without(PIECE, OWN), None if rows.labels is None else rows.labels.without(PIECE))


@dataclass(frozen=True)
class Itinerary:
    call: Call
    """Its `on` and `tiebreak` are names of columns, and its `by` is a list of them."""
    rounds: Sequence[Round]
    results: Sequence[str]
    """The columns that hold them in the end: the labels' if there are any, and otherwise the data's."""
    is_numbered: bool = False
    makes_grid: bool = False
    """Whether it makes labels of its own."""

    def needed_from(self, first: int) -> set[Hashable]:
        """The columns that must reach this round. After the last, they are the results and what places them."""
        later = [name for each in self.rounds[first:] for work in each.works for name in work.reads]
        return {self.call.on, *self.call.by, self.call.tiebreak, *later, *self.results} - {None}

    def job(self, window: Options | None, columns: Sequence[Hashable] = ()) -> LazyJob:
        """One whose pieces are those of a round with this window."""
        query = [] if window is None else [Aggregation(resolve("count"), columns, window)]
        return LazyJob(self.call._replace(by=[]), query)


def result(place: int) -> str:
    return f"twostack:result {place}"


def refuse_bounds(windows: Iterable[Options]) -> None:
    if any(isinstance(each.size, Bounds) for each in windows):
        raise InvalidValueError("a Dask or Spark table has no row numbers for ts.Bounds: roll over it in memory")


def measure(options: Options, keys: Sequence[Hashable]) -> type | None:
    """What a series is cut by for these windows: `int` for rows, `Duration` or `Span`. None if it stays whole."""
    return None if keys or isinstance(options.size, Calendar | Expanding) else type(options.size)


def covering(cut_by: type, before: Any, after: Any) -> Options:
    """A window that reaches so far, with a margin for rounded times and for a label that falls between two rows."""
    if cut_by is int:
        return Options(before + after + 3, shift=after + 1)
    if cut_by is Span:
        return Options(Span(float(2 * (before + after))), closed="both", shift=float(2 * after))
    before, after = (math.ceil(each + each // 16) for each in (before, after))
    return Options(Duration(before + after), closed="both", shift=np.timedelta64(after, "ns"))


def regridded(options: Options, skipped: int, data: Arrangement, at: Any) -> tuple[Arrangement, Any]:
    """A piece and its labels, with the rows before its first grid line as a group of their own."""
    if not (skipped and isinstance(options.size, int)):
        return data, at
    count = data.offsets[-1]
    data = data._replace(offsets=np.array([0, min(-skipped % reach(options).grid, count), count]))
    return data, at and at._replace(offsets=np.array([0, 0, at.offsets[-1]]))


def label_columns(at: Any, names: Sequence[Hashable]) -> Mapping[Hashable, Source]:
    """The columns of an `at` that is a table, some times, or (times, keys). `names` are those of `on` and `by`."""
    if (own := column_names(at := as_rows(at))) is not None:
        found = {name: column_of(at, name, "at") for name in [*own, *level_names(at)]}
    elif len(names) == 1:
        found = {names[0]: source_of(at, "at")}
    elif isinstance(at, tuple) and len(at) == len(names):
        found = {name: source_of(each, "at") for name, each in zip(names, at, strict=True)}
    else:
        raise InvalidValueError(f"at needs each time's key too: pass a table of {list(names)}, or (times, keys)")
    refuse_ragged_at(found.values())
    return found

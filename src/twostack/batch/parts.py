"""Requests, taken apart into work that gives one column each, and put together again."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import Kinds, leaves, rejoined
from twostack.aggregates import AnyAggregate
from twostack.batch.options import Options
from twostack.batch.results import from_python
from twostack.column import Column
from twostack.errors import InvalidTypeError
from twostack.jit.fold import traced_result


class Request(NamedTuple):
    """An aggregate of some flat columns."""

    aggregate: AnyAggregate
    columns: Sequence[Column]
    nullable: bool = False
    """Whether its results are flagged even if the call's are not."""

    @property
    def needs_values(self) -> bool:
        return self.aggregate.needs_values


class FieldRequest(Request):
    """A part of a `join` that needs values: they all share its `min_periods`, as they do in a live window."""

    needs_values = True


class Part:
    """A request that gives one column of results: a `join` is several."""

    __slots__ = ("_times", "aggregate", "columns", "kinds", "least", "nullable", "results")
    results: Column

    def __init__(self, aggregate: AnyAggregate, columns: Sequence[Column], least: float, nullable: bool) -> None:
        columns, kinds = _checked(aggregate, columns)
        self._times = columns[0] if aggregate.picks and kinds[0] in (datetime, timedelta) else None
        if self._times:  # picking among times is picking among integers
            ticks = Column(self._times.values.view(np.int64), self._times.absent())
            columns, kinds = [ticks, *columns[1:]], (int, *kinds[1:])
            nullable = True
        self.aggregate, self.columns, self.kinds, self.least, self.nullable = aggregate, columns, kinds, least, nullable

    def finished(self) -> Column:
        results = self.results
        if results.values.dtype == object:
            declared = self.aggregate.result_type(self.kinds)
            traced = None if declared or self.aggregate.slides else traced_result(self.aggregate, self.kinds)
            results = from_python(results.values.tolist(), declared, self.columns, self.nullable, traced)
        if self._times is None:
            return results
        times = results.values.view(self._times.values.dtype)
        times[results.missing] = "NaT"
        return Column(times, results.missing, self._times.zone)


def _checked(aggregate: AnyAggregate, columns: Sequence[Column]) -> tuple[Sequence[Column], Kinds]:
    """The columns and their kinds. Columns with no value at all are of whichever kind the aggregate takes."""
    kinds = tuple([column.kind for column in columns])
    try:
        aggregate.check(kinds)
    except InvalidTypeError:
        gaps = [column.absent() for column in columns]
        if len(columns[0].values) and not all(flags is not None and flags.all() for flags in gaps):
            raise
        kinds = (aggregate.takes or (str,))[:1] * len(columns)
        aggregate.check(kinds)
        return [Column(np.zeros(len(columns[0].values), kinds[0]), flags) for flags in gaps], kinds
    return columns, kinds


def split(requests: Sequence[Request], options: Options) -> list[Part]:
    return [
        Part(part, request.columns, options.least(request.needs_values), request.nullable or options.nullable)
        for request in requests
        for part in leaves(request.aggregate)
    ]


def assembled(aggregate: AnyAggregate, parts: Iterator[Part]) -> Any:
    """The results of the next parts, as a column or a named tuple."""
    return rejoined(aggregate, map(Part.finished, parts))

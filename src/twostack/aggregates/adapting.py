"""Fitting each part of an aggregate to its values, where the parts must all be handed the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from twostack.aggregate import Joined, Mapped, Need, readers
from twostack.aggregates.durations import of_durations
from twostack.aggregates.order import Mode, MostCommon
from twostack.aggregates.registry import AnyAggregate
from twostack.data.column import is_incomplete
from twostack.data.kinds import Categories


def compares(aggregate: AnyAggregate, place: int) -> bool:
    """Whether any part of it needs the order of that column's values."""
    return any(reader.need_of(place) is Need.ORDER for reader in readers(aggregate))


def adapted(aggregate: AnyAggregate, kinds: Sequence[Any]) -> AnyAggregate:
    """The aggregate for Python values of these kinds, of which ordered categories and durations need converting."""
    if tuple(kinds) == (timedelta,) and any(reader.takes_durations for reader in readers(aggregate)):
        return _with_readers(aggregate, lambda reader: of_durations(reader) if reader.takes_durations else reader)
    return ranking(aggregate, kinds)


def ranking(aggregate: AnyAggregate, kinds: Sequence[Any]) -> AnyAggregate:
    """The aggregate, comparing `Categories` by their ranks. What a built-in compares is its last column."""
    if not (kinds and isinstance(kinds[-1], Categories)):
        return aggregate
    return _with_readers(aggregate, partial(_ranking, kinds[-1], len(kinds) - 1))


def _ranking(categories: Categories, place: int, reader: AnyAggregate) -> AnyAggregate:
    if reader.need_of(place) is not Need.ORDER:
        return reader
    if place:
        return reader.premap(lambda row: (*row[:place], categories.ranks[row[place]]))
    ranked = reader.premap(categories.ranks.__getitem__)
    return ranked.map(categories.labels.__getitem__) if reader.picks else ranked


def comparing_times(aggregate: AnyAggregate, kinds: Sequence[Any]) -> AnyAggregate:
    """The aggregate for times of which some are NumPy's, being finer than Python's. The two do not compare."""
    if not kinds or kinds[-1] not in (datetime, timedelta):
        return aggregate

    def comparing(reader: AnyAggregate) -> AnyAggregate:
        if type(reader) in (Mode, MostCommon):  # they break ties by order
            counting: AnyAggregate = reader.premap(lambda time: _comparable(reader.key(time)))  # type: ignore[attr-defined]
            return counting.map(itemgetter(-1) if reader.picks else lambda top: tuple([(x[-1], n) for x, n in top]))
        if reader.need_of(place) is not Need.ORDER or reader.slides:
            return reader
        if place:
            return reader.premap(lambda row: (*row[:place], _comparable(row[place])))
        return reader.premap(_comparable).map(itemgetter(-1)) if reader.picks else reader.premap(_comparable)

    place = len(kinds) - 1
    return _with_readers(aggregate, comparing)


def _comparable(time: Any) -> tuple[Any, int, Any]:
    if finer := getattr(time, "nanosecond", 0) or getattr(time, "nanoseconds", 0):  # pandas' times
        return time - np.timedelta64(finer, "ns"), finer, time
    if not isinstance(time, np.datetime64 | np.timedelta64) or np.datetime_data(time.dtype)[0] != "ns":
        return time, 0, time
    return time.astype(f"{time.dtype.kind}8[us]").item(), int(time.astype(np.int64)) % 1000, time


def skipping_incomplete(aggregate: AnyAggregate) -> AnyAggregate:
    """The aggregate for tuples that are one value to some parts, such as `count`, and several columns to the rest."""
    if not any(reader.arity or reader.reads_several for reader in readers(aggregate)):
        return aggregate
    return _with_readers(aggregate, lambda x: x if x.arity or x.reads_several else x.premap(_if_complete))


def _if_complete(row: Any) -> Any:
    return None if is_incomplete(row) else row


def _with_readers(aggregate: AnyAggregate, change: Callable[[AnyAggregate], AnyAggregate]) -> AnyAggregate:
    if isinstance(aggregate, Joined):
        return replace(aggregate, parts=tuple([_with_readers(part, change) for part in aggregate.parts]))
    if isinstance(aggregate, Mapped):
        return replace(aggregate, inner=_with_readers(aggregate.inner, change))
    return change(aggregate)

"""Integers in place of strings and dates, so that aggregates which only compare them run compiled."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import Need
from twostack.aggregates import AnyAggregate
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.durations import as_durations, as_integers
from twostack.batch.keys import members
from twostack.containers.source import Source
from twostack.data.column import Column, Indices
from twostack.structures.hashing import words_of


class StandIn(NamedTuple):
    column: Column
    rows: Indices | None = None
    """For each integer, a row with the value that it stands for; None if the results need no decoding."""
    times: Column | None = None
    """The times that it holds the ticks of, if the results are times too."""


def stand_ins(aggregate: AnyAggregate, sources: Sequence[Source], jit: bool, made: dict[Any, StandIn]) -> list[StandIn]:
    """What to run one of the `leaves` on. `made` keeps them for the call's other aggregates."""
    if isinstance(aggregate, EwmSumNow):
        return list(map(StandIn, aggregate.columns(sources[0].for_arithmetic())))
    found = []
    for place, source in enumerate(sources):
        if source.is_number:
            found.append(StandIn(source.column))
            continue
        if aggregate.takes_durations and source.is_time and source.column.kind is timedelta:
            if (key := (source, aggregate.result_type((int,)))) not in made:
                made[key] = StandIn(as_integers(source.column, aggregate), times=source.column)
            found.append(made[key])
            continue
        wanted = source, aggregate.need_of(place), aggregate.computes, aggregate.picks and place == 0 and source.is_time
        if wanted not in made:
            made[wanted] = _stand_in(*wanted, jit)
        found.append(made[wanted])
    return found


def _stand_in(source: Source, need: Need, computes: bool, picks_times: bool, jit: bool) -> StandIn:
    if computes:
        return StandIn(source.for_arithmetic())
    if picks_times:
        return StandIn(Column(source.column.values.view(np.int64), source.absent()), times=source.column)
    if need is Need.VALUE or not source.shape[0]:
        return StandIn(source.column)
    if source.is_time:  # they hash alike in any unit
        return StandIn(
            source.column if need is Need.HASH else Column(source.column.values.astype(np.int64), source.absent())
        )
    if need is Need.PRESENCE:
        return StandIn(Column(rows := np.arange(source.shape[0]), source.absent()), rows)
    try:
        if need is Need.ORDER:
            return StandIn(*ranks(source, jit))
        groups = source.groups(jit)
    except TypeError:  # they cannot all be compared, though those that share a window might be
        return StandIn(source.column)
    if need is Need.HASH:  # integers that hash as the values do, each distinct one being read and hashed once
        distinct = source.values_at(np.maximum(members(groups), 0))
        return StandIn(Column(words_of(distinct).take(groups.codes), source.absent()))
    return StandIn(Column(groups.codes, source.absent()), members(groups))


def ranks(source: Source, jit: bool) -> tuple[Column, Indices]:
    """Each value's place among the distinct ones, and a row that holds each of those."""
    groups, missing = source.groups(jit), source.absent()
    rows = members(groups)
    rows = rows[rows >= 0]
    if missing is not None:
        rows = rows[~missing[rows]]
    rows = rows[source.sorting(rows)]
    places = np.zeros(groups.limit, np.int64)
    places[groups.codes[rows]] = np.arange(len(rows))
    return Column(places.take(groups.codes), missing), rows


def written(results: Column, aggregate: AnyAggregate, source: Source, stand_in: StandIn) -> Any:
    """Results as the source's library holds them, with any that stand for its values as those values."""
    if times := stand_in.times:
        if results.values.dtype.kind == "f":
            results = as_durations(results, times)
        else:
            results = Column(results.values.view(times.values.dtype), results.missing, times.zone)
        if results.missing is not None:
            results.values[results.missing] = "NaT"
    if not aggregate.picks or (rows := stand_in.rows) is None:
        return source.write(results, aggregate)
    missing = results.absent()
    if missing is None:
        return source.take(rows.take(results.values.astype(np.int64, copy=False)))
    present = ~missing
    taken = np.zeros(len(missing), np.int64)
    taken[present] = rows.take(results.values[present].astype(np.int64, copy=False))
    return source.take(taken, missing)

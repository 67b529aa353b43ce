"""Integers in place of strings and dates, so that aggregates which only compare them run compiled."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import leaves
from twostack.aggregates import AnyAggregate, order, picks, positions, sketches, sums
from twostack.batch.keys import members
from twostack.column import Column, Indices
from twostack.frames.source import Source
from twostack.structures.hashing import words_of


class Need(IntEnum):
    """What an aggregate must know of a column's values."""

    PRESENCE = 0
    EQUALITY = 1
    ORDER = 2
    VALUES = 3


_NEEDS: dict[type, tuple[Need, ...]] = {
    **dict.fromkeys([sums.Count, picks.First, picks.Last], (Need.PRESENCE,)),
    order.NUnique: (Need.EQUALITY,),
    **dict.fromkeys([picks.Min, picks.Max, positions.ArgMin, positions.ArgMax, order.Mode], (Need.ORDER,)),
    **dict.fromkeys([positions.MinBy, positions.MaxBy], (Need.PRESENCE, Need.ORDER)),
}


class StandIn(NamedTuple):
    column: Column
    rows: Indices | None = None
    """For each integer, a row with the value that it stands for; None if the results need no decoding."""


def stand_ins(aggregate: AnyAggregate, sources: Sequence[Source], jit: bool, made: dict[Any, StandIn]) -> list[StandIn]:
    """What to run the aggregate on. `made` keeps them for the call's other aggregates."""
    found = []
    for place, source in enumerate(sources):
        if source.is_number:
            found.append(StandIn(source.column))
            continue
        if not source.is_time and all(type(leaf) is sketches.ApproxNUnique for leaf in leaves(aggregate)):
            found.append(StandIn(_words(source, jit)))
            continue
        needs = [_NEEDS.get(type(leaf), ()) for leaf in leaves(aggregate)]
        need = max(each[place] if len(each) == len(sources) else Need.VALUES for each in needs)
        picked = frozenset(leaf.picks and place == 0 for leaf in leaves(aggregate))
        if (key := (source, need, picked if source.is_time else None)) not in made:
            made[key] = _stand_in(source, need, picked, jit)
        found.append(made[key])
    return found


def _stand_in(source: Source, need: Need, picked: frozenset[bool], jit: bool) -> StandIn:
    if need is Need.VALUES or not source.shape[0] or (source.is_time and picked == {True}):  # batch picks among times
        return StandIn(source.column)
    if source.is_time and picked == {False}:
        return StandIn(Column(source.column.values.astype(np.int64), source.absent()))
    if need is Need.PRESENCE:
        return StandIn(Column(rows := np.arange(source.shape[0]), source.absent()), rows)
    try:
        if need is Need.ORDER:
            return StandIn(*ranks(source, jit))
        groups = source.groups(jit)
        return StandIn(Column(groups.codes, source.absent()), members(groups))
    except TypeError:  # they cannot all be compared, though those that share a window might be
        return StandIn(source.column)


def _words(source: Source, jit: bool) -> Column:
    """Integers that hash as the values do. Each distinct value is read and hashed once."""
    if not source.shape[0]:
        return source.column
    try:
        groups = source.groups(jit)
    except TypeError:  # the aggregate has the better message
        return source.column
    distinct = source.values_at(np.maximum(members(groups), 0))
    return Column(words_of(distinct).take(groups.codes), source.absent())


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


def decoded(results: Column, source: Source, rows: Indices) -> Any:
    """The values that some results stand for, in the source's own type."""
    missing = results.absent()
    if missing is None:
        return source.take(rows.take(results.values.astype(np.int64, copy=False)))
    present = ~missing
    taken = np.zeros(len(missing), np.int64)
    taken[present] = rows.take(results.values[present].astype(np.int64, copy=False))
    return source.take(taken, missing)

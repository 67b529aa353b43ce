"""`update` and `peek`: one row, checked only if it is unlike those before."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from twostack.data.column import from_objects, is_missing, plain
from twostack.data.edges import Position
from twostack.data.times import rounding_in
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.service import Service
from twostack.features.serving.single import UnlikeError
from twostack.features.serving.timing import ARRIVAL, DATES, Timing, is_number
from twostack.features.values import Held, normal
from twostack.live.blocks import unhashable

if TYPE_CHECKING:
    from twostack.features.serving.store import Store


def take(service: Service, row: Mapping[Any, Any], mode: int) -> dict[str, Any]:
    service.refuse_across()
    try:
        return _take_typed(service, row, mode)
    except UnlikeError:
        pass
    lowered, timing = service.timing.lowered, service.timing
    if not hasattr(row, "keys"):
        raise InvalidTypeError(f"a row must be a dict from the names of columns to values, not {row!r}")
    values = [name for name in (*[node.name for node in lowered.inputs], lowered.tiebreak) if name is not None]
    outer = [node.name for node in timing.outer_inputs]
    for name in (lowered.on, *timing.key_columns, *(outer if mode == at.PEEK else values)):
        if name is not None and name not in row:
            raise unknown_name("column", name, row.keys())
    if lowered.on is None and timing.needed_axis:
        raise InvalidValueError("a duration or a Span needs each row's time: give the set on=")
    if lowered.on is None:
        timing = timing.on(ARRIVAL, 0.0)
    elif not is_missing(time := row[lowered.on]):
        timing = timing.on(timing.axis_for(is_number(time)), rounding_in(time))
        if not _admits(service, timing, service.clock.read(timing.rules, time), mode):
            return dict.fromkeys(service.names)
    service.ready(timing, {name: normal(Held(from_objects([row[name]]))) for name in values if name in row})
    return _take_typed(service, row, mode, True)


def _take_typed(service: Service, row: Mapping[Any, Any], mode: int, is_checked: bool = False) -> dict[str, Any]:
    """It raises `UnlikeError`, having at most moved the clock, for a row unlike those before."""
    store, clock, timing = service.store, service.clock, service.timing
    if store is None:
        raise UnlikeError
    single = store.single
    try:
        position = clock.events if single.on is None else _position(service, store, row[single.on], is_checked)
        if not _admits(service, timing, position, mode):
            return dict.fromkeys(service.names)
        words = single.words(row, store, mode, is_checked)
        keys = [row[by[0]] if len(by) == 1 else tuple([row[name] for name in by]) for by in store.plan.key_sets]
    except (LookupError, TypeError):
        if is_checked:
            raise
        raise UnlikeError from None
    if mode == at.ADD and store.size == store.capacity:
        store = service.room(1)
        words = (single := store.single).words(row, store, mode, True)
    words[at.TIME], words[at.NUMBER] = at.NO_TIME if position is None else timing.word(position), clock.events
    try:
        found = list(map(dict.get, store.slots, keys))
    except TypeError as error:
        raise unhashable(error) from None
    if None in found:
        pairs = zip(store.slots, map(plain, keys), strict=True)
        found = [x.get(key, -1) if mode == at.PEEK else x.setdefault(key, len(x)) for x, key in pairs]
    words[at.SLOT : store.plan.first_note : 2] = found
    single.pack(store.pool_words, single.row_bytes * (index := store.size), *words)
    store.size, clock.events = index + 1, clock.events + 1  # a peek that fails leaves the store suspect too
    store.run(index, index + 1, mode)
    store.size -= mode == at.PEEK
    return single.results(store)


def _admits(service: Service, timing: Timing, position: Position | None, mode: int) -> bool:
    """False for a row that is dropped. This comes first, so that nothing else of such a row is noticed."""
    if position is None:
        return True
    if mode == at.PEEK:
        service.refuse_if_gone(position)
        return True
    clock = service.clock
    return clock.admits(timing.rules, position, clock.whole_from is not None and position < clock.whole_from)


def _position(service: Service, store: Store, time: Any, is_checked: bool) -> Position | None:
    timing = service.timing
    if not (type(time) is store.single.time_type or is_missing(time)):
        if not is_checked:
            raise UnlikeError
        store.single.time_type = type(time)
    if type(time) is np.datetime64 and timing.axis == DATES and timing.rules.given.time_unit is None and time == time:
        exact = time.astype("M8[ns]")
        if exact.astype(time.dtype) == time:
            return exact.item()
    return service.clock.read(timing.rules, time)

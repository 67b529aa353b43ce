"""`extend`, `peek_all` and a history: the rows of a table or a panel."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from twostack.data.column import Array, Flags, Indices
from twostack.data.ticks import rounding_of
from twostack.errors import LateEventError
from twostack.features.frames import of_dataset
from twostack.features.serving.bars import Bars
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.intake import Intake
from twostack.features.serving.results import Results
from twostack.features.serving.rows import Rows, in_time_order
from twostack.features.serving.service import Service
from twostack.features.serving.timing import ARRIVAL
from twostack.live.clock import shown

if TYPE_CHECKING:
    from twostack.features.serving.store import Store

BLOCK_ROWS = 1 << 16
"""The most rows of a table that go into a store at once, if it holds fewer."""


def on_table(service: Service, action: Callable[[Service, Any], Any], data: Any) -> Any:
    """An xarray dataset is made a panel first."""
    if hasattr(type(data), "data_vars"):
        return of_dataset(service.given, data, None, lambda _, arrays, at: action(service, arrays) or {})
    return action(service, data)


def _read(service: Service, data: Any, to_peek: bool = False) -> tuple[Intake, Rows, Array, Flags | None]:
    """A table's rows, their positions on the clock, and which have none. The store is made ready for them."""
    held = service.store.keys_of(service.timing.lowered.by) if service.store else None
    intake = Intake(service.timing, data, held, to_peek)
    timing, clock = intake.timing, service.clock
    if intake.times is None:
        timing, untimed = timing.on(ARRIVAL, 0.0), None
        positions = (0 if clock.now is None else clock.now + 1) + intake.counts
    else:
        untimed = intake.times.absent()
        if len(intake.counts) and not (untimed is not None and untimed.all()):
            are_numbers = intake.times.values.dtype.kind not in "mM"
            timing = timing.on(timing.axis_for(are_numbers), rounding_of(intake.times))
        positions = clock.read_all(timing.rules, intake.times, "on")
    service.ready(timing, intake.values)
    times = timing.words(positions)
    times = times if untimed is None else np.where(untimed, at.NO_TIME, times)
    return intake, Rows(times, clock.events + intake.counts, intake.values, intake.keys), positions, untimed


def warm(service: Service, history: Any) -> None:
    from twostack.features.serving.sweeping import derive

    intake, rows, positions, untimed = _read(service, history)
    order = in_time_order(rows.times, rows.values.get(service.given.tiebreak))
    order = order[0 if untimed is None else untimed.sum() :]
    service.clock.events += intake.length
    if not len(order):
        return
    assert service.store
    service.clock.now, plan = positions[order[-1:]].item(), service.store.plan
    steps = plan.inner_steps if plan.identities else 0  # what settles must be worked out
    _feed(service, rows if _is_every(order, len(rows)) else rows.take(order), None, service.horizon(), steps=steps)
    service.store = service.swept()
    if not steps:
        derive(service.store, service.horizon())
    if not service.across:
        service.store.prime()


def peek_all(service: Service, data: Any) -> Any:
    service.refuse_across()
    intake, rows, positions, untimed = _read(service, data, to_peek=True)
    if len(timed := positions if untimed is None else positions[~untimed]):
        service.refuse_if_gone(timed[[timed.argmin()]].item())
    _feed(service, rows, results := _room_for_results(service, len(rows)), service.horizon(), at.PEEK)
    return intake.written(results)


def extend(service: Service, data: Any) -> Any:
    if service.store and service.store.bars and (written := _extend_bars(service, service.store, data)) is not None:
        return written
    intake, rows, positions, untimed = _read(service, data)
    horizon, count, order = service.horizon(), len(rows), None
    if service.across or service.given.tiebreak is not None:  # without across, only the ties of a run are sorted
        runs = rows.times if service.across else np.cumsum(np.diff(rows.times, prepend=rows.times[:1]) != 0)
        order = in_time_order(runs, rows.values.get(service.given.tiebreak))
    timed = order if untimed is None else np.flatnonzero(~untimed) if order is None else order[~untimed[order]]
    dropped = None
    if (late := _admit(service, positions if timed is None else positions[timed])) is not None:
        dropped = np.zeros(count, bool)
        dropped[slice(None) if timed is None else timed] = late
        order = np.flatnonzero(~dropped) if order is None else order[~dropped[order]]
        rows.numbers -= 0 if intake.is_panel else np.cumsum(dropped)
    service.clock.events += intake.length - (0 if dropped is None or intake.is_panel else int(dropped.sum()))
    if order is None or _is_every(order, count):
        _feed(service, rows, results := _room_for_results(service, count), horizon)
        if service.store and untimed is None and count and Bars.suit(intake, data, service.store):
            service.store.bars = Bars(intake, data, service.store) if count <= BLOCK_ROWS else None
    else:
        _feed(service, rows.take(order), results := _room_for_results(service, len(order)), horizon)
        results.spread(order, count)
    written, service.last_dropped = intake.written(results), dropped
    return written


def _extend_bars(service: Service, store: Store, data: Any) -> Any:
    """None, with nothing changed, unless they are like the last and come after the clock."""
    bars, clock, rules = store.bars, service.clock, service.timing.rules
    if not (bars and bars.are_like(data)) or store.size + len(bars) > store.capacity or clock.now is None:
        return None
    position = clock.now + 1 if bars.on is None else clock.read(rules, data[bars.on].flat[0])
    if position is None or position <= clock.now:
        return None
    clock.admits(rules, position)
    bars.write(data, store, service.timing.word(position), clock.events)
    clock.events += 1
    store.add(len(bars), (results := _room_for_results(service, len(bars))).words)
    results.unbox(0, len(bars), store.vocabulary)
    written, service.last_dropped = bars.intake.written(results), None
    return written


def _admit(service: Service, positions: Array) -> Flags | None:
    """Move the clock over rows, and say which are dropped, if any is."""
    clock, rules, gone = service.clock, service.timing.rules, service.clock.whole_from
    if not len(positions):
        return None
    lost = None if gone is None or positions.min() >= gone else positions < gone
    if service.across and clock.now is not None and positions[0] <= clock.now:
        lost = positions <= clock.now
        if not rules.drops:
            with service.given.blaming(service.across):
                raise LateEventError(
                    f"the rows at {shown(rules, positions[:1].item())} are not after the clock, at"
                    f" {shown(rules, clock.now)}: with across, each extend must hold whole times, in order"
                )
    return clock.admit_all(rules, positions, lost)[1]


def _room_for_results(service: Service, rows: int) -> Results:
    assert service.store
    return Results(service.store.assembly, rows)


def _feed(
    service: Service, rows: Rows, results: Results | None, horizon: int, mode: int = at.ADD, steps: int | None = None
) -> None:
    """Add rows that the clock has taken, a block at a time so that a sweep can come between."""
    assert service.store
    done, times = 0, rows.times
    while done < len(rows):
        stop = min(done + max(BLOCK_ROWS, service.store.size // 2), len(rows))
        stop = int(times.searchsorted(times[stop - 1], "right")) if service.across else stop
        if done:  # no row that is still to come may find its windows gone
            coming = times[done:]
            horizon = int(coming.min(where=coming != at.NO_TIME, initial=service.horizon()))
        store = service.room(stop - done, horizon)
        store.write(rows if stop - done == len(rows) else rows.take(slice(done, stop)), to_peek=mode == at.PEEK)
        store.add(stop - done, results.words[:, done:] if results else None, mode, steps)
        store.size -= (stop - done) * (mode == at.PEEK)
        if results:
            results.unbox(done, stop, store.vocabulary)
        done = stop


def _is_every(order: Indices, count: int) -> bool:
    """Whether it takes each of so many rows as they stand."""
    return len(order) == count and bool((order[1:] > order[:-1]).all())

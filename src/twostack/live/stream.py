"""What each call on a live window does, all or nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import update_wrapper
from typing import Any, TypeVar

import numpy as np

from twostack.aggregates.matrices import takes_rows
from twostack.aggregates.registry import blame_values
from twostack.batch.fold import FaultError, python_rows
from twostack.batch.slide import can_sweep
from twostack.compiler import policy
from twostack.compiler.numba.switch import Switch
from twostack.data import edges
from twostack.data.column import Column, plain
from twostack.data.kinds import Kinds
from twostack.data.ticks import rounding_of
from twostack.data.times import rounding_in
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError, UnknownNameError
from twostack.live import blocks
from twostack.live.batched import through_batch
from twostack.live.clock import Clock, shown
from twostack.live.digests import thinned
from twostack.live.history import Block, History
from twostack.live.locks import new_lock, reentered
from twostack.live.lowered import Lowered
from twostack.live.rules import Position, Rules, horizon_at
from twostack.live.snapshot import Saved
from twostack.live.store import Store
from twostack.live.values import converted, to_columns, to_row, widened
from twostack.window import parse_flag

T = TypeVar("T")

RETRY_EVENTS = 256
"""The fewest events that Python takes after compiled code has given up."""
FOLDING_BATCH, SLIDING_BATCH = 50_000, 128
"""The fewest events that repay a call of the batch engine, against the compiled driver and against Python."""
SLIDING_GAIN, SHELVING_GAIN = 128, 4
"""In the time that Python takes over an event: how many held rows batch goes over, and how many can be moved out of
their tracks and back. The second is paid once for each *streak* of blocks with no other call between them."""


class Stream:
    """The rows of all keys and their one clock. A plain window has the one key None."""

    _Store = Store

    def __init__(self, rules: Rules) -> None:
        self.clock = Clock()
        if rules.dtype:
            rules.aggregate.check(rules.dtype)
        self.store: Any = self._Store(Lowered(rules, rules.dtype or ()))
        self._lock, self._is_busy = new_lock(), False
        self._wait = self._streak = 0
        self._switch = Switch()
        if rules.dtype:
            self.do(self._weigh, 0, True)

    @property
    def rules(self) -> Rules:
        return self.store.lowered.rules  # type: ignore[no-any-return]

    def function(self, name: str) -> Any:
        """`update`, `peek` or `extend`, as a function that is compiled whenever the window is."""
        python = getattr(self, f"_{'keyed' if self.rules.keyed else 'plain'}_{name}")
        return update_wrapper(self._switch.function(name, python), python)

    def _plain_update(self, x: Any, t: Any = None) -> Any:
        return self.do(self.update, None, x, t)

    def _keyed_update(self, key: Any, x: Any, t: Any = None) -> Any:
        return self.do(self.update, key, x, t)

    def _plain_peek(self, t: Any = None) -> Any:
        return self.do(self.peek, [None], t)[0]

    def _keyed_peek(self, key: Any, t: Any = None) -> Any:
        return self.do(self.peek, [key], t)[0]

    def _keyed_extend(self, keys: Any, values: Any, times: Any, masked: bool) -> Any:
        return self.do(self.extend, keys, values, times, masked)

    _plain_extend = _keyed_extend

    def do(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call one of the methods below, alone. If it raises, put everything back."""
        with self._lock:
            if self._is_busy:
                raise reentered()
            try:
                self._is_busy = True
                if type(self.store) is not self._Store:
                    self._switch.pause()
                if not self.store.begin(self.clock):
                    self._to_python()
                clock, store, self._is_replaced = self.clock, self.store, False
                try:
                    self.clock, self._events = clock.copy(), clock.events
                    result = action(*arguments)
                except BaseException:
                    self.clock, self.store = clock, store if self._is_replaced else self.store  # a mere move can stand
                    self.store.rollback()
                    raise
                self.store.commit(self._horizon)
                if self.store.hand_over(self.clock):
                    self._switch.resume(self.store.entries, self.store.address)
                return result
            finally:
                self._is_busy = False

    def _weigh(self, events: int, at_once: bool = False) -> None:
        """Move to compiled code if the process has. `update` does so `at_once`, or it would pause in a later burst."""
        store, lowered = self.store, self.store.lowered
        if type(store) is not self._Store or all(lowered.reasons):
            return
        at_once = at_once or (lowered.daba and events > 0)  # its bits depend on when its queue was begun
        self._wait = max(self._wait - events, 0)
        if at_once or events:
            policy.count(policy.WARM_UP_ROWS if at_once else events)
        if not self._wait and policy.is_warm():
            history = store.history(None)
            try:
                self.store = self._compiled(history, replace(self.clock, events=self._events))
            except FaultError:
                self._wait_for(history)

    def _compiled(self, history: History, clock: Clock) -> Any:
        from twostack.live.compiled.arena import Arena
        from twostack.live.split import Split

        lowered = self.store.lowered
        return (Split if any(lowered.reasons) else Arena)(lowered, history, clock)

    def _to_python(self) -> None:
        history = self.store.history(None)
        self.store = self._Store(self.store.lowered, history)
        self._wait_for(history)

    def _wait_for(self, history: History) -> None:
        self._wait = RETRY_EVENTS + 2 * len(history.positions)  # so that moving to and fro costs O(1) an event

    def _replace(self, lowered: Lowered, history: History) -> None:
        """Hold other rows, in a new store, so that the old one is there to go back to."""
        if lowered.rules.on_floats and self.clock.now is not None:
            self.clock.now = float(self.clock.now)
            history = replace(history, positions=history.positions.astype(float, copy=False))
        self.store, self._is_replaced, self._wait = self._Store(lowered, history), True, 0

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.store, method)(*arguments)
        except FaultError:
            self._to_python()
        except Exception as error:
            blame_values(error, [self.rules.aggregate])
            raise
        return self._ask(method, *arguments)

    @property
    def _horizon(self) -> Any:
        return self.rules.horizon(self.clock.now)

    def _key(self, key: Any) -> Any:
        if key is None or type(key) is str:
            return key
        try:
            hash(key := plain(key))
        except TypeError as error:
            raise blocks.unhashable(error) from None
        return key

    def _refuse_time(self, time: Any) -> None:
        if time is not None:
            raise InvalidTypeError(
                f"size={self.rules.size} counts rows and takes no time: leave it out, or size by time"
            )

    def _widen(self, kinds: Kinds, horizon: Any) -> None:
        old = self.store.lowered
        if kinds != old.kinds:
            lowered = Lowered(self.rules, kinds, old)
            self._replace(lowered, self._widened(self.store.history(horizon), lowered))

    def _widened(self, history: History, lowered: Lowered) -> History:
        rows = [converted(row, lowered.stored) for row in python_rows(history.columns)]
        return replace(history, columns=to_columns(rows, lowered.stored))

    def _round(self, rounding: float) -> None:
        """The first time that is a float widens the axis, as the first such value widens the values."""
        if rounding > self.rules.rounding:
            old = self.store.lowered
            self._replace(Lowered(self.rules.rounded(rounding), old.kinds, old), self.store.history(self._horizon))

    def _read(self, time: Any) -> Position | None:
        self._round(rounding_in(time))
        return self.clock.read(self.rules, time)

    def _row(self, value: Any, is_dropped: bool) -> Any:
        """A value that is dropped is checked all the same, but it widens nothing."""
        lowered = self.store.lowered
        if (type(value),) != lowered.kinds or value != value:
            value, new = to_row(self.rules.aggregate, value)
            kinds = self.rules.dtype or widened(self.rules.aggregate, lowered.kinds, new)
            value = converted(value, kinds)
            if not is_dropped:
                self._widen(kinds, self._horizon)
        return lowered.digest.of(value) if lowered.digest and value is not None else value

    def update(self, key: Any, value: Any, time: Any) -> Any:
        rules, clock, key, position = self.rules, self.clock, self._key(key), None
        if rules.by_rows:
            self._refuse_time(time)
        else:
            position, clock.on_wall = clock.read_wall(rules) if time is None else self._read(time), time is None
        is_dropped = position is not None and not clock.admits(self.rules, position, self._is_lost(key, position))
        row, self._streak = self._row(value, is_dropped), 0
        if is_dropped:
            return self._ask("result", key, None, self._horizon)
        clock.events += 1
        if position is None and not rules.by_rows:  # as in batch, a row with no time is in no window
            return None
        self._weigh(1, True)
        return self._ask("add", key, position, row, clock.events - 1)

    def _is_lost(self, key: Any, position: Position) -> bool:
        """Whether a snapshot with a shorter lateness may have forgotten rows of the key's window that ends there."""
        first = self.clock.keys_from
        return first is not None and position < first and self.store.newest(key) is None

    def _lost_among(self, block: Block, positions: Any) -> Any:
        """The same for each event in turn."""
        if self.clock.keys_from is None or block.codes is None or positions.min() >= self.clock.keys_from:
            return None
        lost, admitted = [], set()
        for code, position in zip(block.codes.tolist(), positions.tolist(), strict=True):
            lost.append(code not in admitted and self._is_lost(block.keys[code], position))
            admitted |= set() if lost[-1] else {code}
        return np.array(lost)

    def _instant(self, rules: Rules, clock: Clock, time: Any) -> Position | None:
        """Where the window that is asked for ends."""
        if rules.by_rows:
            self._refuse_time(time)
        if time is None:
            return clock.read_wall(rules) if clock.on_wall else clock.now
        if (instant := clock.read(rules, time)) is None:
            raise InvalidValueError(f"no window ends at {time!r}: give a time, or none at all")
        return instant

    def eval(self, key: Any, time: Any) -> Any:
        key, self._streak = self._key(key), 0
        self._round(rounding_in(time))
        if (instant := self._instant(self.rules, self.clock, time)) is not None:
            self.clock.advance(self.rules, instant)
            self._refuse_lost(self.rules, key, instant)
        return self._ask("result", key, instant, self._horizon)

    def peek(self, keys: list[Any], time: Any) -> list[Any]:
        """`eval` for each key, but that nothing changes."""
        keys, rules, horizon, ask = list(map(self._key, keys)), self.rules, self._horizon, self._ask
        if rounding_in(time) > rules.rounding:  # these rows alone go on the coarser axis
            old, rules = self.store.lowered, rules.rounded(rounding_in(time))
            store = self._Store(Lowered(rules, old.kinds, old), self.store.history(horizon, keys))
            ask = lambda _, *question: store.peek(*question)  # noqa: E731
        if (instant := self._instant(rules, self.clock.copy(), time)) is not None:
            for key in keys:
                self._refuse_lost(rules, key, instant)
        return [ask("peek", key, instant, horizon) for key in keys]

    def _refuse_lost(self, rules: Rules, key: Any, instant: Position) -> None:
        """Raise unless it still holds every row of the key's window that ends at `instant`."""
        if (clock := self.clock).now is None or instant >= clock.now:
            return
        firsts = [] if rules.lateness is None else [rules.back(clock.now, rules.lateness)]
        if (newest := self.store.newest(key)) is not None:
            firsts += [rules.back(newest, rules.look_back)]
            firsts += [] if clock.whole_from is None else [min(newest, clock.whole_from)]
        elif clock.keys_from is not None:
            firsts += [clock.keys_from]
        if firsts and instant < max(firsts):
            raise LateEventError(
                f"the window that ends at {shown(rules, instant)} is gone, as the clock is at"
                f" {shown(rules, clock.now)}: ask for {shown(rules, max(firsts))} or later"
            )

    def extend(self, keys: Any, values: Any, times: Any, masked: bool) -> Any:
        parse_flag("masked", masked)
        rules, held, horizon = self.rules, self.store.lowered.kinds, self._horizon
        values = list(values) if isinstance(values, Iterator) else values
        values = blocks.rows_of(values) if takes_rows(rules.aggregate) else values
        columns, kinds, given = blocks.read_values(rules, held, values)
        count = len(columns[0].values)
        distinct, codes = blocks.read_keys(keys, count, rules.given.jit) if rules.keyed else ([None], None)
        block, untimed = self._timed(Block(distinct, codes, None, columns, self.clock.events), times)
        if block.dropped is not None and kinds != held:  # a dropped value widens nothing
            rows = np.arange(count) if untimed is None else np.flatnonzero(~untimed)
            columns, kinds, _ = blocks.read_values(rules, held, blocks.without(values, given, rows[block.dropped]))
            block.columns = [column.apply(lambda array: array[rows]) for column in columns]
        self._widen(kinds, horizon)
        lowered = self.store.lowered
        if digest := lowered.digest:
            block.columns = [Column(digest.of_column(each).astype(np.int32), each.absent()) for each in block.columns]
        if done := self._through_batch(block, horizon, masked):
            results = blocks.delivered(lowered, done[0], given, untimed, masked)
            kept = done[1].alive(self._horizon)
            self._replace(lowered, thinned(lowered, kept) if lowered.thins else kept)
            return results
        self._weigh(len(block))
        results = self._ask("extend", block) if len(block) else []
        convert = blocks.from_compiled if results and isinstance(results[0], Column) else blocks.from_results
        return blocks.delivered(lowered, convert(lowered, results, given, masked), given, untimed, masked)

    def _suits_batch(self, block: Block) -> bool:
        rules, lowered = self.rules, self.store.lowered
        is_compiled = not any(lowered.reasons)
        if len(block) < (FOLDING_BATCH if is_compiled else SLIDING_BATCH) or block.dropped is not None:
            return False
        if not (rules.given.jit and 0 < rules.length < 2**62 and lowered.kinds and lowered.is_current):
            return False
        if not lowered.slider:
            is_quicker = is_compiled and not lowered.daba and str not in lowered.kinds
            return is_quicker and self.store.holds_under(len(block))
        if is_compiled:
            return all(map(can_sweep, block.columns)) and self.store.holds_under(len(block))
        self._streak += len(block)
        if not all(map(can_sweep, block.columns)):
            return False
        policy.count(len(block))
        return policy.is_warm() and self.store.holds_under(min(SLIDING_GAIN * len(block), SHELVING_GAIN * self._streak))

    def _through_batch(self, block: Block, horizon: Any, masked: bool) -> Any:
        """The results and the rows to hold, or None."""
        if not self._suits_batch(block):
            return None
        if not (done := through_batch(self.store.lowered, self.store.history(horizon), block, masked)):
            self._streak = 0
        return done

    def _timed(self, block: Block, times: Any) -> tuple[Block, Any]:
        """Pass the events by the clock. Returns those that have a time, and which had none."""
        rules, clock, count = self.rules, self.clock, len(block)
        clock.events += count
        if rules.by_rows:
            self._refuse_time(times)
            return block, None
        untimed, clock.on_wall = None, times is None if count else clock.on_wall
        if times is None:
            positions = np.full(count, clock.read_wall(rules))
        else:
            column = blocks.flat(times, "times", count)
            if (untimed := column.absent()) is None or not untimed.all():
                self._round(rounding_of(column))
            positions = clock.read_all(rules := self.rules, column, "times")
            if isinstance(times, list | tuple) and count:
                clock.note_naive(times[0])
        if untimed is not None:
            rows = np.flatnonzero(~untimed)
            block.columns = [column.apply(lambda array: array[rows]) for column in block.columns]
            block.codes = None if block.codes is None else block.codes[rows]
            block.numbers, positions = block.first_number + rows, positions[rows]
        block.positions = positions
        if len(positions):
            clocks, block.dropped = clock.admit_all(rules, positions, self._lost_among(block, positions))
            block.in_order = clocks is positions
            if block.dropped is not None:
                block.numbers = block.numbered() - np.cumsum(block.dropped) + block.dropped
                forgets = rules.keyed and rules.lateness is not None
                block.horizons = edges.for_each(horizon_at, rules, clocks, rules.lateness) if forgets else None
                clock.events -= int(block.dropped.sum())
        return block, untimed

    def keys(self) -> list[Any]:
        return self.store.keys(self._horizon)  # type: ignore[no-any-return]

    def items(self, time: Any) -> list[tuple[Any, Any]]:
        return list(zip(keys := self.keys(), self.peek(keys, time), strict=True))

    def holds(self, key: Any) -> bool:
        newest, horizon = self.store.newest(self._key(key)), self._horizon
        return newest is not None and (horizon is None or newest >= horizon)

    def delete(self, key: Any) -> None:
        if not self.holds(key):
            raise UnknownNameError(f"the window has no key {key!r}: test with `in` first")
        self.store.delete(self._key(key))

    def save(self) -> Saved:
        clock = replace(self.clock, lead=0, booted=None)
        return Saved(clock, self.store.lowered.kinds, self._fewest_rows(self._horizon), self.rules.rounding)

    def _fewest_rows(self, horizon: Position | None) -> History:
        history: History = self.store.history(horizon)
        return history if horizon is None else history.needed(self.rules, horizon)

    def load(self, saved: Saved) -> None:
        self.clock, self._events = saved.clock.copy(), saved.clock.events
        self._replace(Lowered(self.rules.rounded(saved.rounding), saved.kinds, self.store.lowered), saved.history)
        self._weigh(0)

    def explain(self) -> str:
        self._weigh(0)
        lowered = self.store.lowered
        if not isinstance(self.store, Store):
            found = zip(lowered.parts, lowered.reasons, strict=True)
            others = [f"; {part.aggregate!r} runs in Python, because {reason}" for part, reason in found if reason]
            return f"{self.rules.aggregate!r}: compiled{''.join(others)}"
        if not (reason := all(lowered.reasons) and lowered.reasons[0]):
            reason = "it met what only Python gets right" if self._wait else f"it has had no update, and {policy.COLD}"
        return f"{self.rules.aggregate!r}: runs in Python, because {reason}"

"""Every key's rows in arrays, for compiled code. It has the methods of `Store`, and raises `FaultError` to give up."""

import math
import sys
from dataclasses import replace
from itertools import compress, count
from typing import Any

import numpy as np

from twostack.aggregate import TIME
from twostack.batch.fold import FaultError
from twostack.compiler.llvm.frame import Storage
from twostack.compiler.llvm.loops import answer_loop, parameters_of
from twostack.compiler.numba.words import address_of, from_python
from twostack.compiler.tracing.program import Program
from twostack.data.column import Array, Column, Indices, runs
from twostack.live.clock import Clock
from twostack.live.compiled import driver, entry
from twostack.live.compiled import layout as at
from twostack.live.compiled.events import ManyEvents, address
from twostack.live.history import Block, History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.values import PLAIN_KEYS
from twostack.stacks import LINE, NO_LINE
from twostack.window import NANOSECONDS, Duration

SWEEP_EVENTS = 1 << 16
SPARE_ROWS = 256
"""Beyond what a plain window needs, so that a short one seldom moves its rows."""
_EMPTY_TRACK = np.where(np.arange(at.TRACK_WORDS) == at.MARKS + LINE, NO_LINE, 0)


def _flip_negatives(words: Indices) -> Indices:
    """Between a float's bits and `driver.to_position`, either way."""
    return np.where(words < 0, at.NEWEST - words, words)


class Arena:
    def __init__(self, lowered: Lowered, program: Program, history: History, clock: Clock) -> None:
        self.lowered, self._program, rules = lowered, program, lowered.rules
        distances = rules.length, rules.lateness, rules.max_ahead, rules.look_back, rules.leap
        self._on_floats = rules.on_floats or float in map(type, distances)
        if rules.length + rules.look_back >= (2**53 if self._on_floats else at.REACH) and type(rules.length) is int:
            raise FaultError
        self._record = lowered.shape[0] if type(lowered.shape) is tuple else None
        self._results = at.COLUMNS + (len(lowered.kinds) + 2) * at.PLANE_WORDS
        self._header = np.zeros(self._results + len(program.results) * at.PLANE_WORDS, np.int64)
        columns, results = (
            "".join(np.dtype(kind).char for kind in kinds) for kinds in (program.kinds, program.results)
        )
        self._loop = answer_loop(program.general, Storage(columns + "?", results, (True,) * len(results)))
        self._parameters = parameters_of(program, rules.least)
        self._words: Any = self._header.data
        self._floats: Any = self._header.view(float).data
        self.entries, self.address = {"update": address_of(entry.update)}, address(self._header)
        self._words[at.GENERAL] = self.entries["update"]
        if rules.by_rows and rules.holds_newer and lowered.kinds == (float,) and not (rules.keyed or self._record):
            self.entries["update"] = address_of(entry.update_floats)
        self._feed, self._step = from_python(driver.feed), from_python(driver.step)
        self._write_rules(distances)
        self._horizon: Position | None = None
        self._before: History | None = None
        self._is_changed = False
        self._words[at.EVENTS] = clock.events
        self._load(history)

    def _write_rules(self, distances: tuple[Any, ...]) -> None:
        h, rules = self._words, self.lowered.rules
        h[at.BY_ROWS], h[at.KEYED], h[at.ON_FLOATS] = rules.by_rows, rules.keyed, self._on_floats
        for word, distance in enumerate(distances, at.LENGTH):
            if self._on_floats:
                self._floats[word] = math.inf if distance is None else distance
            else:
                h[word] = 2**63 - 1 if distance is None else min(distance, 2**63 - 1)
        self._floats[at.ROUNDING] = rules.rounding
        h[at.LAG], h[at.OLDER], h[at.NEWER] = rules.lag, rules.holds_older, rules.holds_newer
        h[at.TAKES_DATES] = is_time = isinstance(rules.size, Duration)
        h[at.TICK] = NANOSECONDS.get(rules.given.time_unit or "", 0) if is_time else 1
        h[at.SLACK] = 0 if rules.keyed else SPARE_ROWS
        h[at.WIDTH], h[at.RESULTS] = len(self.lowered.kinds), len(self._program.results)
        h[at.OBJECTS], h[at.LOOP] = address(entry.TABLE), self._loop.address
        for first, kinds in (at.COLUMNS, self.lowered.kinds), (self._results, self._program.results):
            for record, kind in zip(count(first, at.PLANE_WORDS), kinds):
                h[record + at.KIND] = at.KIND_CODES[kind]
        if self._record:
            h[at.RECORD] = address(entry.record_arguments(self._record, h[at.RESULTS] - 1)[0])

    def _packed(self, positions: Array, margin: int = 1) -> Indices:
        """Positions as the planes hold them."""
        is_float = positions.dtype == float
        reach = 2**53 if self._on_floats else at.REACH * margin
        if is_float > self._on_floats or (
            not is_float and len(positions) and not -reach < positions.min() <= positions.max() < reach
        ):
            raise FaultError
        if self._on_floats:
            return _flip_negatives(positions.astype(float).view(np.int64))
        return np.ascontiguousarray(positions, np.int64)

    def _unpacked(self, words: Indices) -> Array:
        return _flip_negatives(words).view(float) if self._on_floats else words

    def _word(self, position: Position | None) -> int:
        if position is None:
            return at.NEWEST
        if type(position) is int and not self._on_floats and -at.REACH < position < at.REACH:
            return position
        return int(self._packed(np.array([position]))[0])

    def begin(self, clock: Clock) -> bool:
        """Bring the clock up to date with what `entry.update` has done. False if that met a fault."""
        h = self._words
        if h[at.EVENTS] > clock.events:
            if clock.now is not None:
                clock.now = self._unpacked(self._header[at.NOW : at.NOW + 1]).item() if self._on_floats else h[at.NOW]
            clock.events, clock.on_wall = h[at.EVENTS], bool(h[at.ON_WALL])
        h[at.EVENTS], self._before, self._is_changed = clock.events, None, False
        return not h[at.FAULT]

    def hand_over(self, clock: Clock) -> bool:
        """Whether `entry.update` can go on from this clock."""
        h = self._words
        h[at.EVENTS], h[at.ZONED] = clock.events, at.ZONE_CODES.index(clock.zoned)
        h[at.KNOWS_WALL] = clock.booted is not None and abs(clock.lead) < at.REACH
        h[at.LEAD] = clock.lead * h[at.KNOWS_WALL]
        if self.lowered.rules.leap is not None:
            h[at.FUTURE] = min(clock.future(self.lowered.rules), at.REACH)
        if h[at.TAKES_DATES] and not h[at.TIMESTAMP] and hasattr(pandas := sys.modules.get("pandas"), "Timestamp"):
            h[at.TIMESTAMP] = id(pandas.Timestamp)  # type: ignore[union-attr]
        if clock.events >= h[at.SWEEP_AT]:
            self._sweep()
        try:
            h[at.NOW], h[at.KEYS_FROM] = self._word(clock.now), self._word(clock.keys_from)
        except FaultError:
            return False
        return clock.now is not None or self.lowered.rules.by_rows

    def _load(self, history: History, more_rows: int = 0, more_keys: int = 0) -> None:
        """Replace all the rows, in new planes with room to grow."""
        if any(column.values.dtype == object for column in history.columns):
            raise FaultError
        h, sizes, keyed = self._words, history.sizes, self.lowered.rules.keyed
        rooms = sizes + sizes // 2 + h[at.SLACK]
        begins, top = np.cumsum(rooms) - rooms, int(rooms.sum())
        growth = keyed * (top // 2 + 3 * (len(history.positions) - len(sizes)))
        capacity = top + growth + 2 * more_rows + h[at.SLACK] + SPARE_ROWS // 4
        slot_count = (len(sizes) + more_keys) * 3 // 2 + 16 if keyed else 1
        tracks = np.tile(_EMPTY_TRACK, (slot_count, 1))
        tracks[: len(sizes), :3] = np.column_stack([begins, begins + sizes, begins + rooms])
        absent, rows = history.columns[0].absent(), runs(begins, sizes)
        held = [self._packed(history.positions), np.zeros(1, bool) if absent is None else absent]
        held += [*(column.values for column in history.columns), history.numbered()]
        planes: list[Array] = [np.empty(capacity, kind) for kind in (int, bool, *self.lowered.kinds, int)]
        for plane, values in zip(planes, held, strict=True):
            plane[rows] = values
        planes.append(stack := np.empty((capacity, len(self._program.fields))))
        tags = [planes[0] if tag == TIME else planes[-2] for tag in self._program.tags]
        records = self._header[self._results :].reshape(-1, at.PLANE_WORDS)
        out = [record[word:] for record in records for word in (at.VALUE, at.MISSING)]
        frame = self._parameters, *planes[2:-2], *tags, planes[1], *out, stack.ravel()
        slots = dict(zip(history.keys, count())) if keyed else {None: 0}

        header = self._header.copy()
        header[at.PLANES : self._results].reshape(-1, at.PLANE_WORDS)[:, :2] = [
            (address(p), p.nbytes // capacity) for p in planes
        ]
        header[[at.TOP, at.CAPACITY, at.FAULT]] = top, capacity, False
        header[[at.TRACKS, at.TRACK_COUNT, at.KEYS, at.FRAME]] = address(tracks), slot_count, id(slots), id(frame)
        header[at.OWN_SLOTS] = slot_count * PLAIN_KEYS.issuperset(map(type, slots))
        header[at.SWEEP_AT] = h[at.EVENTS] + max(SWEEP_EVENTS, len(slots)) if keyed else 2**63 - 1
        # In one statement, so that Ctrl-C leaves all or none of them.
        self._header[:], self._planes, self._tracks, self._slots, self._frame = header, planes, tracks, slots, frame

    def history(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        """The committed rows of all keys, or at least of these."""
        return self._before or self._rows(horizon, self._words[at.EVENTS], keys)

    def _rows(self, horizon: Position | None, events: int, keys: list[Any] | None = None) -> History:
        slots = self._slots if keys is None else {key: self._slots[key] for key in keys if key in self._slots}
        rules, tracks = self.lowered.rules, self._tracks[slice(len(slots)) if keys is None else list(slots.values())]
        positions, flags, *planes, numbers = self._planes[:-1]
        columns = [Column(values, flags) for values in planes]
        sizes = tracks[:, at.HIGH] - tracks[:, at.BEGIN]
        held = History(list(slots), sizes, positions, numbers, columns).take(runs(tracks[:, at.BEGIN], sizes), sizes)
        held = held.where(held.numbered() < events)
        return replace(held, positions=self._unpacked(held.positions)).needed(rules).alive(horizon)

    def _repack(self, more_rows: int, more_keys: int) -> None:
        self._load(self._rows(self._horizon, 2**63 - 1), more_rows, more_keys)

    def _slots_of(self, keys: list[Any]) -> list[int]:
        if None not in (known := list(map(self._slots.get, keys))):
            return known  # type: ignore[return-value]
        free = len(self._tracks) - len(self._slots)
        if len(keys) > free and (new := sum([key not in self._slots for key in keys])) > free:
            self._repack(new, len(keys))
        if not PLAIN_KEYS.issuperset(map(type, keys)):
            self._words[at.OWN_SLOTS] = 0
        slots = self._slots
        return [slots.setdefault(key, len(slots)) for key in keys]

    def _make_room(self, slots: Any, more_rows: int) -> None:
        """After compiled code has stopped short. Each of these tracks may move, to twice the room that it needs."""
        if self._words[at.FAULT]:
            raise FaultError
        self._repack(int((self._tracks[slots, at.HIGH] - self._tracks[slots, at.BEGIN]).sum()) + more_rows, len(slots))

    def _answer(self, key: Any, position: Position | None, is_missing: bool = False, number: int = -1) -> Any:
        while not self._step(self.address, *(slots := self._slots_of([key])), self._word(position), is_missing, number):
            self._make_room(slots, 1)
        h, floats = self._words, self._floats
        first, *items = [
            None if h[k + at.MISSING] else floats[k + at.VALUE] if kind is float else kind(h[k + at.VALUE])
            for k, kind in zip(count(self._results, at.PLANE_WORDS), self._program.results)
        ]
        return first if first is None or not self._record else tuple.__new__(self._record, items)

    def add(self, key: Any, position: Position | None, row: Any, number: int) -> Any:
        items = () if row is None else row if len(self.lowered.kinds) > 1 else [row]
        for word, item in zip(count(at.COLUMNS + at.VALUE, at.PLANE_WORDS), items):
            if type(item) is int and not -(2**63) <= item < 2**63:
                raise FaultError
            (self._floats if type(item) is float else self._words)[word] = item
        self._is_changed = True
        return self._answer(key, position, row is None, number)

    def result(self, key: Any, instant: Position | None, horizon: Position | None) -> Any:
        if (newest := self.newest(key)) is None or (horizon is not None and newest < horizon):
            return self.lowered.of_nothing()
        return self._answer(key, instant)

    peek = result

    def newest(self, key: Any) -> Position | None:
        begin, high = self._tracks[self._slots[key], : at.HIGH + 1].tolist() if key in self._slots else (0, 0)
        return self._unpacked(self._planes[0][high - 1 : high]).item() if begin < high else None

    def extend(self, block: Block) -> list[Column]:
        """The program's results."""
        size = len(block)
        if any(column.values.dtype == object for column in block.columns):
            raise FaultError
        times = None if block.positions is None else self._packed(block.positions)
        codes = None if block.codes is None else block.codes.astype(np.int64, copy=False)
        horizons = wanted = None
        if block.dropped is not None and times is not None:
            times = np.where(block.dropped, at.NEWEST, times)
            horizons = np.full(size, at.NEWEST) if block.horizons is None else self._packed(block.horizons, 2)
        if size > max(SWEEP_EVENTS // 8, self._words[at.TOP]):  # a copy is cheaper than keeping every row until the end
            self._before = self.history(self._horizon)
        else:
            wanted = np.array([size]) if codes is None else np.bincount(codes, minlength=len(block.keys))
        arrays = {at.CODES: codes, at.WANTED: wanted, at.TIMES: times, at.HORIZONS: horizons}
        events = ManyEvents(block, self._program.results, arrays)
        self._is_changed, done = True, 0
        events.slots[:] = self._slots_of(block.keys)
        while (done := self._feed(self.address, address(events.block), done)) < size:
            self._make_room(events.slots, len(block.keys) if wanted is None else size)
            events.slots[:] = self._slots_of(block.keys)
        return events.results()

    def commit(self, horizon: Position | None) -> None:
        self._horizon, self._before = horizon, None

    def _sweep(self) -> None:
        self._words[at.SWEEP_AT] = self._words[at.EVENTS] + max(SWEEP_EVENTS, len(self._slots))
        if 2 * self._alive(self._horizon).sum() < len(self._slots):
            self._repack(0, 0)

    def rollback(self) -> None:
        if self._is_changed or self._words[at.FAULT]:
            self._load(self.history(self._horizon))
        self._before = None

    def _alive(self, horizon: Position | None) -> Array:
        """A flag for each key."""
        tracks = self._tracks[: len(self._slots)]
        alive: Array = tracks[:, at.HIGH] > tracks[:, at.BEGIN]
        if horizon is not None:
            alive[alive] = self._unpacked(self._planes[0][tracks[alive, at.HIGH] - 1]) >= horizon
        return alive

    def keys(self, horizon: Position | None) -> list[Any]:
        return list(compress(self._slots, self._alive(horizon).tolist()))

    def delete(self, key: Any) -> None:
        self._tracks[self._slots[key]] = _EMPTY_TRACK

    def holds_under(self, rows: int) -> bool:
        return int((self._tracks[:, at.HIGH] - self._tracks[:, at.BEGIN]).sum()) < rows

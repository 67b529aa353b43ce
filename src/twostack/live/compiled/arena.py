"""Every key's rows in arrays, for compiled code. It has the methods of `Store`, and raises `FaultError` to give up."""

import math
import sys
from dataclasses import replace
from itertools import compress, count
from threading import get_ident
from typing import Any

import numpy as np

from twostack.aggregate import TIME, Joined
from twostack.batch.fold import FaultError
from twostack.compiler.llvm.frame import Storage
from twostack.compiler.llvm.loops import answer_loop, parameters_of
from twostack.compiler.llvm.states import operation_loop
from twostack.compiler.numba.words import address_of, from_python
from twostack.compiler.tracing.program import Shape
from twostack.data.column import Array, Column, Indices, runs
from twostack.live.clock import Clock
from twostack.live.compiled import daba, driver, entry, listings, objects, short, sliding
from twostack.live.compiled import layout as at
from twostack.live.compiled.events import ManyEvents, address
from twostack.live.compiled.plan import Finish, Plan, as_words
from twostack.live.compiled.statistics import COMMONEST, ESTIMATE, LARGEST, METHOD, MODE, SPLITTER, STATISTIC
from twostack.live.compiled.tree import Pool
from twostack.live.compiled.vocabulary import Hashes, Vocabulary
from twostack.live.digests import thinned
from twostack.live.history import Block, History
from twostack.live.locks import reentered
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.values import PLAIN_KEYS
from twostack.query.results import as_items, assembled, conformed
from twostack.stacks import LINE, NO_LINE
from twostack.window import NANOSECONDS, Duration

SWEEP_EVENTS = 1 << 16
SPARE_ROWS = 256
"""Beyond what a plain window needs, so that a short one seldom moves its rows."""


def _flip_negatives(words: Indices) -> Indices:
    """Between a float's bits and `driver.to_position`, either way."""
    return np.where(words < 0, at.NEWEST - words, words)


def _records_of(plan: Plan) -> int:
    return len(plan.readings) + (len(plan.program.results) if plan.program else 0)


class _Finisher:
    """Compiled code calls it outside the window's lock, so it notes which thread is running the user's functions."""

    def __init__(self, finish: Finish, shape: Shape) -> None:
        self._finish, self._shape = finish, shape
        self.thread: int | None = None

    def result(self, run: tuple[Any, ...]) -> Any:
        try:
            self.thread = get_ident()
            return conformed(self._shape, self._finish(run))
        finally:
            self.thread = None


class Arena:
    def __init__(self, lowered: Lowered, history: History, clock: Clock, *, has_entries: bool = True) -> None:
        self.lowered, self._plan, rules = lowered, lowered.plan, lowered.rules
        distances = rules.length, rules.lateness, rules.max_ahead, rules.look_back, rules.leap
        self._on_floats = rules.on_floats or float in map(type, distances)
        if (
            rules.length + rules.look_back + rules.resolution >= (2**53 if self._on_floats else at.REACH)
            and type(rules.length) is int
        ):
            raise FaultError
        self._finisher = _Finisher(self._plan.finish, lowered.shape) if self._plan.finish else None
        self._finish = self._finisher.result if self._finisher else None
        self._record: Any = tuple if self._finish else lowered.shape[0] if type(lowered.shape) is tuple else None
        self._results = at.COLUMNS + (len(lowered.kinds) + 2) * at.PLANE_WORDS
        self._header = np.zeros(self._results + _records_of(self._plan) * at.PLANE_WORDS, np.int64)
        self._words: Any = self._header.data
        self._floats: Any = self._header.view(float).data
        self.address = address(self._header)
        self._write_rules(distances)
        self._write_plan()
        self.entries = self._entries() if has_entries else {}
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
        h[at.LEAST], h[at.SKIPNA] = min(math.ceil(rules.least), at.REACH), bool(rules.given.skipna)

    def _write_plan(self) -> None:
        h, lowered, (program, results, readings, _, _) = self._words, self.lowered, self._plan
        h[at.WIDTH], h[at.RESULTS], h[at.OBJECTS] = len(lowered.kinds), len(results), address(objects.TABLE)
        h[at.RECORD], h[at.FINISH] = (id(each) if each else 0 for each in (self._record, self._finish))
        h[at.STEP], h[at.ANY_LINE] = address_of(driver.step), lowered.takes_any_line
        self._feed, self._step = from_python(driver.feed), from_python(driver.step)
        for record, kind, given in zip(count(at.COLUMNS, at.PLANE_WORDS), as_words(lowered.stored), lowered.kinds):
            h[record + at.KIND], h[record + at.GIVEN] = at.KIND_CODES[kind], at.KIND_CODES.get(given, at.UNREADABLE)
        for k, kind in enumerate(results):
            h[self._results + k * at.PLANE_WORDS + at.KIND] = at.KIND_CODES[kind]
        track_words = at.OWN
        if readings:
            self._write_readings()
            h[at.OWN_ROWS], track_words = at.BAGS - at.OWN, sliding.TRACK_WORDS
        elif lowered.daba:
            h[at.DABA], h[at.OWN_ROWS], track_words = address_of(daba.answer), at.TOTALS - at.OWN, at.DABA_WORDS
        h[at.TRACK_BYTES] = 8 * track_words
        self._empty_track = np.where(np.arange(track_words) == at.MARKS + LINE, NO_LINE, 0)
        if program:
            columns, out = ("".join(np.dtype(x).char for x in kinds) for kinds in (program.kinds, program.results))
            emit = operation_loop if lowered.daba or lowered.rules.resolution else answer_loop
            self._loop = emit(program.general, Storage(columns + "?", out, (True,) * len(out)))
            h[at.LOOP], self._parameters = self._loop.address, parameters_of(program, lowered.least)

    def _write_readings(self) -> None:
        h, readings = self._words, self._plan.readings
        self._readings = np.array(list(readings.values()))
        for k, reading in zip(readings, self._readings, strict=True):
            h[self._results + k * at.PLANE_WORDS + at.READING] = address(reading)
        of_cells = self._readings[:, STATISTIC] == ESTIMATE
        splitters = set(self._readings[~of_cells, SPLITTER].tolist())
        h[at.SORTS], h[at.SPLITTER_OF_ROWS] = bool(splitters), min(splitters) if len(splitters) == 1 else 0
        h[at.PRECISION] = int(self._readings[of_cells, METHOD].max(initial=0))
        h[at.SLIDE], h[at.DIGESTS] = address_of(sliding.slide), bool(self.lowered.digest)
        h[at.LIST] = address_of(listings.fill) if self._readings[:, STATISTIC].max() >= LARGEST else 0

    def _entries(self) -> dict[str, int]:
        lowered, rules, h = self.lowered, self.lowered.rules, self._words
        h[at.GENERAL] = address_of(entry.update)
        entries = {"update": h[at.GENERAL], "peek": address_of(entry.peek)}
        is_plain = not (rules.keyed or self._record or lowered.daba)
        if is_plain and rules.by_rows and rules.holds_newer and lowered.kinds == (float,):
            entries["update"] = address_of(entry.update_floats)
        gives_numbers = not self._finish and str not in self._plan.results
        if gives_numbers and isinstance(lowered.aggregate, Joined) == bool(self._record):
            entries["extend"] = address_of(short.extend)
        return entries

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
        if self._finisher and self._finisher.thread == get_ident():
            raise reentered()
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
        if clock.events >= h[at.SWEEP_AT]:
            self._sweep()
        if not self.entries:
            return False
        h[at.ON_WALL] = clock.on_wall
        h[at.KNOWS_WALL] = clock.booted is not None and abs(clock.lead) < at.REACH
        h[at.LEAD] = clock.lead * h[at.KNOWS_WALL]
        if h[at.TAKES_DATES] and self.lowered.rules.leap is not None:
            h[at.FUTURE] = min(clock.future(self.lowered.rules), at.REACH)
        if h[at.TAKES_DATES] and not h[at.TIMESTAMP] and hasattr(pandas := sys.modules.get("pandas"), "Timestamp"):
            h[at.TIMESTAMP] = id(pandas.Timestamp)  # type: ignore[union-attr]
        first = clock.whole_from if self.lowered.rules.resolution else clock.keys_from
        try:
            h[at.NOW], h[at.KEYS_FROM] = self._word(clock.now), self._word(first)
        except FaultError:
            return False
        return clock.now is not None or self.lowered.rules.by_rows

    def _as_words(self, columns: list[Column], vocabulary: Any) -> list[Column]:
        pairs = zip(columns, self.lowered.stored, strict=True)
        columns = [vocabulary.words(column) if kind is str else column for column, kind in pairs]
        if any(column.values.dtype == object for column in columns):
            raise FaultError
        if self.lowered.digest:  # whose cells come as int32
            return [Column(column.values.astype(np.int64), column.missing) for column in columns]
        return columns

    def _load(self, history: History, more_rows: int = 0, more_keys: int = 0) -> None:
        """Replace all the rows, in new planes with room to grow."""
        h, lowered, (program, _, readings, needs, _) = self._words, self.lowered, self._plan
        texts = [column for column, kind in zip(history.columns, lowered.stored, strict=True) if kind is str]
        vocabulary: Any = Vocabulary(needs, texts) if texts else Hashes()
        sizes, keyed, columns = history.sizes, lowered.rules.keyed, self._as_words(history.columns, vocabulary)
        if keyed:
            rooms, count_held = sizes + sizes // 2, len(history.positions)
            growth = int(rooms.sum()) // 2 + 3 * (count_held - len(sizes)) + (2 + lowered.daba) * more_rows
        else:
            needed = len(history.positions) + more_rows
            room = needed + driver.spare_rows(h, needed) + SPARE_ROWS
            rooms, growth = np.full(len(sizes), room), 0 if len(sizes) else room
        begins, top = np.cumsum(rooms) - rooms, int(rooms.sum())
        capacity = top + growth + SPARE_ROWS // 4
        slot_count = (len(sizes) + more_keys) * 3 // 2 + 16 if keyed else 1
        tracks = np.tile(self._empty_track, (slot_count + 1, 1))
        tracks[: len(sizes), :3] = np.column_stack([begins, begins + sizes, begins + rooms])
        tracks[: len(sizes), at.START] = begins
        absent, rows = columns[0].absent(), runs(begins, sizes)
        held = [self._packed(history.positions), np.zeros(1, bool) if absent is None else absent]
        held += [*(column.values for column in columns), history.numbered()]
        planes: list[Array] = [np.empty(capacity, kind) for kind in (int, bool, *as_words(lowered.stored), int)]
        for plane, values in zip(planes, held, strict=True):
            plane[rows] = values
        planes.append(stack := self._new_stack(capacity, tracks))
        frame: tuple[Array, ...] = ()
        if program:
            tags = [planes[0] if tag == TIME else planes[-2] for tag in program.tags]
            records = enumerate(self._header[self._results :].reshape(-1, at.PLANE_WORDS))
            out = [record[word:] for k, record in records if k not in readings for word in (at.VALUE, at.MISSING)]
            frame = self._parameters, *planes[2:-2], *tags, planes[1], *out, stack.ravel()
        slots = dict(zip(history.keys, count())) if keyed else {None: 0}
        pool, learn = Pool(any(each[STATISTIC] in (MODE, COMMONEST) for each in readings.values())), vocabulary.learn

        header = self._header.copy()
        header[at.PLANES : self._results].reshape(-1, at.PLANE_WORDS)[:, :2] = [
            (address(p), p.nbytes // len(p)) for p in planes
        ]
        header[[at.TOP, at.CAPACITY, at.FAULT, at.POOL]] = top, capacity, False, address(pool.words)
        header[[at.TRACKS, at.TRACK_COUNT, at.KEYS, at.FRAME]] = address(tracks), slot_count, id(slots), id(frame)
        header[[at.WORD_OF, at.TEXT_OF, at.LEARN]] = id(vocabulary.word_of), id(vocabulary.text_of), id(learn)
        header[at.OWN_SLOTS] = slot_count * PLAIN_KEYS.issuperset(map(type, slots))
        header[at.SWEEP_AT] = h[at.EVENTS] + max(SWEEP_EVENTS, len(slots)) if keyed or texts else 2**63 - 1
        derived = self._derive(history, header, planes, rows)
        # In one statement, so that Ctrl-C leaves all or none of them.
        whole = header, planes, tracks, slots, vocabulary, derived, (frame, pool, learn)
        self._header[:], self._planes, self._tracks, self._slots, self._vocabulary, self._derived, self._kept = whole

    def _new_stack(self, capacity: int, tracks: Array) -> Array:
        if self.lowered.daba:
            tracks[:, at.TOTALS] = capacity + 1 + 2 * np.arange(len(tracks))
            capacity += 1 + 2 * len(tracks)
        return np.empty((capacity, len(self._plan.program.fields) if self._plan.program else 0))

    def _derive(self, history: History, header: Array, planes: list[Array], rows: Indices) -> Any:
        """Fill in whatever else new planes need, and return what must be kept with them."""

    def history(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        """The committed rows of all keys, or at least of these."""
        return self._committed(horizon, keys)

    def _committed(self, horizon: Position | None, keys: list[Any] | None = None) -> History:
        return self._before or self._rows(horizon, self._words[at.EVENTS], keys)

    def _rows(self, horizon: Position | None, events: int, keys: list[Any] | None = None) -> History:
        slots = self._slots if keys is None else {key: self._slots[key] for key in keys if key in self._slots}
        rules, tracks = self.lowered.rules, self._tracks[slice(len(slots)) if keys is None else list(slots.values())]
        sizes = tracks[:, at.HIGH] - tracks[:, at.BEGIN]
        held = self._all_rows(list(slots), sizes).take(runs(tracks[:, at.BEGIN], sizes), sizes)
        held = held.where(held.numbered() < events)
        held = replace(held, positions=self._unpacked(held.positions)).needed(rules).alive(horizon)
        held.columns = list(map(self._as_given, held.columns, self.lowered.stored))
        return held

    def _all_rows(self, keys: list[Any], sizes: Indices) -> History:
        """The planes themselves, to take rows from."""
        positions, flags, *planes, numbers = self._planes[:-1]
        return History(keys, sizes, positions, numbers, [Column(values, flags) for values in planes])

    def _as_given(self, column: Column, kind: type) -> Column:
        return Column(self._vocabulary.texts(column.values), column.missing) if kind is str else column

    def _repack(self, more_rows: int, more_keys: int, moving: int = 0) -> None:
        """With room for more rows, and for so many of those it holds to move."""
        tracks, stack, slots = self._tracks, self._planes[-1], self._slots
        history, to_repay = self._compacted(self._rows(self._horizon, 2**63 - 1))
        moving = min(moving, len(history.positions)) if self.lowered.rules.keyed else 0
        self._load(history, more_rows + moving + to_repay, more_keys)
        if self.lowered.daba:  # its bits depend on how far its flip has come
            sizes = history.sizes
            old, new = tracks[[slots[key] for key in history.keys]], self._tracks[: len(sizes)]
            for word, first, length in (at.HIGH, -sizes, sizes), (at.TOTALS, 0, np.full(len(sizes), 2)):
                self._planes[-1][runs(new[:, word] + first, length)] = stack[runs(old[:, word] + first, length)]
            new[:, at.DONE : at.TOTALS] = old[:, at.DONE : at.TOTALS] + (new - old)[:, at.HIGH, None]

    def _compacted(self, history: History) -> tuple[History, int]:
        """With the fewest rows; and how many more must fit, to repay doing this again."""
        return thinned(self.lowered, history) if self.lowered.thins else history, 0

    def _slots_of(self, keys: list[Any]) -> list[int]:
        if None not in (known := list(map(self._slots.get, keys))):
            return known  # type: ignore[return-value]
        free = len(self._tracks) - 1 - len(self._slots)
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
        held = int((self._tracks[slots, at.HIGH] - self._tracks[slots, at.BEGIN]).sum())
        self._repack(more_rows, len(slots), held)

    def _answer(self, key: Any, position: Position | None, number: int, row: Any = None) -> Any:
        h, floats = self._words, self._floats
        while True:
            items = () if row is None else row if len(self.lowered.kinds) > 1 else [row]
            slots = self._slots_of([key])  # first, as it may bring a new vocabulary
            for word, item in zip(count(at.COLUMNS + at.VALUE, at.PLANE_WORDS), items):
                item = self._vocabulary.word(item) if isinstance(item, str) else item
                if type(item) is int and not -(2**63) <= item < 2**63:
                    raise FaultError
                (floats if type(item) is float else h)[word] = item
            track = h[at.TRACKS] + slots[0] * h[at.TRACK_BYTES]
            if self._step(self.address, track, self._word(position), row is None, number):
                break
            self._make_room(slots, 1)
        first, *items = map(self._result, count(self._results, at.PLANE_WORDS), self._plan.results)
        if first is None or not self._record:
            return first
        return self._finish(tuple(items)) if self._finish else tuple.__new__(self._record, items)

    def _result(self, record: int, kind: type) -> Any:
        if self._words[record + at.MISSING]:
            return None
        word = (self._floats if kind is float else self._words)[record + at.VALUE]
        return self._vocabulary.text_of[word] if kind is str else kind(word)

    def add(self, key: Any, position: Position | None, row: Any, number: int) -> Any:
        self._is_changed = True
        return self._answer(key, position, number, row)

    def result(self, key: Any, instant: Position | None, horizon: Position | None, question: int = at.EVAL) -> Any:
        if (newest := self.newest(key)) is None or (horizon is not None and newest < horizon):
            return self.lowered.of_nothing()
        return self._answer(key, instant, question)

    def peek(self, key: Any, instant: Position | None, horizon: Position | None) -> Any:
        return self.result(key, instant, horizon, at.PEEK)

    def newest(self, key: Any) -> Position | None:
        begin, high = self._tracks[self._slots[key], : at.HIGH + 1].tolist() if key in self._slots else (0, 0)
        return self._unpacked(self._planes[0][high - 1 : high]).item() if begin < high else None

    def extend(self, block: Block) -> list[Any]:
        """A column for each result of the plan; or if those need finishing, each event's result."""
        return self.each_result(block) if self._finish else self._columns(block)

    def each_result(self, block: Block) -> list[Any]:
        items = map(as_items, self._columns(block))
        if not self._finish:
            return assembled(self.lowered.shape, items)
        return [None if run[0] is None else self._finish(run[1:]) for run in zip(*items, strict=True)]

    def _columns(self, block: Block) -> list[Column]:
        size = len(block)
        times = None if block.positions is None else self._packed(block.positions)
        codes = None if block.codes is None else block.codes.astype(np.int64, copy=False)
        horizons = wanted = None
        if block.dropped is not None and times is not None:
            times = np.where(block.dropped, at.NEWEST, times)
            horizons = np.full(size, at.NEWEST) if block.horizons is None else self._packed(block.horizons, 2)
        # A copy is cheaper than keeping every row until the end. Text would get new words if the planes filled midway.
        is_long = size > max(SWEEP_EVENTS // 8, driver.spare_rows(self._words, self._words[at.TOP]))
        if is_long and str not in self.lowered.stored:
            self._before = self._committed(self._horizon)
        else:
            wanted = np.array([size]) if codes is None else np.bincount(codes, minlength=len(block.keys))
        arrays = {at.CODES: codes, at.WANTED: wanted, at.TIMES: times, at.HORIZONS: horizons}
        self._is_changed, done = True, 0
        while done < size:
            slots = self._slots_of(block.keys)
            if not done:
                columns = self._as_words(block.columns, self._vocabulary)
                events = ManyEvents(replace(block, columns=columns), as_words(self._plan.results), arrays)
            events.slots[:] = slots
            if (done := self._feed(self.address, address(events.block), done)) < size:
                self._make_room(events.slots, len(block.keys) if wanted is None else size)
        return list(map(self._as_given, events.results(), self._plan.results))

    def commit(self, horizon: Position | None) -> None:
        self._horizon, self._before = horizon, None

    def _sweep(self) -> None:
        self._words[at.SWEEP_AT] = self._words[at.EVENTS] + max(SWEEP_EVENTS, len(self._slots))
        has_idle_texts = len(self._vocabulary.text_of) > 2 * self._words[at.TOP]
        if has_idle_texts or 2 * self._alive(self._horizon).sum() < len(self._slots):
            self._repack(0, 0)

    def rollback(self) -> None:
        if self._is_changed or self._words[at.FAULT]:
            self._load(self._committed(self._horizon))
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
        track, emptied = self._tracks[self._slots[key]], self._empty_track.copy()
        if self.lowered.daba:
            emptied[at.TOTALS] = track[at.TOTALS]
        track[:] = emptied

    def holds_under(self, rows: int) -> bool:
        return int((self._tracks[:, at.HIGH] - self._tracks[:, at.BEGIN]).sum()) < rows

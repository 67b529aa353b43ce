"""What a snapshot of a set holds, and what another set can take from it. docs/serving.md specifies it."""

import hashlib
import struct
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregates.decay import Weighted
from twostack.containers.source import Source
from twostack.data.column import Column, from_objects, objects
from twostack.data.kinds import KINDS, Categories
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.features.panels import KEY
from twostack.features.serving.compiled.layout import NO_TIME
from twostack.features.serving.rows import Form, Rows, Settled, distinct
from twostack.features.serving.timing import ARRIVAL, DATES, LATEST, NUMBERS, Timing, flipped
from twostack.features.values import Held, normal
from twostack.live.clock import Clock
from twostack.live.coarse import stored
from twostack.live.codec import decode, encode
from twostack.live.compiled.layout import REACH
from twostack.live.snapshot import saved_key

MAGIC = b"TWOSTSET"
VERSION = 2
"""Version 1 is the same, but has no witnesses, and no notes of sketches."""

_HEAD = struct.Struct("<8sI")
_CHECKSUM = hashlib.sha256().digest_size
_KINDS = {kind.__name__: kind for kind in (*KINDS, NoneType)}


class Saved(NamedTuple):
    placing: tuple[Any, ...]
    """`on`, `by`, `tiebreak` and `time_unit`."""
    axis: tuple[str | None, float, bool]
    """Its name, its rounding, and whether its positions are floats."""
    clock: Clock
    horizon: Any
    """The rows are those that the set could read from this position on."""
    forms: Mapping[Hashable, Form]
    reaches: frozenset[str]
    """The chains of windows that it holds the rows of."""
    rows: Rows


def _array(array: Any) -> tuple[str, bytes]:
    little = array.dtype.newbyteorder("<")
    return little.str, array.astype(little).tobytes()


def _from_array(fields: tuple[str, bytes], count: int, kinds: str) -> Any:
    dtype, data = fields
    _require(np.dtype(dtype).kind in kinds and len(array := np.frombuffer(data, dtype)) == count, "column")
    return array.astype(array.dtype.newbyteorder("="))


def _column(source: Source, is_key: bool) -> tuple[Any, ...]:
    """(values, flags of the missing ones, the objects that the values are places among)."""
    column, count = source.column, source.shape[0]
    if column.values.dtype != object:
        return _array(column.values), None if column.missing is None else _array(column.missing), None
    items, places = distinct([source], count) if is_key or column.kind is str else (column.to_list(), np.arange(count))
    _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
    order = firsts.argsort()  # so that the bytes depend only on the rows
    items = [saved_key(items[k]) if is_key else items[k] for k in order.tolist()]
    return _array(order.argsort().take(places).astype(np.min_scalar_type(len(items)))), None, tuple(items)


def _source(fields: tuple[Any, ...], count: int, zone: Any = None) -> Source:
    values, flags, items = fields
    if items is None:
        missing = flags and _from_array(flags, count, "b")
        return Held(Column(_from_array(values, count, "fiubmM"), missing, zone))
    places, missing = _from_array(values, count, "u"), np.array([item is None for item in items], bool)
    return Held(Column(objects(items).take(places), missing.take(places)))


def _states(settled: Settled) -> tuple[Any, ...]:
    parts, outlines = stored.Parts(), dict[Any, int]()
    states = [state for each in settled.states.values() for state in each.values()]
    chosen = tuple([outlines.setdefault(parts.outline(state), len(outlines)) for state in states])
    intervals = tuple([(saved_key(key), *each) for key, each in settled.states.items()])
    floats = _array(np.array(parts.floats))
    fields = _array(settled.notes), intervals, tuple(outlines), chosen, floats, tuple(parts.others), settled.witness
    return stored.VERSION, *fields


def _settled(fields: tuple[Any, ...], count: int) -> Settled:
    version, notes, intervals, outlines, chosen, floats, others, *witness = fields
    _require(version == stored.VERSION, "version of states")
    leaves = iter(np.frombuffer(floats[1], "<f8").tolist()), iter(others)
    classes = {("Weighted", *Weighted._fields): Weighted}
    states: Iterator[Any] = iter([stored.built(outlines[k], *leaves, classes) for k in chosen])
    found = {key: {number: next(states) for number in numbers} for key, *numbers in intervals}
    notes = _from_array(notes, count, "bi")
    _require(notes.dtype == bool or ((notes >= -1) & (notes < REACH // max(count, 1))).all(), "weights")
    return Settled(notes, found, *witness)


def _form(form: Form) -> tuple[Any, ...]:
    kind = form.kind if isinstance(form.kind, Categories) else form.kind.__name__
    return kind, form.is_wide, form.dtype, form.zone and datetime(2000, 1, 1, tzinfo=form.zone)


def write(saved: Saved) -> bytes:
    clock, rows = saved.clock, saved.rows
    body = (
        saved.placing,
        saved.axis,
        (clock.now, clock.zoned, clock.events, clock.dropped, saved.horizon, rows.whole_from),
        tuple(sorted(saved.reaches)),
        (len(rows), _array(rows.times), _array(rows.numbers)),
        tuple([(name, _form(saved.forms.get(name, Form())), _column(x, False)) for name, x in rows.values.items()]),
        tuple([(name, _column(source, True)) for name, source in rows.keys.items()]),
        tuple([(by, _array(skipped)) for by, skipped in rows.skipped.items()]),
        tuple([(identity, _states(settled)) for identity, settled in rows.settled.items()]),
    )
    signed = _HEAD.pack(MAGIC, VERSION) + encode(body)
    return signed + hashlib.sha256(signed).digest()


def read(snapshot: Any) -> Saved:
    if not isinstance(snapshot, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"restore takes the bytes that snapshot() gave, not a {type(snapshot).__name__}")
    data = bytes(snapshot)
    if not data.startswith(MAGIC) or len(data) < _HEAD.size + _CHECKSUM:
        raise InvalidValueError("these bytes are not a whole snapshot of a set: restore from what its snapshot() gave")
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM]).digest() != data[-_CHECKSUM:]:
        raise InvalidValueError("the snapshot is damaged, as its checksum is wrong: restore from another copy")
    if not 1 <= (version := _HEAD.unpack_from(data)[1]) <= VERSION:
        raise InvalidValueError(f"the snapshot has format version {version}, not {VERSION}: upgrade twostack")
    try:
        return _checked(*decode(data[_HEAD.size : -_CHECKSUM]))
    except Exception as error:
        raise InvalidValueError(f"the snapshot is malformed ({error}): restore from another copy") from error


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def _checked(placing: Any, axis: Any, ticking: Any, reaches: Any, *parts: Any) -> Saved:
    """A checksum shows only that nothing was damaged. Compiled code relies on the rest."""
    (count, times, numbers), values, keys, skipped, settled = parts
    now, zoned, events, dropped, horizon, whole_from = ticking
    times, numbers = (_from_array(each, count, "i").astype(np.int64) for each in (times, numbers))
    rows = Rows(times, numbers, {}, {})
    _require(len(placing) == 4 and axis[0] in (None, DATES, NUMBERS, ARRIVAL) and 0 <= axis[1] < 1, "axis")
    _require(all(type(n) is int and 0 <= n < REACH for n in (events, dropped)), "count")
    _require({type(now), type(horizon), type(whole_from)} <= {int, float, NoneType}, "clock")
    low, high = (-0x7FF << 52, 0x7FF << 52) if axis[2] else (-LATEST, LATEST)
    _require((rows.times[1:] >= rows.times[:-1]).all() and ((low < rows.times) & (rows.times < high)).all(), "times")
    _require(not count or (now is not None and rows.times[0] != NO_TIME), "times")
    forms = {}
    for name, (kind, is_wide, dtype, moment), column in values:
        forms[name] = Form(
            kind if isinstance(kind, Categories) else _KINDS[kind], is_wide, dtype, moment and moment.tzinfo
        )
        rows.values[name] = _source(column, count, forms[name].zone)
    rows.keys = {name: _source(column, count) for name, column in keys}
    rows.skipped = {by: _from_array(array, count, "i") for by, array in skipped}
    _require(all(((each >= 0) & (each < REACH)).all() for each in rows.skipped.values()), "counts of rows")
    rows.settled, rows.whole_from = {name: _settled(fields, count) for name, fields in settled}, whole_from
    return Saved(placing, axis, Clock(now, zoned, events, dropped), horizon, forms, frozenset(reaches), rows)


def timing_for(saved: Saved, timing: Timing) -> Timing:
    """That of a set which goes on from the snapshot."""
    lowered, (on, by, tiebreak, time_unit), (axis, rounding, _) = timing.lowered, saved.placing, saved.axis
    for name, theirs in ("on", on), ("tiebreak", tiebreak), ("time_unit", time_unit):
        if theirs != (ours := getattr(lowered, name)):
            raise InvalidValueError(
                f"the snapshot is of a set with {name}={theirs!r}, and this one has {name}={ours!r}: give it the same"
            )
    if axis and timing.needed_axis not in (None, axis):
        node = next(node for node in lowered.nodes if timing.needs_times(node))
        with lowered.blaming(node):
            raise InvalidValueError("it needs times of another sort than the snapshot's")
    return replace(timing, lowered=replace(lowered, by=by) if by == (KEY,) else lowered, axis=axis, rounding=rounding)


def rows_for(saved: Saved, timing: Timing) -> Rows:
    """The rows with the columns that a set reads, as far as the snapshot has them in any role."""
    lowered, rows = timing.lowered, with_times(saved.rows, saved.axis[2], timing)
    timing.words(timing.positions(rows.times[:1]))  # longer windows need more room before their times
    names = [*[node.name for node in lowered.inputs], lowered.tiebreak]
    values = {name: normal(Held(from_objects(x.column.to_list()))) for name, x in rows.keys.items() if name in names}
    values |= {name: source for name, source in rows.values.items() if name in names}
    keys = rows.values | rows.keys
    for node in lowered.nodes:
        for name in lowered.keys_of(node):
            if name not in keys:
                with lowered.blaming(node):
                    raise InvalidValueError(f"it needs the column {name!r}, which the snapshot does not hold")
    return replace(rows, values=values, keys=keys)


def with_times(rows: Rows, are_floats: bool, timing: Timing) -> Rows:
    """The same rows for an axis whose positions may be of the other type."""
    if are_floats == timing.rules.on_floats:
        return rows
    words = np.append(rows.times, rows.whole_from or 0)
    words = timing.words(flipped(words).view(float) if are_floats else words)
    return replace(rows, times=words[:-1], whole_from=None if rows.whole_from is None else int(words[-1]) + are_floats)

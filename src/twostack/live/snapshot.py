"""What a snapshot holds: the arguments, the clock, the raw rows and any states. docs/snapshots.md specifies it."""

import hashlib
import struct
from dataclasses import fields, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import Joined, Mapped, Premapped
from twostack.aggregates.registry import BUILTINS
from twostack.data.column import Array, Column, objects, plain, runs
from twostack.data.kinds import KINDS, Categories, Kinds
from twostack.data.ticks import DOUBLE, SINGLE
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.live.clock import Clock
from twostack.live.coarse import stored
from twostack.live.codec import LONG, Packed, Writer, decode, encode
from twostack.live.history import History
from twostack.live.lowered import Lowered
from twostack.live.rules import Rules
from twostack.live.values import PLAIN_KEYS, converted, to_columns
from twostack.structures import digest
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK
from twostack.window import Duration

MAGIC = b"TWOSTACK"
VERSION = 2
"""The latest. A snapshot has the lowest version that can hold it."""

_HEAD = struct.Struct("<8sI")
_CHECKSUM = hashlib.sha256().digest_size
_MAY_DIFFER = {"lateness", "on_late", "max_ahead"}
_KINDS = {kind.__name__: kind for kind in KINDS}


class Saved(NamedTuple):
    clock: Clock
    kinds: Kinds
    history: History
    rounding: float


def _described(aggregate: Any) -> tuple[Any, ...]:
    """By the public names, which outlast any change to the classes."""
    if isinstance(aggregate, Joined):
        return "join", *zip(aggregate.names, map(_described, aggregate.parts), strict=True)
    if isinstance(aggregate, Mapped | Premapped):
        return "map" if isinstance(aggregate, Mapped) else "premap", _described(aggregate.inner)
    if type(aggregate) in BUILTINS.values():
        named = [
            x.name for x in fields(aggregate) if "added" not in x.metadata or getattr(aggregate, x.name) != x.default
        ]
        return aggregate.name, *sorted((name, plain(getattr(aggregate, name))) for name in named)
    return ("custom",)


def _arguments(rules: Rules) -> dict[str, Any]:
    unit = "rows" if rules.by_rows else "ns" if isinstance(rules.size, Duration) else "span"
    return {
        "keyed": rules.keyed,
        "agg": _described(rules.aggregate),
        "size": (rules.size if rules.by_rows else rules.length, unit),
        "min_periods": int(rules.least),
        "closed": str(rules.given.closed or "right"),
        "skipna": bool(rules.given.skipna),
        "time_unit": plain(rules.given.time_unit),
        "lateness": rules.lateness,
        "on_late": str(rules.given.on_late),
        "max_ahead": rules.max_ahead,
        "dtype": tuple(kind.__name__ for kind in rules.dtype) if rules.dtype else None,
        "algorithm": str(rules.given.algorithm),
    } | ({"resolution": rules.resolution} if rules.resolution else {})


def _implied(clock: Clock, rows: int) -> dict[str, Any]:
    """The notes that a snapshot can leave out. One that has none may lack the rows that `eval` looks back to."""
    whole_from = clock.now if rows < clock.events else None
    rounding = DOUBLE if type(clock.now) is float else 0.0
    return {"rounding": rounding, "on_wall": False, "whole_from": whole_from, "keys_from": None, "sample": None}


def _packed(array: Array) -> Any:
    tag = {"float64": b"D", "int64": b"Q", "int32": b"I", "bool": b"B"}.get(array.dtype.name)
    return Packed(tag, array) if tag else tuple(array.tolist())


def saved_key(key: Any) -> Any:
    """A named tuple, or a member of a `StrEnum`, is the same key as the plain value that it equals."""
    if isinstance(key, tuple):
        return tuple(map(saved_key, key))
    for base, same in (str, str.__str__), (int, int.__int__), (float, float.__float__):
        if isinstance(key, base) and type(key) is not bool and hash(bare := same(key)) == hash(key):  # type: ignore[arg-type]
            return bare
    return key


def write(rules: Rules, saved: Saved) -> bytes:
    clock, kinds, history, rounding = saved
    notes: dict[str, Any] = {
        "rounding": rounding,
        "on_wall": clock.on_wall,
        "whole_from": clock.whole_from,
        "keys_from": clock.keys_from,
    }
    keys = history.keys if PLAIN_KEYS.issuperset(map(type, history.keys)) else list(map(saved_key, history.keys))
    if len(keys) > 1:  # so that the bytes do not depend on when idle keys were cleared away
        names = keys if len(keys) >= LONG and set(map(type, keys)) in ({str}, {int}) else list(map(encode, keys))
        history = replace(history, keys=keys).in_order(sorted(range(len(names)), key=names.__getitem__))
        keys = history.keys
    writer, states = Writer(), []
    if rules.resolution:
        lowered, writer.version = Lowered(rules, kinds), 2
        states.append(stored.pack(lowered, history))
        whole, history = history, history.where(~history.is_settled)
        notes["sample"] = None if whole is history else stored.sample(lowered, history)
    implied = _implied(clock, len(history.positions))
    positions = history.positions if history.keys else np.empty(0, np.int64)
    absent = history.columns[0].absent()
    present = slice(None) if absent is None else ~absent
    values = [column.values[present] for column in history.columns]
    body = (
        (*_arguments(rules).items(), *[(name, note) for name, note in notes.items() if note != implied[name]]),
        (clock.now, clock.zoned, clock.events, clock.dropped),
        tuple(kind if isinstance(kind, Categories) else kind.__name__ for kind in kinds),
        tuple(keys),
        _packed(history.sizes),
        _packed(positions[history.ends - 1] if rules.by_rows else positions),
        None if absent is None else _packed(absent),
        _packed(history.numbered()[present]) if rules.aggregate.numbered else None,
        tuple([_packed(each.astype(np.int32) if digest(rules.aggregate) else each) for each in values]),
        *states,
    )
    encoded = writer.value(body)
    signed = _HEAD.pack(MAGIC, writer.version) + encoded
    return signed + hashlib.sha256(signed).digest()


def read(rules: Rules, snapshot: Any) -> Saved:
    if not isinstance(snapshot, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"restore takes the bytes that snapshot() gave, not a {type(snapshot).__name__}")
    data = bytes(snapshot)
    if not data.startswith(MAGIC) or len(data) < _HEAD.size + _CHECKSUM:
        raise InvalidValueError("these bytes are not a whole snapshot: restore from what snapshot() gave")
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM]).digest() != data[-_CHECKSUM:]:
        raise InvalidValueError("the snapshot is damaged, as its checksum is wrong: restore from another copy")
    if not 1 <= (version := _HEAD.unpack_from(data)[1]) <= VERSION:
        raise InvalidValueError(f"the snapshot has format version {version}, not 1 to {VERSION}: upgrade twostack")
    try:
        arguments, *state = decode(data[_HEAD.size : -_CHECKSUM])
        theirs, own = (
            {"resolution": None} | dict(arguments),
            _arguments(rules) | {"resolution": rules.resolution or None},
        )
        fixed = [(name, ours) for name, ours in own.items() if name not in _MAY_DIFFER]
        other = [(name, ours) for name, ours in fixed if encode(theirs[name]) != encode(ours)]
        if not other and not rules.resolution:
            return _checked(rules, theirs, *state)
        if not other:
            saved = _checked(rules, theirs, *state[:-1])
            lowered = Lowered(rules.rounded(saved.rounding), saved.kinds)
            return saved._replace(history=stored.unpack(lowered, saved.history, state[-1], theirs.get("sample")))
    except stored.OtherStateError as error:
        raise InvalidValueError(str(error)) from None
    except Exception as error:
        raise InvalidValueError(f"the snapshot is malformed ({error}): restore from another copy") from error
    name, ours = other[0]
    raise InvalidValueError(
        f"the snapshot is of a window with {name}={theirs[name]!r}, and this one has {name}={ours!r}:"
        " restore it into a window built with the same arguments"
    )


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def _checked(rules: Rules, notes: dict[str, Any], *state: Any) -> Saved:
    """A checksum shows only that nothing was damaged. Compiled code relies on the rest."""
    ticking, names, keys, sizes, positions, absent, numbers, values = state
    now, zoned, events, dropped = ticking
    clock = Clock(now, zoned, events, dropped)
    kinds: Any = tuple([name if isinstance(name, Categories) else _KINDS[name] for name in names])
    axis = (int,) if rules.by_rows or isinstance(rules.size, Duration) else (int, float)
    _require(
        clock.now is None or (type(clock.now) in axis and clock.now - clock.now == 0 and not rules.by_rows), "clock"
    )
    _require(all(type(n) is int and 0 <= n < 2**61 for n in (clock.events, clock.dropped)), "count")
    _require(clock.zoned is None or type(clock.zoned) is bool, "zone")
    _require(kinds == (rules.dtype or kinds), "type")
    if kinds:
        rules.aggregate.check(kinds)
    _require(type(keys) is tuple and len(set(keys)) == len(keys) and (rules.keyed or keys in ((), (None,))), "keys")
    _require(sizes.dtype == np.int64 and len(sizes) == len(keys) and (sizes > 0).all(), "sizes")
    count = sum(sizes.tolist())
    _require(count == (len(values[0]) if absent is None else len(absent)) <= clock.events, "sizes")
    notes = _implied(clock, count) | notes
    clock.on_wall, clock.whole_from, rounding = notes["on_wall"] is True, notes["whole_from"], notes["rounding"]
    clock.keys_from = notes["keys_from"]
    limits = clock.whole_from, clock.keys_from, notes["lateness"]
    _require(rounding in (0.0, DOUBLE, SINGLE) and {*map(type, limits)} <= {*axis, type(None)}, "notes")
    if count < clock.events and clock.now is not None:
        _keep_limits(rules.rounded(rounding), clock, notes["lateness"])
    present = np.ones(count, bool) if absent is None else absent == 0
    history = History(list(keys), sizes, _unpacked(positions, axis), None, [])
    _check_positions(rules, clock, history)
    if type(clock.now) is int and history.positions.dtype == float:  # some of the times were floats, if not the last
        rounding = rounding or DOUBLE
    if rules.aggregate.numbered:
        _require(numbers.dtype == np.int64 and len(numbers) == present.sum(), "numbers")
        _require(((numbers >= 0) & (numbers < clock.events)).all(), "numbers")
        history.numbers = np.zeros(count, np.int64)
        history.numbers[present] = numbers
    _require(kinds or not present.any(), "type")
    held = (int,) if (small := digest(rules.aggregate)) else kinds or (float,)
    for each, kind in zip(values, held, strict=True):
        dense = _unpacked(each, (kind,))
        _require(len(dense) == present.sum(), "values")
        if small:
            ranks = dense % (1 << RANK_BITS)
            _require(((dense > 0) & (ranks > 0) & (ranks <= TOP_RANK)).all(), "digests")
            small.needed(dense)  # it raises for a register that the sketch lacks
        history.columns.append(Column(np.zeros(count, dense.dtype), None if present.all() else ~present))
        history.columns[-1].values[present] = dense
    return Saved(clock, kinds, history, rounding)


def _keep_limits(rules: Rules, clock: Clock, lateness: Any) -> None:
    """A longer lateness than the snapshot's does not bring back the rows and the keys that it had let go."""
    if lateness == rules.lateness:
        return
    look_back = rules.length if lateness is None else lateness
    first = rules.back(clock.now, look_back)
    if look_back < rules.look_back or rules.lateness is None:
        clock.whole_from = first if clock.whole_from is None else max(clock.whole_from, first)
    if rules.keyed and lateness is not None and (rules.lateness is None or lateness < rules.lateness):
        clock.keys_from = first if clock.keys_from is None else max(clock.keys_from, first)


def _unpacked(field: Any, kinds: Kinds) -> Array:
    """A column whose items are of one of these kinds, and none missing."""
    if type(field) is tuple:
        if kinds[0] in (str, datetime, timedelta) and set(map(type, field)) == {kinds[0]}:
            return objects(field)
        _require(all(plain(item) is not None for item in field), "values")
        return to_columns([converted(item, kinds[:1]) for item in field], kinds[:1])[0].values
    array: Array = field.astype({"u": bool, "i": np.int64, "f": float}[field.dtype.kind], copy=False)
    _require(Column(array).kind in kinds and Column(array).absent() is None, "values")
    return array


def _check_positions(rules: Rules, clock: Clock, history: History) -> None:
    positions, sizes = history.positions, history.sizes
    if rules.by_rows:
        kept = [min(newest + 1, rules.rows_kept) for newest in positions.tolist()]
        _require(kept == sizes.tolist() and sum(positions.tolist()) + len(sizes) <= clock.events, "row counts")
        _require(rules.keyed or sum(positions.tolist()) + len(sizes) == clock.events, "row counts")
        history.positions = runs(positions + 1 - sizes, sizes)
    elif len(positions) or len(sizes):
        _require(len(positions) == sizes.sum() and -np.inf < positions.min() <= positions.max() <= clock.now, "times")
        _require(np.isin(np.flatnonzero(positions[1:] < positions[:-1]) + 1, history.ends).all(), "order of times")

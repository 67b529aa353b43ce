"""Settled states as a snapshot holds them: the aggregate's own, taken apart. docs/snapshots.md specifies it.

Every later release must read them. So a change to a built-in's state needs a new `VERSION`, and a conversion here.
"""

from collections import namedtuple
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from twostack.live.coarse.folder import Folder
from twostack.live.coarse.store import CoarseHistory, CoarseStore
from twostack.live.coarse.tallies import Tally, precisions
from twostack.live.coarse.track import Settled
from twostack.live.codec import Packed
from twostack.live.history import History
from twostack.live.lowered import Lowered
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK

VERSION = 1

_FLOAT, _VALUE = "f", "v"


class OtherStateError(Exception):
    """The states are whole, but are not those of this aggregate or this release."""


class Parts:
    """The floats and the other values of some states, in order."""

    def __init__(self) -> None:
        self.floats: list[float] = []
        self.others: list[Any] = []
        self.classes: dict[tuple[str, ...], type] = {}

    def outline(self, state: Any) -> Any:
        """What is left of a state once those are taken out."""
        if (kind := type(state)) is float:
            self.floats.append(state)
            return _FLOAT
        if kind is tuple:
            return "tuple", *map(self.outline, state)
        if isinstance(state, np.ndarray | np.number) and state.dtype.kind in "fiubc":
            dtype = state.dtype.newbyteorder("<")
            self.others.append(np.asarray(state, dtype).tobytes())
            return "array", dtype.str, state.shape if kind is np.ndarray else None
        if is_dataclass(kind) or (isinstance(state, tuple) and hasattr(kind, "_fields")):
            names = tuple([each.name for each in fields(kind)] if is_dataclass(kind) else kind._fields)
            self.classes[label := (kind.__name__, *names)] = kind
            return "record", label, *[self.outline(getattr(state, name)) for name in names]
        self.others.append(state)
        return _VALUE


def built(outline: Any, floats: Iterator[float], others: Iterator[Any], classes: dict[Any, Any]) -> Any:
    """The state that has this outline, made of the next of its `Parts`."""
    if type(outline) is str:
        return next(floats if outline == _FLOAT else others)
    if outline[0] == "tuple":
        return tuple([built(each, floats, others, classes) for each in outline[1:]])
    if outline[0] == "array":
        _require(np.dtype(outline[1]).kind in "fiubc")
        items = np.frombuffer(next(others), outline[1])
        return items[0] if outline[2] is None else items.reshape(outline[2]).copy()
    label, items = outline[1], [built(each, floats, others, classes) for each in outline[2:]]  # type: ignore[assignment]
    if label not in classes:  # no row at hand shows its class
        classes[label] = namedtuple(label[0], label[1:], rename=True)
    if issubclass(classes[label], tuple):
        return tuple.__new__(classes[label], items)
    record = object.__new__(classes[label])
    for name, item in zip(label[1:], items, strict=True):
        object.__setattr__(record, name, item)
    return record


def _joined(tag: bytes, arrays: list[Any], dtype: Any) -> Packed:
    return Packed(tag, np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype, casting="unsafe"))


def pack(lowered: Lowered, settled: list[Settled]) -> tuple[Any, ...]:
    """For each key in turn."""
    parts, outlines = Parts(), {}  # type: ignore[var-annotated]
    states = chain([Folder(lowered).counted.empty()], *[each.states for each in settled])
    chosen = [outlines.setdefault(parts.outline(state), len(outlines)) for state in states]
    tallies = [tally for each in settled for interval in each.tallies for tally in interval]
    return (
        VERSION,
        Packed(b"Q", np.array([len(each.numbers) for each in settled])),
        Packed(b"Q", np.array([number for each in settled for number in each.numbers])),
        tuple(outlines),
        Packed(b"I", np.array(chosen)),
        Packed(b"D", np.array(parts.floats)),
        tuple(parts.others),
        Packed(b"Q", np.array([(len(tally.keys), tally.lost) for tally in tallies])),
        _joined(b"D", [tally.keys for tally in tallies], float),
        _joined(b"Q", [tally.counts for tally in tallies], np.int64),
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("bad states")


def unpack(lowered: Lowered, history: History, packed: tuple[Any, ...]) -> CoarseHistory:
    """The history with what comes before its rows."""
    if packed[0] != VERSION:
        raise OtherStateError(f"the snapshot's states have version {packed[0]!r}, not {VERSION}: upgrade twostack")
    sizes, numbers, outlines, chosen, floats, others, *sketched = packed[1:]
    whole = CoarseHistory(**vars(history), settled=dict.fromkeys(history.keys, Settled([], [], [])))
    folder, ours = Folder(lowered), Parts()
    empty = ours.outline(folder.counted.empty())
    if outlines[chosen[0]] != empty:
        raise OtherStateError(
            "the snapshot holds the states of another aggregate, and not the rows to make this one's:"
            " restore it into a window of the same aggregate"
        )
    if "record" in repr(outlines):  # a snapshot names no code, so the classes are found in states made now
        for state in CoarseStore(lowered, whole).examples():
            ours.outline(state)
    leaves = iter(floats.tolist()), iter(others)
    states = [built(outlines[k], *leaves, ours.classes) for k in chosen.tolist()][1:]
    tallies = _tallies(lowered, *sketched) if lowered.slider else []
    _require((sizes >= 0).all() and sum(sizes.tolist()) == len(numbers) == len(states))
    _require(len(tallies) == len(states) * bool(lowered.slider) and all(type(state[0]) is float for state in states))
    firsts = history.positions[history.ends - history.sizes].tolist()
    for key, first, (a, b) in zip(history.keys, firsts, pairwise([0, *sizes.cumsum().tolist()]), strict=True):
        _require(a == b or ((np.diff(numbers[a:b]) > 0).all() and numbers[b - 1] <= folder.intervals.of(first)))
        whole.settled[key] = Settled(numbers[a:b].tolist(), states[a:b], tallies[a:b])
    return whole


def _tallies(lowered: Lowered, sizes: Any, keys: Any, counts: Any) -> list[tuple[Tally, ...]]:
    bits, (lengths, lost) = precisions(lowered.slider), sizes.reshape(-1, 2).T
    _require((sizes >= 0).all() and lengths.sum() == len(keys) == len(counts) and (counts > 0).all())
    tallies = []
    for k, (a, b) in enumerate(pairwise([0, *lengths.cumsum().tolist()])):
        own = keys[a:b]
        _require((own[1:] > own[:-1]).all() and (own == own).all())
        if precision := bits[k % len(bits)]:
            _require(((own > 0) & (own < 1 << precision + RANK_BITS)).all())
            ranks = (own := own.astype(np.int32)) % (1 << RANK_BITS)
            _require(((ranks > 0) & (ranks <= TOP_RANK)).all())
        narrow = counts[a:b].astype(np.min_scalar_type(counts[a:b].max(initial=0)))
        tallies.append(Tally(own.copy(), narrow, int(lost[k])))
    return list(zip(*[iter(tallies)] * len(bits), strict=True))

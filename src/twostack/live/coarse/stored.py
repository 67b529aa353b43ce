"""Settled states as a snapshot holds them: the aggregate's own, taken apart. docs/snapshots.md specifies it.

Every later release must read them. So a change to a built-in's state needs a new `VERSION`, and a conversion here.
"""

import math
from collections import namedtuple
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from twostack.data.column import Array, Column, objects, runs
from twostack.data.edges import for_each
from twostack.data.times import to_array
from twostack.live.coarse import tallies
from twostack.live.coarse.intervals import opening
from twostack.live.coarse.store import CoarseStore
from twostack.live.codec import Packed
from twostack.live.history import SETTLED, History
from twostack.live.lowered import Lowered
from twostack.structures.hyperloglog import RANK_BITS, TOP_RANK

VERSION = 1

_FLOAT, _VALUE = "f", "v"
_EXAMPLES = 8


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


def pack(lowered: Lowered, history: History) -> tuple[Any, ...]:
    """Its settled rows."""
    assert history.states is not None
    rows, parts, outlines = np.flatnonzero(history.is_settled), Parts(), dict[Any, int]()
    states = chain([lowered.counted.empty()], history.states[rows])
    chosen = [outlines.setdefault(parts.outline(state), len(outlines)) for state in states]
    counted = objects([]) if history.tallies is None else history.tallies[rows].ravel()
    owners, keys, counts = tallies.opened(counted)
    is_lost = np.isnan(keys)
    sizes = [np.bincount(owners, weights, len(counted)) for weights in (~is_lost, counts * is_lost)]
    return (
        VERSION,
        Packed(b"Q", np.diff(rows.searchsorted(history.ends), prepend=0)),
        Packed(b"Q", for_each(opening, lowered.rules, history.positions[rows]) // lowered.rules.resolution),
        tuple(outlines),
        Packed(b"I", np.array(chosen)),
        Packed(b"D", np.array(parts.floats)),
        tuple(parts.others),
        Packed(b"Q", np.column_stack(sizes)),
        Packed(b"D", keys[~is_lost]),
        Packed(b"Q", counts[~is_lost]),
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("bad states")


def _examples(lowered: Lowered, history: History) -> list[Any]:
    """The states of the last few values, which are not settled, folded afresh."""
    absent, count = history.columns[0].absent(), len(history.positions)
    rows = (np.arange(count) if absent is None else np.flatnonzero(~absent))[-_EXAMPLES:]
    few = history.take(rows, np.diff(rows.searchsorted(history.ends), prepend=0))
    return CoarseStore(lowered, replace(few, numbers=few.numbered(), states=objects([]), tallies=None)).folds()


def sample(lowered: Lowered, history: History) -> tuple[float, ...] | None:
    """The numbers in those states, by which a changed `unit` or `combine` shows. None if they vary by themselves."""
    first, again = Parts(), Parts()
    for parts in first, again:
        parts.outline(tuple(_examples(lowered, history)))
    numbers = [[*x.floats, *[float(n) for n in x.others if type(n) is int and abs(n) < 2**64]] for x in (first, again)]
    return tuple(numbers[0]) if repr(numbers[0]) == repr(numbers[1]) else None


def _is_like(theirs: tuple[float, ...] | None, lowered: Lowered, history: History) -> bool:
    """Another platform's `exp` may differ in the last bits, and a rounding error that a state carries may be any."""
    if theirs is None or (ours := sample(lowered, history)) is None:
        return True
    scale = max([abs(x) for x in theirs if math.isfinite(x)], default=0.0)
    return len(theirs) == len(ours) and np.allclose(theirs, ours, rtol=1e-9, atol=1e-14 * scale, equal_nan=True)


def unpack(lowered: Lowered, history: History, packed: tuple[Any, ...], sampled: Any) -> History:
    """The history with the settled rows that come before its own."""
    if packed[0] != VERSION:
        raise OtherStateError(f"the snapshot's states have version {packed[0]!r}, not {VERSION}: upgrade twostack")
    sizes, numbers, outlines, chosen, floats, others, *sketched = packed[1:]
    ours = Parts()
    if outlines[chosen[0]] != ours.outline(lowered.counted.empty()) or not _is_like(sampled, lowered, history):
        raise OtherStateError(
            "the snapshot holds the states of another aggregate, and not the rows to make this one's:"
            " restore it into a window of the same aggregate"
        )
    ours.outline(tuple(_examples(lowered, history)))  # a snapshot names no code, so the classes are found in these
    leaves = iter(floats.tolist()), iter(others)
    states = [built(outlines[k], *leaves, ours.classes) for k in chosen.tolist()][1:]
    _require((sizes >= 0).all() and sum(sizes.tolist()) == len(numbers) == len(states))
    _require(all(type(state[0]) is float for state in states))

    # Each settled row begins as a copy of its key's first.
    firsts, wider = history.ends - history.sizes, sizes + history.sizes
    whole = history.take(np.maximum(runs(firsts - sizes, wider), np.repeat(firsts, wider)), wider)
    rows, rules = runs(whole.ends - wider, sizes), lowered.rules
    openings = to_array([number * rules.resolution for number in numbers.tolist()])
    _require((openings <= for_each(opening, rules, whole.positions[rows])).all())
    _require(((np.diff(numbers) > 0) | (np.diff(rows) > 1)).all())
    whole.positions = whole.positions.astype(np.result_type(whole.positions, openings))
    whole.positions[rows] = np.minimum(whole.positions[rows], openings)
    whole.numbers, whole.states = whole.numbered(), np.empty(len(whole.positions), object)
    whole.numbers[rows], whole.states[rows] = SETTLED, objects(states)
    is_settled = whole.is_settled
    whole.columns = [
        Column(x.values, is_settled if x.missing is None else is_settled | x.missing) for x in whole.columns
    ]
    if lowered.slider:
        whole.tallies = np.full((len(is_settled), len(lowered.slider.shares)), b"", object)
        whole.tallies[rows] = _tallies(lowered, len(rows), *sketched)
    return whole


def _tallies(lowered: Lowered, rows: int, sizes: Any, keys: Any, counts: Any) -> Array:
    bits, (lengths, lost) = np.array(list(map(tallies.precision_of, lowered.slider.shares))), sizes.reshape(-1, 2).T
    _require(
        len(lengths) == rows * len(bits) and (sizes >= 0).all() and sum(lengths.tolist()) == len(keys) == len(counts)
    )
    _require(not lost.any() or any(share.premaps for share in lowered.slider.shares))
    _require((counts > 0).all() and counts.sum(dtype=float) < 2**61 and (keys == keys).all())
    owners = np.repeat(np.arange(len(lengths)), lengths)
    precisions = bits[owners % len(bits)]
    cells, ranks = keys[precisions > 0], keys[precisions > 0] % (1 << RANK_BITS)
    _require(((cells > 0) & (cells < 1 << precisions[precisions > 0] + RANK_BITS)).all())
    _require(np.isin(ranks, range(1, TOP_RANK + 1)).all())
    gaps = np.flatnonzero(lost)
    entries = np.append(owners, gaps), np.append(keys, np.full(len(gaps), np.nan)), np.append(counts, lost[gaps])
    return tallies.tallied(len(lengths), *entries).reshape(rows, len(bits))

"""The calls on a window that has a resolution, where they differ from those on any other."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from twostack.aggregate import rejoined
from twostack.compiler import policy
from twostack.data.column import Array
from twostack.data.kinds import Categories
from twostack.data.times import rounding_in
from twostack.errors import InvalidTypeError
from twostack.live.coarse.folder import Folder
from twostack.live.coarse.store import CoarseHistory, CoarseStore
from twostack.live.history import Block
from twostack.live.lowered import Lowered
from twostack.live.rules import Position, Rules
from twostack.live.snapshot import Saved
from twostack.live.stream import Stream

SLICE = 1 << 15
"""The most events of some arrays that `extend` has in hand at once."""


class CoarseStream(Stream):
    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.store = CoarseStore(self.store.lowered)

    def _weigh(self, events: int, at_once: bool = False) -> None:
        if events > 1 and not policy.is_warm() and not any(part.reason for part in self.store.lowered.parts):
            policy.count(events)

    def _through_batch(self, block: Block, horizon: Any, masked: bool) -> None:
        """Batch needs the rows."""

    def _replace(self, lowered: Lowered, history: Any) -> None:
        if lowered.kinds != self.store.lowered.kinds:
            history = _widened(self.store.folder, Folder(lowered), history)
        self.store, self._is_replaced = CoarseStore(lowered, history), True

    def _is_lost(self, key: Any, position: Position) -> bool:
        """Whether a snapshot with a shorter lateness may have settled rows that belong after it."""
        return self.clock.whole_from is not None and position < self.clock.whole_from

    def _lost_among(self, block: Block, positions: Any) -> Any:
        return None if self.clock.whole_from is None else positions < self.clock.whole_from

    def peek(self, keys: list[Any], time: Any) -> list[Any]:
        store = self.store
        try:
            if rounding_in(time) > self.rules.rounding:
                self.store = store.on_coarser_axis(rounding_in(time))
            return super().peek(keys, time)
        finally:
            self.store = store

    def extend(self, keys: Any, values: Any, times: Any, masked: bool) -> Any:
        columns = values if type(values) is tuple else (values,)
        given = [*columns, *[each for each in (keys, times) if each is not None]]
        are_arrays = bool(columns) and all(hasattr(each, "__array__") for each in columns) and all(map(_is_long, given))
        if not are_arrays or len(set(map(len, given))) > 1:
            return super().extend(keys, values, times, masked)
        outputs: list[_Output] = []
        for low in range(0, count := len(columns[0]), SLICE):
            self.store.spare()
            results = super().extend(*[_sliced(each, low) for each in (keys, values, times)], masked)  # type: ignore[call-arg]
            self.store.settle(self._horizon)
            fields = list(_fields(results))
            outputs = outputs or [_Output(count, field) for field in fields]
            for output, field in zip(outputs, fields, strict=True):
                output.put(low, field)
        return rejoined(self.store.lowered.aggregate, (output.finished() for output in outputs))

    def save(self) -> Saved:
        clock = replace(self.clock, lead=0, booted=None)
        return Saved(clock, self.store.lowered.kinds, self.store.history(self._horizon), self.rules.rounding)

    def load(self, saved: Saved) -> None:
        lowered = Lowered(self.rules.rounded(saved.rounding), saved.kinds, self.store.lowered)
        assert isinstance(saved.history, CoarseHistory)
        self.clock, self.store, self._is_replaced = saved.clock.copy(), CoarseStore(lowered, saved.history), True

    def explain(self) -> str:
        program = self.store.folder.program
        if isinstance(program, str):
            return f"{self.rules.aggregate!r}: runs in Python, because {program}"
        return f"{self.rules.aggregate!r}: compiled for blocks; with a resolution, an event alone is folded in Python"


def _widened(old: Folder, new: Folder, history: CoarseHistory) -> CoarseHistory:
    """Settled rows stay of their own type, so the aggregate's states must mean the same for the new one."""
    kinds = old.lowered.kinds + new.lowered.kinds
    is_alike = repr(old.counted.empty()) == repr(new.counted.empty())
    if not old.lowered.kinds and not is_alike:  # they were all missing
        gap = new.counted.combine(new.counted.empty(), new.counted.unit(None))
        settled = {key: each._replace(states=[gap] * len(each.states)) for key, each in history.settled.items()}
        return replace(history, settled=settled)
    has_ranks = any(isinstance(kind, Categories) for kind in kinds)
    if old.lowered.kinds and (has_ranks or not is_alike) and any(each.states for each in history.settled.values()):
        raise InvalidTypeError(
            f"{old.rules.aggregate!r} holds its older values as states, which these cannot join: keep to one type"
        )
    return history


def _is_long(data: Any) -> bool:
    is_sliced = type(data) is list or (hasattr(data, "__array__") and hasattr(data, "__len__"))
    return is_sliced and getattr(data, "ndim", 1) > 0 and len(data) > SLICE


def _sliced(data: Any, low: int) -> Any:
    if type(data) is tuple:
        return tuple([_sliced(each, low) for each in data])
    return None if data is None else getattr(data, "iloc", data)[low : low + SLICE]


def _fields(results: Any) -> Iterator[Array]:
    if isinstance(results, tuple):
        for each in results:
            yield from _fields(each)
    else:
        yield results


class _Output:
    """One field's results for a whole block. A slice may need a wider type than those before it."""

    def __init__(self, count: int, like: Array) -> None:
        self._values = np.empty(count, like.dtype)
        self._mask = np.empty(count, bool) if np.ma.isMaskedArray(like) else None

    def put(self, low: int, results: Array) -> None:
        values, here = np.ma.getdata(results), slice(low, low + len(results))
        if values.dtype != self._values.dtype:
            dtypes = [each for each in (values.dtype, self._values.dtype) if each.kind not in "fiub"]
            dtype = np.result_type(*dtypes or (values, self._values))
            if dtype != self._values.dtype:
                self._values, earlier = np.empty(len(self._values), dtype), self._values[:low]
                self._values[:low] = _as(dtype, earlier)
            values = _as(dtype, values)
        self._values[here] = values
        if self._mask is not None:
            self._mask[here] = np.ma.getmaskarray(results)

    def finished(self) -> Array:
        return self._values if self._mask is None else np.ma.MaskedArray(self._values, self._mask)


def _as(dtype: Any, values: Array) -> Array:
    """A slice that has no result at all comes as NaN, whatever the type of the others."""
    return np.where(np.isnan(values), None, values) if values.dtype.kind == "f" != dtype.kind else values  # type: ignore[call-overload]

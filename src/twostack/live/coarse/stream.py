"""The calls on a window that has a resolution, where they differ from those on any other."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from twostack.aggregate import rejoined
from twostack.data.column import Array, objects
from twostack.data.kinds import Categories, Kinds
from twostack.errors import InvalidTypeError
from twostack.live.clock import Clock
from twostack.live.coarse.store import CoarseStore
from twostack.live.history import Block, History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.stream import Stream

SLICE = 1 << 15
"""The most events of some arrays that `extend` has in hand at once."""


class CoarseStream(Stream):
    _Store = CoarseStore

    def _compiled(self, history: History, clock: Clock) -> Any:
        from twostack.live.compiled.coarse import CoarseArena

        return CoarseArena(self.store.lowered, history, clock)

    def _suits_batch(self, block: Block) -> bool:
        return False  # it needs the rows

    def _fewest_rows(self, horizon: Position | None) -> History:
        return self.store.settled(horizon)  # type: ignore[no-any-return]

    def _widened(self, history: History, lowered: Lowered) -> History:
        """Settled rows stay of their own type, so the aggregate's states must mean the same for the new one."""
        old, new = self.store.lowered, lowered.counted
        is_alike = repr(old.counted.empty()) == repr(new.empty())
        if not old.kinds:  # they were all missing
            gaps = objects([new.combine(new.empty(), new.unit(None))] * len(history.positions))
            history = replace(history, states=gaps)
        elif history.is_settled.any() and (not is_alike or _has_ranks(old.kinds + lowered.kinds)):
            raise InvalidTypeError(
                f"{old.rules.aggregate!r} holds its older values as states, which these cannot join: keep to one type"
            )
        return super()._widened(history, lowered)

    def _is_lost(self, key: Any, position: Position) -> bool:
        """Whether a snapshot with a shorter lateness may have settled rows that belong after it."""
        return self.clock.whole_from is not None and position < self.clock.whole_from

    def _lost_among(self, block: Block, positions: Any) -> Any:
        return None if self.clock.whole_from is None else positions < self.clock.whole_from

    def extend(self, keys: Any, values: Any, times: Any, masked: bool) -> Any:
        columns = values if type(values) is tuple else (values,)
        given = [*columns, *[each for each in (keys, times) if each is not None]]
        are_arrays = bool(columns) and all(hasattr(each, "__array__") for each in columns) and all(map(_is_long, given))
        if not are_arrays or len(set(map(len, given))) > 1:
            return super().extend(keys, values, times, masked)
        # Each slice is committed, so that its rows can be settled. The old store is there to go back to.
        self.store, self._is_replaced = self.store.twin(self._horizon), True
        outputs: list[_Output] = []
        for low in range(0, count := len(columns[0]), SLICE):
            results = super().extend(*[_sliced(each, low) for each in (keys, values, times)], masked)  # type: ignore[call-arg]
            self.store.commit(self._horizon)
            self.store.hand_over(self.clock)
            self._events, fields = self.clock.events, list(_fields(results))
            outputs = outputs or [_Output(count, field) for field in fields]
            for output, field in zip(outputs, fields, strict=True):
                output.put(low, field)
        return rejoined(self.store.lowered.aggregate, (output.finished() for output in outputs))


def _has_ranks(kinds: Kinds) -> bool:
    return any(isinstance(kind, Categories) for kind in kinds)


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

"""A `join` in two stores with the same rows: its parts that can be compiled, and the others."""

from collections.abc import Sequence
from typing import Any

from twostack.aggregate import rejoined
from twostack.live.clock import Clock
from twostack.live.compiled.arena import Arena
from twostack.live.history import Block, History
from twostack.live.lowered import Lowered
from twostack.live.rules import Position
from twostack.live.store import Store


class Split:
    """It has the methods of `Store`. Python goes first in each: it is likelier to raise, and cheaper to undo."""

    def __init__(self, lowered: Lowered, history: History, clock: Clock) -> None:
        self.lowered = lowered
        compiled = [k for k, reason in enumerate(lowered.reasons) if not reason]
        others = [k for k, reason in enumerate(lowered.reasons) if reason]
        self._arena = arena = Arena(lowered.only(compiled), history, clock, has_entries=False)
        self._store = Store(lowered.only(others), history)
        self._stores = self._store, arena
        self._places = sorted(range(len(lowered.parts)), key=(others + compiled).__getitem__)
        self.history, self.holds_under, self.newest = arena.history, arena.holds_under, self._store.newest

    def _joined(self, results: Sequence[Any]) -> Any:
        if results[-1] is None:
            return None
        items = [item for result in results for item in result]
        return rejoined(self.lowered.aggregate, map(items.__getitem__, self._places))

    def begin(self, clock: Clock) -> bool:
        return all(store.begin(clock) for store in self._stores)

    def hand_over(self, clock: Clock) -> bool:
        return self._arena.hand_over(clock)

    def add(self, *event: Any) -> Any:
        return self._joined([store.add(*event) for store in self._stores])

    def result(self, *question: Any) -> Any:
        return self._joined([store.result(*question) for store in self._stores])

    def peek(self, *question: Any) -> Any:
        return self._joined([store.peek(*question) for store in self._stores])

    def extend(self, block: Block) -> list[Any]:
        return list(map(self._joined, zip(self._store.extend(block), self._arena.each_result(block), strict=True)))

    def keys(self, horizon: Position | None) -> list[Any]:
        return self._arena.keys(horizon)

    def delete(self, key: Any) -> None:
        for store in self._stores:
            store.delete(key)

    def commit(self, horizon: Position | None) -> None:
        for store in self._stores:
            store.commit(horizon)

    def rollback(self) -> None:
        for store in self._stores:
            store.rollback()

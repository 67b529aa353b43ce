"""What each call on a live window does, all or nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from twostack.aggregate import Kinds
from twostack.batch.fold import python_rows
from twostack.column import Column
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.live import blocks
from twostack.live.clock import Clock
from twostack.live.history import Block
from twostack.live.recipe import Recipe
from twostack.live.rules import Rules
from twostack.live.snapshot import Saved
from twostack.live.store import Store
from twostack.live.turns import Turns
from twostack.live.values import converted, plain, to_columns, to_row, widened

T = TypeVar("T")


class Stream:
    """The rows of all keys and their one clock. A plain window has the one key None."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.clock = rules, Clock()
        if rules.dtype:
            rules.aggregate.check(rules.dtype)
        self.store = Store(Recipe(rules, rules.dtype or ()))
        self._turns = Turns()

    def do(self, action: Callable[..., T], *arguments: Any) -> T:
        """Call one of the methods below, alone. If it raises, put everything back."""
        with self._turns:
            clock, store = self.clock, self.store
            self.clock = clock.copy()
            try:
                result = action(*arguments)
            except BaseException:
                self.clock, self.store = clock, store
                store.rollback()
                raise
            self.store.commit(self._horizon)
            return result

    @property
    def _horizon(self) -> Any:
        return self.rules.horizon(self.clock.now) if self.rules.keyed else None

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

    def _widen(self, kinds: Kinds) -> None:
        old = self.store.recipe
        if kinds != old.kinds:
            history, recipe = self.store.history(self._horizon), Recipe(self.rules, kinds, old)
            rows = [converted(row, recipe.stored) for row in python_rows(history.columns, False)]
            self.store = Store(recipe)
            self.store.put(replace(history, columns=to_columns(rows, recipe.stored)), None)

    def _row(self, value: Any) -> Any:
        recipe = self.store.recipe
        if (type(value),) != recipe.kinds or value != value:
            value, new = to_row(self.rules.aggregate, value)
            self._widen(self.rules.dtype or widened(self.rules.aggregate, recipe.kinds, new))
            value = converted(value, self.store.recipe.kinds)
        return recipe.digest.of(value) if recipe.digest and value is not None else value

    def update(self, key: Any, value: Any, time: Any) -> Any:
        rules, clock, key, position = self.rules, self.clock, self._key(key), None
        if rules.by_rows:
            self._refuse_time(time)
        else:
            position = clock.wall(rules) if time is None else clock.read(rules, time)
        row = self._row(value)
        if position is not None and not clock.admits(rules, position):
            return self.store.result(key, None, self._horizon)
        clock.events += 1
        if position is None and not rules.by_rows:  # as in batch, a row with no time is in no window
            return None
        return self.store.add(key, position, row, clock.events - 1)

    def eval(self, key: Any, time: Any) -> Any:
        if self.rules.by_rows:
            self._refuse_time(time)
        elif time is not None:
            if (position := self.clock.read(self.rules, time)) is None:
                raise InvalidValueError(f"eval cannot move the clock to {time!r}: give a time, or none at all")
            self.clock.advance(self.rules, position)
        return self.store.result(self._key(key), self.clock.now, self._horizon)

    def extend(self, keys: Any, values: Any, times: Any, masked: bool) -> Any:
        columns, kinds, given = blocks.read_values(self.rules, self.store.recipe.kinds, values)
        self._widen(kinds)
        if digest := self.store.recipe.digest:
            columns = [Column(digest.of_column(columns[0]).astype(np.int64), columns[0].absent())]
        count = len(columns[0].values)
        distinct, codes = blocks.read_keys(keys, count, self.rules.given.jit) if self.rules.keyed else ([None], None)
        block, untimed = self._timed(Block(distinct, codes, None, columns, self.clock.events), times)
        results = self.store.extend(block) if len(block) else []
        results = blocks.from_results(self.rules.aggregate, kinds, results, given, masked)
        return blocks.delivered(results, untimed, masked)

    def _timed(self, block: Block, times: Any) -> tuple[Block, Any]:
        """Pass the events by the clock. Returns those that have a time, and which had none."""
        rules, clock, count = self.rules, self.clock, len(block)
        clock.events += count
        if rules.by_rows:
            self._refuse_time(times)
            return block, None
        untimed = None
        if times is None:
            positions = np.full(count, clock.wall(rules))
        else:
            column = blocks.flat(times, "times", count)
            positions, untimed = clock.read_all(rules, column, "times"), column.absent()
            if isinstance(times, list | tuple) and count:
                clock.note_naive(times[0])
        if untimed is not None:
            rows = np.flatnonzero(~untimed)
            block.columns = [column.apply(lambda array: array[rows]) for column in block.columns]
            block.codes = None if block.codes is None else block.codes[rows]
            block.numbers, positions = block.first_number + rows, positions[rows]
        block.positions = positions
        if len(positions):
            clocks, block.dropped = clock.admit_all(rules, positions)
            block.in_order = clocks is positions
            if block.dropped is not None:
                block.numbers = block.numbered() - np.cumsum(block.dropped) + block.dropped
                block.horizons = rules.horizon(clocks) if rules.keyed else np.full(len(clocks), None)
                clock.events -= int(block.dropped.sum())
        return block, untimed

    def count_keys(self) -> int:
        return self.store.count_keys(self._horizon)

    def save(self) -> Saved:
        return Saved(self.clock.copy(), self.store.recipe.kinds, self.store.history(self._horizon))

    def load(self, saved: Saved) -> None:
        self.clock, self.store = saved.clock.copy(), Store(Recipe(self.rules, saved.kinds, self.store.recipe))
        self.store.put(saved.history, None)

    def explain(self) -> str:
        return f"{self.rules.aggregate!r}: runs in Python"

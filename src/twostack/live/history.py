"""Rows in arrays, on their way between a store, batch and a snapshot."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twostack.data.column import Array, Column, Flags, Indices, runs
from twostack.data.edges import first_kept, for_each, oldest
from twostack.live.rules import Position, Rules

SETTLED = -1
"""Any negative number marks a settled row: see `live.coarse`."""


def first_needed(rules: Rules, positions: Array, begins: Indices, ends: Indices, horizon: Position = None) -> Indices:
    """The first of each key's rows that a later result can hold. A `horizon` rules out more of them."""
    low, high = begins, ends - 1
    edges = for_each(first_kept, rules, positions[high])
    if horizon is not None:
        edges = np.maximum(edges, np.minimum(for_each(oldest, rules, positions[high]), np.array([horizon])))
    while (low < high).any():  # a bisection of every key at once
        middle = (low + high) // 2
        is_before = (positions[middle] < edges) & (low < high)
        low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
    return low


@dataclass
class History:
    """The rows that some keys still need, key after key, each key's in order. Every key has at least one."""

    keys: list[Any]
    sizes: Indices
    positions: Array
    numbers: Indices | None
    """Each row's number among all the window's events. It may be None if the aggregate is not `numbered`."""
    columns: list[Column]
    states: Array | None = None
    """With a resolution, the fold of each row's interval. Only those of settled rows need be right."""
    tallies: Array | None = None
    """And with sketches too, a column of tallies for each. They are empty but for settled rows."""

    @property
    def is_settled(self) -> Flags:
        return self.numbered() < 0

    @property
    def ends(self) -> Indices:
        return np.cumsum(self.sizes)

    def numbered(self) -> Indices:
        return np.zeros(len(self.positions), np.int64) if self.numbers is None else self.numbers

    def take(self, rows: Indices, sizes: Indices) -> "History":
        """Some of its rows, `sizes` of them for each key."""
        columns = [column.apply(lambda array: array[rows]) for column in self.columns]
        keys = self.keys if sizes.all() else [key for key, size in zip(self.keys, sizes, strict=True) if size]
        numbers, states, tallies = (x if x is None else x[rows] for x in (self.numbers, self.states, self.tallies))
        return History(keys, sizes[sizes > 0], self.positions[rows], numbers, columns, states, tallies)

    def where(self, kept: Flags) -> "History":
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return self.take(rows, np.diff(rows.searchsorted(self.ends), prepend=0))

    def needed(self, rules: Rules, horizon: Position | None = None) -> "History":
        """Without the rows that have left their key's windows for good."""
        if rules.resolution:  # settling sees to it
            return self
        firsts = first_needed(rules, self.positions, (ends := self.ends) - self.sizes, ends, horizon)
        return self if (ends - firsts == self.sizes).all() else self.take(runs(firsts, ends - firsts), ends - firsts)

    def alive(self, horizon: Position | None) -> "History":
        """Without the keys that are forgotten."""
        return self if horizon is None else self.where(np.repeat(self.positions[self.ends - 1] >= horizon, self.sizes))

    def in_order(self, order: list[int]) -> "History":
        """With its keys rearranged."""
        sizes = self.sizes[order]
        return replace(self.take(runs(self.ends[order] - sizes, sizes), sizes), keys=[self.keys[at] for at in order])


@dataclass
class Block:
    """Events in order of arrival. Each has a time, if the window takes times."""

    keys: list[Any]
    codes: Array | None
    """Each event's place in `keys`; None if there is one key."""
    positions: Array | None
    columns: list[Column]
    first_number: int
    numbers: Indices | None = None
    """None if they count up from `first_number`."""
    in_order: bool = True
    """Whether no event is older than the clock."""
    dropped: Flags | None = None
    horizons: Array | None = None
    """The horizon at each event, if any is dropped and keys can be forgotten."""

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def head(self, count: int) -> "Block":
        """The first events of a plain window."""
        positions, numbers = (None if each is None else each[:count] for each in (self.positions, self.numbers))
        columns = [column.apply(lambda array: array[:count]) for column in self.columns]
        return replace(self, positions=positions, numbers=numbers, columns=columns)

    def numbered(self) -> Indices:
        return np.arange(self.first_number, self.first_number + len(self)) if self.numbers is None else self.numbers

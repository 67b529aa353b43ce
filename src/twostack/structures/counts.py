"""Multisets kept as a count for each distinct key."""

from bisect import bisect_left, insort
from collections import Counter
from typing import Any

from twostack.errors import InvalidTypeError
from twostack.structures.ordered import Ordered


class Counts:
    """How often each key occurs."""

    __slots__ = ("counts",)

    def __init__(self, keys: list[Any]) -> None:
        self.counts = dict(Counter(keys))

    def push(self, key: Any, /) -> None:
        self.counts[key] = self.counts.get(key, 0) + 1

    def pop(self, key: Any, /) -> None:
        if count := self.counts[key] - 1:
            self.counts[key] = count
        else:
            del self.counts[key]


class Leaderboard(Counts):
    """Counts, with the keys in order of falling count and then of rising key."""

    __slots__ = ("_places",)

    def __init__(self, keys: list[Any]) -> None:
        super().__init__(keys)
        for key in self.counts:
            check_comparable(key, keys[0])
        self._places = Ordered([(-count, key) for key, count in self.counts.items()])

    def push(self, key: Any, /) -> None:
        if key not in self.counts:
            check_comparable(key, self.leader() if self.counts else key)
        self._move(key, 1)
        super().push(key)

    def pop(self, key: Any, /) -> None:
        self._move(key, -1)
        super().pop(key)

    def leader(self) -> Any:
        return self._places[0][1] if self.counts else None

    def leaders(self, most: int) -> list[tuple[Any, int]]:
        """So many keys from the first on, each with its count."""
        places = [self._places[index] for index in range(min(most, len(self.counts)))]
        return [(key, -count) for count, key in places]

    def _move(self, key: Any, change: int) -> None:
        count = self.counts.get(key, 0)
        if count + change:
            self._places.push((-count - change, key))
        if count:
            self._places.pop((-count, key))


def check_comparable(a: Any, b: Any) -> None:
    try:
        _ = a < b
    except TypeError:
        raise InvalidTypeError(f"a tie between {a!r} and {b!r} cannot be broken: use one ordered type") from None


class Histogram(Counts):
    """Counts of a few ordered keys, indexed through a cursor: O(1) while each index is near the one before.

    The cursor is a key, held or not, and `_below` counts the keys that are less than it.
    """

    __slots__ = ("_below", "_cursor", "_keys", "size")

    def __init__(self, keys: list[float]) -> None:
        super().__init__(keys)
        self.size = len(keys)
        self._keys: list[float] = sorted(self.counts)
        self._cursor, self._below = float("-inf"), 0

    def push(self, key: float, /) -> None:
        if key not in self.counts:
            insort(self._keys, key)
        super().push(key)
        self.size += 1
        self._below += key < self._cursor

    def pop(self, key: float, /) -> None:
        super().pop(key)
        if key not in self.counts:
            del self._keys[bisect_left(self._keys, key)]
        self.size -= 1
        self._below -= key < self._cursor

    def __getitem__(self, index: int) -> float:
        keys, counts, below = self._keys, self.counts, self._below
        at = bisect_left(keys, self._cursor)
        while below > index:
            at -= 1
            below -= counts[keys[at]]
        while below + counts[keys[at]] <= index:
            below += counts[keys[at]]
            at += 1
        self._cursor, self._below = keys[at], below
        return keys[at]

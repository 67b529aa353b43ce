"""What an aggregate with a sliding structure supplies."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol

from twostack.aggregate import Aggregate
from twostack.data.column import Array, Column, Flags, is_missing
from twostack.structures.rope import Keeping, Rope, strands
from twostack.structures.sweeps.segments import ColumnWindows

SPOILED = math.nan
"""The key of a NaN that was not skipped as missing: one pushed on a queue."""


class Structure(Protocol):
    """A multiset of keys. A call that raises changes nothing."""

    def push(self, key: Any, /) -> None: ...

    def pop(self, key: Any, /) -> None: ...


class Sliding(Keeping[Any]):
    """An aggregate that is defined by `of`, and that windows read from a `structure` instead."""

    def key(self, value: Any, /) -> Any:
        """What is kept of a present value. Equal keys must be interchangeable."""
        raise NotImplementedError

    def of(self, keys: list[Any], newest: Any, /) -> Any:
        """The result for these keys. `newest` is the last row's, or None if that row is missing."""
        raise NotImplementedError

    def structure(self, keys: list[Any], /) -> Structure:
        """A new structure that holds these keys."""
        raise NotImplementedError

    def read(self, structure: Any, newest: Any, /) -> Any:
        """What `of` gives for the structure's keys."""
        raise NotImplementedError

    def sweep(self, windows: ColumnWindows, /) -> Column | None:
        """Optional: compiled results for many windows, at a cost that follows how far their edges move.

        The result for a window with no values is ignored.
        """
        return None

    def search(self, windows: ColumnWindows, /) -> Column | None:
        """Optional: the same, at a cost that does not depend on their order."""
        return None

    @property
    def family(self) -> Hashable:
        """Aggregates of one family have the same keys and structure, and so share them."""
        return self

    @property
    def digest(self) -> Digest | None:
        """How a window can do without the values, if it can."""
        return None

    @property
    def slides(self) -> bool:
        return True

    def missing(self) -> Rope:
        return (None,)

    def unit(self, value: Any, /) -> Rope:
        return (SPOILED if is_missing(value) else self.key(value),)

    def finalize(self, state: Rope, /) -> Any:
        rows = strands(state)
        if any(key is SPOILED for key in rows):
            return math.nan
        return self.of([key for key in rows if key is not None], rows[-1] if rows else None)


@dataclass(frozen=True)
class Digest:
    """Small integers that stand in for values, most of which a window can soon forget."""

    of: Callable[[Any], int]
    of_column: Callable[[Column], Array]
    """The integers for a flat column; any at all for its missing rows."""
    needed: Callable[[Array], Flags]
    """Which of these, oldest first, can affect the result of a window that reaches to the last of them."""
    aggregate: Aggregate[Any, Any, Any]
    """The same aggregate, over the integers."""

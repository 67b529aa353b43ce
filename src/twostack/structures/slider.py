"""Taking an aggregate apart into its sliding structures and the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from twostack.aggregate import Aggregate, Joined, Mapped, Premapped, together
from twostack.data.column import Column, is_missing, plain
from twostack.data.kinds import Kinds
from twostack.structures.counts import Counts
from twostack.structures.sliding import Digest, Sliding
from twostack.structures.sweeps.segments import ColumnWindows

Functions = tuple[Callable[[Any], Any], ...]
Assemble = Callable[[Sequence[Any]], Any]

Held = list[Any]
"""A structure for each share, and then how many rows the premaps of each have made missing."""


@dataclass
class Share:
    """Aggregates that read the same structure, and the functions that a value passes through on its way there."""

    premaps: Functions
    readers: list[Sliding] = field(default_factory=list)

    @property
    def joined(self) -> Joined:
        return together(self.readers)

    def result_kinds(self, kinds: Kinds) -> Kinds:
        return tuple([reader.result_type(kinds) or object for reader in self.readers])

    def premapped(self, value: Any) -> Any:
        """None if a function makes the row missing."""
        for function in self.premaps:
            if is_missing(value := function(value)):
                return None
            value = plain(value, numbers_only=True)
        return value

    def key(self, value: Any) -> Any:
        return None if (value := self.premapped(value)) is None else self.readers[0].key(value)


class _Enough(Sliding):
    """A result that is missing only where there are too few values."""

    returns = float

    def key(self, value: Any, /) -> int:
        return 0

    def of(self, keys: Any, newest: Any, /) -> float:
        return 0.0

    def structure(self, keys: list[int], /) -> Counts:
        return Counts(keys)

    def sweep(self, windows: ColumnWindows, /) -> Column:
        return Column(np.zeros(len(windows.start)))

    read, search = of, sweep


class Parts:
    """The structures that some aggregates need, and the parts of them that do not slide."""

    def __init__(self) -> None:
        self.shares: list[Share] = []
        self._families: dict[Hashable, int] = {}
        self._folds: list[Aggregate[Any, Any, Any]] = []

    @cached_property
    def folded(self) -> Joined | None:
        return together(self._folds) if self._folds else None

    def add(self, aggregate: Any, premaps: Functions = ()) -> Assemble:
        """Returns what makes the aggregate's result from those of each share's readers, and then of `folded`."""
        if not aggregate.slides:
            self._folds.append(after(premaps, aggregate))
            return _pick(-1, len(self._folds) - 1)
        if isinstance(aggregate, Premapped):
            inner = self.add(aggregate.inner, premaps := (*premaps, aggregate.function))
            if isinstance(aggregate.inner, Sliding | Premapped):
                return inner
            enough = self.add(_Enough(), premaps)  # or a `map` would be given a join of missing results
            return lambda results: None if enough(results) is None else inner(results)
        if isinstance(aggregate, Mapped):
            inner, function = self.add(aggregate.inner, premaps), aggregate.function
            return lambda results: None if (result := inner(results)) is None else function(result)
        if isinstance(aggregate, Joined):
            parts, record = tuple([self.add(part, premaps) for part in aggregate.parts]), aggregate.record
            return lambda results: record(*[part(results) for part in parts])
        at = self._families.setdefault((aggregate.family, *map(id, premaps)), len(self.shares))
        if at == len(self.shares):
            self.shares.append(Share(premaps))
        self.shares[at].readers.append(aggregate)
        return _pick(at, len(self.shares[at].readers) - 1)


class Slider(Parts):
    """Push, pop and eval for any aggregate with `slides`. The package's docstring shows its use."""

    def __init__(self, aggregate: Aggregate[Any, Any, Any]) -> None:
        super().__init__()
        self._aggregate, self._assemble = aggregate, self.add(aggregate)

    def __reduce__(self) -> tuple[Any, ...]:
        return Slider, (self._aggregate,)

    def key(self, value: Any) -> tuple[Any, ...]:
        return tuple([share.key(value) for share in self.shares])

    def build(self, keys: Iterable[tuple[Any, ...]] = ()) -> Held:
        rows, structures, lost = list(keys), [], []
        for at, share in enumerate(self.shares):
            present = [row[at] for row in rows if row[at] is not None]
            structures.append(share.readers[0].structure(present))
            lost.append(len(rows) - len(present))
        return [*structures, lost]

    def push(self, held: Held, key: tuple[Any, ...]) -> None:
        at = 0
        try:
            for at, part in enumerate(key):
                if part is None:
                    held[-1][at] += 1
                else:
                    held[at].push(part)
        except Exception:
            self.pop(held, key[:at])
            raise

    def pop(self, held: Held, key: tuple[Any, ...]) -> None:
        for at, part in enumerate(key):
            if part is None:
                held[-1][at] -= 1
            else:
                held[at].pop(part)

    def eval(self, held: Held, newest: tuple[Any, ...] | None, folded: Any = None, spare: float = math.inf) -> Any:
        results = []
        for at, share in enumerate(self.shares):
            if held[-1][at] > spare:
                results.append([None] * len(share.readers))
            else:
                results.append([reader.read(held[at], newest and newest[at]) for reader in share.readers])
        results.append(folded)
        return self._assemble(results)


def after(premaps: Functions, aggregate: Aggregate[Any, Any, Any]) -> Aggregate[Any, Any, Any]:
    """The aggregate of values that have passed through these functions in turn."""
    for function in reversed(premaps):
        aggregate = aggregate.premap(function)
    return aggregate


def _pick(outer: int, inner: int) -> Assemble:
    return lambda results: results[outer][inner]


def digest(aggregate: Aggregate[Any, Any, Any]) -> Digest | None:
    """How a window of this aggregate can do without its values; None if it cannot."""
    if isinstance(aggregate, Mapped) and (inner := digest(aggregate.inner)):
        return replace(inner, aggregate=replace(aggregate, inner=inner.aggregate))
    return aggregate.digest if isinstance(aggregate, Sliding) else None

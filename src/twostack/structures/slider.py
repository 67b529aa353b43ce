"""Taking an aggregate apart into its sliding structures and the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from twostack.aggregate import Aggregate, Joined, Mapped, Premapped
from twostack.column import is_missing
from twostack.structures.sliding import SPOILED, Digest, Sliding

Functions = tuple[Callable[[Any], Any], ...]
Assemble = Callable[[Sequence[Any]], Any]

Held = list[Any]
"""A structure for each share, and then how many spoiled keys each has been given."""


@dataclass
class Share:
    """Aggregates that read the same structure, and the functions that a value passes through on its way there."""

    premaps: Functions
    readers: list[Sliding] = field(default_factory=list)

    def premapped(self, value: Any) -> Any:
        for function in self.premaps:
            value = function(value)
        return value

    def key(self, value: Any) -> Any:
        if self.premaps and is_missing(value := self.premapped(value)):
            return SPOILED
        return self.readers[0].key(value)


class Slider:
    """Push, pop and eval for any aggregate with `slides`. The package's docstring shows its use."""

    def __init__(self, aggregate: Aggregate[Any, Any, Any]) -> None:
        self._aggregate = aggregate
        self._shares: dict[Hashable, Share] = {}
        self._folds: list[Aggregate[Any, Any, Any]] = []
        self._assemble = self._split(aggregate, ())
        self.shares = list(self._shares.values())
        names = tuple(f"part{number}" for number in range(len(self._folds)))
        self.folded = Joined(names, tuple(self._folds)) if self._folds else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Slider, (self._aggregate,)

    def _split(self, aggregate: Any, premaps: Functions) -> Assemble:
        """Note the parts, and return what makes the result from a list for each share and then `folded`'s result."""
        if not aggregate.slides:
            for function in reversed(premaps):
                aggregate = aggregate.premap(function)
            self._folds.append(aggregate)
            return _pick(-1, len(self._folds) - 1)
        if isinstance(aggregate, Premapped):
            return self._split(aggregate.inner, (*premaps, aggregate.function))
        if isinstance(aggregate, Mapped):
            inner, function = self._split(aggregate.inner, premaps), aggregate.function
            return lambda results: None if (result := inner(results)) is None else function(result)
        if isinstance(aggregate, Joined):
            parts, record = [self._split(part, premaps) for part in aggregate.parts], aggregate.record
            return lambda results: record(*[part(results) for part in parts])
        family = aggregate.family, *map(id, premaps)
        readers = self._shares.setdefault(family, Share(premaps)).readers
        readers.append(aggregate)
        return _pick(list(self._shares).index(family), len(readers) - 1)

    def key(self, value: Any) -> tuple[Any, ...]:
        return tuple([share.key(value) for share in self.shares])

    def build(self, keys: Iterable[tuple[Any, ...]] = ()) -> Held:
        rows, structures, spoiled = list(keys), [], []
        for at, share in enumerate(self.shares):
            sound = [key for key in map(itemgetter(at), rows) if key is not SPOILED]
            structures.append(share.readers[0].structure(sound))
            spoiled.append(len(rows) - len(sound))
        return [*structures, spoiled]

    def push(self, held: Held, key: tuple[Any, ...]) -> None:
        at = 0
        try:
            for at, part in enumerate(key):
                if part is SPOILED:
                    held[-1][at] += 1
                else:
                    held[at].push(part)
        except Exception:
            self.pop(held, key[:at])
            raise

    def pop(self, held: Held, key: tuple[Any, ...]) -> None:
        for at, part in enumerate(key):
            if part is SPOILED:
                held[-1][at] -= 1
            else:
                held[at].pop(part)

    def eval(self, held: Held, newest: tuple[Any, ...] | None, folded: Any = None) -> Any:
        results = []
        for at, share in enumerate(self.shares):
            if held[-1][at]:
                results.append([math.nan] * len(share.readers))
            else:
                results.append([reader.read(held[at], newest and newest[at]) for reader in share.readers])
        results.append(folded)
        return self._assemble(results)


def _pick(outer: int, inner: int) -> Assemble:
    return lambda results: results[outer][inner]


def digest(aggregate: Aggregate[Any, Any, Any]) -> Digest | None:
    """How a window of this aggregate can do without its values; None if it cannot."""
    if isinstance(aggregate, Mapped) and (inner := digest(aggregate.inner)):
        return replace(inner, aggregate=replace(aggregate, inner=inner.aggregate))
    return aggregate.digest if isinstance(aggregate, Sliding) else None

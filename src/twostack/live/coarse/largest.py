"""`top_k` as a fold. Its results are the same in any order of combining, so they are those of its sliding structure."""

from dataclasses import dataclass, replace
from typing import Any

from twostack.aggregate import Aggregate, Joined, Mapped, Premapped
from twostack.aggregates import AnyAggregate
from twostack.aggregates.order import TopK
from twostack.data.kinds import Kinds


@dataclass(frozen=True, repr=False)
class _Largest(Aggregate[Any, list[float], tuple[float, ...]]):
    whole: TopK

    arity, takes, returns = TopK.arity, TopK.takes, tuple

    def empty(self) -> list[float]:
        return []

    def unit(self, value: Any, /) -> list[float]:
        return [self.whole.key(value)]

    def combine(self, a: list[float], b: list[float], /) -> list[float]:
        return sorted(a + b, reverse=True)[: self.whole.k]

    def finalize(self, state: list[float], /) -> tuple[float, ...]:
        return tuple(state)

    def check(self, kinds: Kinds) -> None:
        self.whole.check(kinds)

    def __repr__(self) -> str:
        return repr(self.whole)


def with_top_k_folded(aggregate: AnyAggregate) -> AnyAggregate:
    if not aggregate.slides:
        return aggregate
    if isinstance(aggregate, Joined):
        return replace(aggregate, parts=tuple(map(with_top_k_folded, aggregate.parts)))
    if isinstance(aggregate, Mapped | Premapped):
        return replace(aggregate, inner=with_top_k_folded(aggregate.inner))
    return _Largest(aggregate) if isinstance(aggregate, TopK) else aggregate

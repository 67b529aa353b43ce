"""Built-ins with several results. To whatever runs one, it is a `join` of its fields."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from twostack.aggregate import Joined, Mapped
from twostack.aggregates.registry import AnyAggregate


class Named(NamedTuple):
    """Picks a field. Unlike a lambda, it can be compared and pickled."""

    name: str

    def __call__(self, result: Any) -> Any:
        return getattr(result, self.name)


class Field(Mapped[Any, float]):
    """One field of the named tuple that `inner` gives."""

    @property
    def field_of(self) -> AnyAggregate:
        return self.inner

    def for_columns(self, count: int) -> "Field":
        return self

    def __repr__(self) -> str:
        return f"{self.inner!r}.{self.function.name}"  # type: ignore[attr-defined]


@lru_cache(maxsize=64)
def as_join(whole: AnyAggregate, names: Sequence[str]) -> Joined:
    return Joined(tuple(names), tuple([Field(whole, Named(name), float) for name in names]))  # type: ignore[arg-type]

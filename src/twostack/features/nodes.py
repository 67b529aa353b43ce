"""The graph of some features. Nodes never change, and making one that exists gives that one: `is` compares them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from threading import Lock
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from twostack.aggregates import AnyAggregate
from twostack.query.options import Options
from twostack.window import Expanding, Size


class _Merging(type):
    _made: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()  # noqa: RUF012
    _lock = Lock()

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        node = super().__call__(*arguments, **keywords)
        key = cls, *[identity(getattr(node, each.name)) for each in fields(node)]
        with cls._lock:
            return cls._made.setdefault(key, node)


def identity(value: Any) -> object:
    """A key that tells 1 from 1.0 and True, 0.0 from -0.0, and a time from the same in another zone."""
    if isinstance(value, tuple):
        return tuple(map(identity, value))
    try:
        return type(value), value, hash(value), type(value) is float and repr(value), getattr(value, "tzinfo", None)
    except TypeError:
        return id(value)


@dataclass(frozen=True, eq=False, repr=False)
class Node(metaclass=_Merging):
    """A value for each row."""

    inputs: tuple[Node, ...] = field(default=(), kw_only=True)

    @property
    def details(self) -> tuple[Any, ...]:
        """All but its inputs."""
        return tuple([getattr(self, each.name) for each in fields(self)[1:]])

    def over(self, inputs: Iterable[Node]) -> Self:
        """The same, of other inputs."""
        return type(self)(*self.details, inputs=tuple(inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        """As a flat list, since pickle would recurse as deep as the graph is."""
        places = {node: k for k, node in enumerate(in_order([self]))}
        return _rebuilt, ([(type(node), node.details, [places[x] for x in node.inputs]) for node in places],)


def _rebuilt(steps: Sequence[tuple[type[Node], tuple[Any, ...], list[int]]]) -> Node:
    nodes: list[Node] = []
    for cls, details, places in steps:
        nodes.append(cls(*details, inputs=tuple([nodes[k] for k in places])))
    return nodes[-1]


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    """A column."""

    name: Hashable
    at: bool = False
    """Whether its values are for the rows of `at`, rather than the data's. Only `Lowered.at` has such nodes."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    value: Any
    """A Python value, or a NumPy time if it has nanoseconds. None if it is missing."""


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Node):
    """One of `OPERATORS`, on the values of one row."""

    operator: str
    detail: Any = None
    """For "apply", (the function, the kind that it returns or None). For "is_in", the values."""


@dataclass(frozen=True, eq=False, repr=False)
class Lag(Node):
    """The value so many rows back, at least 1, in the set's group."""

    rows: int
    at: bool = False


class Frame(NamedTuple):
    """Which rows a window holds."""

    size: Size = Expanding()
    by: tuple[Hashable, ...] | None = None
    """Its own keys; None for the set's."""
    settings: tuple[tuple[str, Any], ...] = ()
    """The rest of its `Options`, where they are not the defaults."""
    step: Any = None
    is_across: bool = False
    """Whether it is all the rows of one time and one `by`, folded from the first. A `Rank` is then of each row."""

    def options(self, **defaults: Any) -> Options:
        return Options(self.size, **defaults | dict(self.settings))


@dataclass(frozen=True, eq=False, repr=False)
class Window(Node):
    """An aggregate of its inputs. In a lowered set, it has one column of results."""

    aggregate: AnyAggregate
    frame: Frame
    at: bool = False
    """Whether it ends at each row of `at`. Its inputs are the data's even so, as a `Lag`'s are."""


@dataclass(frozen=True, eq=False, repr=False)
class Name(Node):
    """In a formula, an earlier feature or else a column. A lowered set has none."""

    name: Hashable


@dataclass(frozen=True, eq=False, repr=False)
class Field(Node):
    """One of a window's several results. A lowered set has none."""

    name: str


def in_order(roots: Iterable[Node], known: Any = ()) -> list[Node]:
    """These nodes and all behind them, each after its inputs. It stops short of those that are `known`."""
    found: dict[Node, None] = {}
    waiting = [(root, False) for root in reversed(list(roots))]
    while waiting:
        node, is_ready = waiting.pop()
        if is_ready:
            found[node] = None
        elif node not in found and node not in known:
            waiting += [(node, True), *[(each, False) for each in reversed(node.inputs)]]
    return list(found)

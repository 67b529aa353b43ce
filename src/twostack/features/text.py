"""Comparing and choosing among strings, as the same operator on each one's place among them, which can be compiled."""

from collections.abc import Mapping
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from twostack.batch.keys import members
from twostack.containers.source import Source
from twostack.data.column import Array, Column
from twostack.data.kinds import NUMBERS
from twostack.features.nodes import Constant, Input, Node
from twostack.features.operators import Operation
from twostack.features.values import Held, from_scalars, repeated, taken


class Coded(NamedTuple):
    """An operation with integers in place of its text, and the values of its inputs."""

    operation: Operation
    values: dict[Node, Source]
    labels: list[Any]

    def decoded(self, places: Column) -> Source:
        missing = places.absent()
        rows = places.values if missing is None else np.where(missing, 0, places.values)
        return taken(Held(from_scalars(self.labels, str)), rows, missing)


def coded(operation: Operation, values: Mapping[Node, Source]) -> Coded | None:
    """None unless it is such an operator. One of a single column of text is better done once for each string."""
    nodes, kinds = operation.node.inputs, operation.kinds
    varying = {k: values[node] for k, node in enumerate(nodes) if not isinstance(node, Constant)}
    theirs = [kinds[k] for k in varying]
    is_plain = {*kinds} <= {str, NoneType, *NUMBERS} and NoneType not in theirs and operation.node.detail is None
    if not is_plain or str not in kinds or theirs == [str] or not (count := next(iter(varying.values())).shape[0]):
        return None
    texts = {
        k: _distinct(repeated(node.value, 1) if isinstance(node, Constant) else varying[k])
        for k, node in enumerate(nodes)
        if kinds[k] is str
    }
    found = {label for _, distinct in texts.values() for label in distinct} - {None}
    if not all(issubclass(kind, str) for kind in set(map(type, found))):
        return None
    places = {label: place for place, label in enumerate(sorted(found))} | {None: -1}
    for k, (codes, distinct) in texts.items():
        numbers = np.broadcast_to(np.array([places[label] for label in distinct]).take(codes), count)
        varying[k] = Held(Column(numbers, numbers < 0))
    node = operation.node.over([Input(k) if k in varying else each for k, each in enumerate(nodes)])
    on_places = Operation(node, tuple([int if kind is str else kind for kind in kinds]))
    return Coded(on_places, {Input(k): source for k, source in varying.items()}, list(places)[:-1])


def compared(operation: Operation, values: Mapping[Node, Source]) -> Source | None:
    """Whether a column's strings are a constant, or are not, if that is the operation and its library can tell."""
    name, nodes = operation.node.operator, operation.node.inputs
    if name not in ("==", "!=") or operation.kinds != (str, str):
        return None
    column, text = nodes if isinstance(nodes[1], Constant) else nodes[::-1]
    if not isinstance(text, Constant) or (flags := values[column].equals(text.value)) is None:
        return None
    return Held(Column(flags ^ (name == "!="), values[column].absent()))


def _distinct(source: Source) -> tuple[Array, list[Any]]:
    """A code for each row, and the value of each code."""
    groups = source.groups(True)
    return groups.codes, source.values_at(np.maximum(members(groups), 0)).to_list()

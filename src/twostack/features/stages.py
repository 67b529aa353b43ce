"""The order of a batch's work.

A *stage* is work that needs the rows in one order. It is done a tile of whole groups at a time, and only what a later
stage or the caller reads is ever held for all the rows.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from twostack.features.lowering import Lowered
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, Window, identity, in_order
from twostack.features.printing import literal, printed
from twostack.window import Bounds

_MOST_HELD = 8
_LONG_CHAIN = 12  # a loop with so many operators takes on no further feature: it would write too many arrays at once


class Order(NamedTuple):
    """How the rows are grouped. Each group is in order of time."""

    by: tuple[Hashable, ...] | None
    """None for the set's keys."""
    is_across: bool = False
    """Whether each time is a group of its own too."""


@dataclass(eq=False)
class Step:
    nodes: list[Node]
    """A lag, windows of one frame, or a chain of operators."""
    inputs: list[Node] = field(default_factory=list)
    """What they read, but for the constants of operators."""
    outputs: list[Node] = field(default_factory=list)
    """Those of them that anything else reads."""
    spent: list[Node] = field(default_factory=list)
    """What no later step reads."""


@dataclass(eq=False)
class Stage:
    order: Order | None
    """None for the rows as they came."""
    nodes: list[Node] = field(default_factory=list)
    kept: list[Node] = field(default_factory=list)
    """What a later stage or the caller reads."""
    steps: list[Step] = field(default_factory=list)
    spent: list[Node] = field(default_factory=list)
    """What it reads of the columns and of earlier stages, and nothing later does."""


def _order_of(node: Node) -> Order | None:
    if not isinstance(node, Window):
        return Order(None)
    if isinstance(node.frame.size, Bounds):
        return None
    return Order(node.frame.by, node.frame.is_across)


def stages(lowered: Lowered, fuses: Callable[[Node], bool] = lambda _: True) -> list[Stage]:
    """Operators that read no window are done again in each stage that needs them, which is cheaper than keeping them.

    Those that cannot be fused into a compiled loop are not cheap, so they have the first stage to themselves.
    """
    made, places = [Stage(None)], dict[Node, int]()

    def place(node: Node, order: Order | None, earliest: int) -> None:
        places[node] = next((k for k in range(earliest, len(made)) if made[k].order == order), len(made))
        if places[node] == len(made):
            made.append(Stage(order))

    for node in lowered.nodes:
        latest = max([places.get(each, 0) for each in node.inputs], default=0)
        if isinstance(node, Window | Lag):
            place(node, _order_of(node), max(latest, 1))
        elif latest or (isinstance(node, Apply) and not fuses(node)):
            places[node] = latest
    for node in lowered.outputs.values():
        if isinstance(node, Apply):
            places.setdefault(node, 0)

    for node, number in places.items():
        made[number].nodes.append(node)
    wanted, earlier = set(lowered.outputs.values()), set(places)
    for stage in reversed(made):
        earlier -= (own := set(stage.nodes))
        stage.nodes = [node for node in in_order(stage.nodes, earlier) if not isinstance(node, Input | Constant)]
        stage.kept = [node for node in stage.nodes if node in wanted and node in own]
        stage.steps = _steps(stage, fuses, lowered.theirs)
        read = {each for node in stage.nodes for each in node.inputs if each in earlier or isinstance(each, Input)}
        stage.spent = list(read - wanted)
        wanted |= read
    return [stage for stage in made if stage.nodes]


def _steps(stage: Stage, fuses: Callable[[Node], bool], theirs: set[Node]) -> list[Step]:
    """A value is made when it is first needed, so that few are held at once and those are in the cache."""
    steps: list[Step] = []
    done = {each for node in stage.nodes for each in node.inputs} - {*stage.nodes}
    alike: dict[object, list[Window]] = {}
    windowed: set[Node] = set()  # the stage's windows, and all that reads them
    for node in stage.nodes:
        if isinstance(node, Window):
            alike.setdefault(_shared(node), []).append(node)
        if isinstance(node, Window) or not windowed.isdisjoint(node.inputs):
            windowed.add(node)

    def chains(node: Node) -> bool:
        return isinstance(node, Apply) and fuses(node)

    def add(node: Node, may_join: bool = True) -> None:
        if isinstance(node, Window):
            ready = [x for x in alike[_shared(node)] if x not in done and done >= windowed.intersection(x.inputs)]
            for each in in_order([each for window in ready for each in window.inputs], done):
                add(each)
            steps.append(Step([*ready]))
            done.update(ready)
            return
        last = steps[-1].nodes[0] if steps and may_join else None
        if not (last and chains(last) and chains(node) and (last in theirs) == (node in theirs)):
            steps.append(Step([]))
        steps[-1].nodes.append(node)
        done.add(node)

    for root in stage.kept:
        for k, node in enumerate(sorted(in_order([root], done), key=_deferred(root, done))):
            if node not in done:
                add(node, may_join=k > 0 or not steps or len(steps[-1].nodes) < _LONG_CHAIN)
    _mark(stage, steps)
    return steps


def _deferred(root: Node, done: set[Node]) -> Callable[[Node], bool]:
    """Whether a node is one of the operators that end the root's formula, which make one loop if they wait."""
    moved = [node for node in in_order([root], done) if not isinstance(node, Apply)]
    first = set(in_order(moved, done)) if len(moved) <= _MOST_HELD else None
    return lambda node: first is not None and node not in first


def _shared(window: Window) -> object:
    """What the windows of one step have in common. Those of N rows can share only a state; others have bounds too."""
    return identity((window.frame, window.at, isinstance(window.frame.size, int) and window.inputs))


def _mark(stage: Stage, steps: Sequence[Step]) -> None:
    read, kept = set[Node](), set(stage.kept)
    for step in reversed(steps):
        step.outputs, own = [node for node in step.nodes if node in read or node in kept], set(step.nodes)
        inputs = dict.fromkeys(each for node in step.nodes for each in node.inputs if each not in own)
        step.inputs = [x for x in inputs if not (isinstance(x, Constant) and isinstance(step.nodes[0], Apply))]
        step.spent = [node for node in [*step.inputs, *step.outputs] if node not in read]
        read.update(step.inputs)


def explained(lowered: Lowered) -> str:
    names = {node: name for name, node in reversed(list(lowered.outputs.items())) if node.inputs}
    lines, numbers = [], count(1)
    for stage in stages(lowered):
        lines.append(_heading(lowered, stage.order))
        for step in stage.steps:
            for k, node in enumerate(step.outputs):
                name = names.get(node) or names.setdefault(node, f"${next(numbers)}")
                lines.append(f"  {'+' if k else ' '} {name} = {printed(node, names)}")
    lines += [
        f"{name} = {names.get(node) or printed(node)}"
        for name, node in lowered.outputs.items()
        if names.get(node) != name
    ]
    return "\n".join(lines)


def _heading(lowered: Lowered, order: Order | None) -> str:
    if order is None:
        return "in the input's order:"
    keys = ", ".join(map(literal, lowered.by if order.by is None else order.by))
    times = "" if lowered.on is None else f" {literal(lowered.on)}"
    if order.is_across:
        return f"across the rows of each time{times}{keys and f' and {keys}'}:"
    return f"{f'by {keys}, ' if keys else ''}in order{times and f' of{times}'}:"

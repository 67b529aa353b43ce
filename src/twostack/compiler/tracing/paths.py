"""Following every way through a function's branches, and merging the outcomes without a branch."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any

from twostack.compiler.tracing.nodes import Graph, UncompilableError

MOST_PATHS = 4096
MOST_BRANCHES = 40  # on one path; a loop on a symbol would branch for ever

FAULT = "fault"
"""The name of the output that is true where machine arithmetic may not give what Python would."""

Outputs = dict[Hashable, int]


class Path:
    """One run of a function. It answers the first branches as told, and any further ones with true."""

    def __init__(self, graph: Graph, answers: list[bool]) -> None:
        self.graph = graph
        self.fault = graph.false
        self.taken: dict[int, bool] = {}
        self._answers = answers

    def _known(self, condition: int) -> bool | None:
        op, _, operands, detail = self.graph.nodes[condition]
        if op == "not":
            known = self._known(operands[0])
            return None if known is None else not known
        return detail if op == "constant" else self.taken.get(condition)

    def decide(self, condition: int) -> bool:
        if (known := self._known(condition)) is not None:
            return known
        if self.graph.nodes[condition].op == "not":
            return not self.decide(self.graph.negate(condition))
        depth = len(self.taken)
        if depth == MOST_BRANCHES:
            raise UncompilableError("it loops or recurses on a value")
        self.taken[condition] = self._answers[depth] if depth < len(self._answers) else True
        return self.taken[condition]

    def fault_if(self, condition: int) -> None:
        if self._known(condition) is not False:
            self.fault = self.graph.either(self.fault, condition)


@dataclass
class Leaf:
    path: Path
    result: Any
    raised: bool


@dataclass
class Fork:
    condition: int
    if_true: "Tree"
    if_false: "Tree"


Tree = Leaf | Fork


def explore(graph: Graph, function: Callable[[Path], Any]) -> Tree:
    """Run the function once for each way through its branches."""
    runs = count(1)

    def below(answers: list[bool]) -> Tree:
        if next(runs) > MOST_PATHS:
            raise UncompilableError(f"it has over {MOST_PATHS} ways through its branches: use ts.where for some")
        path = Path(graph, answers)
        tree: Tree
        try:
            tree = Leaf(path, function(path), raised=False)
        except UncompilableError:
            raise
        except Exception:  # if data ever comes this way, Python takes over and raises it
            tree = Leaf(path, None, raised=True)
        conditions, taken = list(path.taken), list(path.taken.values())
        for depth in reversed(range(len(answers), len(taken))):
            tree = Fork(conditions[depth], tree, below([*taken[:depth], False]))
        return tree

    return below([])


def leaves(tree: Tree) -> list[Leaf]:
    """The runs that returned."""
    if isinstance(tree, Fork):
        return leaves(tree.if_true) + leaves(tree.if_false)
    return [] if tree.raised else [tree]


def merge(tree: Tree, outputs_of: Callable[[Path, Any], Outputs], graph: Graph) -> Outputs:
    """Each output as one node. Where a path does not give an output, any value will do."""
    if isinstance(tree, Leaf):
        return {FAULT: graph.true} if tree.raised else outputs_of(tree.path, tree.result) | {FAULT: tree.path.fault}
    a, b = merge(tree.if_true, outputs_of, graph), merge(tree.if_false, outputs_of, graph)
    return a | b | {name: graph.select(tree.condition, a[name], b[name]) for name in a if name in b}

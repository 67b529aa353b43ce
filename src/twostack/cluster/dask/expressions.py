"""All that we use of Dask's private classes, for which it has no public stand-in.

A result must be a step of the query that it came from, or assigning it to its table would match rows by a shuffle of
their index. But the optimizer assumes that a row's result needs no other row, even for Dask's own `cumsum`. The
expressions here stop the rewrites that rest on that.
"""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.api import new_collection
from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import (
    Apply,
    Blockwise,
    Elemwise,
    Expr,
    Filter,
    Fused,
    Head,
    Map,
    MapPartitions,
    Partitions,
    ResetIndex,
    Tail,
    _DelayedExpr,
)
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues, Shuffle
from dask.dataframe.dask_expr.io.io import FromArray, FromGraph, FromMap, FromMapProjectable, FromPandas
from dask.task_spec import TaskRef
from dask.utils import get_default_shuffle_method

from twostack.cluster.dask.graph import Graph

TARGET = "_partitions"
"""The column that says which partition a row is shuffled to. Dask does not hash one of this name."""


class Input(NamedTuple):
    """A table as the optimizer left it."""

    expression: Expr

    @property
    def meta(self) -> Any:
        return self.expression._meta

    @property
    def divisions(self) -> Sequence[Any] | None:
        return self.expression.divisions if self.expression.known_divisions else None

    def partitions(self) -> list[TaskRef]:
        return list(map(TaskRef, self.expression.__dask_keys__()))

    def reread(self, graph: Graph) -> list[TaskRef]:
        """A second copy of the partitions, if there are several and they come straight from files."""
        steps, keys = list(self.expression.walk()), self.expression.__dask_keys__()
        if len(keys) == 1 or not all(map(_can_repeat, steps)):
            return self.partitions()
        tasks = {key: task for step in steps for key, task in step._layer().items()}
        copies = {(name, i): (f"{name}-{graph.name}", i) for name, i in tasks}
        for key, task in tasks.items():
            graph.tasks[copies[key]] = task.substitute({x: copies[x] for x in task.dependencies}, key=copies[key])
        return [TaskRef(copies[key]) for key in keys]


def _can_repeat(step: Expr) -> bool:
    """Data that is in memory already need not be read again, and a user's function might give other values."""
    if isinstance(step, Fused):
        return all(map(_can_repeat, step.exprs))
    if isinstance(step, FromMap):  # Dask's own readers can choose columns
        return isinstance(step, FromMapProjectable)
    return isinstance(step, Blockwise) and not isinstance(step, FromPandas | FromArray | MapPartitions | Map | Apply)


def derived(build: Callable[[Graph, Input, Input], Sequence[Any]], meta: Any, rows: Any, data: dd.DataFrame) -> Any:
    """A collection with the partitions and the index of the table `rows`. If that is None, it makes rows of its own,
    in as many partitions as `data` has.

    `build(graph, rows, data)` adds tasks to the graph, and returns a task for each partition.
    """
    recipe = _Recipe(build, rows is not None)
    if rows is None:  # a frame that nothing else is aligned with
        rows = dd.from_pandas(pd.DataFrame({"token": [recipe.token]}), npartitions=1)
    return new_collection(Untuned(Derived(rows.expr, Anchor(rows.expr), Anchor(data.expr), recipe, meta, None)))


def shuffled(graph: Graph, frames: Sequence[TaskRef], meta: pd.DataFrame) -> list[TaskRef]:
    """The rows of some partitions, each in the partition that is its `TARGET`."""
    frame = FromGraph({}, meta, (None,) * (len(frames) + 1), [each.key for each in frames], "packed")
    result = Shuffle(frame, TARGET, len(frames), True, graph.shuffle_method).lower_completely()
    graph.tasks.update(result.__dask_graph__())
    return Input(result).partitions()


@dataclass(frozen=True)
class _Recipe:
    build: Callable[..., Sequence[Any]]
    is_aligned: bool
    token: str = field(default_factory=lambda: uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token


class Unmoved(CumulativeAggregations):  # type: ignore[misc]
    """Its frame as it is. To the optimizer, a cumulative operation is aligned with its input, but not partition by
    partition. So no filter or choice of partitions is moved ahead of it, and assigning it needs no shuffle."""

    _parameters = ["frame"]  # noqa: RUF012

    def _divisions(self) -> Any:
        return self.frame.divisions

    @property
    def _projection_columns(self) -> Any:
        return self.frame.columns

    def _lower(self) -> Any:
        return None

    def _layer(self) -> dict[Any, Any]:
        return dict(zip(self.__dask_keys__(), self.frame.__dask_keys__(), strict=True))

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        """Partitions are chosen by number, and a filter that moved into a read or past a sort would renumber them.
        No filter moves past a step that something else depends on."""
        if isinstance(parent, Partitions):
            for step in self.frame.walk():
                dependents[step._name].append(weakref.ref(self))

    def _substitute(self, old: Any, new: Any, _seen: Any) -> Any:
        """Over a merge, Dask applies `a & b` as `a`, and then `b` to the rows that are left. Roll first, then."""
        changed = super()._substitute(old, new, _seen)
        is_narrowed = changed._name != self._name and isinstance(new, Filter) and new.frame._name == old._name
        return Filter(self, new.predicate) if is_narrowed else changed


class Derived(Unmoved):
    """The data is behind an `Anchor`, where it spoils no alignment."""

    _parameters = ["frame", "anchor", "data", "recipe", "meta", "shuffle_method"]  # noqa: RUF012

    @property
    def _meta(self) -> Any:
        return self.operand("meta")

    def _divisions(self) -> Any:
        return self.frame.divisions if self.recipe.is_aligned else (None,) * (self.data.frame.npartitions + 1)

    def _lower(self) -> Any:
        """Only the client knows which kind of shuffle its scheduler can do."""
        return None if self.shuffle_method else type(self)(*self.operands[:-1], get_default_shuffle_method())

    def _layer(self) -> dict[Any, Any]:
        graph = Graph(self._name, self.shuffle_method)
        tasks = self.recipe.build(graph, Input(self.frame), Input(self.data.frame))
        return graph.tasks | {
            key: task.substitute({}, key) for key, task in zip(self.__dask_keys__(), tasks, strict=True)
        }


class Anchor(_DelayedExpr):  # type: ignore[misc]
    """A use of a frame that is not part of any filter's predicate, as Dask does not look inside a delayed value.

    If only its predicate uses the step before a filter, Dask swaps the two, and the windows would get other rows.
    """

    _parameters = ["frame"]  # noqa: RUF012
    _name = Expr._name

    @property
    def _meta(self) -> Any:
        return self.frame._meta

    def __str__(self) -> str:
        return "Anchor"

    def _layer(self) -> dict[Any, Any]:
        return {}


class Untuned(Unmoved):
    """It rises to the top of the query, and there keeps the results with the rows of their table:

    - It skips the stage that fuses the partitions of reads, each by how many of its columns are used.
    - It has partitions chosen after a shuffle, not by a second one, which would leave the rows in another order.
    - It undoes the moving of a head or tail ahead of a sort or a `reset_index`, which changes the order of ties or the
      index. For that, its further operands are pairs: one that gets moved as the table's does, and one that cannot be.
    """

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if not isinstance(parent, Expr):  # several collections that are computed together
            return None
        pairs = [step for each in parent.operands if isinstance(each, Untuned) for step in each.operands[1:]]
        users = self.frame, *(user() for user in dependents[self._name])
        if isinstance(parent, Head | Tail) and any(isinstance(each, Elemwise) for each in users):
            for step in self.frame.find_operations((BaseSetIndexSortValues, ResetIndex)):
                whole = Unmoved(step)
                dependents[step._name].append(weakref.ref(whole))  # or ours would become another, of fewer columns
                pairs += [Anchor(parent.substitute_parameters({"frame": each})) for each in (step, whole)]
        operands = [each.frame if isinstance(each, Untuned) else each for each in parent.operands]
        return Untuned(*(operands if isinstance(parent, Untuned) else [type(parent)(*operands)]), *pairs)

    def rewrite(self, kind: str, rewritten: Any) -> Any:
        return self if kind == "tune" else super().rewrite(kind, rewritten)

    def _lower(self) -> Any:
        frame, *pairs = self.operands
        for rewritten, kept in zip(pairs[::2], pairs[1::2], strict=True):
            frame = frame.substitute(rewritten.frame, kept.frame)
        for choice in frame.find_operations(Partitions):
            if not isinstance(choice.frame, Unmoved):
                frame = frame.substitute(choice, Partitions(Unmoved(choice.frame), choice.partitions))
        return Untuned(frame)

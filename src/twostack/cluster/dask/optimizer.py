"""Dask's optimizer assumes that a row's result needs no other row. These expressions stop the rewrites that rest on
that. Dask has no public way to do so, and its own `cumsum` and `rolling` are not spared."""

import weakref
from typing import Any

from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import Expr, Filter, Partitions, _DelayedExpr
from dask.task_spec import Alias


class Unmoved(CumulativeAggregations):  # type: ignore[misc]
    """To the optimizer, a cumulative operation is just this: aligned with its input, but not partition by partition.

    So no filter or choice of partitions is moved ahead of it, and assigning it to its input needs no shuffle.
    """

    def _divisions(self) -> Any:
        return self.frame.divisions

    @property
    def _projection_columns(self) -> Any:
        return self.frame.columns

    def _lower(self) -> None:
        return None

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


class Anchor(_DelayedExpr):  # type: ignore[misc]
    """A use of a frame that is not part of any filter's predicate, as Dask does not look inside a delayed value.

    If only its predicate uses the step before a filter, Dask swaps the two, and the windows would get other rows.
    """

    _parameters = ["frame"]  # noqa: RUF012

    @property
    def _name(self) -> str:
        return f"anchor-{self.deterministic_token}"

    @property
    def _meta(self) -> Any:
        return self.frame._meta

    def __str__(self) -> str:
        return "Anchor"

    def _layer(self) -> dict[Any, Any]:
        return {}


class Untuned(Unmoved):
    """Its frame as it is. It rises to the top of the query, and there skips the stage that fuses the partitions of
    reads: that fuses each read by how many of its columns are used, and would part the results from their table."""

    _parameters = ["frame"]  # noqa: RUF012

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if not isinstance(parent, Expr):  # several collections that are computed together
            return None
        bare = type(parent)(*(each.frame if isinstance(each, Untuned) else each for each in parent.operands))
        return bare if isinstance(bare, Untuned) else Untuned(bare)

    def rewrite(self, kind: str, rewritten: Any) -> Any:
        return self if kind == "tune" else super().rewrite(kind, rewritten)

    def _task(self, key: Any, index: int) -> Alias:
        return Alias(key, (self.frame._name, index))

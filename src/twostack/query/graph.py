"""A query: aggregates of columns, over windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from twostack.aggregate import leaves
from twostack.aggregates import AnyAggregate
from twostack.query.options import Options


class Aggregation(NamedTuple):
    """An aggregate of some columns over a window. A query is a sequence of these, with a result for each."""

    aggregate: AnyAggregate
    inputs: Sequence[Any]
    """The columns, as the caller knows them: in memory, by name or by place."""
    window: Options
    nullable: bool = True
    """Whether missing results can be flagged. If not, they are NaN, and so all numbers are floats."""

    @property
    def least(self) -> float:
        """The fewest present values that give a result."""
        return self.window.least(self.aggregate.needs_values)

    def fields(self) -> Iterator["Aggregation"]:
        """One for each column of results. The fields of a `join` share its `min_periods`, and nothing else."""
        self.window.check(self.aggregate)
        for leaf in leaves(self.aggregate.for_columns(len(self.inputs))):
            is_alike = leaf.needs_values == self.aggregate.needs_values
            window = self.window if is_alike else replace(self.window, min_periods=int(self.least))
            yield Aggregation(leaf, self.inputs, window, self.nullable)

"""A matrix for each window: the pairs of columns are run as the series of an array, and then set out in place."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from twostack.aggregates.matrices import Matrix, triangle
from twostack.batch.axes import AxisPlan
from twostack.batch.plan import Plan
from twostack.batch.run import run
from twostack.batch.threads import share, threads_for
from twostack.data.column import Array, Column
from twostack.query.graph import Aggregation
from twostack.query.options import Options
from twostack.query.results import dtype_for

VALUES_AT_ONCE = 1 << 18
"""A task's copies of its columns should stay in the cache."""


def matrices(aggregate: Matrix, columns: Sequence[Column], window: Options, plan: Plan) -> Array:
    """An array (results, columns, columns), with NaN for what is missing."""
    if any(column.values.ndim != 1 for column in columns) or not columns:
        raise aggregate.misplaced()
    flags = [np.zeros(len(each.values), bool) if each.missing is None else each.missing for each in columns]
    series = Column(np.stack([each.values for each in columns]), np.stack(flags) if any(map(np.any, flags)) else None)
    (left, right, places), rows, dtype = triangle(len(columns)), len(flags[0]), dtype_for(float, columns)
    by_pair, out = np.empty((len(left), plan.outputs), dtype), np.empty((plan.outputs, *places.shape), dtype)
    threads = threads_for(out.size, VALUES_AT_ONCE, window.threads)
    alone = replace(window, threads=1)

    def compute(pairs: slice) -> None:
        inputs = [series.apply(lambda array, side=side: array[side[pairs]].ravel()) for side in (left, right)]  # type: ignore[misc]
        count = len(left[pairs])
        (found,) = run(AxisPlan(plan, (count, rows), 1), [Aggregation(aggregate.pair, inputs, alone, False)])
        by_pair[pairs] = found.values.reshape(count, plan.outputs)

    def set_out(results: slice) -> None:
        by_pair[:, results].T.take(places, axis=1, out=out[results], mode="clip")  # to check bounds it would copy

    share(compute, _slices(len(left), rows), threads)
    share(set_out, _slices(plan.outputs, 4 * places.size), threads)
    return out


def _slices(count: int, values_in_each: int) -> list[slice]:
    step = max(VALUES_AT_ONCE // max(values_in_each, 1), 1)
    return [slice(first, first + step) for first in range(0, count, step)]

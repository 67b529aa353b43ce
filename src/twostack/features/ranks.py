"""Each row's rank among all the rows of its group, as `across` has it."""

import numpy as np

from twostack.batch.sorting import stable_order
from twostack.compiler.bits import unsigned
from twostack.compiler.kernel import Kernel, read_only
from twostack.compiler.policy import is_warm
from twostack.data.column import Array, Column, Indices
from twostack.query.options import Options


def ranks(column: Column, offsets: Indices, as_share: bool, options: Options) -> Column:
    """From 1. Ties share the mean of their places. The rows after the last group have none."""
    sizes, values, absent = np.diff(offsets), column.values[: offsets[-1]], column.absent()
    if absent is not None:  # any number will do, but NaN would slow the sort
        values = np.where(absent[: len(values)], False, values)
    rows = _by_value(values, sizes[sizes > 0])
    rows = rows if absent is None else rows[~absent[rows]]

    groups, results = np.arange(len(sizes)).repeat(sizes), np.full(len(column.values), np.nan)
    counts, leaders = np.zeros((2, len(sizes)), np.int64)
    place = _place.native if options.jit and is_warm() and values.dtype != object else _place.python
    place(read_only(values), rows, groups, counts, leaders, np.empty_like(rows), results)

    is_enough = (counts >= options.least(True)) & (options.skipna | (counts == sizes))
    results[: len(values)] /= np.where(is_enough, counts if as_share else 1, np.nan).repeat(sizes)
    return Column(results)


def _by_value(values: Array, sizes: Indices) -> Indices:
    """The rows, with those of each group in order of value."""
    if len(sizes) and (sizes == sizes[0]).all():  # as in a panel, and quicker
        return (values.reshape(-1, sizes[0]).argsort() + np.arange(0, len(values), sizes[0])[:, None]).ravel()
    rows = stable_order(values) if values.dtype.kind in "if" else values.argsort()
    return np.arange(len(values)) if rows is None else rows


@Kernel
def _place(
    values: Array, rows: Indices, groups: Indices, counts: Indices, leaders: Indices, firsts: Indices, results: Array
) -> None:
    """Count each group's rows in order. The first of some equal values is their leader, and holds their rank."""
    for k in range(len(rows)):
        row = unsigned(rows[k])
        group = unsigned(groups[row])
        leader = unsigned(leaders[group])
        counts[group] += 1
        if counts[group] > 1 and values[row] == values[leader]:
            results[leader] += 0.5
        else:
            leaders[group], results[row] = row, counts[group]
        firsts[k] = leaders[group]
    for k in range(len(rows)):
        results[unsigned(rows[k])] = results[unsigned(firsts[k])]

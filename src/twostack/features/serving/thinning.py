"""Which of a sketch's older rows can stand for all of them.

These rows are before every later window's end. So whichever of them such a window holds, it holds the later ones too;
and with a resolution, the rest of their intervals.
"""

from typing import Any

import numpy as np

from twostack.data.column import Array, Column, Flags, Indices

FEW_ROWS = 64
"""Of one key: fewer are not worth a look."""


def telling(sketch: Any, column: Column, slots: Indices, least: int) -> Flags:
    """For `approx_nunique`, of rows in time order: those that no later one outranks, and each key's last few.

    The last `least` values tell whether there are enough, and the last gap whether there is any.
    """
    kept, digest, absent = np.ones(len(slots), bool), sketch.digest, column.absent()
    cells, order = digest.of_column(column), slots.argsort(kind="stable")
    edges = np.flatnonzero(np.diff(slots[order], prepend=-1, append=-1))
    crowded = np.flatnonzero(np.diff(edges) > FEW_ROWS)
    for start, stop in zip(edges[crowded].tolist(), edges[crowded + 1].tolist(), strict=True):
        rows = order[start:stop]
        values, gaps = (rows, rows[:0]) if absent is None else (rows[~absent[rows]], rows[absent[rows]])
        kept[gaps[:-1]], kept[values] = False, digest.needed(cells[values])
        kept[values[::-1][:least]] = True
    return kept


def weights(sketch: Any, column: Column, slots: Indices, intervals: Array, before: Indices) -> Indices:
    """For `approx_quantile`: the last row of a key's bucket in an interval takes the weight of the others."""
    values = column.values.astype(float)
    buckets = sketch._buckets(values if column.missing is None else np.where(column.missing, np.nan, values)).values
    parts = (buckets + 0.0).view(np.int64), intervals, slots
    order = np.lexsort(parts)
    is_last = np.append(np.any([np.diff(part[order]) != 0 for part in parts], 0), True)
    after = np.zeros(len(order), np.int64)
    after[order[is_last]] = np.diff(before[order].cumsum()[is_last], prepend=0)
    return after

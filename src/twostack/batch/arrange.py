"""Putting rows in order of group, then of time, with ties in their input order."""

from typing import NamedTuple

import numpy as np

from twostack.column import Array, Flags, Indices


class Arrangement(NamedTuple):
    order: Indices | None
    """The input row at each arranged row; None if they are the same. Rows with no time are left out."""
    offsets: Indices
    """Group g is the arranged rows `offsets[g]:offsets[g + 1]`."""
    times: Array | None
    """The arranged rows' times."""


def arrange(rows: int, times: Array | None, untimed: Flags | None, groups: Indices | None) -> Arrangement:
    """`groups` numbers each row's group from 0."""
    order = None if untimed is None else np.flatnonzero(~untimed)

    def arranged(values: Array) -> Array:
        return values if order is None else values[order]

    def sorted_by(values: Array) -> Indices | None:
        keys = arranged(values)
        if (keys[1:] >= keys[:-1]).all():
            return order
        return np.argsort(keys, kind="stable") if order is None else order[np.argsort(keys, kind="stable")]

    if times is not None:
        order = sorted_by(times)
    if groups is None:
        offsets = np.array([0, rows if order is None else len(order)])
    else:
        order = sorted_by(groups)
        offsets = np.concatenate([[0], np.cumsum(np.bincount(arranged(groups), minlength=1))])
    return Arrangement(order, offsets, None if times is None else np.ascontiguousarray(arranged(times)))

"""Cutting the rows into tiles of whole groups, small enough for a stage's values to stay in the cache."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.batch.plan import Rows


class Tile(NamedTuple):
    """Some whole groups, whose rows are arranged already. Any that have no time come last."""

    data: Arrangement
    rows: Rows
    """Where they are in the input."""
    at: Arrangement | None = None
    at_rows: Rows = slice(0)


def in_slices(whole: Arrangement, count: int) -> Arrangement:
    """Rows that read no neighbour, as so many groups."""
    return whole._replace(offsets=np.arange(count + 1) * whole.rows // count)


def tiles(data: Arrangement, at: Arrangement | None, size: int | None) -> list[Tile]:
    """Of about so many rows each, so that threads finish together; or else one of them all."""
    totals = data.offsets if at is None else data.offsets + at.offsets
    count = round(int(totals[-1]) / size) if size else 1
    inner = totals.searchsorted(np.arange(1, count) * totals[-1] // count).tolist() if count > 1 else []
    cuts = list(pairwise([0, *sorted(set(inner) - {0, len(totals) - 1}), len(totals) - 1]))
    if at is None:
        return [Tile(*part) for part in _parts(data, cuts)]
    return [Tile(*ours, *theirs) for ours, theirs in zip(_parts(data, cuts), _parts(at, cuts), strict=True)]


def _parts(whole: Arrangement, cuts: Sequence[tuple[int, int]]) -> Iterator[tuple[Arrangement, Rows]]:
    for first, stop in cuts:
        offsets = whole.offsets[first : stop + 1]
        own = slice(int(offsets[0]), int(offsets[-1]))
        rows: Rows = own if whole.order is None else whole.order[own]
        count, order = own.stop - own.start, None
        if (first, stop) == cuts[-1] and whole.order is not None and len(whole.order) < whole.rows:
            is_untimed = np.ones(whole.rows, bool)
            is_untimed[whole.order] = False
            rows, order = np.append(whole.order[own], np.flatnonzero(is_untimed)), np.arange(count)
            count = len(rows)
        times = whole.times and whole.times.apply(lambda array: array[own])  # noqa: B023
        yield Arrangement(count, order, offsets - offsets[0], times), rows

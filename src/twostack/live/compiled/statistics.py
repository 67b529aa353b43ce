"""How each order statistic, distinct count and sketch is read from a tree, as words. It loads no compiler."""

from typing import Any

import numpy as np

from twostack.aggregates.order import Mad, Median, Mode, MostCommon, NUnique, Quantile, Rank, TopK
from twostack.aggregates.sketches import ApproxNUnique, ApproxQuantile
from twostack.structures import hyperloglog
from twostack.structures.interpolation import INTERPOLATIONS, LOWER

Reading = list[int]
# Its words. METHOD is an interpolation, whether a rank is a share, a sketch's precision, or how many results a list
# takes. Q and SPLITTER are floats.
STATISTIC, METHOD, Q, SPLITTER, TERMS, READING_WORDS = range(6)
QUANTILE, RANK, MAD, DISTINCT, MODE, ESTIMATE, LARGEST, COMMONEST = range(8)

LONGEST_LIST = 256
"""Compiled code fills all k places of a list at each event, however few values the window has."""


def _packed(statistic: int, method: int = 0, q: float = 0.0, splitter: float = 0.0, terms: int = 0) -> Reading:
    return [statistic, method, *np.array([q, splitter]).view(np.int64).tolist(), terms]


def reading_of(aggregate: Any) -> Reading | None:
    """None for any other aggregate, and for a user's subclass, which may read its structure in another way."""
    if (cls := type(aggregate)) in (Median, Quantile):
        return _packed(QUANTILE, INTERPOLATIONS.index(aggregate.interpolation), aggregate.q)
    if cls is ApproxQuantile:
        return _packed(QUANTILE, LOWER, aggregate.q, aggregate._splitter)
    if issubclass(cls, ApproxNUnique) and cls.__module__ == ApproxNUnique.__module__:
        return _packed(ESTIMATE, aggregate.precision, terms=hyperloglog.empty_terms(aggregate.precision).ctypes.data)
    if cls is Rank:
        return _packed(RANK, int(aggregate.pct))
    return {Mad: _packed(MAD), NUnique: _packed(DISTINCT), Mode: _packed(MODE)}.get(cls)


def listing_of(aggregate: Any) -> Reading | None:
    """The same for the two whose result is a tuple."""
    if type(aggregate) not in (TopK, MostCommon) or aggregate.k > LONGEST_LIST:
        return None
    return _packed(COMMONEST, 2 * aggregate.k) if aggregate.lists_counts else _packed(LARGEST, aggregate.k)

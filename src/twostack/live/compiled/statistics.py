"""How each order statistic, distinct count and sketch is read from a tree, as words. It loads no compiler."""

from typing import Any

import numpy as np

from twostack.aggregates.order import Mad, Median, Mode, NUnique, Quantile, Rank
from twostack.aggregates.sketches import ApproxNUnique, ApproxQuantile
from twostack.structures import hyperloglog
from twostack.structures.interpolation import INTERPOLATIONS, LOWER

# A reading. METHOD is an interpolation, whether a rank is a share, or a sketch's precision. Q and SPLITTER are floats.
STATISTIC, METHOD, Q, SPLITTER, TERMS, READING_WORDS = range(6)
QUANTILE, RANK, MAD, DISTINCT, MODE, ESTIMATE = range(6)


def reading_of(aggregate: Any) -> list[int] | None:
    """None for any other aggregate, and for a user's subclass, which may read its structure in another way."""

    def packed(statistic: int, method: int = 0, q: float = 0.0, splitter: float = 0.0, terms: int = 0) -> list[int]:
        return [statistic, method, *np.array([q, splitter]).view(np.int64).tolist(), terms]

    if (cls := type(aggregate)) in (Median, Quantile):
        return packed(QUANTILE, INTERPOLATIONS.index(aggregate.interpolation), aggregate.q)
    if cls is ApproxQuantile:
        return packed(QUANTILE, LOWER, aggregate.q, aggregate._splitter)
    if issubclass(cls, ApproxNUnique) and cls.__module__ == ApproxNUnique.__module__:
        return packed(ESTIMATE, aggregate.precision, terms=hyperloglog.empty_terms(aggregate.precision).ctypes.data)
    if cls is Rank:
        return packed(RANK, int(aggregate.pct))
    return {Mad: packed(MAD), NUnique: packed(DISTINCT), Mode: packed(MODE)}.get(cls)

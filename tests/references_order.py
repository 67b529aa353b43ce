"""The part of `references` for order statistics, counts and sketches."""

import math
import statistics
from collections import Counter
from decimal import Decimal

from near import Near, exact

PARAMETERS = {"quantile": {"q": 0.3}, "approx_quantile": {"q": 0.7}}


def rank(window):
    newest, ordered = window[list(window)[-1]], sorted(x for x in window.values() if x is not None)
    return None if newest is None else statistics.mean(place for place, x in enumerate(ordered, 1) if x == newest)


def quantile(values, q):
    xs, at = sorted(exact(values)), q * (len(values) - 1)
    below, above, part = xs[math.floor(at)], xs[math.ceil(at)], Decimal(at % 1)
    return Near(below * (1 - part) + above * part if part else below, abs(above))


def mode(values):
    counts = Counter(values)
    return min(value for value, count in counts.items() if count == max(counts.values()))


OF_COLUMNS = {
    "median": lambda xs: quantile(xs, 0.5),
    "quantile": quantile,
    "nunique": lambda xs: len(set(xs)),
    "mode": mode,
    "approx_nunique": lambda xs: Near(len(set(xs)), error=0.03),
    "approx_quantile": lambda xs, q: Near(sorted(xs)[int(q * (len(xs) - 1))], error=0.01),
}
OF_ROWS = {"rank": rank}

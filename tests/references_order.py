"""The part of `references` for order statistics, counts and sketches."""

import math
import statistics
from collections import Counter
from decimal import Decimal

from near import Near, exact

PARAMETERS = {"quantile": {"q": 0.3}, "approx_quantile": {"q": 0.7}, "top_k": {"k": 3}, "most_common": {"k": 3}}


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


def mad(values):
    """A median of floats is a float, so its rounding is in every deviation."""
    xs = exact(values)
    middle = quantile(xs, 0.5).value
    if not middle.is_finite():
        return Near(Decimal("nan"))
    rounding = 0 if isinstance(values[0], int) else abs(middle) / 4000
    return Near(quantile([abs(x - middle) for x in xs], 0.5).value, rounding)


OF_COLUMNS = {
    "mad": mad,
    "top_k": lambda xs, k: tuple(sorted(xs, reverse=True)[:k]),
    "most_common": lambda xs, k: tuple(Counter(sorted(xs)).most_common(k)),
    "median": lambda xs: quantile(xs, 0.5),
    "quantile": quantile,
    "nunique": lambda xs: len(set(xs)),
    "mode": mode,
    "approx_nunique": lambda xs: Near(len(set(xs)), error=0.03),
    "approx_quantile": lambda xs, q: Near(sorted(xs)[int(q * (len(xs) - 1))], error=0.01),
}
OF_ROWS = {"rank": rank}

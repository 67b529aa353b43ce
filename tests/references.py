"""Every built-in by its textbook formula, in decimal arithmetic so wide that a float's rounding cannot show.

A reference takes a window's present values and shares no code with the library. `Near` marks a result that may differ
by rounding; any other must be equal.
"""

import math
import operator
from decimal import Decimal, localcontext
from functools import reduce

import references_order
from near import NAN, WIDE, Near, exact

PARAMETERS = {"ewma": {"alpha": 0.3}, "concat": {"sep": "-"}, **references_order.PARAMETERS}
"""What the table-driven tests build each with, if it needs any."""


def mean(xs):
    return sum(xs) / len(xs)


def deviations(values):
    xs = exact(values)
    shifted = [x - xs[0] for x in xs]  # so that a constant window gives exact zeros
    centre = mean(shifted)
    return [x - centre for x in shifted]


def cov(xs, ys, ddof=1):
    return sum(map(operator.mul, deviations(xs), deviations(ys))) / (len(xs) - ddof) if len(xs) > ddof else NAN


def std(xs):
    return cov(xs, xs).sqrt()


def standardised(xs, power):
    spread = std(xs)
    return [(d / spread) ** power for d in deviations(xs)]


def skew(xs):
    n = len(xs)
    return Near(sum(standardised(xs, 3)) * n / ((n - 1) * (n - 2)) if n > 2 else NAN, 1)


def kurt(xs):
    if (n := len(xs)) < 4:
        return Near(NAN)
    return Near((sum(standardised(xs, 4)) * n * (n + 1) / (n - 1) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)), 1)


def total(values):
    xs = exact(values)
    return sum(values) if isinstance(values[0], int) else Near(sum(xs), sum(map(abs, xs)), 1e-15)


def weighted_mean(values, weights):
    terms, weight = list(map(operator.mul, exact(values), exact(weights))), sum(exact(weights))
    return Near(sum(terms) / weight, sum(map(abs, terms)) / abs(weight)) if weight else Near(NAN)


def log_sum(values, rate, divisor):
    xs = exact(values)
    top = max(xs)
    return Near(top + (sum(((x - top) * rate).exp() for x in xs) / divisor).ln() / rate if top.is_finite() else top, 1)


def max_drawdown(values):
    xs = exact(values)
    falls = [1 - later / peak for i, peak in enumerate(xs) for later in xs[i:] if later < peak]
    return Near(NAN if min(xs) < 0 else max(falls, default=0), Decimal("1e-3"))


def ewma(window, alpha):
    aged = [(x, (1 - Decimal(alpha)) ** age) for age, x in enumerate(reversed(window.values())) if x is not None]
    return weighted_mean(*zip(*aged, strict=True))


def zscore(window):
    rows = list(window.values())
    return None if rows[-1] is None else Near(standardised([x for x in rows if x is not None], 1)[-1], 1)


def position(extreme):
    return lambda window: extreme((row for row, x in window.items() if x is not None), key=window.get)


OF_COLUMNS = {
    "count": len,
    "sum": total,
    "mean": lambda xs: Near(mean(exact(xs)), mean(exact(map(abs, xs))), 1e-15),
    "prod": lambda xs: Near(math.prod(exact(xs))),
    "min": min,
    "max": max,
    "first": operator.itemgetter(0),
    "last": operator.itemgetter(-1),
    "any": any,
    "all": all,
    "bit_and": lambda xs: reduce(operator.and_, xs),
    "bit_or": lambda xs: reduce(operator.or_, xs),
    "bit_xor": lambda xs: reduce(operator.xor, xs),
    "min_by": lambda values, keys: values[keys.index(min(keys))],
    "max_by": lambda values, keys: values[keys.index(max(keys))],
    "var": lambda xs: Near(cov(xs, xs)),
    "std": lambda xs: Near(std(xs)),
    "sem": lambda xs: Near((cov(xs, xs) / len(xs)).sqrt()),
    "skew": skew,
    "kurt": kurt,
    "cov": lambda xs, ys: Near(cov(xs, ys), std(xs) * std(ys)),
    "corr": lambda xs, ys: Near(cov(xs, ys) / (std(xs) * std(ys)), 1),
    "slope": lambda ys, xs: Near(cov(xs, ys) / cov(xs, xs), std(ys) / std(xs)),
    "weighted_mean": weighted_mean,
    "rms": lambda xs: Near(mean([x * x for x in exact(xs)]).sqrt()),
    "geomean": lambda xs: Near(mean([x.ln() for x in exact(xs)]).exp()),
    "logsumexp": lambda xs: log_sum(xs, 1, 1),
    "leq": lambda xs: log_sum(xs, Decimal(10).ln() / 10, len(xs)),
    "max_drawdown": max_drawdown,
    "concat": lambda xs, sep: sep.join(xs),
    "collect": tuple,
    **references_order.OF_COLUMNS,
}
OF_ROWS = {"argmin": position(min), "argmax": position(max), "zscore": zscore, "ewma": ewma, **references_order.OF_ROWS}
"""These take {row number: value or None}, as they depend on where the values are."""


def reference(name, window, **parameters):
    """The right result for {row number: a value, a pair or None}, or None if no row is present."""
    present = [row for row in window.values() if row is not None]
    if not present:
        return None
    with localcontext(WIDE):
        if name in OF_ROWS:
            return OF_ROWS[name](window, **parameters)
        columns = zip(*present, strict=True) if isinstance(present[0], tuple) else [present]
        return OF_COLUMNS[name](*columns, **parameters)

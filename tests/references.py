"""Every built-in by its textbook formula, in decimal arithmetic so wide that a float's rounding cannot show.

A reference takes a window's present values and shares no code with the library. `Near` marks a result that may differ
by rounding; any other must be equal.
"""

import math
import operator
from dataclasses import dataclass
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import reduce
from itertools import pairwise

import references_order
from near import NAN, WIDE, Near, exact

TAU = Decimal("6.28318530717958647692528676655900576839433879875021")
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


def since(extreme):
    return lambda window: list(window)[::-1].index(position(extreme)(window))


def wma(window):
    return weighted_mean(*zip(*[(x, k) for k, x in enumerate(window.values(), 1) if x is not None], strict=True))


def sine(turns):
    angle = TAU * turns
    return sum((-1) ** k * angle ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(25))


@dataclass
class Direction:
    """Degrees, which are less certain the nearer the unit vectors come to cancelling."""

    degrees: float
    length: float

    def __eq__(self, found):
        if self.length < 1e-15:
            return found != found
        return 0 <= found < 360 and abs((found - self.degrees + 180) % 360 - 180) < 1e-12 / self.length


def circmean(xs):
    if not all(map(math.isfinite, xs)):
        return Near(NAN)
    turns = [decimal(Fraction(x) / 360 % 1) for x in xs]
    y, x = mean(list(map(sine, turns))), mean([sine(Decimal("0.25") - each) for each in turns])
    return Direction(math.degrees(math.atan2(y, x)), math.hypot(x, y))


def decimal(fraction):
    return Decimal(fraction.numerator) / fraction.denominator


def inverted(matrix):
    """By Gauss and Jordan, in fractions. None if it is singular."""
    size = len(matrix)
    rows = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for k in range(size):
        if not rows[k][k]:  # as the matrix is one of products, the rest of the column is 0 too
            return None
        pivot = [x / rows[k][k] for x in rows[k]]
        rows = [[x - row[k] * y for x, y in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[size:] for row in rows]


def dot(xs, ys):
    return sum(map(operator.mul, xs, ys))


def ols(window, intercept=True):
    """(intercept, *betas, r2, residual, sigma), each to within what the closeness of the columns allows."""
    rows, has_newest = [row for row in window.values() if row is not None], list(window.values())[-1] is not None
    undefined = (*[Near(NAN)] * (len(rows[0]) + 1), Near(NAN) if has_newest else None, Near(NAN))
    if not all(math.isfinite(x) for row in rows for x in row):
        return undefined
    columns = [list(map(Fraction, column)) for column in zip(*rows, strict=True)]
    centres = [mean(column) * intercept for column in columns]
    ys, *xs = [[x - centre for x in column] for column, centre in zip(columns, centres, strict=True)]
    if (inverse := inverted([[dot(a, b) for b in xs] for a in xs])) is None:
        return undefined
    betas = [dot(row, [dot(x, ys) for x in xs]) for row in inverse]
    residuals = [y - dot(betas, row) for y, *row in zip(ys, *xs, strict=True)]
    squares, left, freedom = decimal(dot(ys, ys)), decimal(dot(residuals, residuals)), len(ys) - len(xs) - intercept
    error = 1e-13 * max(float(inverse[k][k] * dot(x, x)) for k, x in enumerate(xs))
    scales = [(squares / decimal(dot(x, x))).sqrt() for x in xs]
    sizes = [(scale + abs(decimal(beta))) for scale, beta in zip(scales, betas, strict=True)]
    blur = squares / left.sqrt() if left else 10**6 * squares.sqrt()  # sigma is the root of a difference of squares
    level = squares.sqrt() + dot(sizes, [abs(decimal(centre)) for centre in centres[1:]])
    return (
        Near(decimal(centres[0] - dot(betas, centres[1:])), level, error),
        *[Near(decimal(beta), scale, error) for beta, scale in zip(betas, scales, strict=True)],
        Near(1 - left / squares, 1, error),
        Near(decimal(residuals[-1]), squares.sqrt(), error) if has_newest else None,
        Near((left / freedom).sqrt() if freedom else NAN, blur, error),
    )


def trend(window):
    return ols({k: None if y is None else (y, k) for k, y in enumerate(window.values())})[1:-1]


def areas(rows, method="hold"):
    steps = pairwise((Decimal(x), Decimal(time) / 10**9) for x, time in rows)
    return [(x if method == "hold" else (x + y) / 2) * (u - t) for (x, t), (y, u) in steps if u > t]


def seconds(rows):
    return Decimal(rows[-1][1] - rows[0][1]) / 10**9


def integral(rows, method="hold", over=1):
    terms = areas(rows, method)
    return Near(Decimal(sum(terms)) / over, Decimal(sum(map(abs, terms))) / over, 1e-15)


def time_weighted_mean(rows, method="hold"):
    return integral(rows, method, seconds(rows)) if seconds(rows) else float(rows[-1][0])


def increase(rows, over=None):
    steps = [y if y < x else y - x for x, y in pairwise(exact(x for x, _ in rows))]
    if over is None and isinstance(rows[0][0], int):
        return sum(steps)
    return Near(Decimal(sum(steps)) / (over or 1), Decimal(sum(map(abs, steps))) / (over or 1), 1e-15)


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
    "circmean": circmean,
    "concat": lambda xs, sep: sep.join(xs),
    "collect": tuple,
    **references_order.OF_COLUMNS,
}
OF_ROWS = {
    "argmin": position(min),
    "argmax": position(max),
    "zscore": zscore,
    "ewma": ewma,
    "since_min": since(min),
    "since_max": since(max),
    "wma": wma,
    "ols": ols,
    "trend": trend,
    **references_order.OF_ROWS,
}
"""These take {row number: value or None}, as they depend on where the values are."""
OF_TIMES = {
    "integral": integral,
    "time_weighted_mean": time_weighted_mean,
    "increase": increase,
    "rate": lambda rows: increase(rows, seconds(rows)) if seconds(rows) else Near(NAN),
}
"""These take the present rows as (value, nanoseconds)."""


def reference(name, window, **parameters):
    """The right result for {row number: a value, a tuple or None}, or None if no row is present."""
    present = [row for row in window.values() if row is not None]
    if not present:
        return None
    with localcontext(WIDE):
        if name in OF_ROWS:
            return OF_ROWS[name](window, **parameters)
        if name in OF_TIMES:
            return OF_TIMES[name](present, **parameters)
        columns = zip(*present, strict=True) if isinstance(present[0], tuple) else [present]
        return OF_COLUMNS[name](*columns, **parameters)

"""Random sets of features, each with the same steps done one at a time, and random rows for them."""

import math
import operator
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

import twostack as ts

PLACING = {"on": "time", "by": "key"}
NEWEST_WINS = ts.Aggregate(  # it depends on the order of its values, and on how they are bracketed
    empty=lambda: (1.0, 0.0),
    unit=lambda x: (0.5, x),
    combine=lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]),
    finalize=lambda state: state[1],
)


class Drawn(NamedTuple):
    expr: ts.Expr
    compute: Callable
    """From a dict of arrays, its floats, by `ts.rolling` and NumPy."""


def random_rows(seed, count=80):
    """Rows in order of time, with ties, pauses, gaps, and keys that come and go."""
    random = np.random.default_rng(seed)
    seconds = random.choice([0, 0, 1, 2, 3, 40], count).cumsum()
    x = random.normal(size=count).round(random.choice([1, 12]))
    x[random.random(count) < 0.1] = np.nan
    return {
        "time": np.datetime64("2025-01-01", "s") + seconds,
        "key": np.array([f"k{k}" for k in random.integers(3, size=count) + np.arange(count) * 3 // count]),
        "site": random.integers(2, size=count),
        "x": x,
        "y": random.lognormal(size=count) + 1000,
        "n": random.integers(-3, 9, size=count),
        "tag": random.choice(["a", "b", "c"], count),
    }


def random_features(seed, count=6, *, across=False, ahead=False):
    """`Drawn` features by name. They share parts. Live takes them all unless some look `ahead`."""
    random = Random(seed)
    pool = [Drawn(ts.col(name), operator.itemgetter(name)) for name in "xy"]
    pool.append(Drawn(ts.col("n") * 1.0, lambda rows: rows["n"] * 1.0))
    steps = [_arithmetic, _function, _choice, _lag, _window, _window, _window, _of_text, _ewm, *[_across] * 2 * across]
    for _ in range(3 * count):
        a, b = random.choice(random.choice([pool, pool[-3:]])), random.choice(pool)
        expr, compute = random.choice(steps)(random, a, b, ahead)
        pool.append(Drawn(expr, _remembered(compute)))
    return {f"f{k}": each for k, each in enumerate([pool[-1], *random.sample(pool[3:-1], count - 1)])}


def as_set(features):
    return ts.Features({name: each.expr for name, each in features.items()}, **PLACING)


def bits(values):
    """Floats as their bytes, with one NaN for all that is missing."""
    floats = np.array([math.nan if value is None else value for value in np.asarray(values).ravel()], float)
    return np.where(np.isnan(floats), np.nan, floats).view(np.int64).tolist()


def _remembered(compute):
    last = [None, None]

    def remembering(rows):
        if last[0] is not rows:
            with np.errstate(all="ignore"):
                last[:] = rows, compute(rows)
        return last[1]

    return remembering


def _arithmetic(random, a, b, ahead):
    operate = getattr(operator, random.choice(["add", "sub", "mul", "truediv", "floordiv", "mod"]))
    if random.random() < 0.3:
        constant = random.choice([0, 2, -0.5])
        return operate(a.expr, constant), lambda rows: operate(a.compute(rows), constant)
    return operate(a.expr, b.expr), lambda rows: operate(a.compute(rows), b.compute(rows))


def _logarithms(values):
    return np.array([math.log(x) if x > 0 else -math.inf if x == 0 else math.nan for x in values])


def _function(random, a, b, ahead):
    build, compute = random.choice(
        [
            (abs, abs),
            (ts.Expr.sqrt, np.sqrt),
            (ts.Expr.sign, np.sign),
            (ts.Expr.log, _logarithms),
            (lambda x: x**2, np.square),
            (lambda x: x.clip(-1, 2.5), lambda x: x.clip(-1, 2.5)),
            (lambda x: x.fill_missing(0.25), lambda x: np.where(np.isnan(x), 0.25, x)),
            (lambda x: ts.apply(_leaky, x), lambda x: np.where(x > 0, x, x / 8)),
        ]
    )
    return build(a.expr), lambda rows: compute(a.compute(rows))


def _leaky(x):
    return x if x > 0 else x / 8


def _choice(random, a, b, ahead):
    def chosen(rows, otherwise):
        x, y = a.compute(rows), b.compute(rows)
        return np.where(np.isnan(x) | np.isnan(y), np.nan, np.where((x > y) | (rows["tag"] == "a"), x, otherwise))

    condition = (a.expr > b.expr) | (ts.col("tag") == "a")
    if random.random() < 0.5:
        return a.expr.filter(condition), lambda rows: chosen(rows, np.nan)
    return ts.where(condition, a.expr, -b.expr), lambda rows: chosen(rows, -b.compute(rows))


def _lag(random, a, b, ahead):
    k = random.choice([1, 1, 2, 5])
    return a.expr.lag(k), lambda rows: ts.rolling(a.compute(rows), 1, shift=-k, on=rows["time"], by=rows["key"]).last()


def _frame(random, ahead):
    """What makes the same windows of an expression, and of an array."""
    size, by = random.choice([2, 3, 7, "3s", "20s", "2min", None]), random.choice(["key", "key", "key", "site", ()])
    keywords = {"closed": random.choice([None, None, "left", "both"]), "min_periods": random.choice([None, 1, 2])}
    if size and ahead and random.random() < 0.3:
        keywords["center"] = True
    make = ts.expanding if size is None else lambda data, **more: ts.rolling(data, size, **more)
    own = {} if by == "key" else {"by": by}
    return (
        lambda expr: make(expr, **keywords, **own),
        lambda values, rows: make(values, **keywords, on=rows["time"], by=rows[by] if by else None),
    )


_STATISTICS = [
    *[operator.methodcaller(name) for name in ["sum", "mean", "std", "var", "min", "max", "first", "zscore", "wma"]],
    *[operator.methodcaller(name) for name in ["median", "p90", "rank", "skew"]],
    lambda windows: windows.count() * 1.0,
    lambda windows: windows.since_max() * 1.0,
    lambda windows: windows.agg(NEWEST_WINS),
]


def _window(random, a, b, ahead):
    of_expr, of_array = _frame(random, ahead)
    if (chance := random.random()) < 0.1:
        return of_expr(a.expr).corr(b.expr), lambda rows: of_array(a.compute(rows), rows).corr(b.compute(rows))
    if chance < 0.2:
        return of_expr(a.expr).trend()["slope"], lambda rows: of_array(a.compute(rows), rows).trend().slope
    statistic = random.choice(_STATISTICS)
    return statistic(of_expr(a.expr)), lambda rows: statistic(of_array(a.compute(rows), rows))


def _of_text(random, a, b, ahead):
    of_expr, of_array = _frame(random, ahead)
    distinct = of_expr(ts.col("tag")).nunique()
    return distinct + a.expr, lambda rows: of_array(rows["tag"], rows).nunique() + a.compute(rows)


def _ewm(random, a, b, ahead):
    decay = random.choice([{"span": 4}, {"halflife": "10s"}])
    statistic = operator.methodcaller(random.choice(["mean", "sum", "std"]))
    return (
        statistic(a.expr.ewm(**decay)),
        lambda rows: statistic(ts.ewm(a.compute(rows), **decay, on=rows["time"], by=rows["key"])),
    )


def _across(random, a, b, ahead):
    name, by = random.choice(["mean", "max", "median", "rank"]), random.choice([None, "site"])

    def compute(rows):
        values = a.compute(rows)
        results = np.empty(len(values))
        for row, value in enumerate(values):
            peers = values[(rows["time"] == rows["time"][row]) & (by is None or rows[by] == rows[by][row])]
            rank = math.nan if value != value else (peers < value).sum() + ((peers == value).sum() + 1) / 2
            results[row] = rank if name == "rank" else ts.expanding(peers).agg(name)[-1]
        return results

    return ts.across(a.expr, by=by).agg(name), compute

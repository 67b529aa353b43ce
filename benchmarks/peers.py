"""How each peer computes each statistic. Its container is built beforehand, outside the timing."""

from functools import partial

import bottleneck
import numbagg
import numpy as np
import pandas as pd
import polars as pl
import screamer
import talib
from coreforecast import rolling as coreforecast
from scipy import ndimage

Q = 0.9
_TALIB = {"sum": "SUM", "mean": "SMA", "min": "MIN", "max": "MAX", "corr": "CORREL", "var": "VAR", "std": "STDDEV"}
_POPULATION = {("TA-Lib", "var"): 1, ("TA-Lib", "std"): 0.5}


def as_sample(peer, name, results, window):
    """TA-Lib divides by n, where the rest divide by n - 1."""
    return results * (window / (window - 1)) ** _POPULATION.get((peer, name), 0)


def by_rows(name, columns, window, min_periods, axis):
    """The peers' calls for a window of N rows."""
    x, calls = columns[0], {}
    q = (Q,) if name == "quantile" else ()
    if function := getattr(bottleneck, f"move_{name}", None):
        ddof = {"ddof": 1} if name in ("var", "std") else {}
        calls["Bottleneck"] = partial(function, x, window, min_periods, axis, **ddof)
    if function := getattr(numbagg, f"move_{name}", None):
        calls["numbagg"] = partial(function, *columns, window=window, min_count=min_periods, axis=axis)
    if x.ndim > 1:
        table = np.asfortranarray(x if axis == 0 else x.T)  # columns, as their own tables would be
        frame = pd.DataFrame(table).rolling(window, min_periods)
        calls |= {"pandas": lambda: getattr(frame, name)(*q)} if len(columns) == 1 else {}
        return calls | _polars_table(name, table, window, min_periods)
    rolling, others = pd.Series(x).rolling(window, min_periods), [pd.Series(y) for y in columns[1:]]
    calls["pandas"] = lambda: getattr(rolling, name)(*others, *q)
    calls |= _polars(name, [pl.Series(column, nan_to_null=True) for column in columns], window, min_periods)
    if kind := getattr(screamer, f"Rolling{name.title()}", None):
        calls["screamer"] = lambda: kind(window, *q)(*columns)
    if min_periods is None and (function := getattr(coreforecast, f"rolling_{name}", None)):
        calls["coreforecast"] = partial(function, x, *q, window)
    if name in _TALIB and x.dtype == float and window <= 100_000:
        calls["TA-Lib"] = partial(getattr(talib, _TALIB[name]), *columns, window)
    if name in ("min", "max") or (name == "median" and window % 2):
        function = {"min": ndimage.minimum_filter1d, "max": ndimage.maximum_filter1d, "median": ndimage.median_filter}
        calls["SciPy"] = partial(function[name], x, window, origin=(window - 1) // 2)
    return calls


def _polars_method(name, suffix=""):
    extra = {"quantile": {"quantile": Q, "interpolation": "linear"}, "skew": {"bias": False}, "kurt": {"bias": False}}
    return f"rolling_{name.replace('kurt', 'kurtosis')}{suffix}", extra.get(name, {})


def _polars(name, columns, window, min_periods):
    method, extra = _polars_method(name)
    if len(columns) == 2:
        table = pl.DataFrame(dict(zip("xy", columns, strict=True)))
        expression = getattr(pl, method)("x", "y", window_size=window, min_samples=min_periods)
        return {"Polars": lambda: table.select(expression).to_series()}
    function = getattr(columns[0], method, None)
    return {"Polars": partial(function, window_size=window, min_samples=min_periods, **extra)} if function else {}


def _polars_table(name, x, window, min_periods):
    method, extra = _polars_method(name)
    if not hasattr(pl.Expr, method):
        return {}
    table = pl.DataFrame(x, orient="row")
    expression = getattr(pl.all(), method)(window_size=window, min_samples=min_periods, **extra)
    return {"Polars": partial(table.select, expression)}


def by_duration(name, x, times, duration):
    method, extra = _polars_method(name, "_by")
    rolling, q = pd.Series(x, times).rolling(duration), (Q,) if name == "quantile" else ()
    by = pl.Series(times).set_sorted()
    return {
        "pandas": lambda: getattr(rolling, name)(*q),
        "Polars": partial(getattr(pl.Series(x), method), by, window_size=duration, **extra),
    }

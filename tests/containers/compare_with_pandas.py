"""Repeat each rolling call that pandas' own tests make, and compare the results.

    python tests/containers/compare_with_pandas.py [pytest arguments]

It prints how many calls agree, and how many differ for each of the reasons in docs/coming-from.md. It fails if any
differs for another. It reads pandas' private attributes, so a new pandas may need it mended.
"""

import functools
import inspect
import os
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.core.window import expanding, rolling

import twostack as ts
from twostack.aggregates import resolve
from twostack.testing import recompute

METHODS = "count sum mean median min max first last var std sem skew kurt quantile rank nunique cov corr"
NOT_OFFERED = "not repeated: an option or a shape that twostack does not have"
tally, unexplained = Counter(), []


def is_offered(window, method, given):
    other = given.get("other")
    if method in ("cov", "corr") and not (
        isinstance(other, pd.Series) and window._selected_obj.ndim == 1 and other.index.equals(window.obj.index)
    ):
        return False
    is_plain_rank = (given.get("method", "average"), given.get("ascending", True), given.get("pct", False))
    is_grouped_indexer = hasattr(window, "_grouper") and isinstance(window.window, pd.api.indexers.BaseIndexer)
    return window.method == "single" and is_plain_rank == ("average", True, False) and not is_grouped_indexer


def translated(window):
    """The size and the options of the same windows."""
    options = {"min_periods": window.min_periods, "step": window.step}
    if hasattr(window, "_grouper"):
        options["by"] = window._grouper.ids
    if isinstance(window, expanding.Expanding):
        return None, options
    if isinstance(indexer := window.window, pd.api.indexers.BaseIndexer):
        asked = window.min_periods, window.center, window.closed, window.step and 1
        start, end = indexer.get_window_bounds(len(window.obj), *asked)
        least = indexer.window_size if window.min_periods is None else window.min_periods
        return ts.Bounds(np.minimum(start, end), end), options | {"min_periods": least}
    if window._win_freq_i8 is not None:
        options["on"] = window._on
    return window.window, options | {"closed": window.closed, "center": window.center}


def column_pairs(window, theirs):
    """Each column that pandas aggregated, and its results."""
    data = window._selected_obj
    if data.ndim == 1 or theirs.ndim == 1:
        return [(data if data.ndim == 1 else data[theirs.name], theirs)]
    names = [
        name
        for name in theirs.columns.unique()
        if name in data and not (isinstance(window.on, str) and name == window.on)
    ]
    both = [(data[[name]], theirs[[name]]) for name in names]
    return [(a.iloc[:, k], b.iloc[:, k]) for a, b in both for k in range(a.shape[1])]


def floats(column):
    return column.to_numpy(float, na_value=np.nan)


def close(a, b, method):
    has_no_unit = method in ("skew", "kurt", "corr")
    return np.isclose(a, b, rtol=1e-6, atol=1e-12 * has_no_unit, equal_nan=True)


def compare(window, method, given, column, theirs):
    """Whether they agree, or why they differ; None if there is no known reason."""
    size, options = translated(window)
    aggregate = resolve(method, **{k: v for k, v in given.items() if k in ("ddof", "q", "interpolation")})
    others = [given["other"]] if method in ("cov", "corr") else []
    try:
        windows = ts.expanding(column, **options) if size is None else ts.rolling(column, size, **options)
        ours = windows.agg(aggregate, *others)
    except ts.TwostackError as error:
        return refusal(error)
    rows = np.arange(len(ours))
    if "by" in options:  # pandas sorts its results by group, and drops the rows with no key
        rows = np.concatenate([rows[:0], *window._grouper.indices.values()]).astype(int)
    elif not ours.index.equals(theirs.index):
        return None
    ours, theirs = floats(ours)[rows], floats(theirs)
    if ours.shape != theirs.shape:
        return None
    if (same := close(ours, theirs, method)).all():
        return "agree"
    found = reason(method, size, options, aggregate, [column, *others], rows[~same], ours[~same], theirs[~same])
    if found is None:
        unexplained.append(f"  at rows {rows[~same][:5]} we have {ours[~same][:5]} and pandas {theirs[~same][:5]}")
    return found


def refusal(error):
    if "must be at least 1 row" in str(error) or "longer than zero" in str(error):
        return "differ: a window of no length is refused"
    raise error


def reason(method, size, options, aggregate, columns, rows, ours, theirs):
    """Whatever the reason, our results must be those of recomputing each window from scratch."""
    values = [floats(column).tolist() for column in columns]
    if (largest := np.nanmax(np.abs(np.nan_to_num(values, posinf=0, neginf=0)))) > 1e150 and method == "cov":
        return "differ: products beyond float64's range overflow"
    rest = {name: value for name, value in options.items() if name != "step"}
    exact = recompute(aggregate, zip(*values, strict=True) if values[1:] else values[0], size or len(values[0]), **rest)
    if not close(ours, np.array(exact[:: options["step"] or 1], float)[rows], method).all():
        return None
    on, neither = options.get("on"), np.isnan(ours) | np.isnan(theirs)
    if on is not None and "by" not in options and not on.is_monotonic_increasing:
        return "differ: a window looks back in time, whatever the order of the rows"
    if method == "count" and neither.all():
        return "differ: count needs no values by default, and min_periods counts only present ones"
    if np.isinf(values).any():
        return "differ: infinity is a value"
    if options.get("closed") == "neither" and options["min_periods"] is None and np.isnan(theirs).all():
        return "differ: with closed='neither', N - 1 rows are enough"
    if method in ("skew", "kurt", "corr") and np.isnan(ours).all():
        return "differ: the skew, kurtosis and correlation of a constant are undefined"
    if (np.abs(ours - theirs) < (1e-5 if method == "corr" else 1e-9 * largest)).all():
        return "differ: pandas' rounding errors"
    return None


def record(window, method, given, theirs):
    if not is_offered(window, method, given):
        tally[NOT_OFFERED] += 1
        return
    try:
        verdicts = [compare(window, method, given, *pair) for pair in column_pairs(window, theirs)]
    except Exception as error:
        verdicts = [None, repr(error)]
    if None in verdicts:
        unexplained.append(f"{os.environ.get('PYTEST_CURRENT_TEST')}: {method} of {window}: {verdicts}")
    tally["UNEXPLAINED" if None in verdicts else max(verdicts, default="agree")] += 1


def watched(original, method, calls):
    @functools.wraps(original)
    def call(window, *arguments, **keywords):
        calls.append(method)
        try:
            theirs = original(window, *arguments, **keywords)
        finally:
            calls.pop()
        if not calls:  # one of pandas' methods may call another
            given = inspect.signature(original).bind(window, *arguments, **keywords).arguments
            with warnings.catch_warnings(action="ignore"):
                record(window, method, given, theirs)
        return theirs

    return call


def main(arguments):
    calls = []
    plain = [rolling.Rolling, expanding.Expanding]
    for cls in [*(grouped for base in plain for grouped in base.__subclasses__()), *plain]:
        for method in METHODS.split():
            if hasattr(cls, method):
                setattr(cls, method, watched(getattr(cls, method), method, calls))
    folder = Path(pd.__file__).parent
    skipped = [f"--ignore={folder}/tests/window/test_{name}.py" for name in ("numba", "online", "ewm", "win_type")]
    quiet = ["-q", "--tb=no", "-W", "ignore", "-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={folder}"]
    pytest.main([str(folder / "tests" / "window"), *skipped, *quiet, *arguments])
    print(*unexplained, f"\n| Calls | With pandas {pd.__version__} |\n| --- | --- |", sep="\n")
    for verdict, count in tally.most_common():
        print(f"| {count:,} | {verdict} |")
    return bool(unexplained) or not tally["agree"]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

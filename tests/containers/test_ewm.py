"""`ewm` against pandas, and against its definition in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import twostack as ts
from twostack.batch.fold import PythonFold

STATISTICS = ["mean", "sum", "var", "std", "cov", "corr"]
ROWS = 120
DRAW = np.random.default_rng(0)
X, Y = np.where(DRAW.random((2, ROWS)) < 0.15, np.nan, DRAW.normal(size=(2, ROWS)))
X[:2] = np.nan
TIMES = (DRAW.choice([0, 1, 2, 9], ROWS).cumsum() + 1_700_000_000).astype("M8[s]").astype("M8[ns]")
KEYS = DRAW.integers(0, 11, ROWS)


def of(window, name, other, **parameters):
    return getattr(window, name)(*[other] * (name in ("cov", "corr")), **parameters)


def close(found, expected):
    np.testing.assert_allclose(np.array(found, float), expected, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("decay", [{"alpha": 0.3}, {"alpha": 1}, {"span": 12}, {"com": 2.5}, {"halflife": 4}], ids=str)
def test_agrees_with_pandas(name, decay):
    x, y = pd.Series(X), pd.Series(Y)
    for options in {}, {"min_periods": 5}, {"ignore_na": True}, {"adjust": name == "sum"}:
        for bias in [{}, {"bias": True}][: 1 + (name in ("var", "std", "cov"))]:
            found = of(ts.ewm(x, **decay, **options, jit=False), name, y, **bias)
            close(found, of(x.ewm(**decay, **options), name, y, **bias))


@pytest.mark.parametrize("adjust", [True, False])
def test_a_mean_by_time_agrees_with_pandas(adjust):
    if not adjust:
        pytest.importorskip("pandas", "3.0", reason="pandas 2 has no such mean")
    x = pd.Series(X, TIMES)
    expected = x.ewm(halflife="7s", times=TIMES, adjust=adjust).mean()
    pd.testing.assert_series_equal(ts.ewm(x, halflife="7s", adjust=adjust).mean(), expected, rtol=1e-11)
    close(ts.ewm(X, halflife=pd.Timedelta("7s"), adjust=adjust, on=TIMES.view(int), time_unit="ns").mean(), expected)


def defined(name, xs, ys, weights):
    rows = [tuple(map(Fraction, row)) for row in zip(xs, ys, weights, strict=True) if not np.isnan(row).any()]
    total = sum(w for _, _, w in rows)
    if name in ("mean", "sum"):
        return sum(x * w for x, _, w in rows) / (total if name == "mean" else 1) if rows else math.nan
    if len(rows) < 2:
        return math.nan
    means = [sum(row[k] * row[2] for row in rows) / total for k in (0, 1)]
    xx, xy, yy = (sum((r[i] - means[i]) * (r[j] - means[j]) * r[2] for r in rows) for i, j in ((0, 0), (0, 1), (1, 1)))
    cov = xy / (total - sum(w * w for _, _, w in rows) / total)
    return xy / math.sqrt(xx * yy) if name == "corr" else math.sqrt(cov) if name == "std" else cov


@pytest.mark.parametrize("name", STATISTICS)
def test_by_time_is_its_definition_whatever_the_offset(name):
    x, y, seconds = X[:40] + 1e9, (Y if name in ("cov", "corr") else X)[:40] + 1e9, TIMES.view(int)[:40] // 10**9
    expected = [defined(name, x[:n], y[:n], 0.5 ** ((seconds[n - 1] - seconds[:n]) / 7)) for n in range(1, 41)]
    close(of(ts.ewm(x, halflife="7s", on=TIMES[:40]), name, y), np.array(expected, float))


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("decay", [{"span": 9}, {"halflife": "7s", "on": TIMES}], ids=["rows", "time"])
def test_groups_and_columns_have_the_bits_of_one_series_in_python(name, decay, monkeypatch):
    decay = decay | {"adjust": name not in ("mean", "cov"), "min_periods": 2}
    panel, others = (np.stack([np.roll(each, k) for k in range(9)], axis=1) for each in (X, Y))
    alone = [of(ts.ewm(x, **decay, jit=False), name, y) for x, y in zip(panel.T, others.T, strict=True)]
    grouped = np.empty(ROWS)
    for rows in (key == KEYS for key in range(11)):
        own = decay | ({"on": TIMES[rows]} if "on" in decay else {})
        grouped[rows] = of(ts.ewm(X[rows], **own, jit=False), name, Y[rows])
    monkeypatch.setattr(PythonFold, "__call__", lambda *_: pytest.fail("the work was done in Python"))
    np.testing.assert_array_equal(of(ts.ewm(X, **decay), name, Y), alone[0])
    np.testing.assert_array_equal(of(ts.ewm(X, **decay, by=KEYS), name, Y), grouped)
    np.testing.assert_array_equal(of(ts.ewm(panel, **decay), name, others).T, alone)
    np.testing.assert_array_equal(of(ts.ewm(panel.T.copy(), **decay, axis=1), name, others.T), alone)


@pytest.mark.parametrize("name", ["mean", "sum", "corr"])
def test_every_container(name):
    table, options = {"t": TIMES, "k": KEYS, "x": X, "y": Y}, {"halflife": "7s", "min_periods": 2}
    expected = of(ts.ewm(X, **options, on=TIMES, by=KEYS), name, Y)

    def named(data):
        return of(ts.ewm(data, **options, on="t", by="k"), name, "y")

    for make in pd.DataFrame, pl.DataFrame, pa.table:
        close(named(make(table))["x"], expected)
    close(named(pl.LazyFrame(table)).collect()["x"], expected)
    close(pl.DataFrame(table).select(named(pl.col("x")))["x"], expected)
    x, y = (xr.DataArray(each, {"t": TIMES}) for each in (X, Y))
    close(of(ts.ewm(x, **options, dim="t", by=KEYS), name, y), expected)
    narrow = of(ts.ewm(X.astype("f4"), **options, on=TIMES), name, Y.astype("f4"))
    assert narrow.dtype == np.float32


def test_a_constant_is_exact_and_a_long_gap_forgets():
    flat = ts.ewm([0.1] * 50, span=7)
    assert set(flat.mean()) == {0.1}
    assert set(flat.std()[1:]) == {0}
    assert np.isnan(flat.corr(range(50))).all()
    means = ts.ewm([1e300, *[None] * 1200, 3.0], alpha=0.5).mean()
    assert means[-2:].tolist() == [1e300, 3]
    assert ts.ewm([1, math.inf, 2], alpha=0.5).mean().tolist() == [1, math.inf, math.inf]
    assert ts.ewm([2**62, 2**62 + 2], alpha=0.5).var()[1] == pytest.approx(2)


@pytest.mark.parametrize("values", [[], [None, None]], ids=str)
@pytest.mark.parametrize("name", STATISTICS)
def test_no_values_give_no_results(name, values):
    window = ts.ewm(values, halflife="1s", on=TIMES[: len(values)], masked=True)
    assert of(window, name, values).tolist() == values


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "exactly one"),
        ({"span": 3, "alpha": 0.1}, "not alpha and span"),
        ({"alpha": 0}, "above 0"),
        ({"span": 0.5}, "at least 1"),
        ({"com": math.inf}, "finite"),
        ({"span": "1h"}, "only halflife"),
        ({"halflife": "1h"}, "pass on="),
        ({"halflife": "1mo"}, "fixed duration"),
        ({"halflife": "1h", "ignore_na": True}, "by rows"),
        ({"span": 3, "adjust": "no"}, "True or False"),
        ({"span": 3, "adjust": False}, "use mean"),
        ({"span": 3, "min_periods": -1}, "min_periods"),
    ],
)
def test_bad_arguments_are_named(options, words):
    with pytest.raises(ts.TwostackError, match=words):
        ts.ewm([1.0, 2.0], **options).sum()

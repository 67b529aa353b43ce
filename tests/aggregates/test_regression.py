"""`ols` and `trend`: against outside answers, on hard data, and as fields on every route."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from references import reference

import twostack as ts
from twostack.aggregates import regression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3, 120))
Y = 2 + [0.5, -1, 3] @ X + RNG.normal(size=120)
FIELDS = "intercept", "beta1", "beta2", "beta3", "r2", "residual", "sigma"


def last(y, *xs, **options):
    return np.array(ts.rolling(y, len(y)).ols(*xs, **options))[:, -1]


@pytest.mark.parametrize("intercept", [True, False])
def test_agrees_with_statsmodels(intercept):
    sm = pytest.importorskip("statsmodels.api")
    found = np.array(ts.rolling(Y, 30).ols(*X, intercept=intercept))
    for end in range(30, 121, 10):
        rows = X.T[end - 30 : end]
        fit = sm.OLS(Y[end - 30 : end], sm.add_constant(rows) if intercept else rows).fit()
        expected = *[0] * (not intercept), *fit.params, fit.rsquared, fit.resid[-1], fit.scale**0.5
        np.testing.assert_allclose(found[:, end - 1], expected, rtol=1e-11)


def test_longleys_data_keeps_eleven_digits():
    data = pytest.importorskip("statsmodels.datasets.longley").load().data.to_numpy()
    expected = [float(each.value) for each in reference("ols", dict(enumerate(map(tuple, data.tolist()))))]
    assert expected[:2] == pytest.approx([-3482258.63459582, 15.0618722713733], rel=1e-12)  # as NIST certifies
    np.testing.assert_allclose(last(*data.T), expected, rtol=1e-11)


def test_agrees_with_ta_lib():
    talib, prices = pytest.importorskip("talib"), 100 + Y.cumsum()
    window, rows = ts.rolling(prices, 14), np.arange(120)
    np.testing.assert_allclose(window.wma(), talib.WMA(prices, 14), rtol=1e-12)
    np.testing.assert_allclose(window.trend().slope, talib.LINEARREG_SLOPE(prices, 14), atol=1e-11)
    np.testing.assert_allclose(window.trend().residual, prices - talib.LINEARREG(prices, 14), atol=1e-10)
    np.testing.assert_array_equal(window.since_min()[13:], (rows - talib.MININDEX(prices, 14))[13:])
    np.testing.assert_array_equal(window.since_max()[13:], (rows - talib.MAXINDEX(prices, 14))[13:])


def test_an_offset_and_a_scale_cost_no_digits():
    y, x = np.round(Y * 1024) / 1024, np.round(X * 1024) / 1024  # so that adding the offset is exact
    np.testing.assert_allclose(last(y + 1e12, *x + 1e12)[1:], last(y, *x)[1:], rtol=1e-14)
    np.testing.assert_allclose(last(y, x[0] * 1e-100, x[1] * 1e100, x[2]), last(y, *x) * [1, 1e100, 1e-100, 1, 1, 1, 1])


def test_with_no_intercept_an_offset_is_not_squared():
    columns = np.array([Y, *X]) + 1e6
    expected = reference("ols", dict(enumerate(map(tuple, columns.T.tolist()))), intercept=False)
    np.testing.assert_allclose(last(*columns, intercept=False), [float(x.value) for x in expected], rtol=1e-8)


def test_a_column_of_ones_stands_for_the_intercept():
    own, usual = last(Y, X[0] + 1e6, np.ones(120), X[1], intercept=False), last(Y, X[0] + 1e6, X[1])
    np.testing.assert_allclose(own[[2, 1, 3, 5, 6]], usual[[0, 1, 2, 4, 5]], rtol=1e-7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_collinear_columns_give_nan(scale, intercept):
    a, b, c = X * scale
    near = a + 1e-4 * b
    for columns in (
        (a, a * 0.1),
        (a, b, a / 3 - b),
        (a, near, near - a),
        (c, 0 * c),
        (a + 9 * scale, 3 * a + 27 * scale),
    ):
        assert np.isnan(ts.rolling(Y, 60, step=10, min_periods=1).ols(*columns, intercept=intercept)).all()
    assert np.isfinite(last(Y, a, a + 1e-6 * b, intercept=intercept)).all()
    assert np.isnan(last(Y, a, np.full(120, 0.1 * scale), intercept=intercept)).all() == intercept


def test_a_perfect_fit_and_a_flat_line():
    assert last(0.1 * X[0] - X[1] / 3, X[0], X[1])[[3, 5]].tolist() == [1, 0]
    np.testing.assert_array_equal(np.array(ts.rolling([0.1] * 5, 5).trend())[:, -1], [0, np.nan, 0])


@pytest.mark.usefixtures("compiled")
def test_ten_regressors_compile(no_python):
    x = np.random.default_rng(1).normal(size=(11, 40))
    expected = np.linalg.lstsq(np.c_[np.ones(40), x[1:].T], x[0])[0]
    np.testing.assert_allclose(last(*x)[:11], expected, rtol=1e-10)


@pytest.mark.parametrize("count", [0, 11])
def test_a_wrong_number_of_regressors_is_refused(count):
    for call in (
        lambda: ts.rolling(Y, 20).ols(*[X[0]] * count),
        lambda: ts.Window("ols", 20).update((1.0,) * (count + 1)),
        lambda: ts.TwoStacks("ols").push((1.0,) * (count + 1)),
    ):
        with pytest.raises(ts.InvalidValueError, match=f"1 to 10 regressors, not {count}"):
            call()


def test_rows_of_different_lengths_are_refused():
    queue = ts.TwoStacks("ols")
    queue.push((1, 2))
    with pytest.raises(ts.InvalidValueError, match="length"):
        queue.push((1, 2, 3))


def test_every_container_gives_the_fields_as_a_join_does():
    expected, columns = ts.rolling(Y, 20).ols(*X), {"y": Y, "a": X[0], "b": X[1], "c": X[2]}
    assert expected._fields == pickle.loads(pickle.dumps(expected))._fields == FIELDS
    table = pl.DataFrame(columns)
    for found in (
        ts.rolling(pd.Series(Y), 20).ols(*X),
        table.select(ts.rolling(pl.col("y"), 20).ols("a", "b", "c")).unnest("y").to_pandas(),
        ts.rolling(table.lazy(), 20).agg(fit=(("y", "a", "b", "c"), "ols")).collect().to_pandas(),
        ts.rolling(pa.table(columns), 20).ols("a", "b", "c").to_pandas(),
    ):
        assert tuple(name.split("_")[-1] for name in found.columns) == FIELDS
        np.testing.assert_array_equal(found.to_numpy().T, expected)


@pytest.mark.parametrize("jit", [False, True])
def test_live_gives_the_bits_of_batch(jit):
    y = np.where(np.arange(120) % 17 == 0, np.nan, Y)
    expected = np.array(ts.rolling(y, 20, min_periods=9).ols(*X))
    first, second = (ts.Window("ols", 20, min_periods=9, jit=jit) for _ in range(2))
    found = [first.update(row) for row in zip(y[:50], *X, strict=False)]
    assert first.explain().endswith(": compiled") == jit
    assert found[34].residual is None
    np.testing.assert_array_equal(np.array(found[9:], float).T, expected[:, 9:50])
    second.restore(first.snapshot())
    np.testing.assert_array_equal(second.extend((y[50:], *X[:, 50:])), expected[:, 50:])


def test_live_has_the_fields_before_any_row_is_present():
    found = ts.Window("ols", 5).extend(([None, 1.0], [2.0, None]))
    assert np.isnan(found).all()
    assert found._fields == ("intercept", "beta1", "r2", "residual", "sigma")


def test_it_composes():
    window, fit = ts.rolling(Y[:30], 20), ts.rolling(Y[:30], 20).ols(Y[:30] * Y[:30])
    squared = ts.Ols().premap(lambda y: (y, y * y)).map(lambda each: each.beta1)
    np.testing.assert_array_equal(window.agg(squared), fit.beta1)
    np.testing.assert_array_equal(window.agg(ts.join(n="count", line="trend")).line, window.trend())
    assert ts.testing.recompute("trend", Y[:30], 20)[-1] == pytest.approx(np.array(window.trend())[:, -1])


def test_the_fields_are_computed_together(monkeypatch):
    assert all("in one pass" in line for line in ts.rolling(np.tile(Y, 500), 20).explain("trend").splitlines())
    fits, fitted = [], regression.fitted
    monkeypatch.setattr(regression, "fitted", lambda *given: fits.append(1) or fitted(*given))
    ts.rolling(Y[:20], 20, jit=False).ols(*X[:, :20])
    ts.Window("ols", 20, jit=False).extend((Y[:20], *X[:, :20]))
    assert len(fits) == 2

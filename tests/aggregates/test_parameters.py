import math
from dataclasses import MISSING, fields
from datetime import date

import numpy as np
import pandas as pd
import pytest

import twostack as ts


@pytest.mark.parametrize("cls", [ts.Var, ts.Std, ts.Sem, ts.ZScore, ts.Cov])
@pytest.mark.parametrize(("ddof", "error"), [(-1, ValueError), (0.5, TypeError), ("1", TypeError), (True, TypeError)])
def test_a_bad_ddof_is_refused(cls, ddof, error):
    with pytest.raises(error, match="ddof=") as caught:
        cls(ddof=ddof)
    assert isinstance(caught.value, ts.TwostackError)


@pytest.mark.parametrize("ddof", [0, np.int64(2), 4])
@pytest.mark.parametrize("name", ["var", "std", "cov"])
def test_ddof_means_what_it_does_in_numpy(name, ddof):
    x = np.array([1.0, 5.0, 2.0, 9.0])
    found = ts.rolling(x, 4).agg(ts.aggregates.resolve(name, ddof=ddof), *[x] * (name == "cov"))[-1]
    np.testing.assert_allclose(found, getattr(np, name.replace("cov", "var"))(x, ddof=ddof) if ddof < 4 else math.nan)


@pytest.mark.parametrize("name", ["skew", "kurt"])
def test_the_corrections_for_bias_are_those_of_pandas(name):
    x = np.random.default_rng(0).exponential(size=30)
    np.testing.assert_allclose(ts.rolling(x, 9).agg(name), getattr(pd.Series(x).rolling(9), name)(), rtol=1e-8)


@pytest.mark.parametrize("alpha", [0, -0.1, 1.5, math.nan, "0.5", None, True])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(ts.TwostackError, match="alpha="):
        ts.Ewma(alpha)


def test_a_separator_must_be_a_string():
    with pytest.raises(ts.InvalidTypeError, match="sep="):
        ts.Concat(sep=1)


def test_bits_are_for_integers():
    with pytest.raises(ts.InvalidTypeError, match="convert them to int"):
        ts.rolling([1.0, 2.0], 2).agg("bit_or")


def test_a_value_and_its_key_can_be_of_any_kind():
    days = [date(2024, 1, day) for day in (3, 1, 2)]
    assert ts.rolling(["a", "b", "c"], 2).agg(ts.MaxBy(), days).tolist() == [None, "a", "c"]


@pytest.mark.parametrize("name", ["sum", "prod", "min", "std", "kurt", "rms", "geomean", "leq", "max_drawdown"])
@pytest.mark.parametrize("place", range(5))
def test_a_nan_spoils_a_queue_wherever_it_is(name, place):
    queue = ts.Daba(name)
    for row in range(5):
        queue.push(math.nan if row == place else 1.0 + row)
    assert math.isnan(queue.eval())


@pytest.mark.parametrize(
    "bad", [np.array([1, 2]), pd.NA, np.timedelta64(1, "s"), "1", -(10**400), math.nan], ids=lambda x: type(x).__name__
)
@pytest.mark.parametrize(
    "name", [name for name, cls in ts.aggregates.BUILTINS.items() if fields(cls) and name != "concat"]
)
def test_any_bad_parameter_raises_our_own_error(name, bad):
    cls = ts.aggregates.BUILTINS[name]
    needed = {field.name: 1 for field in fields(cls) if field.default is MISSING}
    for field in fields(cls):
        with pytest.raises(ts.TwostackError, match=field.name):
            cls(**needed | {field.name: bad})


@pytest.mark.parametrize("name", ["mean", "sum"])
def test_an_infinity_with_no_weight_leaves_no_trace_in_ewm(name):
    assert getattr(ts.ewm([1, math.inf, 2, 3], alpha=1), name)().tolist() == [1, math.inf, 2, 3]


def test_an_integer_beyond_floats_raises_our_own_error():
    with pytest.raises(ts.IntegerOverflowError, match="range of floats"):
        ts.rolling([1, 10**400], 2).var()

"""Each operator against NumPy, and compiled against Python."""

import itertools
import math
import operator
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from features.graphs import bits

import twostack as ts
from twostack.compiler import policy
from twostack.features import arithmetic

a, b = ts.col("a"), ts.col("b")
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 3.0, 710.0, 1e308, 5e-324, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, -7, 40, None]


def pairs(left, right):
    return dict(zip("ab", map(list, zip(*itertools.product(left, right), strict=True)), strict=True))


def values(expr, data, **keywords):
    return ts.Features({"f": expr}, **keywords).batch(data)["f"]


def check(table, wanted):
    assert ts.Features({text: text for text in wanted}).batch(table).to_dict(as_series=False) == wanted


@pytest.fixture(params=["python", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 0 if request.param == "compiled" else 10**9)


BINARY = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "a // b": np.floor_divide,
    "a % b": np.mod,
    "a ** b": np.power,
    "a < b": np.less,
    "a >= b": np.greater_equal,
    "a == b": np.equal,
    "a != b": np.not_equal,
    "a and b": np.logical_and,
    "a or b": np.logical_or,
    "minimum(a, b)": np.minimum,
    "maximum(a, b)": np.maximum,
}
UNARY = {f"{name}(a)": getattr(np, name) for name in ["log", "log1p", "exp", "sqrt", "sign", "abs"]}
UNARY |= {"-a": np.negative, "not a": np.logical_not, "a ** 2": np.square, "a in [1, 2]": lambda x: np.isin(x, [1, 2])}


@pytest.mark.parametrize(("left", "right"), [(FLOATS, FLOATS), (INTEGERS, FLOATS), (INTEGERS, INTEGERS)])
def test_as_in_numpy_and_the_same_bits_compiled(left, right, monkeypatch):
    data, features = pairs(left, right), ts.Features({text: text for text in BINARY | UNARY})
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 10**9)
    found, (x, y) = features.batch(data), (np.array(data[name], float) for name in "ab")
    with np.errstate(all="ignore"):
        wanted = {text: np.where(np.isnan(x) | np.isnan(y), np.nan, f(x, y)) for text, f in BINARY.items()}
        wanted |= {text: np.where(np.isnan(x), np.nan, f(x)) for text, f in UNARY.items()}
    if right is INTEGERS:
        wanted["a // b"][y == 0] = np.nan  # no integer is infinite
    for text, results in wanted.items():
        np.testing.assert_allclose(found[text], results, rtol=1e-15, err_msg=text)
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 0)
    monkeypatch.setattr(arithmetic, "_in_python", lambda *_: pytest.fail("the work was done in Python"))
    for text, results in features.batch(data).items():
        assert results.tobytes() == found[text].tobytes(), text


def test_functions_have_the_bits_of_math_and_of_apply(either_way):
    data = {"a": np.random.default_rng(0).lognormal(size=300)}
    for name in "log", "log1p", "exp":
        function = getattr(math, name)
        assert bits(values(f"{name}(a)", data)) == bits(values(ts.apply(function, a), data))
        assert values(f"{name}(a)", data).tolist() == list(map(function, data["a"]))


def test_missing_values(either_way):
    wanted = {
        "where(a > 0, a, b)": [1.0, None, 3.0],
        "filter(b, a < 0)": [None, None, 3.0],
        "fill_missing(a, 0)": [1, 0, -1],
        "is_missing(b)": [True, False, False],
        "(a > 0) | (b > 0)": [None, None, True],
        "~(a > 0)": [False, None, True],
        "a if a > 0 else None": [1, None, None],
        "clip(b, hi=2.5)": [None, 2.0, 2.5],
    }
    check(pl.DataFrame({"a": [1, None, -1], "b": [None, 2.0, 3.0]}), wanted)


@pytest.mark.parametrize("expr", [a + a, a * 2, a**2, a.diff(1)], ids=str)
def test_integers_never_wrap(expr, either_way):
    with pytest.raises(ts.IntegerOverflowError, match="feature 'f'"):
        values(expr, {"a": np.array([2**62, -(2**62) - 1] * 9)})


def test_integers_stay_exact(either_way):
    assert values(a + 1, {"a": np.array([2**62] * 9)}).tolist() == [2**62 + 1] * 9
    assert values(a + a, {"a": np.array([100], np.int8)}).tolist() == [200]
    assert values(a % 10, {"a": np.array([2**64 - 1], np.uint64)}).tolist() == [5]
    assert values(a > b, {"a": [2**53 + 1], "b": [2.0**53]}).tolist() == [1]
    assert values(a.lag(1), pl.DataFrame({"a": [2**62 + 1, 0]})).to_list() == [None, 2**62 + 1]
    with pytest.raises(ts.IntegerOverflowError, match="nulls"):
        values(a.lag(1), {"a": [2**62 + 1, 0]})


def test_text(either_way):
    wanted = {
        "a == 'x'": [True, False, None, True],
        "a < b": [True, False, None, None],
        "a not in ['y', 'z']": [True, False, None, True],
        "fill_missing(a, b)": ["x", "y", "y", "x"],
        "a != lag(a, 1)": [None, True, None, None],
        "count(filter(a, a == 'x'), 'all')": [1, 1, 1, 2],
        "max(where(a == 'x', 'hit', 'miss'), 'all')": ["hit", "miss", "miss", "miss"],
    }
    check(pl.DataFrame({"a": ["x", "y", None, "x"], "b": ["y", "y", "y", None]}), wanted)
    assert bits(values(a == "x", {"a": np.full(2, np.nan)})) == bits([None, None])


def test_ordered_categories_compare_in_their_order():
    levels = pd.Categorical(["low", "high", "mid"], ["low", "mid", "high"], ordered=True)
    features = {
        "above": a > "low",
        "top": a.rolling(2).max() == "high",
        "some": a.filter(a < "high").rolling(3, min_periods=1).max() == "mid",
    }
    found = ts.Features(features).batch(pd.DataFrame({"a": levels}))
    assert found.fillna(-1).to_dict("list") == {"above": [0, 1, 1], "top": [-1, 1, 1], "some": [0, 0, 1]}
    assert values(a.filter(a > "low").expanding().max(), pd.DataFrame({"a": levels}))[2] == "high"


def test_times(either_way):
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=s) for s in (0, 1.5, 61.5)]
    wanted = {
        "seconds(diff(a, 1))": [None, 1.5, 60.0],
        "diff(a, 1) > duration('1s500ms')": [None, False, True],
        "a >= datetime('2024-01-01T00:01Z')": [False, False, True],
        "a > datetime('2024-01-01T01:00+01:00') + duration('2s')": [False, False, True],
        "a - duration('1500ms')": [time - timedelta(seconds=1.5) for time in times],
        "mean(diff(a, 1), 2)": [None, None, timedelta(seconds=30.75)],
        "seconds(a - first(a, 'all'))": [0.0, 1.5, 61.5],
    }
    check(pl.DataFrame({"a": times}), wanted)
    assert values(a.diff(1).seconds(), {"a": [0, 1500]}, on="a", time_unit="ms")[1] == 1.5
    assert values(a > date(2024, 1, 1), {"a": [date(2024, 1, 1), date(2024, 1, 2)]}).tolist() == [0, 1]
    with pytest.raises(ts.InvalidTypeError, match="time zone"):
        values(a > datetime(2024, 1, 1), {"a": times})


def test_apply(either_way):
    features = {
        "whole": ts.apply(operator.mul, a, 2),
        "some": ts.apply(lambda x: None if x > 5 else x / 2, a),
        "length": ts.apply(len, b, returns=int).rolling(2, min_periods=1).sum(),
        "undeclared": ts.apply(len, b) + 1,
        "text": ts.apply(str.upper, b),
    }
    found = ts.Features(features).batch(pl.DataFrame({"a": [3, None, 8], "b": ["ab", "c", None]}))
    assert found.rows() == [(6, 1.5, 2, 3.0, "AB"), (None, None, 3, 2.0, "C"), (16, None, 1, None, None)]
    with pytest.raises(ZeroDivisionError):
        values(ts.apply(lambda x: 1 / x, a), {"a": [1.0, 0.0]})


def test_a_function_reads_its_globals_as_they_stand(compiled):
    scale = 2.0
    features = ts.Features({"f": ts.apply(lambda x: x * scale, a)})
    assert features.batch({"a": [1.0]})["f"] == 2
    scale = 3.0
    assert features.batch({"a": [1.0]})["f"] == 3


def test_where_still_compiles_in_an_aggregate(compiled, no_python):
    largest = ts.Aggregate(lambda: -math.inf, lambda x: x, lambda x, y: ts.where(x > y, x, y))
    assert ts.rolling([1.0, 3.0, 2.0], 2).agg(largest)[1:].tolist() == [3, 3]


def test_a_duration_is_scaled_by_a_number(compiled):
    data = {"d": np.array([3, 8, "NaT", 5], "m8[s]"), "n": [2, 0, 1, -4], "f": [0.5, np.nan, 1.0, 1e-9]}
    found = ts.Features({"a": "d / n", "b": "f * d", "c": "d / 2.5"}).batch(data)
    wanted = [[15 * 10**8, "NaT", "NaT", -125 * 10**7], [15 * 10**8, "NaT", "NaT", 5], data["d"].astype("m8[ns]") / 2.5]
    for each, ticks in zip(found.values(), wanted, strict=True):
        np.testing.assert_array_equal(each, np.array(ticks, "m8[ns]"))
    with pytest.raises(OverflowError, match="292 years"):
        ts.Features({"a": "d * 1e12"}).batch(data)


def test_logic_takes_what_a_python_function_gives():
    data, tag = {"tag": ["ab", "b", None, "abc"], "n": [1, 1, 1, 0]}, ts.col("tag")
    starts = ts.apply(lambda text: text.startswith("a"), tag)
    found = ts.Features({"both": starts & (ts.col("n") > 0), "not": ~starts}).batch(data)
    np.testing.assert_array_equal(list(found.values()), [[1, 0, np.nan, 0], [0, 1, np.nan, 0]])
    with pytest.raises(TypeError, match="returns=int"):
        ts.Features({"bits": ts.apply(len, tag) & 1}).batch(data)


@pytest.mark.parametrize(
    "make",
    [pl.DataFrame, pa.table, pd.DataFrame, lambda columns: pd.DataFrame(columns, dtype="string[python]")],
    ids=["polars", "arrow", "pandas", "nullable"],
)
def test_each_library_compares_its_text_with_a_constant(make):
    features = ts.Features({"same": 'where(s == "a", 1.0, 0.0)', "other": 'where("a" != s, 1.0, 0.0)'})
    found = features.batch(make({"s": ["a", None, "", "ab"]}))
    assert pa.table(found).to_pydict() == {"same": [1.0, None, 0.0, 0.0], "other": [0.0, None, 1.0, 1.0]}

"""Reading sizes, and refusing bad arguments."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import PARAMETERS

import twostack as ts
from twostack.aggregates import BUILTINS
from twostack.window import Calendar, Duration, parse_size

SECOND = 10**9


@pytest.mark.parametrize(
    ("size", "seconds"),
    [
        *[(text, 300) for text in ("5min", "5m", "5 Minutes", "5T", "300s", "300000ms", " +4min 60s ")],
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("h", 3600),
        ("2D", 172_800),
        ("1w", 604_800),
        (timedelta(minutes=5), 300),
        (np.timedelta64(5, "m"), 300),
        (pd.Timedelta("5min"), 300),
        (pd.offsets.Minute(5), 300),
    ],
    ids=str,
)
def test_durations(size, seconds):
    assert parse_size(size) == Duration(seconds * SECOND)


def test_other_sizes():
    assert [parse_size(size) for size in ("1mo", "2y", "1mo1s")] == [Calendar(1), Calendar(24), Calendar(1, SECOND)]
    assert parse_size(np.int8(3)) == 3
    assert parse_size(pd.Timedelta(7, "ns")) == Duration(7)


@settings(derandomize=True, max_examples=1000)
@given(
    st.text()
    | st.lists(st.sampled_from([*"019.-+ smhdMye\N{MICRO SIGN}\N{ARABIC-INDIC DIGIT ONE}", "mo", "9" * 40])).map(
        "".join
    )
)
def test_any_text_is_a_positive_duration_or_is_refused(text):
    try:
        size = parse_size(text)
    except ts.TwostackError as error:
        assert isinstance(error, ValueError)
        assert "size=" in str(error)
    else:
        assert size.nanoseconds > 0 or size.months > 0


X, TIMES = [1.0, 2.0, 3.0], np.arange(3).astype("M8[s]")


@pytest.mark.parametrize(
    ("call", "builtin", "words"),
    [
        (lambda: ts.rolling(X, -1), ValueError, "size=-1"),
        (lambda: ts.rolling(X, 0), ValueError, "size=0"),
        (lambda: ts.rolling(X, 2.5), ValueError, r"ts.Span\(2.5\)"),
        (lambda: ts.rolling(X, True), TypeError, "size=True"),
        (lambda: ts.rolling(X, None), TypeError, "size=None"),
        (lambda: ts.rolling(X, "30"), ValueError, "30s"),
        (lambda: ts.rolling(X, "1M", on=TIMES), ValueError, "ambiguous"),
        (lambda: ts.rolling(X, "5mni", on=TIMES), ValueError, "'min'"),
        (lambda: ts.rolling(X, "-5s", on=TIMES), ValueError, "longer than zero"),
        (lambda: ts.rolling(X, "5s").sum(), ValueError, "on="),
        (lambda: ts.rolling(X, "5s", on=[1, 2, 3]).sum(), ValueError, "time_unit"),
        (lambda: ts.rolling(X, "5s", on=TIMES[:2]).sum(), ValueError, "on"),
        (lambda: ts.rolling(X, ts.Span(1), on=TIMES).sum(), TypeError, "duration"),
        (lambda: ts.Span(0), ValueError, "positive"),
        (lambda: ts.rolling(X, 2, min_periods=3).sum(), ValueError, "min_periods=3"),
        (lambda: ts.rolling(X, 2, closed="rigth").sum(), ValueError, "'right'"),
        (lambda: ts.rolling(X, 2, shift="1s").sum(), TypeError, "shift"),
        (lambda: ts.rolling(X, 2, threads=0).sum(), ValueError, "threads=0"),
        (lambda: ts.rolling(X, 2, axis=1).sum(), ValueError, "axis=1"),
        (lambda: ts.rolling(["a", "b"], 2).mean(), TypeError, "str"),
        (lambda: ts.rolling(X, 2).agg("meen"), KeyError, "'mean'"),
        (lambda: ts.rolling(X, 2).agg(ts.Mean), TypeError, r"Mean\(\)"),
        (lambda: ts.rolling(X, 2).corr([1.0]), ValueError, "other column"),
        (lambda: ts.rolling(5, 2).sum(), TypeError, "int"),
        (lambda: ts.Aggregate(0, abs, max), TypeError, "lambda"),
    ],
)
def test_refusals_name_the_cause(call, builtin, words):
    with pytest.raises(builtin, match=words) as refusal:
        call()
    assert isinstance(refusal.value, ts.TwostackError)


@pytest.mark.parametrize("name", BUILTINS)
@pytest.mark.parametrize("values", [[], [None, None]], ids=str)
def test_no_values_suit_any_aggregate(name, values):
    aggregate = BUILTINS[name](**PARAMETERS.get(name, {}))
    window = ts.rolling(values, 2, on=np.zeros(len(values), "M8[s]"), min_periods=1, masked=True)
    results = window.agg(aggregate, *[values] * (aggregate.arity != 1))
    assert all(each.tolist() == values for each in (results if isinstance(results, tuple) else [results]))


@pytest.mark.parametrize(
    ("share", "size", "rows"), [(0.75, 10, 8), (0.07, 100, 7), (5 / 6, 6, 5), (np.float32(0.1), 10, 1), (1.0, 4, 4)]
)
def test_a_share_of_the_rows_is_rounded_up(share, size, rows):
    x = np.arange(120.0)
    assert np.isnan(ts.rolling(x, size, min_periods=share).sum()).sum() == rows - 1
    assert np.isnan(ts.Window("sum", size, min_periods=share).extend(x)).sum() == rows - 1


def test_one_share_serves_several_sizes():
    results = ts.rolling(np.arange(20.0), [4, 8], min_periods=0.75).max()
    assert [np.isnan(each).sum() for each in results.values()] == [2, 5]


@pytest.mark.parametrize(("share", "size"), [(0.5, "5s"), (-0.5, 4), (float("nan"), 4), (1.5, 4)])
def test_a_share_is_from_0_to_1_of_some_rows(share, size):
    with pytest.raises((TypeError, ValueError), match="min_periods"):
        ts.Window("sum", size, min_periods=share)


def test_a_size_that_no_float_holds_is_never_full():
    assert ts.Window("sum", 10**400).update(1) is None
    assert np.isnan(ts.rolling([1.0, 2.0], 10**400).sum()).all()


def test_masked_is_a_flag_in_live_windows_too():
    with pytest.raises(ts.InvalidTypeError, match="masked"):
        ts.Window("sum", 3).extend([1.0, 2.0], masked=np.ones(2))

"""Aggregates that read the rows' times, and durations as values."""

from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import twostack as ts
from twostack.aggregates import resolve

RNG = np.random.default_rng(0)
X, SECONDS = RNG.integers(0, 99, 40) * 1.0, RNG.integers(1, 9, 40).cumsum()
TIMES = SECONDS.astype("M8[s]")
OF_DURATIONS = [*map(resolve, ["sum", "mean", "median", "std", "p30"]), ts.Quantile(0.3, "lower")]


def test_linear_is_the_trapezoid_rule():
    window, area = ts.rolling(X, 40, on=TIMES), np.trapezoid(X, SECONDS)
    assert window.integral("linear")[-1] == area
    assert window.time_weighted_mean("linear")[-1] == pytest.approx(area / np.ptp(SECONDS), rel=1e-15)
    with pytest.raises(ts.UnknownNameError, match="linear"):
        window.integral("lineal")


def test_a_time_index_serves_a_window_of_rows():
    expected, series = ts.rolling(X, 5, on=TIMES).rate(), pd.Series(X, TIMES)
    np.testing.assert_array_equal(ts.rolling(series, 5).rate(), expected)
    np.testing.assert_array_equal(ts.rolling(series[::-1], 5).rate(), expected[::-1])
    np.testing.assert_array_equal(ts.rolling(pd.DataFrame({"a": series, "b": series}), 5).rate()["b"], expected)
    np.testing.assert_array_equal(ts.rolling(series, 5).agg(top="max", rate="rate")["rate"], expected)
    panel = xr.DataArray([X, X], {"time": TIMES}, ("site", "time"))
    np.testing.assert_array_equal(ts.rolling(panel, 5).rate()[1], expected)
    with pytest.raises(ts.InvalidValueError, match="not in order of time"):
        ts.rolling(series[::-1], 5).agg(top="max", rate="rate")


@pytest.mark.parametrize(
    "call",
    [
        lambda: ts.rolling(X, 5).rate(),
        lambda: ts.rolling(pd.Series(X), 5).rate(),
        lambda: ts.rolling(X, 5, on=SECONDS).rate(),
        lambda: ts.testing.recompute("rate", X, 5),
        lambda: ts.testing.recompute("rate", X, 5, on=SECONDS),
        lambda: ts.testing.check_laws("rate", X),
        lambda: ts.TwoStacks("rate").push(1.0),
    ],
)
def test_no_times_is_an_error(call):
    with pytest.raises(ts.TwostackError, match="time"):
        call()


def test_the_oracle_and_a_queue_are_told_the_times():
    both = ts.join(area="integral", at="argmax")
    expected = list(zip(*ts.rolling(X, 40, on=TIMES, min_periods=1).agg(both), strict=True))
    assert ts.testing.recompute(both, X, 40, on=SECONDS, time_unit="s", min_periods=1) == expected
    queue = ts.Daba(both)
    assert [queue.push(row) or queue.eval() for row in zip(X, SECONDS * 10**9, strict=True)] == expected
    with pytest.raises(ts.InvalidValueError, match="time order"):
        queue.push((1.0, 0))
    assert queue.eval() == expected[-1]


@pytest.mark.parametrize("aggregate", OF_DURATIONS, ids=repr)
@pytest.mark.parametrize(("unit", "scale"), [("s", 1), ("us", 1), ("ns", 1), ("ns", 1000)])
def test_durations_give_durations_alike_by_every_route(aggregate, unit, scale):
    ticks = np.where(np.arange(40) % 7 == 0, np.nan, (X - 20) * scale)
    durations, tick = ticks.astype(f"m8[{unit}]"), np.timedelta64(1, unit)
    found = ts.rolling(durations, 4, min_periods=1).agg(aggregate)
    expected = ts.rolling(ticks, 4, min_periods=1).agg(aggregate)
    np.testing.assert_allclose(found / tick, expected, rtol=0, atol=0.5e-6 + 1e-9 if unit == "s" else 0.501)
    np.testing.assert_array_equal(ts.Window(aggregate, 4, min_periods=1).extend(durations), found)
    for column in pd.Series(durations), pa.array(durations, from_pandas=True):
        np.testing.assert_array_equal(np.asarray(ts.rolling(column, 4, min_periods=1).agg(aggregate)), found)
    if unit != "ns":
        window, items = ts.Window(aggregate, 4, min_periods=1), durations.tolist()
        assert [window.update(item) for item in items] == found.tolist()
        assert ts.rolling(pl.Series(items), 4, min_periods=1).agg(aggregate).to_list() == found.tolist()
        assert ts.testing.recompute(aggregate, items, 4, min_periods=1) == found.tolist()


def test_durations_compose_and_survive_a_restore():
    waits = [timedelta(seconds=each) for each in (1, 1, 2, 6)]
    band = ts.join(usual="mean", worst="max", n="count", minutes=ts.Sum().map(lambda total: total.total_seconds() / 60))
    first, second = ts.Window(band, 3), ts.Window(band, 3)
    first.extend(waits[:3])
    second.restore(first.snapshot())
    assert second.update(waits[3]) == (timedelta(seconds=3), waits[3], 3, 0.15)
    assert tuple(each[-1] for each in ts.rolling(waits, 3).agg(band)) == (timedelta(seconds=3), waits[3], 3, 0.15)


def test_formulas_give_durations_too():
    table = pd.DataFrame({"wait": SECONDS.astype("m8[s]")})
    found = ts.Features({"mean": "mean(wait, 3)", "sum": "sum(wait, 3)", "p30": "p30(wait, 3)"}).batch(table)
    pd.testing.assert_frame_equal(found, ts.rolling(table["wait"], 3).agg(["mean", "sum", "p30"]))


def test_what_durations_cannot_do_is_refused():
    long = np.full(3, 2**62, "m8[ns]")
    assert ts.rolling(long, 3).mean()[-1] == long[0]
    for call in ts.rolling(long, 3).sum, ts.rolling(long.view("m8[us]"), 3).mean:
        with pytest.raises(ts.IntegerOverflowError):
            call()
    for call in (
        ts.rolling(long, 3).var,
        ts.rolling(TIMES, 3).mean,
        lambda: ts.TwoStacks("sum").push(timedelta(1)),
        lambda: ts.rolling([1], 1).agg(ts.Sum().premap(lambda days: timedelta(days))),
        lambda: ts.Window("sum", 3).extend([1.0, timedelta(1)]),
    ):
        with pytest.raises(ts.InvalidTypeError):
            call()

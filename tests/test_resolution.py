"""Windows with a resolution, in batch: the rows that they hold, and the order in which those are combined."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import twostack as ts
from twostack.batch import chunks

# Neither associative nor commutative, so its result spells out every combine. It compiles.
SPELLING = ts.Aggregate(lambda: 0.25, lambda x: x, lambda a, b: a * 0.75 + b * 0.5 + 1)


def events(seed, count=300):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    x[rng.random(count) < 0.1] = np.nan
    return x, np.cumsum(rng.choice([0, 0, 1, 1, 2, 9, 60], count, p=[0.2, 0.2, 0.2, 0.2, 0.1, 0.09, 0.01])) - 200


def spelled(x, t, instant, size, resolution):
    """The order of operations in window.py, for the rows up to a window's end."""
    empty, combine, states = SPELLING.empty(), SPELLING.combine, {}
    for value, interval in zip(x.tolist(), (t // resolution).tolist(), strict=True):
        if interval >= (instant - size) // resolution:
            states[interval] = combine(states.get(interval, empty), value if value == value else empty)
    newest, front, back = states.popitem()[1] if states else empty, empty, empty
    apart = -(-size // resolution)
    line = instant // resolution // apart * apart
    for interval in sorted(states, reverse=True):
        front = combine(states[interval], front) if interval < line else front
    for interval in sorted(states):
        back = combine(back, states[interval]) if interval >= line else back
    return combine(combine(front, back) if states else empty, newest)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize(("size", "resolution"), [(20, 5), (23, 4), (7, 7), (3, 10)])
def test_the_order_of_operations(size, resolution, closed, jit, compiled, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_RESULTS", 16)
    x, t = events(size)
    keys, at = np.arange(len(x)) % 7 // 5, np.arange(t[0] - 5, t[-1] + 40, 3)
    side = "right" if closed in ("right", "both") else "left"
    options = {"on": t, "time_unit": "s", "resolution": f"{resolution}s", "closed": closed, "min_periods": 0}

    def results(data=x, **more):
        return ts.rolling(data, f"{size}s", jit=jit, **options, **more).agg(SPELLING).tolist()

    def wanted(instant, end, key=None):
        rows = np.flatnonzero((keys[:end] == key) | (key is None))
        return spelled(x[rows], t[rows], instant, size, resolution)

    ends = np.minimum(t.searchsorted(t, side), np.arange(len(t)) + 1)
    each = list(map(wanted, t, ends))
    assert results() == each
    assert results(step=50) == each[::50]
    assert results(np.stack([x, x]), axis=1) == [each, each]
    assert results(by=keys) == list(map(wanted, t, ends, keys))
    assert results(at=at) == list(map(wanted, at, t.searchsorted(at, side)))
    assert results(shift="-2s") == list(map(wanted, t - 2, t.searchsorted(t - 2, side)))


@pytest.mark.parametrize("name", ["sum", "std", "argmax", "first", "approx_nunique", ts.ApproxQuantile(0.9)])
def test_it_holds_the_rows_from_a_multiple_of_the_resolution(name, compiled, no_python):
    x, t = events(1)
    bounds = ts.Bounds(t.searchsorted((t - 30) // 7 * 7), np.arange(len(t)) + 1)
    found = ts.rolling(x, "30s", on=t, time_unit="s", resolution="7s").agg(name)
    np.testing.assert_allclose(found, ts.rolling(x, bounds).agg(name), atol=1e-12)


def test_containers_and_steps():
    days = pd.date_range("2025-01-01", periods=6, freq="D").as_unit("s")
    frame = pd.DataFrame({"t": days, "x": 1.0})
    options = {"on": "t", "resolution": "36h"}  # one begins at noon on 1 January
    assert ts.rolling(frame, "2d", **options).sum()["x"].tolist() == [1, 2, 3, 3, 3, 4]
    table = pl.from_pandas(frame.assign(t=days.as_unit("ms")))
    assert table.select(ts.rolling(pl.col("x"), "2d", **options).sum())["x"].to_list() == [1, 2, 3, 3, 3, 4]
    assert ts.rolling(frame, "2d", step="1d", **options).sum()["x"].tolist() == [1, 2, 3, 3, 3, 4]


def test_a_float_time_within_rounding_error_of_an_interval_is_in_it():
    t = 1_700_000_000 + np.arange(50) / 10
    assert ts.rolling(t, "1s", on=t, time_unit="s", resolution="100ms").count()[10:].tolist() == [11] * 40


def test_dask_gives_the_same_bits():
    dd = pytest.importorskip("dask.dataframe")
    x, t = events(2)
    frame = pd.DataFrame({"x": x}, pd.to_datetime(t, unit="s").rename("t"))
    pieces, whole = dd.from_pandas(frame, npartitions=30), ts.rolling(frame, "9s", resolution="40s").std()
    assert ts.rolling(pieces, "9s", resolution="40s").std().compute(scheduler="sync").equals(whole)


@pytest.mark.parametrize(
    ("aggregate", "size", "resolution", "message"),
    [
        ("median", "1h", "1min", "'median' needs every value"),
        (ts.join(a="mean", b=ts.NUnique().map(float)), "1h", "1min", "'nunique' needs every value"),
        ("collect", "1h", "1min", "'collect' needs every value"),
        ("mean", 10, "1min", "needs a fixed duration"),
        ("mean", ts.Span(5), "1min", "needs a fixed duration"),
        ("mean", "1h", "0s", "above zero"),
        ("mean", "1h", "1mo", "fixed duration"),
        ("mean", "1h", 60, "no unit"),
    ],
)
def test_refusals(aggregate, size, resolution, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ts.rolling([1.0], size, on=[0], time_unit="s", resolution=resolution).agg(aggregate)

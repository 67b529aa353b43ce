"""Steps by the calendar, steps of decimals, and steps over a stray time."""

from datetime import UTC, date, datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import twostack as ts

CHANGES = [
    (ZoneInfo("Europe/Berlin"), date(2024, 10, 27)),
    (ZoneInfo("America/Havana"), date(2020, 11, 1)),  # midnight is repeated
    (ZoneInfo("America/St_Johns"), date(2009, 11, 1)),  # so it is here, and the day before comes back in between
    (ZoneInfo("America/Sao_Paulo"), date(2018, 2, 18)),  # the hour before midnight is repeated
    (ZoneInfo("America/Asuncion"), date(2023, 10, 1)),  # midnight is skipped
    (ZoneInfo("Pacific/Apia"), date(2011, 12, 30)),  # the whole day is skipped
    (ZoneInfo("Australia/Lord_Howe"), date(1985, 10, 27)),  # by half an hour
    (timezone(timedelta(hours=-9, minutes=-30)), date(1969, 12, 31)),
    (UTC, date(2024, 2, 29)),
]
IS_A_STEP = {
    "1d": lambda day: True,
    "3d": lambda day: (day - date(1970, 1, 1)).days % 3 == 0,
    "7d": lambda day: day.weekday() == 3,
    "1w": lambda day: day.weekday() == 0,
    "2w": lambda day: (day - date(1970, 1, 5)).days % 14 == 0,
    "1mo": lambda day: day.day == 1,
}


@cache
def beginning(day, zone):
    """Found by watching the clock."""
    ticks = pd.date_range(day - timedelta(1), periods=96, freq="30min", tz="UTC").tz_convert(zone)
    return ticks[ticks.tz_localize(None) >= pd.Timestamp(day)][0]


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize(("zone", "change"), CHANGES, ids=str)
def test_windows_run_from_midnight_to_midnight(zone, change, closed):
    first, last = (beginning(change + timedelta(days), zone) for days in (-16, 33))
    times = pd.date_range(first.tz_convert("UTC"), last.tz_convert("UTC"), freq="30min").tz_convert(zone)
    rows = pd.Series(np.arange(len(times)), times)
    for step, is_a_step in IS_A_STEP.items():
        days = filter(is_a_step, (change + timedelta(k) for k in range(-50, 70)))
        edges = pd.DatetimeIndex([beginning(day, zone) for day in days]).unique()
        bins = edges.searchsorted(times, "left" if closed == "right" else "right")
        found = ts.rolling(rows, step, step=step, closed=closed).collect()
        assert found.index.tolist() == edges[bins[0] : bins[-1] + 1].tolist(), step
        assert list(map(list, found)) == [rows[bins == k].tolist() for k in np.unique(bins)], step


BERLIN = pd.Series(1, pd.date_range("2024-10-26 01:00", periods=49, freq="h", tz="Europe/Berlin", name="t"), name="x")


@pytest.mark.parametrize(
    ("size", "options", "counts", "hours"),
    [
        ("1d", {"step": "1d"}, [24, 25], [0, 0]),
        ("2 days", {"step": "D"}, [24, 49], [0, 0]),
        ("1d", {"step": "1d", "shift": "-6h"}, [18, 25], [0, 0]),
        ("1d", {"step": "1d", "center": True}, [24, 13], [0, 0]),
        ("24h", {"step": "1d"}, [24, 24], [0, 0]),
        ("1d1h", {"step": "1d"}, [24, 25], [0, 0]),
        (np.timedelta64(1, "D"), {"step": "1d"}, [24, 24], [0, 0]),
        ("1d", {"step": "24h"}, [2, 24, 23], [2, 2, 1]),
        ("1d", {"step": timedelta(1)}, [2, 24, 23], [2, 2, 1]),
        ("1d", {"step": np.timedelta64(1, "D")}, [2, 24, 23], [2, 2, 1]),
        ("1d", {"step": pd.Timedelta("1D")}, [2, 24, 23], [2, 2, 1]),
    ],
)
def test_only_days_and_weeks_follow_the_calendar(size, options, counts, hours):
    found = ts.rolling(BERLIN, size, **options).sum()
    assert (found.tolist(), found.index.hour.tolist()) == (counts, hours)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, pa.table, lambda table: pl.from_pandas(table).lazy(), xr.Dataset.from_dataframe],
)
def test_every_container_has_the_calendar(convert):
    table = BERLIN.to_frame() if convert == xr.Dataset.from_dataframe else BERLIN.reset_index()
    found = ts.rolling(convert(table), ["1d", "24h"], on="t", step="1d").sum()
    found = found.collect() if isinstance(found, pl.LazyFrame) else found
    assert [np.asarray(found[name]).tolist() for name in ("x_1d", "x_24h")] == [[24, 25], [24, 24]]


def test_a_zone_needs_no_name():
    assert ts.rolling(BERLIN.tz_convert("dateutil/Europe/Berlin"), "1d", step="1d").sum().tolist() == [24, 25]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_naive_and_utc_days_have_the_bits_of_24_hours(zone):
    x = pd.Series(np.random.default_rng(0).normal(size=500), pd.date_range("2024", periods=500, freq="h", tz=zone))
    days, hours = ts.rolling(x, "3d", step="1d").skew(), ts.rolling(x, "72h", step="24h").skew()
    pd.testing.assert_series_equal(days, hours, check_exact=True)


@pytest.mark.parametrize("kind", ["M8[D]", "M8[ns]", "int64", "float64"])
def test_weeks_start_on_monday(kind):
    days = np.arange("2024-01-02", "2024-01-16", dtype="M8[s]", step=86_400).astype(kind)
    weeks = ts.rolling(np.ones(14), "1w", on=days, step="1w", time_unit="s")
    assert weeks.sum().tolist() == [7, 7]
    assert weeks.grid()["on"].dtype == kind
    assert weeks.grid()["on"].tolist() == days[[6, 13]].tolist()


def test_weeks_of_durations_count_from_zero():
    assert ts.rolling(np.ones(14), "1w", on=np.arange(1, 15).astype("m8[D]"), step="1w").sum().tolist() == [7, 7]


@pytest.mark.parametrize("step", ["1d", "1mo", "1h"])
@pytest.mark.parametrize("times", [[], [None]])
def test_no_times_make_no_steps(step, times):
    assert ts.rolling(pd.Series(1.0, pd.DatetimeIndex(times, tz="Europe/Berlin")), step, step=step).sum().empty


def test_the_last_row_is_in_some_step():
    table = pl.DataFrame({"t": [date(2024, month, 1) for month in (1, 2, 3)], "x": [1, 2, 4]})
    assert ts.rolling(table, "1mo", on="t", step="1mo", closed="left").sum()["x"].to_list() == [1, 2, 4]


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("tenths", [lambda n: n / 10, lambda n: n * 0.1], ids=["divided", "multiplied"])
@pytest.mark.parametrize("first", [-17, 3, 6, 17_000_000_003])
@pytest.mark.parametrize("step", [ts.Span(0.1), "100ms"], ids=str)
def test_a_row_within_rounding_error_of_a_step_is_on_it(step, first, tenths, closed):
    numbers = np.arange(first, first + 22)
    windows = ts.rolling(numbers, step, on=tenths(numbers), step=step, closed=closed, time_unit="s")
    assert windows.grid()["on"].tolist() == ((numbers + (closed == "left")) / 10).tolist()
    assert windows.collect().tolist() == [(n,) for n in numbers]


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize(
    ("step", "near"),
    [(ts.Span(0.1), 0.3), (ts.Span(0.1), np.float32(7.7)), ("100ms", 1_700_000_000.3), ("1d", 1_728_000_000.0)],
    ids=str,
)
def test_a_row_however_near_to_a_step_is_in_one_window(step, near, closed):
    on = near + np.arange(-99, 100, dtype=type(near)) * np.spacing(near)
    found = ts.rolling(np.arange(len(on)), step, on=on, step=step, closed=closed, time_unit="s").collect()
    assert [row for window in found for row in window] == list(range(len(on)))


@pytest.mark.parametrize(
    ("stray", "keys", "step"), [("1970-01-01", 1, "1s"), ("2052-03-03", 1, "10s"), ("1970-01-01", 1000, "1h")]
)
def test_a_stray_time_is_named(stray, keys, step):
    times = np.array(["2025-03-03T09:00:00", stray, "2025-03-03T09:00:01"] * keys, "M8[s]")
    with pytest.raises(ts.InvalidValueError, match=f"drop {stray}T00:00:00 if it is a stray"):
        ts.rolling(np.ones(3 * keys), "1min", on=times, by=np.arange(3 * keys) // 3, step=step)


def test_only_the_results_in_one_gap_are_limited(monkeypatch):
    monkeypatch.setattr("twostack.batch.grid.MOST_STEPS_IN_A_GAP", 60)
    minutes = [datetime(2025, 1, 1, 0, minute) for minute in range(10)]
    assert len(ts.rolling(np.ones(10), 1, on=minutes, step="1s").last()) == 541
    apart = [*minutes[:2], *minutes[-2:]]
    assert len(ts.rolling(np.ones(4), 1, on=apart, by=[0, 0, 1, 1], step="1s").last()) == 122
    with pytest.raises(ts.InvalidValueError, match="where there is no row"):
        ts.rolling(np.ones(4), 1, on=apart, step="1s")


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
@pytest.mark.parametrize("seconds", [19_800, -12_600, -46_800, 1172])
def test_any_offset_has_midnights(table, seconds):
    zone = timezone(timedelta(seconds=seconds))
    times = [datetime(2024, 1, 30, 22, tzinfo=zone) + timedelta(hours=13 * k) for k in range(4)]
    days = ts.rolling(table({"x": [1, 2, 3, 4]}), "1d", on=times, step="1d", closed="left").agg(x=("x", "sum"))
    midnights, sums = pa.table(days).to_pydict().values()
    assert midnights == [datetime(2024, 1, 31, tzinfo=zone) + timedelta(days=k) for k in range(3)]
    assert sums == [1, 2, 7]
    assert seconds != 19_800 or midnights[0].hour == 0

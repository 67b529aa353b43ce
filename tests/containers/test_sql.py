"""Agreement with DuckDB, in which each window is a join: it shares no idea with ours."""

from datetime import datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import twostack as ts

AGGREGATES = {"n": ("x", "count"), "total": ("x", "sum"), "mid": ("x", "median"), "top": ("name", "max")}
AGGREGATES["oldest"] = ("row", "first")
SQL = "count(b.x) n, sum(b.x)::bigint total, median(b.x) mid, max(b.name) top, first(b.row order by b.t, b.row) oldest"
SAME_GROUP = "a.key is not distinct from b.key"
LENGTHS = {"36h": "36 hours", "7d": "168 hours", "1mo": "1 month", "6mo": "6 months", "1y": "1 year"}


def generated(zone):
    """Crowded around month ends and changes of the clocks, with ties."""
    random = np.random.default_rng(6)
    days = [(2023, 2, 28), (2023, 3, 26), (2023, 3, 30), (2023, 4, 26), (2023, 10, 29), (2023, 11, 29), (2024, 2, 29)]
    days += [(2023, 9, 29), (2024, 3, 26), (2024, 4, 29), (2024, 3, 31), (2024, 4, 30), (2025, 2, 28)]
    times = random.choice(np.array([datetime(*day) for day in days], "M8[us]"), 900)
    times += random.integers(-60, 60, size=900) * np.timedelta64(30, "m")
    table = pl.DataFrame({"t": times, "key": random.integers(3, size=900), "x": random.integers(100, size=900)})
    return table.with_columns(
        pl.col("t").dt.convert_time_zone(zone) if zone else "t",
        pl.col("key", "x").replace(0, None),
        name=pl.col("x").cast(pl.String),
    )


@pytest.fixture(scope="module", params=["Europe/Berlin", None, "birdstrikes"])
def table(request):
    if request.param != "birdstrikes":
        return generated(request.param).with_row_index("row")
    strikes = pl.read_csv(request.getfixturevalue("public_data") / "birdstrikes.csv", try_parse_dates=True)
    columns = {"t": "Flight Date", "key": "Airport Name", "x": "Speed IAS in knots", "name": "Wildlife Species"}
    return strikes.select(**columns).sample(fraction=1, shuffle=True, seed=1).with_row_index("row")


def check(found, table, condition, asked=None):
    connection = duckdb.connect(config={"threads": 1})
    if zone := getattr(table["t"].dtype, "time_zone", None):
        connection.execute(f"set timezone = '{zone}'")
    placed = table.with_columns(place=pl.struct("t", "row").rank().over("key").cast(int))
    connection.register("a", placed if asked is None else asked.with_row_index("row"))
    connection.register("b", placed)
    query = f"select {SQL} from a left join b on {SAME_GROUP} and {condition} group by a.row order by a.row"
    assert_frame_equal(found.select(*AGGREGATES), connection.sql(query).pl(), check_dtypes=False)


def roll(table, size, **options):
    return ts.rolling(table, size, on="t", by="key", **options).agg(**AGGREGATES)


@pytest.mark.parametrize("size", LENGTHS)
def test_durations_and_months(table, size):
    check(roll(table, size), table, f"b.t > a.t - interval '{LENGTHS[size]}' and b.place <= a.place")


@pytest.mark.parametrize(
    ("closed", "older", "newer"),
    [("left", ">=", "b.t < a.t"), ("both", ">=", "b.place <= a.place"), ("neither", ">", "b.t < a.t")],
)
@pytest.mark.parametrize("size", ["7d", "1mo"])
def test_closed(table, size, closed, older, newer):
    check(roll(table, size, closed=closed), table, f"b.t {older} a.t - interval '{LENGTHS[size]}' and {newer}")


def test_shift_and_center(table):
    check(
        roll(table, "36h", center=True), table, "b.t > a.t - interval '18 hours' and b.t <= a.t + interval '18 hours'"
    )
    end = "(a.t - interval '24 hours')"
    check(roll(table, "1mo", shift="-1d"), table, f"b.t > {end} - interval '1 month' and b.t <= {end}")


def test_months_follow_the_zone_of_the_data_not_of_at():
    table = generated("Europe/Berlin").with_row_index("row")
    elsewhere = table.with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo"))
    assert_frame_equal(roll(table, "1mo", at=elsewhere), roll(table, "1mo", at=table))


def test_months_compiled(compiled):
    table = generated("Europe/Berlin")
    found, expected = (ts.rolling(table, "1mo", on="t", by="key", jit=jit).agg(x=("x", "sum")) for jit in (True, False))
    assert_frame_equal(found, expected)


def test_rows_and_expanding(table):
    check(
        roll(table, 5, min_periods=1).with_columns(pl.col("n").fill_null(0)),
        table,
        "b.place between a.place - 4 and a.place",
    )
    check(ts.expanding(table, on="t", by="key").agg(**AGGREGATES), table, "b.place <= a.place")


@pytest.mark.parametrize("size", ["7d", "1mo"])
def test_at_and_step(table, size):
    condition = f"b.t > a.t - interval '{LENGTHS[size]}' and b.t <= a.t"
    asked = table.select(pl.col("t").reverse(), "key").head(500)
    check(roll(table, size, at=asked), table, condition, asked)
    for step in "720h", "30d", "3mo":
        found = roll(table, size, step=step)
        by_calendar = condition.replace("168 hours", "7 days")
        check(found, table, by_calendar if step == "30d" else condition, found.select("t", "key"))
    assert found["t"].dtype == table["t"].dtype
    assert (found["t"].dt.truncate("1q") == found["t"]).all()


def test_bounds(table):
    table = table.head(900).with_columns(t=pl.col("row"), key=pl.lit(0))
    start, end = np.sort(np.random.default_rng(7).integers(901, size=(2, 300)), axis=0)
    found = ts.rolling(table, ts.Bounds(start, end)).agg(**AGGREGATES)
    check(found, table, "b.row >= a.low and b.row < a.high", pl.DataFrame({"low": start, "high": end, "key": 0}))

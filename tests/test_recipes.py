"""Each recipe, as docs/recipes.md has it, against a recomputation without twostack, on harder data than the page's."""

import csv
import json
import math
import statistics
import subprocess
import sys
import time
from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import talib
from numpy.testing import assert_allclose, assert_array_equal
from pages import ROOT, run, shown_command
from statsmodels.regression.rolling import RollingOLS

PAGE = ROOT / "docs" / "recipes.md"
HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def recipes():
    return SimpleNamespace(**run(PAGE))


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture
def bars(recipes):
    """Shuffled, and with one symbol listed late."""
    return recipes.bars.query("symbol == 'A' or date > '2024-01-20'").sample(frac=1, random_state=0)


def by_symbol(features, bars):
    """Each symbol's rows in order of date, and their features."""
    results = features.batch(bars)
    return [(rows, results.loc[rows.index]) for _, rows in bars.sort_values("date").groupby("symbol")]


def assert_columns(found, **expected):
    assert list(found) == list(expected)
    for name, column in expected.items():
        assert np.isfinite(column).any(), name
        assert_allclose(found[name], column, rtol=1e-9, atol=1e-10, err_msg=name)


def test_returns_and_lags(recipes, bars):
    for rows, found in by_symbol(recipes.returns, bars):
        close, log = rows.close, np.log(rows.close / rows.close.shift())
        assert_columns(
            found,
            simple=close / close.shift() - 1,
            log=log,
            momentum=close.shift(21) / close.shift(252) - 1,
            volatility=log.rolling(21).std() * math.sqrt(252),
            lagged_mean=close.rolling(5).mean().shift(),
        )
    for rows, found in by_symbol(recipes.target, bars):
        assert_columns(found, next_week=rows.close.shift(-5) / rows.close - 1)


def test_indicators(recipes, bars):
    for rows, found in by_symbol(recipes.indicators, bars):
        macd, signal, _ = talib.MACD(rows.close, 12, 26, 9)
        upper, _, lower = talib.BBANDS(rows.close, 20, 2, 2)
        found = found.assign(macd=found.macd.where(found.signal.notna()))
        assert_columns(found, rsi=talib.RSI(rows.close, 14), macd=macd, signal=signal, lower=lower, upper=upper)


def test_beta_and_residuals(recipes, bars):
    for rows, found in by_symbol(recipes.exposure, bars):
        gained, factors = (rows.close / rows.close.shift() - 1)[1:], rows[["market"]].assign(one=1.0)[1:]
        fit = RollingOLS(gained, factors, 60).fit(params_only=True).params
        assert_columns(
            found[1:],
            alpha=fit.one,
            beta=fit.market,
            residual=gained - (fit * factors).sum(axis=1, skipna=False),
            surprise=gained - (fit.shift() * factors).sum(axis=1, skipna=False),
        )


@pytest.fixture
def signal(random):
    """A wave with spikes, gaps, and a flat stretch that has one small step in it."""
    values = np.sin(np.arange(400) / 20) + random.normal(0, 0.05, 400)
    values[[0, 50, 51, 200, 399]] += 5
    values[[49, 120, 121]] = np.nan
    values[300:320], values[310] = 0.5, 0.6
    return pd.Series(values)


@pytest.mark.parametrize("floor", [0.0, 0.2])
def test_hampel(recipes, signal, floor):
    values, expected = signal.tolist(), []
    for row, value in enumerate(values):
        near = [x for x in values[max(row - 3, 0) : row + 4] if not math.isnan(x)]
        median = statistics.median(near)
        deviation = statistics.median(abs(x - median) for x in near) / statistics.NormalDist().inv_cdf(0.75)
        expected.append(median if abs(value - median) > max(3 * deviation, floor) else value)
    assert_allclose(recipes.despike(signal, floor=floor), expected, rtol=1e-15)


@pytest.fixture
def payments(random):
    """Bursts over three months, with ties and with rows exactly a window apart."""
    minutes = np.sort(random.integers(0, 30, 300) * 3 * 1440 + random.integers(0, 8, 300) * 20)
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(minutes, "min"),
            "card": random.choice(list("abcde"), 300),
            "device": random.choice(list("xyz"), 300),
            "amount": random.lognormal(3, 1, 300),
        }
    )


def test_fraud_features_and_their_service(recipes, payments):
    def before(payment, key, hours):
        is_recent = payments.time.between(payment["time"] - hours * HOUR, payment["time"], "left")
        return payments[is_recent & (payments[key] == payment[key])]

    history, labelled = payments[:-60], payments[-60:]
    rows = labelled.to_dict("records")
    training = recipes.fraud.batch(payments, at=labelled)
    assert_columns(
        training,
        payments_1h=[len(before(row, "card", 1)) for row in rows],
        times_usual=[row["amount"] / before(row, "card", 30 * 24).amount.mean() for row in rows],
        cards_on_device=[before(row, "device", 24).card.nunique() for row in rows],
    )

    service, served = recipes.fraud.live(history), []
    for number, row in enumerate(rows):
        served.append(service.peek(row))
        assert service.update(row) == served[-1]
        if number == 30:
            saved, service = service.snapshot(), recipes.fraud.live()
            service.restore(saved)
    assert_array_equal(pd.DataFrame(served, dtype=float), training)


def requests_of(minutes):
    """A busy host that fails from minute 10 to 13, and one too quiet for its failures to count."""
    for second in range(minutes.start * 60, minutes.stop * 60):
        fails = 600 <= second < 780 and second % 5 == 0
        yield {"ts": 1_700_000_040.5 + second, "host": "shop", "status": 503 if fails else 200}
        if second % 30 == 0:
            yield {"ts": 1_700_000_040.5 + second, "host": "blog", "status": 500}


def alerts_of(requests):
    firing = set()
    for end in range(1_700_000_040 + 360, int(requests[-1]["ts"]), 60):
        for host in ["blog", "shop"]:
            failed = [r["status"] >= 500 for r in requests if r["host"] == host and end - 300 < r["ts"] <= end]
            rate = sum(failed) / len(failed)
            if (rate > 0.05 and len(failed) >= 20) != (host in firing):
                firing ^= {host}
                yield end, host, len(failed), rate, "firing" if host in firing else "resolved"


def test_the_alert_survives_a_kill(tmp_path):
    arguments, shown = shown_command(PAGE)
    output = tmp_path / "alerts.csv"

    def watch(minutes, until):
        with (tmp_path / "access.log").open("a") as log:
            log.writelines(json.dumps(request) + "\n" for request in requests_of(minutes))
        with subprocess.Popen([sys.executable, "-m", "twostack", *arguments], cwd=tmp_path) as process:
            try:
                while not (output.exists() and until in output.read_text()):
                    assert process.poll() is None
                    time.sleep(0.02)
            finally:
                process.kill()

    watch(range(14), until="firing\n")
    watch(range(14, 20), until="resolved\n")
    assert output.read_text() == shown
    _, *rows = csv.reader(shown.splitlines())
    found = [(float(end), host, int(count), float(rate), alert) for end, host, count, rate, alert in rows]
    assert found == list(alerts_of(list(requests_of(range(20)))))


@pytest.fixture
def db(random):
    """Readings on the hour itself, and an hour with none."""
    levels = pd.Series(40 + random.exponential(8, 300), pd.date_range("2025-06-02 09:00", periods=300, freq="min"))
    return levels[levels.index.hour != 11]


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_leq_and_l90(recipes, db, zone):
    db = db.tz_localize(zone)
    hours = db.resample("1h", label="right")
    found = recipes.hourly_levels(db)
    assert_columns(
        found,
        Leq=hours.apply(lambda levels: 10 * np.log10((10 ** (levels / 10)).mean())),
        L10=hours.quantile(0.9),
        L90=hours.quantile(0.1),
    )
    assert found.index.equals(hours.size().index)
    assert (db > found.L90[db.index.floor("h") + HOUR].to_numpy()).mean() == pytest.approx(0.9, abs=0.01)


@pytest.fixture(params=[None, "Europe/Berlin", "Asia/Kolkata"])
def hourly(request, random):
    """Hours that are NaN, hours with no row, and in Berlin a day of 25."""
    hours = pd.date_range("2024-10-10 01:00", "2024-11-10", freq="h", tz=request.param)
    values = pd.Series(random.uniform(20, 180, len(hours)), hours)
    return values.mask(random.random(len(hours)) < 0.1).drop(random.choice(hours[1:-1], 80))


def test_the_daily_maximum_of_8_hour_means(recipes, hourly):
    values, days = hourly.dropna().to_dict(), {}
    for end in pd.date_range(hourly.index[0], hourly.index[-1], freq="h"):
        hours = [end - back * HOUR for back in range(8)]
        present = [values[hour] for hour in hours if hour in values]
        means = days.setdefault(hours[1].date(), [])
        if len(present) >= 6:
            means.append(statistics.fmean(present))

    found = recipes.daily_max_8h(hourly)
    assert list(found.index.date) == list(days)
    assert_allclose(found, [max(means) if len(means) >= 18 else np.nan for means in days.values()], rtol=1e-14)
    assert 0 < found.count() < len(found)


@pytest.fixture
def daily(random):
    dates = pd.date_range("1899-06-01", "1905-03-01")  # 1900 has no 29 February, and 1904 has
    return pd.Series(random.normal(size=len(dates)), dates).mask(random.random(len(dates)) < 0.05)


def test_climatology(recipes, daily):
    by_date = {}
    for day, value in daily.dropna().items():
        by_date.setdefault((day.month, day.day), []).append(value)
    calendar = [date(2000, 1, 1) + timedelta(days) for days in range(366)]
    around = [[calendar[(number + offset) % 366] for offset in range(-5, 6)] for number in range(366)]
    pools = [[value for day in days for value in by_date.get((day.month, day.day), [])] for days in around]
    assert_columns(
        recipes.climatology(daily),
        mean=[statistics.fmean(pool) for pool in pools],
        p90=[np.quantile(pool, 0.9) for pool in pools],
    )

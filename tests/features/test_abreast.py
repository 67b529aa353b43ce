"""Bars of many keys, which a live set takes a key in each lane."""

import numpy as np
import pytest
from features.graphs import NEWEST_WINS
from features.test_serving import as_table, assert_same, part, row_of

import twostack as ts
from twostack.features.serving import bars, bundles, store

x, n = ts.col("x"), ts.col("n")
FEATURES = {
    "order": x.rolling(5).agg(NEWEST_WINS),
    "nested": "std(mean(x, 3) / lag(x, 2), 4, min_periods=2)",
    "left": 'sum(n, 4, closed="left") // 2',
    "shifted": "max(x > 0, 3, shift=-2)",
    "strict": 'corr(x, n, 7, skipna=False, closed="both")',
    "one": "first(x, 1) + since_max(x, 200, min_periods=1)",
    "rank": "rank(x, 6, pct=True, min_periods=1) + rank(n, 4, shift=-1)",
    "quantile": 'p80(x, 6, min_periods=1) + quantile(n, 5, q=0.3, interpolation="higher")',
    "bucket": "approx_quantile(n, 9, q=0.5, min_periods=3) + median(x, 3, skipna=False)",
    "by_lane": 'ewm_mean(x, span=3) + mean(x, "4s") + mad(x, 5) + nunique(n, 3) + median(x, 150, min_periods=1)',
}


@pytest.fixture
def turns(monkeypatch):
    """How many have been taken in lanes."""
    counted, run = [], bundles.Bundles.run
    monkeypatch.setattr(store, "SPARE_ROWS", 64)
    monkeypatch.setattr(bundles, "WORDS_PER_THREAD", 1)
    monkeypatch.setattr(bundles.Bundles, "run", lambda *given: counted.append(len(given[3])) or run(*given))
    return counted


def make_bars(seed, days=70, keys=21):
    """Keys that are listed late, pause, and come in any order; with gaps, ties, infinities and the highest integer."""
    random = np.random.default_rng(seed)
    listed = np.arange(days)[:, None] >= random.choice([0, 0, 0, 0, 3, 11], keys)
    day, key = np.nonzero(listed & (random.random((days, keys)) > 0.03 * (seed % 2)))
    key = key[np.lexsort((random.random(len(day)) * (day % 5 == 4), day))]
    values = random.normal(size=len(day)).round(1)
    values[random.random(len(day)) < 0.06] = np.nan
    values[random.random(len(day)) < 0.01] = np.inf
    return {"time": day, "key": key, "x": values, "n": random.integers(-3, 4, len(day))}


def features_of(features):
    return ts.Features(features, on="time", by="key", time_unit="s")


@pytest.mark.parametrize("seed", range(6))
def test_days_give_the_bits_of_batch_among_single_rows_and_restores(seed, turns):
    rows, random = make_bars(seed), np.random.default_rng(seed)
    features = features_of(FEATURES if seed < 4 else {k: v for k, v in FEATURES.items() if k != "by_lane"})
    expected, day = features.batch(rows), seed * 5
    done = rows["time"].searchsorted(day)
    live = features.live(part(rows, slice(done)), threads=3)
    while done < len(rows["time"]):
        day += random.choice([1, 1, 1, 2, 9])
        chosen = slice(done, done := rows["time"].searchsorted(day))
        if random.random() < 0.15:
            for place in range(chosen.start, min(chosen.stop, chosen.start + 30)):
                assert_same(as_table(live.update(row_of(rows, place))), part(expected, [place]), place)
            chosen = slice(place + 1, done)
        assert_same(live.extend(part(rows, chosen)), part(expected, chosen), chosen)
        if random.random() < 0.1:
            live.restore(live.snapshot())
    assert sum(turns) > 50


def test_a_late_row_changes_the_days_after_it(turns):
    rows, features = make_bars(4, 30), features_of(FEATURES)
    held_back = np.flatnonzero((rows["time"] == 17) & (rows["key"] % 3 == 0))
    live, sent = features.live(lateness="5s"), np.empty(0, int)
    for day in range(30):
        today = np.setdiff1d(np.flatnonzero(rows["time"] == day), held_back)
        found, sent = live.extend(part(rows, today)), np.append(sent, today)
        if day > 18:
            assert_same(found, part(features.batch(part(rows, sent)), slice(-len(today), None)), day)
        if day == 20:
            live.extend(part(rows, held_back))
            sent = np.append(sent, held_back)
    assert len(turns) >= 30


def test_the_highest_integer_is_ranked_and_an_overflow_is_refused(turns):
    panel = {"n": np.random.default_rng(0).choice([2**63 - 1, 0, -1], (12, 9))}
    features = ts.Features({"rank": "rank(n, 4, min_periods=1)", "low": "sum(minimum(n, 2**61), 3)"})
    live = features.live()
    assert_same(live.extend(panel | {"n": panel["n"] % 7}), features.batch({"n": panel["n"] % 7}), "small")
    ranks = ts.Features({"rank": "rank(n, 4, min_periods=1)"})
    assert_same(ranks.live().extend(panel), ranks.batch(panel), "large")
    sums = ts.Features({"sum": "sum(n, 2)"}).live({"n": np.full((3, 9), 2**61)}, threads=2)
    with pytest.raises(ts.IntegerOverflowError, match="feature 'sum'"):
        sums.extend({"n": np.full((1, 9), 2**63 - 1)})
    assert sums.extend({"n": np.zeros((1, 9), int)})["sum"].tolist() == [[2**61] * 9]
    assert len(turns) >= 4


@pytest.mark.parametrize("dates", [None, np.arange(40) * 2, np.arange(40).astype("M8[D]")], ids=["none", "int", "days"])
def test_a_panel_of_floats_needs_no_second_look(dates, turns, monkeypatch):
    """Its labels change places for a while, and one day comes twice."""
    written, write = [], bars.Bars.write
    monkeypatch.setattr(bars.Bars, "write", lambda *given: written.append(write(*given)))
    values, labels = np.random.default_rng(0).normal(size=(40, 9)).round(1), np.array(list("abcdefghi"))
    values[values > 1.5] = np.nan
    panel = {"x": values} if dates is None else {"x": values, "date": dates[np.arange(40) - (np.arange(40) == 30)]}
    formulas = {"order": FEATURES["order"], "top": "argmax(x, 3)", "rises": "x > lag(x, 1)"}
    features = ts.Features(formulas, on=None if dates is None else "date", by="symbol")
    expected, live = features.batch(panel), features.live(threads=2)
    for day in range(40):
        order = np.roll(np.arange(9), 10 <= day < 15)
        today = part(panel, [day]) | {"x": values[[day]][:, order], "symbol": labels[order]}
        assert_same(live.extend(today), {name: x[[day]][:, order] for name, x in expected.items()}, day)
        if dates is not None and day == 20:
            with pytest.raises(ts.LateEventError):
                live.extend(today | {"date": dates[:1]})
    assert len(written) > 25

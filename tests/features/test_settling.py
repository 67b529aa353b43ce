"""Windows of a live set that give up their older rows: for states, or for fewer rows."""

import weakref

import numpy as np
import pytest
from features.graphs import NEWEST_WINS
from features.test_serving import as_table, assert_same, part, row_of

import twostack as ts
from twostack.features.serving import extending, store, thinning

x = ts.col("x")
COARSE = '"40s", resolution="7s"'
FEATURES = {
    "order": x.rolling("40s", resolution="7s").agg(NEWEST_WINS),
    "python": x.rolling("40s", resolution="7s", jit=False).agg(NEWEST_WINS),
    "left": 'std(x, "1min", resolution="10s", closed="left")',
    "shifted": 'sum(n, "30s", resolution="5s", shift="-8s")',
    "nested": f'mean(max(x, {COARSE}), "10s") + sum(lag(n, 1), "all", shift=-1)',
    "faded": 'ewm_sum(x, halflife="5s") + ewm_sum(n, halflife="1min", min_periods=3)',
    "quantiles": f"approx_quantile(x, {COARSE}, q=0.5, accuracy=0.2) + approx_quantile(x, {COARSE}, q=1, accuracy=0.2)",
    "inner": f"lag(approx_quantile(n, {COARSE}, q=0.3, min_periods=9), 2) + approx_quantile(n, {COARSE}, q=0.8)",
    "strict": f"approx_quantile(x, {COARSE}, q=0.1, skipna=False)",
    "slow": ts.col("n").rolling("40s", resolution="7s", jit=False, min_periods=12).approx_quantile(0.6, 0.1),
    "tags": 'approx_nunique(tag, "1min", precision=4, min_periods=20) + approx_nunique(n, "all", precision=5)',
    "numbers": f'approx_nunique(x, {COARSE}, precision=4, skipna=False) + approx_nunique(filter(tag, n > 0), "9s")',
    "modes": 'mode(n, "20s") + mad(n, "20s") + mad(x, "20s") + mode(x, 5)',
}


@pytest.fixture(autouse=True)
def _sweep_often(monkeypatch):
    monkeypatch.setattr(store, "SPARE_ROWS", 8)
    monkeypatch.setattr(extending, "BLOCK_ROWS", 32)
    monkeypatch.setattr(thinning, "FEW_ROWS", 2)


def random_rows(seed, count=500):
    random = np.random.default_rng(seed)
    tenths = random.choice([0, 1, 2, 5, 600], count, p=[0.2, 0.3, 0.3, 0.195, 0.005]).cumsum()
    values = random.lognormal(size=count).round(1)
    values[random.random(count) < 0.005] = np.nan
    return {
        "time": 1.7e9 + tenths / 10 if seed % 2 else np.datetime64("1969-12-31T23:59", "ms") + tenths * 100,
        "key": random.integers(2, size=count) + np.arange(count) * 2 // count,
        "x": values,
        "n": random.integers(-3, 30, count),
        "tag": random.integers(90, size=count).astype(str),
    }


def features_of(features, rows):
    return ts.Features(features, on="time", by="key", time_unit="s" if rows["time"].dtype == float else None)


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_calls_gives_the_bits_of_batch(seed):
    rows, random = random_rows(seed), np.random.default_rng(seed)
    features, done = features_of(FEATURES, rows), seed // 2 * 200
    expected, served = features.batch(rows), features.live(part(rows, slice(done)), lateness="3s")
    while done < len(rows["time"]):
        chosen = slice(done, done + random.choice([1, 7, 60]))
        if random.random() < 0.2:
            served.restore(served.snapshot())
        if done and random.random() < 0.3:
            asked = features.batch(part(rows, slice(done)), at=part(rows, chosen))
            assert_same(served.peek_all(part(rows, chosen)), asked, ("peek_all", done))
            assert_same(as_table(served.peek(row_of(rows, done))), part(asked, [0]), ("peek", done))
        assert_same(served.extend(part(rows, chosen)), part(expected, chosen), chosen)
        done = chosen.stop


def test_a_late_row_gets_what_batch_gives_over_the_rows_so_far():
    rows, random = random_rows(4, 240), np.random.default_rng(0)
    rows = part(rows, np.argsort(rows["time"] + (9000 * random.random(240) ** 3).astype("m8[ms]")))
    features = features_of(FEATURES, rows)
    found = features.live(lateness="9s").extend(rows)
    for place in range(5, 240, 9):
        assert_same(part(found, [place]), part(features.batch(part(rows, slice(place + 1))), [place]), place)


@pytest.mark.parametrize(
    "formula",
    ['approx_quantile(x, "1h", q=0.9, resolution="20min", accuracy=0.1)', 'approx_nunique(x, "1h", precision=6)'],
)
def test_a_sketch_holds_few_rows_which_serve_no_other_feature(formula, monkeypatch):
    monkeypatch.setattr(extending, "BLOCK_ROWS", 5000)
    rows = {"t": np.arange(40_000) * 100, "x": np.random.default_rng(0).lognormal(size=40_000)}
    features = ts.Features({"a": formula}, on="t", time_unit="ms")
    data = features.live(part(rows, slice(39_000)), lateness=0).snapshot()
    assert len(data) < 20_000
    (served := features.live(lateness=0)).restore(data)
    assert_same(served.extend(part(rows, slice(39_000, None))), part(features.batch(rows), slice(39_000, None)), 0)
    with pytest.raises(ts.InvalidValueError, match="feature 'exact' needs older rows"):
        ts.Features({"exact": 'nunique(x, "1h")'}, on="t", time_unit="ms").live(lateness=0).restore(data)


def test_a_state_that_only_python_can_hold_leaves_with_its_interval():
    rows = {"time": np.arange(200), "key": np.zeros(200, int), "n": np.ones(200, int)}
    rows["n"][[50, 51, 52]] = 2**62
    features = ts.Features(
        {"mean": 'mean(n, "30s", resolution="10s")', "all": 'mean(n, "all")'}, on="time", time_unit="s"
    )
    assert_same(features.live().extend(rows), features.batch(rows), "all")


def test_states_are_not_taken_for_those_of_another_function():
    def scaled(factor):
        return ts.Features({"a": x.expanding().agg(ts.Sum().premap(lambda value: value * factor))})

    data = scaled(1.0).live({"x": np.ones(100)}).snapshot()
    (same := scaled(1.0).live()).restore(data)
    assert same.update({"x": 1.0}) == {"a": 101.0}
    with pytest.raises(ts.InvalidValueError, match="feature 'a' has another function"):
        scaled(100.0).live().restore(data)


@pytest.mark.parametrize("longest", ["1h", "150s"])
@pytest.mark.parametrize("window", [f"sum(x, {COARSE})", f"approx_quantile(x, {COARSE}, q=0.5)"])
def test_rows_that_were_given_up_serve_an_earlier_time_only_if_another_window_kept_them(window, longest):
    rows = {"t": np.arange(400), "x": np.random.default_rng(0).integers(1, 6, 400) * 1.0}

    def live_set(features, history=None):
        return ts.Features(features, on="t", time_unit="s").live(history, lateness=0)

    data = live_set({"a": window, "b": f'count(x, "{longest}")'}, part(rows, slice(390))).snapshot()
    (served := live_set(features := {"c": f'mean({window}, "90s")'})).restore(data)
    assert_same(served.extend(part(rows, slice(390, None))), part(live_set(features).extend(rows), slice(390, None)), 0)
    if longest != "1h":
        with pytest.raises(ts.InvalidValueError, match="feature 'c' needs older rows"):
            live_set({"c": f'mean({window}, "140s")'}).restore(data)


def test_a_swept_store_is_freed_at_once():
    for _ in range(2):  # the first may compile, and Numba then holds its callers' frames until a collection
        served = ts.Features({"a": "max(tag, 3)"}).live()
        served.update({"tag": "a"})
        first = weakref.ref(served._service.store)
        served.extend({"tag": ["b"] * 30})
    assert first() is None

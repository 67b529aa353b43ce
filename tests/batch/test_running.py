"""Float sums that subtract exactly have the bits of the two stacks."""

import numpy as np
import pytest

import twostack as ts
from twostack.batch import chunks, lanes, running

pytestmark = pytest.mark.usefixtures("compiled")

ROWS = 40_003
RNG = np.random.default_rng(0)
NOISE, PLACES = RNG.normal(size=ROWS), np.arange(ROWS)
SERIES = {
    "noise": NOISE,
    "prices": (100 + NOISE.cumsum() / 10).round(2),
    "float32": NOISE.astype(np.float32),
    "zeros": np.where(NOISE > 2, NOISE, np.copysign(0.0, NOISE)),
    "huge": NOISE * 1e307,
    "tiny": NOISE * 1e-310,
    "gaps": np.where(NOISE > 2.5, np.nan, NOISE),
    "growing": np.exp(PLACES / 300) * NOISE,
    **{f"a few of {odd}": np.where(PLACES % 9001 == 0, odd, NOISE) for odd in (np.nan, np.inf, 1e30, 1e-30, 5e-324)},
}
WINDOWS = [
    {"size": 1},
    {"size": 7, "by": PLACES // 101, "shift": -1},
    {"size": 20, "by": PLACES % 3, "min_periods": 2, "masked": True},
    {"size": 50, "by": (PLACES**0.5).astype(int), "min_periods": 0},
    {"size": 251, "center": True, "masked": True},
    {"size": 6000},
]


def bits(x, name, window, **options):
    options |= window
    results = ts.rolling(x, options.pop("size"), **options).agg(name)
    return np.ma.getdata(results).tobytes(), np.ma.getmaskarray(results).tobytes()


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize("window", WINDOWS, ids=lambda window: window["size"])
def test_running_has_the_bits_of_two_stacks(name, window, monkeypatch):
    monkeypatch.setattr(chunks, "LANE_WORK_PER_THREAD", 1)
    for kind, x in SERIES.items():
        monkeypatch.setattr(running, "FEWEST_ROWS", ROWS + 1)
        expected = bits(x, name, window)
        monkeypatch.setattr(running, "FEWEST_ROWS", 100)
        assert bits(x, name, window, threads=1) == bits(x, name, window, threads=2) == expected, kind


@pytest.mark.parametrize("size", [15, 255, 4095])
def test_the_bits_hold_at_the_ends_of_the_range_and_beyond(size):
    """Most values are as large as may be, so that errors are. The sample, of every 1,251st row from the last, is 1."""
    spread = 55 - 2 * max(size, 2 * lanes.LANES).bit_length()
    high = 1 + max((spread - 21) // 2, 1)
    for beyond in 0, 1, 8, 16:
        x = RNG.uniform(0.9, 1, ROWS) * 2.0 ** np.where(RNG.random(ROWS) < 0.9, high, high - spread + 1 - beyond)
        x[(PLACES // (size // 2 + 1)) % 2 == 1] *= -1
        x[::-1251] = 1.0
        assert bits(x, "sum", {"size": size}) == bits(x, "sum", {"size": size}, skipna=False)


def test_an_odd_value_leaves_only_a_stretch_to_the_two_stacks(monkeypatch):
    left, walk = [], lanes.Walker._walk
    monkeypatch.setattr(lanes.Walker, "_walk", lambda *given: left.append(given[3][-1] - given[4]) or walk(*given))
    ts.rolling(NOISE, 20).mean()
    assert not left
    ts.rolling(np.append(np.nan, NOISE), 20).mean()
    assert 0 < sum(left) <= running.FEWEST_LEFT

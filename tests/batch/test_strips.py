"""A long series of `ewm` is cut into strips, and has the bits of one fold."""

import numpy as np
import pytest

import twostack as ts
from twostack.batch import chunks, strips

pytestmark = pytest.mark.usefixtures("compiled")

ROWS = 70_001
NOISE = np.random.default_rng(0).normal(size=ROWS)
PLACES = np.arange(ROWS)
SERIES = {
    "noise": NOISE,
    "gaps": np.where(NOISE > 1.5, np.nan, NOISE),
    "one gap": np.where(PLACES == 40_000, np.nan, NOISE),
    "long gaps": np.where(PLACES % 9000 > 500, np.nan, NOISE),
    "an infinity": np.where(PLACES == 20_000, np.inf, NOISE),
    "outliers that outlast a run-up": np.where(PLACES % 700 == 0, 1e150, NOISE),
    "steps": NOISE[PLACES // 5000],
    "zeros": np.where(NOISE > 3, 1.0, np.copysign(0.0, NOISE)),
}


@pytest.mark.parametrize(
    ("name", "decay"),
    [
        ("mean", {"span": 9}),
        ("mean", {"span": 9, "min_periods": 900}),
        ("std", {"span": 9, "adjust": False}),
        ("mean", {"halflife": "5s", "on": (abs(NOISE) * 1000).cumsum().astype("M8[ms]")}),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_strips_have_the_bits_of_one_fold(name, decay, threads, monkeypatch, no_python):
    taken, in_strips = [], strips.in_strips
    monkeypatch.setattr(chunks, "LANE_WORK_PER_THREAD", 1)
    for kind, x in SERIES.items():
        monkeypatch.setattr(strips, "in_strips", lambda *given: taken.append(in_strips(*given)) or taken[-1])
        found = getattr(ts.ewm(x, **decay, threads=threads, masked=True), name)()
        monkeypatch.setattr(strips, "in_strips", lambda *_: False)
        expected = getattr(ts.ewm(x, **decay, masked=True), name)()
        assert (found.data.tobytes(), found.mask.tobytes()) == (expected.data.tobytes(), expected.mask.tobytes()), kind
    assert taken == [True] * len(SERIES)

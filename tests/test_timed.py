"""An aggregate that asks for its rows' times gets them by every route."""

import numpy as np
import pytest

import twostack as ts

# Changed by any value or time that is lost or out of order.
STAMPS = ts.Aggregate(
    empty=lambda: (0, 1),
    unit=lambda row: ((int(row[0]) + row[1] // 10**9) % 1009, 31),
    combine=lambda a, b: ((a[0] * b[1] + b[0]) % 1009, a[1] * b[1] % 1009),
    finalize=lambda s: s[0],
    timed=True,
)
RNG = np.random.default_rng(0)
X, SECONDS, KEYS = RNG.integers(0, 99, 400) * 1.0, RNG.integers(0, 4, 400).cumsum(), RNG.integers(0, 3, 400)
TIMES = SECONDS.astype("M8[s]")


def expected(size):
    found = []
    for members in ts.testing.window_rows(len(X), size, on=TIMES, by=KEYS):
        found.append(0)
        for row in members:
            found[-1] = (found[-1] * 31 + int(X[row]) + SECONDS[row]) % 1009
    return found


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("size", [7, "20s"])
def test_in_batch(size, jit):
    options = {"on": TIMES, "by": KEYS, "min_periods": 1, "jit": jit}
    assert ts.rolling(X, size, **options).agg(STAMPS).tolist() == expected(size)
    assert ts.rolling(np.stack([X] * 5, axis=1), size, **options).agg(STAMPS).T.tolist() == [expected(size)] * 5


@pytest.mark.parametrize("jit", [False, True])
def test_live_and_beside_a_part_that_numbers_the_rows(jit):
    both = ts.join(at="argmax", stamps=STAMPS.premap(abs), n="count")
    first, second = (ts.KeyedWindow(both, "20s", jit=jit) for _ in range(2))
    found = [first.update(*event) for event in zip(KEYS[:200], X[:200], TIMES[:200], strict=True)]
    assert first.explain().endswith(": compiled") == jit
    second.restore(first.snapshot())
    rest = second.extend(KEYS[200:], X[200:], TIMES[200:])
    assert [each.stamps for each in found] + rest.stamps.tolist() == expected("20s")
    assert [each.at for each in found] + rest.at.tolist() == ts.rolling(X, "20s", on=TIMES, by=KEYS).argmax().tolist()


def test_no_times_is_an_error():
    with pytest.raises(ts.InvalidValueError, match="on="):
        ts.rolling(X, 3).agg(STAMPS)
    with pytest.raises(ts.InvalidValueError, match="duration"):
        ts.Window(STAMPS, 3)

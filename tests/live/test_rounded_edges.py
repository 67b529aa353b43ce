"""An edge within rounding error of a row is on it: floats give the bits of the same times counted in whole steps."""

import copy

import numpy as np
import pytest

import twostack as ts
from twostack.testing import recompute

T = 1_700_000_000
STEPS = np.random.default_rng(0).choice([0, 1, 1, 1, 2], 120).cumsum()
VALUES = np.random.default_rng(1).integers(1000, size=len(STEPS)).astype(float)
TENTHS = {
    "divided": STEPS / 10,
    "multiplied": STEPS * 0.1,
    "either way": np.sort(np.where(np.arange(len(STEPS)) % 2, STEPS / 10, STEPS * 0.1)),
    "across zero": np.linspace(-5, 15, 201)[STEPS],
    "since the epoch": T + STEPS / 10,
    "from any origin": T + 0.1234565 + STEPS / 10,
    "float32": (STEPS / 10).astype(np.float32),
}
SIZES = pytest.mark.parametrize("size, unit", [("300ms", "s"), (ts.Span(0.3), None)])
CLOSED = pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])


def listed(results):
    return [None if result != result else result for result in results]


@CLOSED
@SIZES
@pytest.mark.parametrize("axis", TENTHS)
def test_live(jit, axis, size, unit, closed):
    times, expected = TENTHS[axis], recompute("sum", VALUES, ts.Span(3), on=STEPS, closed=closed)
    window, block, restored = (ts.Window("sum", size, time_unit=unit, closed=closed, jit=jit) for _ in range(3))
    assert list(map(window.update, VALUES, times)) == expected
    block.extend(VALUES[:60], times[:60])
    restored.restore(block.snapshot())
    for each in copy.copy(block), restored, block:
        assert listed(each.extend(VALUES[60:], times[60:])) == expected[60:]
    assert recompute("sum", VALUES, size, on=times, time_unit=unit, closed=closed) == expected


@SIZES
def test_an_event_exactly_as_late_as_allowed_is_taken(jit, size, unit):
    window, block = (ts.Window("sum", size, time_unit=unit, jit=jit) for _ in range(2))
    times = T + np.array([k - lag for k in range(30) for lag in (0, 3)]) / 10
    assert list(map(window.update, np.ones(60), times)) == block.extend(np.ones(60), times).tolist()


@pytest.mark.parametrize("size, unit", [("1s", "s"), (ts.Span(1), None)])
def test_whole_numbers_among_floats(jit, size, unit):
    window = ts.Window("sum", size, time_unit=unit, jit=jit)
    assert [window.update(1.0, t) for t in (2, 2.5, 3, 3.5, 4)] == [1, 2, 2, 2, 2]


@pytest.mark.parametrize("size, unit", [("300ms", "s"), (ts.Span(0.3), None)])
def test_a_microsecond_is_no_rounding_error(jit, size, unit):
    window = ts.Window("sum", size, time_unit=unit, jit=jit)
    times = [float(f"{T + k}.{k * 997 + later:06}") for k in range(300) for later in (0, 299_999)]
    assert [window.update(1.0, t) for t in times] == [1, 2] * 300


def test_integers_and_datetimes_are_exact(jit):
    for spell, unit in (int, "ns"), (lambda t: np.datetime64(t, "ns"), "s"):
        window = ts.Window("sum", "1s", time_unit=unit, jit=jit)
        assert [window.update(1.0, spell(T * 10**9 + t)) for t in (0, 10**9 - 1, 10**9)] == [1, 2, 2]


@CLOSED
@SIZES
@pytest.mark.parametrize("axis", TENTHS)
def test_batch(axis, size, unit, closed):
    times = TENTHS[axis]
    for whole, rounded in [
        ({}, {}),
        ({"center": True}, {"center": True}),
        ({"shift": -2}, {"shift": "-200ms" if unit else -0.2}),
        ({"shift": 7}, {"shift": "700ms" if unit else 0.7}),
        ({"at": STEPS}, {"at": np.nextafter(times.astype(float), 0)}),
    ]:
        expected = ts.rolling(VALUES, ts.Span(3), on=STEPS, closed=closed, **whole).sum()
        results = ts.rolling(VALUES, size, on=times, time_unit=unit, closed=closed, **rounded).sum()
        np.testing.assert_array_equal(results, expected)


@CLOSED
@SIZES
@pytest.mark.parametrize("axis", [name for name in TENTHS if name not in ("from any origin", "across zero")])
def test_steps(axis, size, unit, closed):
    step = "100ms" if unit else ts.Span(0.1)
    results = ts.rolling(VALUES, size, on=TENTHS[axis], time_unit=unit, closed=closed, step=step).sum()
    expected = ts.rolling(VALUES, ts.Span(3), on=STEPS, closed=closed, step=ts.Span(1)).sum()
    np.testing.assert_array_equal(results, expected)


@CLOSED
def test_rows_at_given_times(closed):
    results = ts.rolling(VALUES, 2, on=STEPS * 0.1, at=STEPS / 10, closed=closed).sum()
    np.testing.assert_array_equal(results, ts.rolling(VALUES, 2, on=STEPS, at=STEPS, closed=closed).sum())


@SIZES
def test_long_blocks_have_the_bits_of_batch(size, unit):
    values, times = np.random.default_rng(2).normal(size=110_000), T + np.arange(110_000) / 10
    window, rolling = ts.Window("std", size, time_unit=unit), ts.rolling(values, size, on=times, time_unit=unit)
    parts = [window.extend(values[a:b], times[a:b]) for a, b in [(0, 55_000), (55_000, 55_100), (55_100, None)]]
    assert np.concatenate(parts).tobytes() == rolling.std().tobytes()
    assert (rolling.count()[2:] == 3).all()

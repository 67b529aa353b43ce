"""The promised error bounds, and results that fit although a naive intermediate would not."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from references import reference

import twostack as ts

EPS = 2.0**-52


def hard_series(size):
    """Data that defeats each half of the moments' state, and data that defeats plain sums."""
    noise = np.random.default_rng(size).normal(size=3 * size)
    on_the_line = np.arange(3 * size) % size == 0
    return {
        "offset": 1e9 + 1e-3 * noise,
        "spike on the grid line": np.where(on_the_line, 1e8, 0.1 + 1e-3 * noise),
        "spike before the grid line": np.where(np.roll(on_the_line, -1), 1e8, 0.1 + 1e-3 * noise),
        "steps of one ulp": 1e15 + 0.125 * (noise > 0),
        "cancelling": np.resize([1e16, 1.0, -1e16], 3 * size) + noise,
    }


def sampled(name, columns, size, **parameters):
    """(result, window) for some full windows, on both sides of a grid line and between two."""
    aggregate = ts.aggregates.resolve(name, **parameters)
    found = ts.rolling(columns[0], size, jit=False).agg(aggregate, *columns[1:])
    rows = columns[0].tolist() if len(columns) == 1 else list(zip(*(each.tolist() for each in columns), strict=True))
    for last in (2 * size - 1, 2 * size, 2 * size + 1, 2 * size + size // 2, 3 * size - 2):
        yield found[last], {row: rows[row] for row in range(last - size + 1, last + 1)}


def every_case(test):
    return pytest.mark.parametrize("case", hard_series(3))(pytest.mark.parametrize("size", [7, 1000])(test))


@every_case
@pytest.mark.parametrize("name", ["sum", "mean"])
def test_sums_are_compensated(name, case, size):
    for found, window in sampled(name, [hard_series(size)[case]], size):
        values, divisor = list(map(Fraction, window.values())), size if name == "mean" else 1
        true, magnitudes = sum(values) / divisor, sum(map(abs, values)) / divisor
        assert abs(Fraction(found) - true) <= 2 * math.ulp(true) + (size * EPS) ** 2 * magnitudes


@every_case
@pytest.mark.parametrize("name", ["var", "std", "sem", "zscore", "skew", "kurt", "cov", "corr", "slope"])
def test_moments_lose_nothing_to_an_offset_or_a_spike(name, case, size):
    x = hard_series(size)[case]
    columns = [x, np.roll(x, size)][: ts.aggregates.BUILTINS[name].arity]
    for found, window in sampled(name, columns, size):
        expected = reference(name, window)
        expected.error = 32 * size * EPS
        assert expected == found


@pytest.mark.parametrize("level", [0.1, -1e-300, 1.7e308, 2**62 + 1])
def test_a_constant_window_has_exactly_no_spread(level):
    window = ts.rolling([level] * 12, 5)
    for aggregate in ts.Var(), ts.Std(), ts.Sem():
        assert window.agg(aggregate)[4:].tolist() == [0.0] * 8
    for aggregate in ts.Skew(), ts.Kurt(), ts.ZScore():
        assert np.isnan(window.agg(aggregate)).all()
    assert window.agg(ts.Cov(), list(range(12)))[4:].tolist() == [0.0] * 8
    assert np.isnan(window.agg(ts.Corr(), list(range(12)))).all()


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e140])
def test_a_correlation_stays_within_one(scale):
    x = np.random.default_rng(0).normal(size=300) * scale
    assert (ts.rolling(x, 4).agg(ts.Corr(), x)[3:] == 1).all()
    opposed = ts.rolling(x, 4).agg(ts.Corr(), -0.3 * x)[3:]
    assert ((opposed >= -1) & (opposed < -1 + 1e-12)).all()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("prod", [1e308] * 5 + [-1e-308] * 5),
        ("prod", [5e-324, 5e-324, 1.7e308, 1.7e308, 1e30]),
        ("prod", [1e300, 1e300, 1e300, 0.0]),
        ("prod", [1e-300, 1e-300, 1e-300, math.inf]),
        ("prod", [1e-160, 1e-160]),
        ("prod", [1e300, -1e300]),
        ("prod", [1e-300] * 4),
        ("geomean", [1.7976931348623157e308] * 3),
        ("geomean", [5e-324, 1e-300, 1e-200]),
        ("rms", [1.7e308, -1.7e308, 1.0]),
        ("rms", [1.3e154, 1.3e154, 1e140]),
        ("rms", [1e-320, 3e-310, 0.0]),
        ("rms", [1e-155, 1e-165]),
        ("logsumexp", [1e5, 1e5 - 1, -1e5]),
        ("logsumexp", [-1e5, -1e5 - 1]),
        ("logsumexp", [255.9, 256.1, 767.9, 768.1]),
        ("logsumexp", [1e308, -1e308, 1e308]),
        ("leq", [-4000.0, -4003.0]),
        ("leq", [255.0, 257.0, -math.inf]),
    ],
)
def test_only_a_final_result_leaves_the_range_of_floats(name, values):
    for start in range(len(values)):  # so that the grid line falls at each place in turn
        found = ts.rolling([1.0] * start + values, len(values)).agg(name)[-1]
        assert reference(name, dict(enumerate(values))) == found


def test_a_steady_level_is_its_own_leq():
    for level in np.arange(30, 90, 0.7):
        assert set(ts.rolling([level] * 6, 3).agg(ts.Leq())[2:]) == {level}


def test_ewma_outlasts_a_gap_that_takes_every_weight_to_zero():
    found = ts.rolling([3.0, 6.0] + [None] * 1200, 2000, min_periods=1).agg(ts.Ewma(0.5))
    assert set(found[1:]) == {5.0}


@pytest.mark.parametrize(("alpha", "expected"), [(0.9, math.inf), (1, 2.0)])
def test_ewma_forgets_an_infinity_only_at_a_weight_of_zero(alpha, expected):
    assert ts.rolling([math.inf] + [2.0] * 400, 401).agg(ts.Ewma(alpha))[-1] == expected


@pytest.mark.parametrize("name", ["Mavro", "Michelso", "NumAcc2", "NumAcc3", "NumAcc4", "PiDigits"])
def test_the_nist_sets(public_data, name):
    text = (public_data / "nist" / f"{name}.txt").read_text()
    values = [float(word) for word in text.rpartition("---")[2].split()]
    window = ts.rolling(values[len(values) // 3 :] + values, len(values))
    for statistic, label in ("mean", "ybar"), ("std", "s"):
        found, certified = window.agg(statistic)[-1], float(re.search(rf" {label}: +(\S+)", text)[1])
        exact = reference(statistic, dict(enumerate(values)))
        assert exact == found
        # The certified value is for the decimal text, so what reading it as floats has lost is allowed for.
        assert abs(found - certified) <= abs(float(exact.value) - certified) + 1e-14 * certified


def test_bursts_between_runs_of_zeros(public_data):
    values = np.loadtxt(public_data / "ec2_disk_write_bytes_1ef3de.csv", delimiter=",", skiprows=1, usecols=1)
    windows = np.lib.stride_tricks.sliding_window_view(values, 12).tolist()
    expected = [float(reference("std", dict(enumerate(window))).value) for window in windows]
    assert len(expected) == 4719
    np.testing.assert_allclose(ts.rolling(values, 12).agg("std")[11:], expected, rtol=16 * 12 * EPS, atol=0)

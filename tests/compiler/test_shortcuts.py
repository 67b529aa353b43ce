"""Dense steps take shortcuts, and no bit may show it."""

import math

import numpy as np
import pytest

import twostack as ts

pytestmark = pytest.mark.usefixtures("compiled")


def summing(unit, finalize=None, empty=0.0):
    return ts.Aggregate(lambda: empty, unit, lambda a, b: a + b, finalize)


OF_FLOATS = {
    **{name: name for name in ["sum", "var", "cov", "zscore", "max_drawdown"]},
    "a zero that turns -0.0 into 0.0": summing(lambda x: x + (x - x), empty=-0.0),
    "a zero with the value's sign": summing(lambda x: x * 0.0, empty=-0.0),
    "a sign that only a call shows": summing(lambda x: math.copysign(1.0, x + 0.0) + math.copysign(2.0, 0.0 * x)),
    "an overflow that leaves no other trace": summing(lambda x: 1.0 if math.isinf(x * 1e150 * 1e150) else 2.0),
    "a NaN that leaves no other trace": summing(lambda x: x * 1e300, lambda total: 1.0 if total == total else 2.0),
}


def assert_pythons_bits(aggregate, x, y):
    others = [y] * (aggregate == "cov")
    for size in 2, 7:
        found, expected = (ts.rolling(x, size, jit=jit).agg(aggregate, *others) for jit in (True, False))
        assert found.tobytes() == expected.tobytes()


def mostly(usual, odd, rng):
    """The odd values are far enough apart that dense steps are tried on each."""
    x, y = rng.choice(usual, (2, 3000))
    x[::373] = np.resize(odd, len(x[::373]))
    return x, y


@pytest.mark.parametrize("name", OF_FLOATS)
def test_zeros_infinities_and_overflows(name):
    odd = [np.inf, -np.inf, np.nan, 1e10, -1e308, 1e200, 5e-324]
    assert_pythons_bits(OF_FLOATS[name], *mostly([0.0, -0.0, -0.0, 1.5], odd, np.random.default_rng(0)))


@pytest.mark.parametrize("name", ["var", "cov", "wma"])
def test_integers_on_either_side_of_small(name):
    odd = [2**51 - 1, 2**51, -(2**51), -(2**51) - 1, 2**53 + 1, -(2**62) - 3, 2**63 - 1]
    assert_pythons_bits(name, *mostly([0, -3, 2**40 + 1], odd, np.random.default_rng(0)))

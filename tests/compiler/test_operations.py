"""Every operation that is compiled gives what Python gives, or else faults so that Python takes over."""

import itertools
import math
import operator
import random

import numpy as np
import pytest

import twostack as ts
from twostack.batch.bounds.rows import Ranges
from twostack.batch.fold import CompiledFold
from twostack.compiler.tracing.memo import traced
from twostack.data.column import Column

BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne"]
UNARY = ["sqrt", "fabs", "isnan", "isinf", "isfinite", "floor", "ceil", "trunc", "exp", "expm1", "log", "log2", "log10"]
UNARY += ["log1p", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "radians", "degrees"]

FAMILIES = {
    "operators": (
        *(getattr(operator, name) for name in BINARY),
        min,
        max,
        lambda x, y: divmod(x, y)[1],
        lambda x, y: 7 - x / 3 + 2.5 * y - 9 // y + 9 % y,
        lambda x, y: x if y else -x,
        lambda x, y: (x and y) or not x,
        lambda x, y: 0 < x <= y,
        lambda x, y: ts.where(x > y, (x, 1), (y, 2))[0],
        lambda x, y: (x, 1) < (y, 0),
        lambda x, y: (x > 0) + (y > 0) - ((x > 1) ^ (y > 1)),
    ),
    "functions": (
        *((lambda function: lambda x, y: function(x))(getattr(math, name)) for name in UNARY),
        *((lambda function: lambda x, y: function(x))(each) for each in (abs, float, int, bool, round)),
        math.copysign,
        math.pow,
        math.log,
        math.atan2,
        math.hypot,
        lambda x, y: math.hypot(x, 0.3, y),
    ),
    "powers and bits": (
        lambda x, y: x**2,
        lambda x, y: x**3,
        lambda x, y: x**-1,
        lambda x, y: x**0.5,
        lambda x, y: pow(float(x), y),
        lambda x, y: 1.5**y,
        lambda x, y: +x + ~int(y),
        lambda x, y: int(x) << 5,
        lambda x, y: int(x) >> 3,
        lambda x, y: isinstance(x, int) + 2 * isinstance(y, (float, bool)),
    ),
}
EDGES = {
    float: [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -3.5, 710.0, 5e-324, 1e300, -1e300, 2.0**53, 2.0**63, math.inf, -math.inf],
    int: [0, 1, -1, 2, -7, 710, 2**31, 2**53, 2**53 + 1, -(2**53) - 1, 3037000500, 2**62, 2**63 - 1, -(2**63)],
    bool: [False, True],
}


def choosing_among(functions):
    """An aggregate of (k, x, y) whose result is the kth function of x and y, so that one kernel tries them all."""

    def finalize(state):
        if state is not None:
            for k, function in enumerate(functions):
                if state[0] == k:
                    return function(state[1], state[2])
        return None

    return ts.Aggregate(lambda: None, lambda row: row, lambda a, b: a if b is None else b, finalize)


def in_python(function, x, y):
    try:
        return function(x, y)
    except (ArithmeticError, ValueError, TypeError) as error:
        return error


def ordinary(kind, chance):
    return {float: chance.uniform(0.1, 0.9), int: chance.randint(2, 40), bool: True}[kind]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kinds", [(float, float), (int, int), (int, float), (float, int), (bool, bool)], ids=str)
def test_matches_python_or_faults(family, kinds):
    functions, chance = FAMILIES[family], random.Random(0)
    plain = [tuple(ordinary(kind, chance) for kind in kinds) for _ in range(300)]
    wild = [tuple(kind(chance.gauss(0, 10 ** chance.uniform(0, 9))) for kind in kinds) for _ in range(300)]
    pairs = [*plain, *wild, *itertools.product(*map(EDGES.get, kinds))]
    rows = [(k, x, y) for k in range(len(functions)) for x, y in pairs]
    columns = [Column(np.array(each)) for each in zip(*rows, strict=True)]
    expected = [in_python(functions[k], x, y) for k, x, y in rows]
    for result in float, int:
        program = traced(choosing_among(functions), (int, *kinds), True, result).program
        assert not isinstance(program, str), program
        alone = Ranges(np.arange(len(rows)), np.arange(len(rows)), np.arange(len(rows)) + 1)
        out, faults = (each.values for each in CompiledFold(program, 1.0, [result], [False])(columns, alone))
        for i, (row, wanted, got) in enumerate(zip(rows, expected, out.tolist(), strict=True)):
            fits = isinstance(wanted, int) or type(wanted) is result
            if faults[i]:
                assert not fits or i % len(pairs) >= len(plain) or abs(wanted) > 2**53, f"needless fault on {row}"
            else:
                assert fits, (row, wanted)
                assert repr(got) == repr(result(wanted)), row
                assert got == wanted or wanted != wanted, row


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("family", FAMILIES)
def test_lanes_match_python(family, no_python):
    chance = np.random.default_rng(0)
    functions = tuple(f for f in FAMILIES[family] if not isinstance(in_python(f, 0.5, 3), Exception))
    k, x, y = chance.integers(len(functions), size=3000), chance.uniform(0.1, 0.9, 3000), chance.integers(2, 9, 3000)
    results = ts.rolling(k, 2, min_periods=1).agg(choosing_among(functions), x, y)
    assert results.tolist() == [functions[a](b, c) for a, b, c in zip(k, x.tolist(), y.tolist(), strict=True)]


@pytest.mark.usefixtures("compiled")
def test_hypot_has_pythons_bits_where_the_c_librarys_differ():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000)) * [[1], [3]]
    m, n = 94_906_267 + 2 * np.arange(1000), 2 + 2 * np.arange(1000)  # hypotenuses of 54 bits, which are exact ties
    x, y = np.append(x, m * m - n * n), np.append(y, 2 * m * n)
    length = ts.Last().premap(lambda row: math.hypot(*row))
    assert "compiled" in ts.rolling(x, 1).explain(length, y)
    assert ts.rolling(x, 1).agg(length, y).tolist() == list(map(math.hypot, x, y))

"""What is compiled, what is left to Python, and that neither an edit nor a fault changes a result."""

import math
import random
import types
from typing import NamedTuple

import numpy as np
import pytest

import twostack as ts
from twostack.compiler.tracing.memo import traced
from twostack.compiler.tracing.steps import steps_of
from twostack.testing import recompute

pytestmark = pytest.mark.usefixtures("compiled")

X = np.random.default_rng(0).normal(size=200)
SCALE, CALLS, WEIGHTS = 2.0, [0], [1.0]
settings = types.ModuleType("settings")


def summing(unit, **others):
    return ts.Aggregate(lambda: 0.0, unit, lambda a, b: a + b, **others)


def why(aggregate):
    return traced(aggregate, (float,), True).program


class Pair(NamedTuple):
    total: float
    rows: int


class Clever(NamedTuple):
    total: float

    def scaled(self):
        return self.total * SCALE


class Scaled(ts.Aggregate):
    def __init__(self, factor):
        self.factor = factor

    @property
    def twice(self):
        return 2 * self.factor

    def empty(self):
        return 0.0

    def unit(self, x):
        return x * self.twice

    def combine(self, a, b):
        return a + b


def welford(a, b):
    if a[0] == 0 or b[0] == 0:
        return b if a[0] == 0 else a
    n, step = a[0] + b[0], b[1] - a[1]
    return n, a[1] + step * b[0] / n, a[2] + b[2] + step**2 * a[0] * b[0] / n


USERS = {
    "integer zeros": ts.Aggregate(
        lambda: (0, 0),
        lambda x: (x, 1),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        lambda s: s[0] / s[1] if s[1] else None,
    ),
    "early returns": ts.Aggregate(lambda: (0, 0, 0), lambda x: (1, x, 0), welford, lambda s: math.sqrt(s[2])),
    "named tuples": ts.Aggregate(
        lambda: Pair(0.0, 0),
        lambda x: Pair(x, 1),
        lambda a, b: Pair(a.total + b.total, a.rows + b.rows),
        lambda s: s.rows,
    ),
    "builtins as steps": ts.Aggregate(lambda: -math.inf, abs, max),
    "a subclass": Scaled(1.5),
    "a mapped join": ts.join(lo="min", hi="max").premap(abs).map(lambda both: both.hi - both.lo),
    "comprehensions": ts.Aggregate(
        lambda: (0.0,) * 3,
        lambda x: tuple(x**k for k in range(3)),
        lambda a, b: tuple([x + y for x, y in zip(a, b, strict=True)]),
        lambda s: s[2] - s[1],
    ),
}


@pytest.mark.parametrize("name", USERS)
def test_users_aggregates_run_in_lanes_with_pythons_bits(name, request):
    x = np.where(np.arange(200) % 11 == 3, np.nan, X)
    expected = ts.rolling(x, 5, min_periods=1, jit=False).agg(USERS[name])
    assert expected == pytest.approx(recompute(USERS[name], x, 5, min_periods=1))
    request.getfixturevalue("no_python")
    assert "SIMD" in ts.rolling(x, 5).explain(USERS[name])
    assert ts.rolling(x, 5, min_periods=1).agg(USERS[name]).tobytes() == expected.tobytes()


def counting(x):
    CALLS[0] += 1
    return x


def assigning(x):
    global SCALE
    SCALE += 0
    return x


def catching(x):
    try:
        return 1 / x
    except ZeroDivisionError:
        return 0.0


def halving(x):
    while abs(x) > 1:
        x /= 2
    return x


@pytest.mark.parametrize(
    ("unit", "reason"),
    [
        (counting, "CALLS"),
        (assigning, "assigns a global"),
        (catching, "try"),
        (halving, "loops"),
        (lambda x: x * WEIGHTS[0], "list"),
        (lambda x: x + 0 * random.random(), "random"),
        (lambda x: float(np.sqrt(abs(x))), "sqrt"),
        (lambda x: float(f"{x:.2f}"), "text"),
        (lambda x: round(x, 2), "digits"),
        (lambda x: (1.0, 2.0)[x > 0], "index"),
        (lambda x: float(x.is_integer()), "attributes"),
        (lambda x: float((x > 0) is True), "`is`"),
        (lambda x: float(type(x) is float), "`is`"),
        (lambda x: Clever(x).scaled(), "Clever"),
        (lambda x: math.erf(x), "erf"),
    ],
)
def test_anything_else_runs_in_python(unit, reason):
    assert reason in ts.rolling(X, 4).explain(summing(unit))
    assert ts.rolling(X, 4).agg(summing(unit))[3:] == pytest.approx(recompute(summing(unit), X, 4)[3:])


def test_states_of_other_things_run_in_python():
    assert "list" in why(ts.Aggregate(lambda: [], lambda x: [x], lambda a, b: a + b, len))  # noqa: PIE807
    assert "size" in why(ts.Aggregate(lambda: (), lambda x: (x,), lambda a, b: a + b, len))
    assert "not a number" in why(summing(abs, finalize=lambda s: "high" if s > 1 else "low"))


def test_whatever_an_aggregate_reads_is_read_afresh(monkeypatch):
    factor = settings.factor = 1.0

    def helper(x, by=1.0, *, also=1.0):
        return x * by * also

    aggregate, subclass = summing(lambda x: helper(x) * SCALE * factor * settings.factor), Scaled(1.0)

    def of_one(aggregate=aggregate):
        return ts.rolling(np.ones(9), 1).agg(aggregate)[0]

    assert (of_one(), of_one(subclass)) == (2, 2)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert of_one() == 3
    factor = 2.0
    assert of_one() == 6
    settings.factor = 2.0
    assert of_one() == 12
    helper.__defaults__ = (2.0,)
    assert of_one() == 24
    helper.__kwdefaults__["also"] = 2.0
    assert of_one() == 48
    helper.__code__ = (lambda x, by, *, also: -x).__code__
    assert of_one() == -12
    aggregate.finalize = abs
    assert of_one() == 12
    subclass.factor = 5.0
    assert of_one(subclass) == 10


@pytest.mark.parametrize("size", [3, ts.Span(3)])
def test_python_raises_what_it_would(size):
    x, on = np.arange(-100.0, 100), None if size == 3 else np.arange(200)
    with pytest.raises(ZeroDivisionError):
        ts.rolling(x, size, on=on).agg(summing(lambda x: 1 / x))


def test_rows_that_do_not_exist_cause_no_fault(no_python):
    assert ts.rolling(np.ones(101), 7, min_periods=1).agg(summing(lambda x: 1 / x))[-1] == 7


def test_integers_beyond_64_bits_are_redone_in_python():
    x = np.array([2**62, 2**62, -(2**62), 5] * 50)
    assert ts.rolling(x, 4, masked=True).sum().compressed().tolist() == [2**62 + 5] * 197
    with pytest.raises(OverflowError, match="int64"):
        ts.rolling(x, 2, masked=True).sum()
    with pytest.raises(OverflowError, match="masked=True"):
        ts.rolling(x, 4).sum()


def test_the_largest_of_integers_is_an_integer():
    largest = ts.Aggregate(lambda: -math.inf, lambda x: x, max)
    x = np.arange(50) + 2**40
    for jit in True, False:
        results = ts.rolling(x, 3, masked=True, jit=jit).agg(largest)
        assert (results.dtype, results.compressed().tolist()) == (np.int64, x[2:].tolist())


def test_a_state_keeps_only_the_fields_that_it_needs():
    assert why(ts.Mean()).fields == (float, float, float)  # one count, a sum and its error
    assert steps_of(why(ts.Max()), dense=True).own == [1]


def test_users_aggregates_that_compare_equal_do_not_share_a_kernel():
    class ScaledCount(ts.Count):  # it inherits an `==` that knows nothing of the factor
        def __init__(self, factor):
            self.factor = factor

        def unit(self, x):
            return self.factor

    assert why(ScaledCount(2.0).map(abs)) != why(ScaledCount(3.0).map(abs))


def test_an_edit_to_a_slot_is_seen():
    class Slotted(Scaled):
        __slots__ = ("factor",)

    aggregate = Slotted(1.0)
    before = why(aggregate)
    aggregate.factor = 5.0
    assert why(aggregate) == why(Scaled(5.0)) != before


def test_a_nan_that_marks_the_empty_state_is_left_to_python():
    nothing = (math.nan,)
    first = ts.Aggregate(lambda: nothing, lambda x: (x,), lambda a, b: b if a == nothing else a, lambda s: s[0])
    assert ts.rolling(X, 3).agg(first)[2:].tolist() == X[:-2].tolist()


def test_explain_does_not_call_a_unit_that_always_raises_compiled():
    assert "raises whatever the values" in why(summing(lambda x: x[0]))


@pytest.mark.parametrize("jit", [True, False])
def test_the_type_of_the_results_does_not_depend_on_the_branches_taken(jit):
    def dtype(values, aggregate, **options):
        return ts.rolling(values, 3, jit=jit, **options).agg(aggregate).dtype

    excess = ts.Aggregate(lambda: 0, lambda x: x if x > 100 else 0, lambda a, b: a + b)
    positives = ts.Aggregate(lambda: 0, lambda x: x > 0, lambda a, b: a + b)
    assert dtype(X, excess, masked=True) == np.float64
    assert dtype(X * np.nan, positives, masked=True) == np.int64
    assert dtype(np.full(9, np.nan, np.float32), "sum", min_periods=0) == np.float32


def test_a_mean_of_integers_whose_sum_overflows_stays_compiled(no_python):
    values = np.random.default_rng(1).integers(-(2**63), 2**63, 200)
    exact = [float(sum(values[i : i + 7].tolist())) / 7 for i in range(194)]
    assert ts.rolling(values, 7).mean()[6:].tolist() == exact


def test_attributes_of_classes_and_functions_are_read_afresh(no_python):
    class State(NamedTuple):
        total: float
        factor: float = 1.0
        scale = 1.0

    class LimitError(ValueError):
        scale = 1.0

    def helper():
        return helper.scale

    helper.scale, State.one = 1.0, State(1.0)
    outside = State(1.0)
    edits = [
        (lambda x: x * State.scale, State, "scale", 2.0),
        (lambda x: x * State(x).scale, State, "scale", 4.0),
        (lambda x: x * outside.scale, State, "scale", 8.0),
        (lambda x: x * State.one.total, State, "one", State(2.0)),
        (lambda x: x * State(x).factor, State.__new__, "__defaults__", (2.0,)),
        (lambda x: x * LimitError.scale, LimitError, "scale", 2.0),
        (lambda x: x * helper(), helper, "scale", 2.0),
    ]
    for unit, owner, name, value in edits:
        aggregate, before = summing(unit), unit(1.0)
        window = ts.Window(aggregate, 1, jit=False)
        assert why(aggregate) == why(summing(lambda x, by=before: x * by))
        setattr(owner, name, value)
        assert why(aggregate) == why(summing(lambda x, by=unit(1.0): x * by))  # noqa: B008
        assert window.update(1.0) == before != unit(1.0)


def test_a_list_on_a_class_or_in_a_default_is_left_to_python():
    class Held(NamedTuple):
        weights = WEIGHTS

    class Default(NamedTuple):
        weights: list = WEIGHTS

    assert "list" in why(summing(lambda x: x * Held.weights[0]))
    assert "list" in why(summing(lambda x: x * Default().weights[0]))


def test_a_property_is_traced_though_the_instance_has_an_entry_of_its_name(monkeypatch):
    class Shadowed(Scaled):
        twice = property(lambda self: SCALE)

    aggregate = Shadowed(1.0)
    vars(aggregate)["twice"] = 0.0
    why(aggregate)
    monkeypatch.setitem(globals(), "SCALE", 6.0)
    assert why(aggregate) == why(Scaled(3.0))


@pytest.mark.parametrize(
    "unit",
    [
        lambda x: Pair(x, 1)._replace(rows=2).total,
        lambda x: tuple(x * k for k in range(3))[2],
        lambda x: all(x > k for k in range(3)) + any(x < k for k in range(3)),
        lambda x: (x is None) + (x is not None),
        lambda x: 0.0 if x is None else x,
    ],
)
def test_what_newer_pythons_spell_otherwise_is_compiled(unit):
    assert not isinstance(why(summing(unit)), str)


def test_an_is_that_may_not_meet_none_is_left_to_python():
    assert "`is`" in why(summing(lambda x: (x > 0) is (True if x < 5 else None)))

import operator
import random
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import twostack as ts
from twostack.testing import check_laws, recompute, window_rows

MEAN = ts.Aggregate(
    empty=lambda: (0, 0),
    unit=lambda x: (x, 1),
    combine=lambda a, b: (a[0] + b[0], a[1] + b[1]),
    finalize=lambda s: s[0] / s[1],
)


class Bag:
    """A state with no equality of its own."""

    def __init__(self, items=()):
        self.items = set(items)

    def absorb(self, other):
        self.items |= other.items
        return self


def bags(combine):
    return ts.Aggregate(Bag, lambda x: Bag([x]), combine, lambda bag: len(bag.items))


@pytest.mark.parametrize(
    ("aggregate", "values"),
    [
        (MEAN, [0.1, 0.2, -0.3, 7]),
        (MEAN, np.random.default_rng(0).normal(size=200) * 1e6),
        (MEAN, [1e20, 1.0, -1e20, np.inf, np.nan]),
        (MEAN, list(np.float32([0.1, 0.7, -0.3]))),
        ("concat", "abc"),
        (bags(lambda a, b: Bag(a.items | b.items)), range(9)),
        (ts.Aggregate(lambda: np.eye(2), lambda x: np.array([[x, 1], [1, 0]]), np.matmul), [0.1, 2.0, 3.0]),
    ],
)
def test_lawful_aggregates_pass(aggregate, values):
    assert check_laws(aggregate, values) is None


@pytest.mark.parametrize(
    ("aggregate", "complaint"),
    [
        (ts.Aggregate(lambda: 1, float, operator.add), r"identity: for a = \[1e-12\]"),
        (ts.Aggregate(lambda: 0.0, float, lambda a, b: b), r"identity.*combine\(a, empty"),
        (ts.Aggregate(lambda: None, float, lambda a, b: (a + b) / 2 if a and b else a or b), "not associative"),
        (ts.Aggregate(list, lambda x: [x], operator.iadd), "mutates an operand"),
        (bags(Bag.absorb), "mutates an operand"),
    ],
)
def test_a_broken_law_is_named_with_a_counter_example(aggregate, complaint):
    with pytest.raises(ts.BrokenLawError, match=complaint):
        check_laws(aggregate, [1e-12, 2e-12, 5e-12])


def test_no_values_prove_nothing():
    with pytest.raises(ts.InvalidValueError, match="no values"):
        check_laws(MEAN, [])


@pytest.mark.parametrize("size", [1, 4, 5, "4s", "7s"])
@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("center", [False, True])
def test_the_oracle_agrees_with_pandas(size, closed, center):
    chance = random.Random(0)
    times = pd.to_datetime(sorted(chance.sample(range(80), 40)), unit="s")
    series = pd.Series([np.nan if chance.random() < 0.2 else 2.0**row for row in range(40)], times)
    options = {"closed": closed, "center": center, "min_periods": 1}
    found = recompute("sum", series, size, on=times, **options)
    np.testing.assert_array_equal(np.array(found, float), series.rolling(size, **options).sum())


def test_the_oracle_on_ties_groups_and_shifts():
    times = [1, 0, 1, None, 2]
    assert window_rows(5, ts.Span(2), on=times) == [[1, 0], [1], [1, 0, 2], None, [0, 2, 4]]
    assert window_rows(5, ts.Span(2), on=times, closed="left") == [[1], [], [1], None, [1, 0, 2]]
    assert window_rows(5, "1s", on=times, time_unit="s", shift="1s") == [[4], [0, 2], [4], None, []]
    assert window_rows(4, 2, by=["a", None, "a", np.nan]) == [[0], [1], [0, 2], [1, 3]]
    assert window_rows(3, 2, shift=-1) == [[], [0], [0, 1]]
    assert recompute("count", [1, None, 3, 4], 2, skipna=False) == [1, None, None, 2]


def test_the_oracle_measures_elapsed_time():
    twice = [datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold) for fold in (0, 1)]
    assert window_rows(2, timedelta(hours=1), on=twice) == [[0], [1]]
    assert window_rows(2, "25h", on=[date(2024, 1, 1), date(2024, 1, 2)]) == [[0], [0, 1]]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: check_laws("sum", 3), "values=3 must be a sequence"),
        (lambda: check_laws("sum", [1], tolerance=-1), "tolerance=-1"),
        (lambda: recompute("sum", [1, "a"], 2), "cannot be compared or combined"),
        (lambda: recompute("sum", [1, 2], 2, step=2), "does not take step="),
        (lambda: recompute("sum", [1, 2], 2, by=[1]), "by has 1 items, but there are 2 rows"),
        (lambda: recompute("sum", [1, 2], 2, on=["a", "b"]), "the time 'a'"),
        (lambda: recompute("sum", [1, 2], 2, shift="1s"), "shift='1s'"),
        (lambda: window_rows([1, 2], 2), "length="),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ts.TwostackError, match=words):
        call()

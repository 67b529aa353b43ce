"""Building aggregates, and the values that they are given."""

import pickle

import numpy as np
import pytest

import twostack as ts


def test_a_subclass_needs_only_its_methods():
    class Total(ts.Aggregate):
        def empty(self):
            return 0

        def unit(self, x):
            return x

        def combine(self, a, b):
            return a + b

    assert ts.rolling([1, 2, 4], 2).agg(Total())[1:].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.Aggregate(empty=int, unit=int), "has no `combine`"),
        (lambda: ts.Sum().map(3), "function=3 is not a function"),
        (lambda: ts.Sum().premap("abs"), "function='abs' is not a function"),
        (lambda: ts.Sum().map(abs, returns="int"), "returns='int' is not a type"),
        (lambda: ts.rolling([1, 2], 2).agg(ts.Sum().premap(str)), "cannot aggregate str"),
        (lambda: ts.rolling([1, 2], 2).agg(ts.Mean().premap(lambda x: [x])), "cannot aggregate object"),
        (lambda: ts.rolling([1, 2], 2).agg(ts.Corr().premap(abs)), "reads 2 columns"),
        (lambda: ts.testing.check_laws(ts.Mean(), ["a"]), "cannot aggregate str"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ts.TwostackError, match=message):
        call()


def test_compiling_does_not_let_a_premap_give_floats_to_bits(compiled):
    with pytest.raises(TypeError, match="cannot aggregate float"):
        ts.rolling(np.arange(99), 2).agg(ts.BitOr().premap(lambda x: x / 2))


def test_integers_from_a_numpy_premap_stay_exact():
    queue = ts.TwoStacks(ts.Sum().premap(np.abs))
    queue.push(-(2**62))
    queue = pickle.loads(pickle.dumps(queue))
    queue.push(2**62 + 1)
    assert queue.eval() == 2**63 + 1


@pytest.mark.parametrize("size", [15, 16, 17, 70])
def test_long_collections_keep_their_order(size):
    results = ts.rolling(range(200), size).collect()[size - 1 :]
    assert results.tolist() == [tuple(range(i, i + size)) for i in range(201 - size)]

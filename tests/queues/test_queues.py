import copy
import math
import pickle
import random
import tracemalloc
from collections import deque

import numpy as np
import pytest

import twostack as ts

GENERAL = [ts.TwoStacks, ts.Daba]
ALL = [*GENERAL, ts.SubtractOnEvict]


class Spy:
    """Lists its values, counts its calls, and raises when its `fuse` has burnt down."""

    def __init__(self):
        self.calls, self.fuse = 0, math.inf
        functions = tuple, lambda x: (x,), lambda a, b: a + b, list, lambda whole, oldest: whole[1:]
        empty, unit, combine, finalize, inverse = map(self._fused, functions)

        def counted(a, b):
            self.calls += 1
            return combine(a, b)

        self.aggregate = ts.Aggregate(empty, unit, counted, finalize, inverse)

    def _fused(self, function):
        def call(*arguments):
            self.fuse -= 1
            if self.fuse < 0:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    def cost(self, call, *arguments):
        before = self.calls
        call(*arguments)
        return self.calls - before


def walk(seed, steps=3000):
    """A number to push, or None to pop, in phases of growing, sliding and shrinking."""
    chance, size = random.Random(seed), 0
    for step in range(steps):
        push = not size or chance.random() < (0.8, 0.5, 0.1)[step // 60 % 3]
        size += 1 if push else -1
        yield step if push else None


def apply(queue, step):
    queue.pop() if step is None else queue.push(step)


def filled(kind, aggregate, values):
    queue = kind(aggregate)
    for value in values:
        queue.push(value)
    return queue


@pytest.mark.parametrize("kind", ALL)
def test_sums_a_window_of_four_and_drains_it(kind):
    queue = kind(ts.Sum())
    seen = [queue.eval()]
    for value in range(1, 11):
        queue.push(value)
        if len(queue) > 4:
            queue.pop()
        seen.append(queue.eval())
    while queue:
        queue.pop()
        seen.append(queue.eval())
    assert seen == [0, 1, 3, 6, 10, 14, 18, 22, 26, 30, 34, 27, 19, 10, 0]


@pytest.mark.parametrize("kind", GENERAL)
@pytest.mark.parametrize("first", [1e20, math.nan, math.inf])
def test_a_value_that_has_left_leaves_no_trace(kind, first):
    queue = filled(kind, "sum", [first, 1])
    np.testing.assert_equal(queue.eval(), first)
    queue.pop()
    assert queue.eval() == 1
    queue.pop()
    assert queue.eval() == 0


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("seed", range(3))
def test_keeps_order_whatever_the_calls_and_whichever_of_them_raise(kind, seed):
    spy, chance = Spy(), random.Random(seed)
    queue, model = kind(spy.aggregate), deque()
    for step in walk(seed):
        spy.fuse = chance.randrange(6)
        try:
            apply(queue, step)
        except KeyboardInterrupt:
            spy.fuse = math.inf
            assert (queue.eval(), len(queue)) == (list(model), len(model))
            apply(queue, step)
        spy.fuse = math.inf
        model.popleft() if step is None else model.append(step)
        assert (queue.eval(), len(queue)) == (list(model), len(model))


def test_two_stacks_combines_each_value_at_most_twice():
    spy, pushes = Spy(), 0
    queue = ts.TwoStacks(spy.aggregate)
    for step in walk(0):
        apply(queue, step)
        pushes += step is not None
        assert spy.calls <= 2 * pushes
    assert spy.cost(queue.eval) <= 1


def test_daba_bounds_every_call():
    spy = Spy()
    queue, costs = ts.Daba(spy.aggregate), {"push": set(), "pop": set(), "eval": set()}
    for step in walk(0):
        costs["pop" if step is None else "push"].add(spy.cost(apply, queue, step))
        costs["eval"].add(spy.cost(queue.eval))
    assert {call: max(seen) for call, seen in costs.items()} == {"push": 3, "pop": 2, "eval": 1}


@pytest.mark.parametrize("kind", ALL)
def test_an_empty_queue(kind):
    queue = kind("count")
    with pytest.raises(IndexError, match="empty") as caught:
        queue.pop()
    assert isinstance(caught.value, ts.TwostackError)
    assert (queue.eval(), len(queue)) == (0, 0)


@pytest.mark.parametrize("value", [1.0, math.nan, np.float32(2)])
def test_subtracting_refuses_a_float_at_push(value):
    queue = filled(ts.SubtractOnEvict, "sum", [3])
    with pytest.raises(ts.InvalidTypeError, match="float"):
        queue.push(value)
    assert (queue.eval(), len(queue)) == (3, 1)


def test_subtracting_refuses_an_aggregate_with_no_inverse():
    with pytest.raises(ts.InvalidTypeError, match="inverse"):
        ts.SubtractOnEvict(ts.join(total="sum", top="max"))


@pytest.mark.parametrize("kind", ALL)
def test_numpy_integers_do_not_wrap_around(kind):
    assert filled(kind, "sum", np.full(4, 2**62 + 1)).eval() == 2**64 + 4


@pytest.mark.parametrize("kind", GENERAL)
@pytest.mark.parametrize(("name", "value"), [("mean", "a"), ("mean", None), ("concat", 1), ("std", (1, 2))])
def test_refuses_a_value_of_the_wrong_kind(kind, name, value):
    queue = kind(name)
    with pytest.raises(ts.TwostackError):
        queue.push(value)
    assert not queue


@pytest.mark.parametrize("kind", GENERAL)
def test_sequences_keep_order(kind):
    queue = filled(kind, ts.Concat(sep="-"), ["a", "b", "", "d"])
    queue.pop()
    assert queue.eval() == "b--d"
    assert filled(kind, "collect", [(1, 2), [3], ()]).eval() == ((1, 2), [3], ())


@pytest.mark.parametrize("kind", GENERAL)
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda queue: pickle.loads(pickle.dumps(queue))])
def test_a_copy_of_a_long_queue_goes_its_own_way(kind, clone):
    queue = filled(kind, "collect", range(4000))
    for value in range(4000, 6000):
        queue.pop()
        queue.push(value)
    twin = clone(queue)
    twin.pop()
    twin.push(6000)
    assert (queue.eval(), twin.eval()) == (tuple(range(2000, 6000)), tuple(range(2001, 6001)))


@pytest.mark.parametrize("kind", GENERAL)
def test_a_window_of_sequences_takes_linear_memory(kind):
    size = 2000
    tracemalloc.start()
    queue = filled(kind, "collect", range(size))
    for value in range(5 * size):
        queue.pop()
        queue.push(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * size


@pytest.mark.parametrize("kind", GENERAL)
@pytest.mark.parametrize(
    ("aggregate", "bad", "error"),
    [
        ("max", "a", ts.InvalidTypeError),
        (ts.join(at="argmin"), None, ts.InvalidTypeError),
        ("sum", (1,), ts.InvalidTypeError),
        ("var", 10**400, ts.IntegerOverflowError),
    ],
    ids=["text", "None", "tuple", "huge"],
)
def test_a_value_that_a_built_in_cannot_take_raises_our_own_error(kind, aggregate, bad, error):
    queue = kind(aggregate)
    queue.push(1)
    with pytest.raises(error):
        queue.push(bad)
    assert len(queue) == 1

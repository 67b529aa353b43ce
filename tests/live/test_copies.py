"""Copies of a window's `update`, which must behave as a bound method's do."""

import copy
import inspect
import pickle
import weakref

import pytest

import twostack as ts

deeply = pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])


class Pushing(ts.Window):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.push = self.update


@deeply
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("jit", [True, False])
def test_a_deep_copy_feeds_its_own_window(compiled, clone, order, jit):
    window = ts.Window("sum", 2, jit=jit)
    window.update(1)
    twin, update = clone([window, window.update][::order])[::order]
    assert update(5) == 6
    assert (window.eval(), twin.eval()) == (None, 6)


@deeply
def test_an_update_can_be_copied_without_its_window(clone):
    update = ts.KeyedWindow("concat", 2).update
    update("key", "a")
    assert (clone(update)("key", "b"), update("key", "c")) == ("ab", "ac")


@deeply
def test_a_window_may_hold_its_own_update_or_anothers(clone):
    inner = Pushing("concat", 2)
    outer = ts.Window(ts.Last().map(inner.update), 1)
    inner_twin, outer_twin = clone((inner, outer))
    inner_twin.push("a"), outer_twin.update("b")
    assert (inner.eval(), inner_twin.eval()) == (None, "ab")


def test_a_shallow_copy_of_an_update_feeds_the_same_window():
    window = ts.Window("concat", 1)
    copy.copy(window.update)("a"), copy.copy(window).update("b")
    assert window.eval() == "a"


def test_an_update_describes_itself_and_is_freed_with_its_window():
    window = ts.KeyedWindow("sum", 1)
    assert list(inspect.signature(window.update).parameters) == ["key", "x", "t"]
    update = weakref.ref(window.update)
    del window
    assert update() is None

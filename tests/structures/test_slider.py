import copy
import math
import pickle
import random

import pytest

import twostack as ts
from twostack.structures import Slider, ordered

AGGREGATES = [
    ts.Median(),
    *[ts.Quantile(0.3, how) for how in ("linear", "midpoint", "lower", "higher", "nearest")],
    ts.Rank(),
    ts.NUnique(),
    ts.Mode(),
    ts.ApproxNUnique(4),
    ts.ApproxNUnique(),
    ts.ApproxQuantile(0.8, 0.1),
    ts.join(a="p10", b=ts.join(c="rank", d=ts.Mode().map(str)).premap(abs), e="p90"),
    ts.join(a="median", b=ts.NUnique().premap(lambda x: x if x else math.nan)),
]


def by_definition(aggregate, values):
    state = aggregate.empty()
    for value in values:
        state = aggregate.combine(state, aggregate.unit(value))
    return aggregate.finalize(state)


@pytest.mark.parametrize("aggregate", AGGREGATES, ids=lambda each: type(each).__name__)
@pytest.mark.parametrize("spread", [3, 1000])
def test_any_order_of_pushes_and_pops_matches_the_definition(aggregate, spread, monkeypatch):
    monkeypatch.setattr(ordered, "BLOCK", 2)
    draw, slider, values = random.Random(spread), Slider(aggregate), []
    held = slider.build()
    for step in range(900):
        if values and draw.random() < (0.3 if step % 300 < 130 else 0.75):
            slider.pop(held, slider.key(values.pop(draw.randrange(len(values)))))
        else:
            values.append(draw.choice([math.inf, -math.inf, -0.0, *[draw.randint(-spread, spread) / 2] * 20]))
            slider.push(held, slider.key(values[-1]))
        if step % 101 == 0:
            held = slider.build(map(slider.key, values))
        newest = slider.key(values[-1]) if values else None
        assert repr(slider.eval(held, newest)) == repr(by_definition(aggregate, values))


def test_quantiles_of_one_column_share_a_structure():
    assert len(Slider(ts.join(a="p10", b="median", c=ts.Rank().map(int))).shares) == 1
    assert len(Slider(ts.join(a="p10", b=ts.Median().premap(abs))).shares) == 2


def test_the_parts_that_do_not_slide_are_left_to_the_caller():
    slider = Slider(ts.join(mid="median", top=ts.Max().map(str)).premap(abs).premap(lambda x: x - 10))
    folded = by_definition(slider.folded, [1, 2, 6])
    assert slider.eval(slider.build(map(slider.key, [1, 2, 6])), None, folded) == (8.0, "9")


def test_a_push_that_raises_changes_nothing():
    slider = Slider(ts.join(kinds="nunique", most="mode"))
    held = slider.build(map(slider.key, "abb"))
    with pytest.raises(ts.InvalidTypeError, match="tie"):
        slider.push(held, slider.key(3))
    assert slider.eval(held, None) == (2, "b")


@pytest.mark.parametrize(("name", "value"), [("median", "a"), ("nunique", [1]), ("approx_nunique", object())])
def test_a_value_that_cannot_be_held_is_refused(name, value):
    with pytest.raises(ts.InvalidTypeError, match="convert it"):
        Slider(ts.join(only=name)).key(value)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_structures_can_be_copied(clone):
    slider = Slider(ts.join(a="median", b="mode", c="approx_nunique", d=ts.ApproxQuantile(1)))
    held = slider.build(map(slider.key, [1, 5, 5, 9]))
    other, copied = clone((slider, held))
    other.pop(copied, other.key(9))
    assert slider.eval(held, None) == (5.0, 5, 3, 9.0)
    assert other.eval(copied, None) == (5.0, 5, 2, 5.0)

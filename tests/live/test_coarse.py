"""A live window with a resolution gives the bits of batch, in little memory."""

import json
import pickle
import tracemalloc
import zlib
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import twostack as ts
from twostack.aggregates import BUILTINS, resolve
from twostack.live.coarse import store, stream
from twostack.query.options import keeper

STORED = Path(__file__).with_name("states_v1.json")
# Neither associative nor commutative, so its result spells out every combine.
SPELLING = ts.Aggregate(lambda: 0.25, lambda x: x, lambda a, b: a * 0.75 + b * 0.5 + 1)
SKETCHES = ts.join(
    order=SPELLING,
    tail=ts.ApproxQuantile(0.9).premap(lambda x: x if x > -1 else None),
    kinds=ts.ApproxNUnique(precision=4),
)
AGGREGATES = {
    "spelling": SPELLING,
    "join": ts.join(spread="std", at="argmax", area="integral"),
    "sketches": SKETCHES,
    "bare sketches": ts.join(mean="mean", tail=ts.ApproxQuantile(0.9).map(abs), kinds=ts.ApproxNUnique(precision=4)),
    "distinct": ts.ApproxNUnique(precision=5),
}
OPTIONS = {"time_unit": "ms", "resolution": "70ms"}


@pytest.fixture(autouse=True)
def small(monkeypatch, compiled):
    """So that a few hundred events reach every path."""
    monkeypatch.setattr(stream, "SLICE", 300)
    monkeypatch.setattr(store, "FEW_EVENTS", 5)
    monkeypatch.setattr("twostack.live.compiled.coarse.FEW_ROWS", 5)
    monkeypatch.setattr("twostack.live.compiled.arena.SPARE_ROWS", 4)


def events(seed, count=1000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    x[rng.random(count) < 0.1] = np.nan
    gaps = rng.choice([0, 1, 60, 900], count, p=[0.6, 0.377, 0.02, 0.003])
    return (rng.random(count) < 0.15).astype(int), x, np.cumsum(gaps) - 500


def same(found, wanted):
    """Whether two results, or two sequences of them, have the same bits. NaN stands for None."""
    if isinstance(wanted, tuple):
        found = found if isinstance(found, tuple) else zip(*[x or [None] * len(wanted) for x in found], strict=True)
        return all(map(same, found, wanted))
    return np.array(found, float).tobytes() == np.array(wanted, float).tobytes()


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("name", AGGREGATES)
@pytest.mark.parametrize("floats", [False, True])
def test_every_route_gives_the_bits_of_batch(name, closed, floats):
    keys, x, t = events(len(name))
    options = OPTIONS | {"closed": closed}
    if floats:
        t, options = 1_700_000_000 + t / 1000, options | {"time_unit": "s"}

    def make(**more):
        return ts.KeyedWindow(AGGREGATES[name], "500ms", **options, **more)

    wanted = ts.rolling(x, "500ms", on=t, by=keys, **options).agg(AGGREGATES[name])
    whole, single, results = make(), make(lateness=0), []
    assert same(whole.extend(keys, x, t), wanted)
    for k, event in enumerate(zip(keys.tolist(), x.tolist(), t.tolist(), strict=True)):
        results.append(single.update(*event))
        if k % 170 == 0:
            saved, single = single.snapshot(), make(lateness=0)
            single.restore(saved)
    assert same(results, wanted)
    alone = ts.Window(AGGREGATES[name], "500ms", **options)
    alone.extend(x[:600], t[:600])
    rest = pickle.loads(pickle.dumps(alone)) if name in ("join", "distinct") else alone
    wanted = ts.rolling(x, "500ms", on=t, **options).agg(AGGREGATES[name])
    assert same(rest.extend(x[600:], t[600:]), tuple(y[600:] for y in wanted) if name[-1] in "ns" else wanted[600:])


@pytest.mark.parametrize("closed", ["right", "left"])
@pytest.mark.parametrize("name", ["spelling", "sketches"])
def test_late_events_and_reading_behind_the_clock(name, closed):
    (keys, x, t), rng = events(7, 700), np.random.default_rng(0)
    t = t - rng.integers(0, 200, len(t)) * (rng.random(len(t)) < 0.03)
    options, aggregate = OPTIONS | {"closed": closed}, AGGREGATES[name]
    block, single = (ts.KeyedWindow(aggregate, "500ms", lateness=150, on_late="drop", **options) for _ in range(2))
    is_kept, results = t >= np.maximum.accumulate(t) - 150, []
    for k, key in enumerate(keys.tolist()):
        results.append(single.update(key, x[k], t[k]))
        if k % 40 == 0:
            rows, at = np.flatnonzero((is_kept & (keys == key))[: k + 1]), single.clock + np.array([-150, 400, -3, 0])
            wanted = ts.rolling(x[rows], "500ms", on=t[rows], at=at, **options).agg(aggregate)
            assert same([single.peek(key, time) for time in at], wanted)
    assert same(results, block.extend(keys, x, t))
    assert block.dropped == single.dropped == (~is_kept).sum() > 0
    assert block.snapshot() == single.snapshot()
    with pytest.raises(ts.LateEventError):
        single.eval(0, single.clock - 151)


@pytest.mark.parametrize("options", [{"skipna": False}, {"min_periods": 50}])
def test_every_field_of_a_missing_result_is_missing(options):
    (_, x, t), aggregate = events(4, 200), ts.join(low="min", newest="last", n="count")
    wanted = ts.rolling(x, "500ms", on=t, **OPTIONS, **options).agg(aggregate)
    assert same(ts.Window(aggregate, "500ms", **OPTIONS, **options).extend(x, t), wanted)


def test_a_key_is_forgotten_once_its_interval_has_left():
    window = ts.KeyedWindow("sum", "10s", resolution="5s", time_unit="s")
    window.update("a", 1, 0)
    assert (window.eval("a", 14), window.eval("a", 15)) == (1, None)
    assert (window.eval("b", 19), window.peek("a", 14), window.keys()) == (None, 1, ["a"])
    assert (window.eval("b", 20), window.keys()) == (None, [])


@pytest.mark.parametrize("count", [5, 100, 900])
def test_a_call_that_fails_changes_nothing(count):
    aggregate = ts.Sum().premap(lambda x: 1 / x)
    window, twin = (ts.Window(aggregate, "500ms", **OPTIONS) for _ in range(2))
    _, x, t = events(3)
    window.extend(x[:100], t[:100]), twin.extend(x[:100], t[:100])
    with pytest.raises(ZeroDivisionError):
        window.extend(np.append(x[100 : 99 + count], 0.0), t[100 : 100 + count])
    assert window.snapshot() == twin.snapshot()
    assert same(window.extend(x[100:], t[100:]), twin.extend(x[100:], t[100:]))


def test_integers_stay_exact_and_then_widen():
    window, t = ts.Window("sum", "1h", resolution="1s", time_unit="ms"), np.arange(400) * 10
    big = np.tile([2**62, 2**62, -(2**62), -(2**62)], 100) + 1
    window.extend(np.ones(400, int), t)
    with pytest.raises(OverflowError):
        window.extend(big, t + 4000, masked=True)
    assert window.extend(big // 2, t + 4000, masked=True)[-1] == 400
    assert window.update(0.5, 9000) == 400.5


def test_results_that_begin_in_a_later_slice():
    words = ts.Window("max", "1h", resolution="1s", time_unit="s").extend(
        np.array([None] * 400 + ["a"]), np.arange(401)
    )
    assert words.tolist() == [None] * 400 + ["a"]


def test_a_longer_lateness_does_not_reach_among_settled_rows():
    first, second = (ts.Window("sum", "1h", resolution="10s", time_unit="s", lateness=late) for late in (5, 60))
    first.extend(np.ones(100), np.arange(100))
    second.restore(first.snapshot())
    with pytest.raises(ts.LateEventError):
        second.update(1.0, 93)
    assert (second.update(1.0, 94), second.update(1.0, 170), second.update(1.0, 110)) == (101, 102, 103)


Ends = namedtuple("Ends", "low high")


@dataclass(frozen=True)
class Moments:
    count: int
    sums: np.ndarray


@pytest.mark.parametrize(
    "aggregate",
    [
        ts.Aggregate(
            lambda: Ends(9.0, -9.0),
            lambda x: Ends(x, x),
            lambda a, b: Ends(min(a.low, b.low), max(a.high, b.high)),
            sum,
        ),
        ts.Aggregate(
            lambda: Moments(0, np.zeros(2)),
            lambda x: Moments(1, np.array([x, x * x])),
            lambda a, b: Moments(a.count + b.count, a.sums + b.sums),
            lambda state: float(state.sums[1]) / state.count,
        ),
        ts.Aggregate(frozenset, lambda x: frozenset([round(x)]), frozenset.union, len),
    ],
)
def test_a_snapshot_holds_a_custom_state(aggregate):
    first, second = (ts.Window(aggregate, "500ms", **OPTIONS) for _ in range(2))
    _, x, t = events(5, 300)
    first.extend(x[:200], t[:200])
    second.restore(first.snapshot())
    assert same(second.extend(x[200:], t[200:]), ts.rolling(x, "500ms", on=t, **OPTIONS).agg(aggregate)[200:])
    with pytest.raises(ValueError, match="states of another aggregate"):
        ts.Window(SPELLING, "500ms", **OPTIONS).restore(first.snapshot())
    with pytest.raises(ValueError, match="resolution=70000000"):
        ts.Window(aggregate, "500ms", time_unit="ms").restore(first.snapshot())


def test_a_snapshot_takes_a_mended_finalize_but_not_another_unit():
    def make(unit, finalize):
        return ts.Window(ts.Aggregate(lambda: 0.0, unit, lambda a, b: a + b, finalize), "500ms", **OPTIONS)

    first, mended = make(lambda x: x, lambda total: total), make(lambda x: x, lambda total: -total)
    first.extend(np.full(300, 2.0), np.arange(300))
    mended.restore(first.snapshot())
    assert mended.eval() == -600
    with pytest.raises(ts.InvalidValueError, match="states of another aggregate"):
        make(lambda x: x * x, lambda total: total).restore(first.snapshot())


def stored_window(name, jit):
    return ts.KeyedWindow(AGGREGATES[name], "500ms", **OPTIONS, jit=jit)


@pytest.mark.parametrize("name", ["join", "sketches", "bare sketches", "distinct"])
def test_stored_snapshots_with_keys_and_sketches_still_open(name, jit):
    (keys, x, t), window = events(2, 300), stored_window(name, jit)
    window.restore(zlib.decompress(bytes.fromhex(json.loads(STORED.with_name("keyed_v2.json").read_text())[name])))
    wanted = ts.rolling(x, "500ms", on=t, by=keys, **OPTIONS).agg(AGGREGATES[name])
    rest = wanted[200:] if name == "distinct" else tuple(field[200:] for field in wanted)
    assert same(window.extend(keys[200:], x[200:], t[200:]), rest)


PARAMETERS = {"approx_quantile": {"q": 0.5}, "ewma": {"alpha": 0.5}}


def served():
    """Each built-in that a resolution serves, with some events."""
    for name, kind in BUILTINS.items():
        if not issubclass(kind, ts.structures.rope.Keeping) or name.startswith("approx"):
            aggregate = kind(**PARAMETERS[name]) if name in PARAMETERS else resolve(name)
            values = (
                [3, 1, 4, 1, 5, 9, 2, 6]
                if float not in (kind.takes or [float])
                else [3.5, 1.0, 4.25, 1.5, 5.0, 9.0, 2.0, 6.5]
            )
            yield name, aggregate, list(zip(values, values[::-1], strict=True)) if aggregate.reads_several else values


def test_the_stored_states_of_every_built_in_still_open():
    stored = json.loads(STORED.read_text())
    for name, aggregate, values in served():
        assert not keeper(aggregate)
        fresh, restored = (ts.Window(aggregate, "1min", resolution="2s", time_unit="s") for _ in range(2))
        fresh.extend(values[:-1], range(len(values) - 1))
        if name in stored:
            restored.restore(bytes.fromhex(stored.pop(name)))
            assert repr(restored.update(values[-1], 9)) == repr(fresh.update(values[-1], 9)), name
    assert not stored


def test_memory_does_not_grow_with_the_events(monkeypatch):
    monkeypatch.undo()
    window, count = ts.Window("mean", "30d", resolution="1min", time_unit="ms"), 1_000_000
    x, t = np.random.default_rng(0).normal(size=2 * count), np.arange(2 * count)
    window.extend(x[:count], t[:count])
    tracemalloc.start()
    try:
        output = window.extend(x[count:], t[count:]).nbytes
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 6e6 and peak - output < 20e6


@pytest.mark.parametrize(
    ("aggregate", "size", "options", "message"),
    [
        ("p99", "1h", {}, "'quantile' needs every value"),
        ("mean", 10, {}, "needs a fixed duration"),
        ("mean", "1h", {"lateness": None}, "lateness=None"),
        ("mean", "1h", {"algorithm": "daba"}, "daba"),
    ],
)
def test_refusals(aggregate, size, options, message):
    with pytest.raises(ValueError, match=message):
        ts.Window(aggregate, size, resolution="1min", **options)

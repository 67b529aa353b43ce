"""Any mix of calls gives the bits of `rolling` over the sorted events, and a call that raises changes nothing."""

import copy
import math
import pickle
import random
from datetime import UTC, datetime, timedelta
from functools import partial
from unittest.mock import ANY

import numpy as np
import pytest

import twostack as ts
from twostack.aggregates.registry import BUILTINS
from twostack.live import batched, digests, stream
from twostack.structures import digest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
PARAMETERS = {"ewma": {"alpha": 0.3}, "quantile": {"q": 0.3}, "approx_quantile": {"q": 0.3}}
PARAMETERS |= {"top_k": {"k": 3}, "most_common": {"k": 3}}


def bits(result):
    """The same for equal results, whatever their container; NaN and missing alike, as an array has them."""
    if hasattr(result, "_fields"):
        parts = tuple(map(bits, result))
        return parts if any(part is not None for part in parts) else None
    if result is None or result is np.ma.masked or (isinstance(result, float) and math.isnan(result)):
        return None
    return float(result).hex() if isinstance(result, float | int | np.number | np.bool_) else result


def each(results):
    if not hasattr(results, "_fields"):
        return list(results)
    return list(map(results._make, zip(*map(each, results), strict=True)))


def floats(rng):
    return rng.choice([None, math.nan, 0.25, rng.gauss(1e6, 1), *(rng.gauss(0, 10.0**k) for k in range(8))])


def integers(rng):
    return None if rng.random() < 0.1 else rng.randrange(-4, 9)


def words(rng):
    return rng.choice([None, "a", "b", "cd", ""])


def pairs(rng):
    return floats(rng), rng.random()


class Model:
    """Keeps every accepted event, and asks batch."""

    def __init__(self, aggregate, size, keyed, options):
        self.aggregate, self.size, self.keyed = aggregate, size, keyed
        self.options = {
            name: options[name] for name in ("closed", "min_periods", "skipna", "resolution") if name in options
        }
        self.resolution = int(options.get("resolution", "0s")[:-1])
        self.by_rows = isinstance(size, int)
        self.length = None if self.by_rows else getattr(size, "length", None) or int(size[:-1])
        self.lateness = options.get("lateness", self.resolution or self.length)
        self.lateness = int(self.lateness[:-1]) if isinstance(self.lateness, str) else self.lateness
        self.events, self.clock = [], None

    def is_late(self, time):
        return None not in (time, self.clock, self.lateness) and round(self.clock - time, 3) > self.lateness

    def is_gone(self, key, time):
        """Whether `eval` can no longer answer for that time."""
        newest = max([t for k, _, t in self.events if k == key and t is not None], default=None)
        behind = self.length if self.lateness is None else self.lateness
        behind = 0 if digest(self.aggregate) and not self.resolution else behind
        return self.is_late(time) or (None not in (time, newest) and round(newest - time, 3) > behind)

    def tick(self, time):
        self.clock = time if self.clock is None else max(self.clock, time)

    def is_forgotten(self, key):
        times = [time for k, _, time in self.events if k == key]
        if self.by_rows or not self.keyed or self.lateness is None or not times:
            return not times
        if self.resolution:
            return max(times) // self.resolution < (self.clock - self.lateness - self.length) // self.resolution
        return round(self.clock - max(times) - self.length, 3) > self.lateness

    def add(self, key, value, time):
        if time is None and not self.by_rows:  # it takes a number, but is in no window
            self.events.append(("untimed", value, None))
            return None
        if not self.is_late(time):
            self.events.append((key, value, time))
            self.by_rows or self.tick(time)
        return None if self.is_forgotten(key) else self.result(key)

    def result(self, key, at=None):
        own = [row for row, event in enumerate(self.events) if event[0] == key]
        keys, values, times = zip(*self.events, strict=True)
        if all(value is None for value in values):  # batch cannot tell their type
            return ANY
        columns = list(map(list, zip(*values, strict=True))) if isinstance(values[0], tuple) else [list(values)]
        axis = {} if self.by_rows else {"on": list(times), "time_unit": "s" if isinstance(self.size, str) else None}
        if at is None:
            axis["by"], row = list(keys), own[-1] if self.by_rows else max(own, key=lambda row: (times[row], row))
        else:  # the other keys' rows keep their numbers, but with no time they are in no window
            axis["on"], axis["at"], row = [time if k == key else None for k, _, time in self.events], [at], 0
        rolling = ts.rolling(columns[0], self.size, jit=False, **axis, **self.options)
        return bits(each(rolling.agg(self.aggregate, *columns[1:]))[row])


def exercise(seed, aggregate, draw, size, keyed, steps=40, **options):
    rng = random.Random(seed)
    make = lambda: (ts.KeyedWindow if keyed else ts.Window)(aggregate, size, **options)  # noqa: E731
    window, model = make(), Model(aggregate, size, keyed, options)
    step = 0.1 if isinstance(getattr(size, "length", 0), float) else 1
    now = rng.choice([-40, 0, 1_700_000_000])

    def event():
        nonlocal now
        now += rng.choice([0, 0, 1, 1, 1, 2, 3, 25 * (rng.random() < 0.3)])
        time = step * (now - rng.choice([0, 0, 0, 0, 1, 2, 5, 12]) * is_disordered)
        return rng.choice("abc") if keyed else "", draw(rng), None if model.by_rows else time

    def given(time):
        return EPOCH + timedelta(seconds=time) if isinstance(size, str) and time is not None else time

    def refused(error, call, *arguments):
        before = window.snapshot()
        with pytest.raises(error) as caught:
            call(*arguments[not keyed :])
        assert isinstance(caught.value, ts.TwostackError)
        assert window.snapshot() == before

    drops = options.get("on_late") == "drop"
    for _ in range(steps):
        is_disordered = rng.random() < 0.5
        match rng.choice(["update"] * 6 + ["extend", "extend", "eval", "eval", "peek", "peek", "move", "wrong"]):
            case "update":
                key, value, time = event()
                if model.is_late(time) and not drops:
                    refused(ts.LateEventError, window.update, key, value, given(time))
                    continue
                result = bits(window.update(*(key, value, given(time))[not keyed :]))
                assert result == model.add(key, value, time) or model.is_forgotten(key)
            case "extend":
                events = [event() for _ in range(rng.choice([1, 2, 9, 20]))]
                if model.events and rng.random() < 0.2:
                    events.insert(rng.randrange(len(events)), (*event()[:2], None))
                keys, values, times = map(list, zip(*events, strict=True))
                arguments, trial, expected = (
                    (keys, values, None if model.by_rows else list(map(given, times))),
                    copy.deepcopy(model),
                    [],
                )
                for key, value, time in events:
                    if trial.is_late(time) and not drops:
                        refused(ts.LateEventError, window.extend, *arguments)
                        break
                    expected.append((trial.add(key, value, time), trial.is_forgotten(key)))
                else:
                    results, model = map(bits, each(window.extend(*arguments[not keyed :]))), trial
                    for result, (wanted, is_forgotten) in zip(results, expected, strict=True):
                        assert result == wanted or is_forgotten
            case "eval" if model.events:
                key, _, time = event()
                if model.is_gone(key, time):
                    refused(ts.LateEventError, window.eval, key, given(time))
                    continue
                result = bits(window.eval(*(key, given(time))[not keyed :]))
                model.by_rows or model.tick(time)
                if not model.is_forgotten(key):
                    assert result == model.result(key, time)
            case "peek" if model.events:
                key, _, time = event()
                time, before = time and time + step * rng.choice([0, 0, 3, 8]), window.snapshot()
                if model.is_gone(key, time):
                    refused(ts.LateEventError, window.peek, key, given(time))
                    continue
                result = bits(window.peek(*(key, given(time))[not keyed :]))
                assert model.is_forgotten(key) or result == model.result(key, time)
                assert window.snapshot() == before
            case "move":
                fresh = make()
                fresh.restore(window.snapshot())
                assert fresh.snapshot() == window.snapshot()
                window = rng.choice([fresh, copy.copy(window), pickle.loads(pickle.dumps(window))])
            case "wrong" if getattr(aggregate, "takes", None) and draw is not words:
                key, value, time = event()
                refused((TypeError, ValueError), window.update, key, "text", given(time))
                refused((TypeError, ValueError), window.extend, [key] * 2, [value, "text"], time and [given(time)] * 2)
        if keyed:
            alive = [key for key in "abc" if not model.is_forgotten(key)]
            assert sorted(window) == [key for key in "abc" if key in window] == alive and len(window) == len(alive)
    return window


def vary(seed, aggregate, draw, **fixed):
    rng = random.Random(seed)
    size = rng.choice([1, 2, 5, 7, "1s", "6s", "9s", ts.Span(5), ts.Span(0.6)])
    size = "6s" if getattr(aggregate, "timed", False) and not isinstance(size, str) else size
    options = {"closed": rng.choice([None, None, "left", "both", "neither"]), "skipna": rng.random() < 0.85}
    options["min_periods"] = rng.choice([None, 1, 1, 0])
    if not isinstance(size, int):
        options["on_late"] = rng.choice(["raise", "drop"])
        options |= rng.choice([{}, {}, {"lateness": None}, {"lateness": "2s" if isinstance(size, str) else 2}])
    return exercise(seed, aggregate, draw, size, rng.random() < 0.5, **options | fixed)


@pytest.mark.parametrize("name", BUILTINS)
def test_every_builtin(name):
    aggregate = BUILTINS[name](**PARAMETERS.get(name, {}))
    takes = aggregate.takes or (float,)
    draw = pairs if aggregate.arity != 1 else floats if float in takes else words if str in takes else integers
    for seed in range(3):
        vary(f"{name}{seed}", aggregate, draw, steps=25, jit=False)


def doubled(x):
    return 2 * x


def blend(parts):
    return parts.spread + 0.5 * parts.mid


COMPOSED = {
    "mapped join": (ts.join(mid="median", spread="var").map(blend), floats),
    "join": (ts.join(spread="std", at="argmax", n="count"), floats),
    "sliding join": (ts.join(mid="median", total="sum", at="argmin", rank="rank", kinds="nunique"), floats),
    "maps": (ts.Var().premap(doubled).map(doubled), floats),
    "sliding maps": (ts.Median().premap(doubled).map(doubled), floats),
    "integers": (ts.Sum(), integers),
    "words": (ts.join(top="max", text="concat", usual="mode"), words),
    "sketch": (ts.ApproxNUnique(4), words),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_composed(name, monkeypatch):
    monkeypatch.setattr(digests, "FEW_ROWS", 1)
    for seed in range(10):
        vary(seed, *COMPOSED[name], jit=False)


@pytest.mark.parametrize("seed", range(12))
def test_daba(seed):
    size = [1, 6, "7s"][seed % 3]
    options = {"closed": [None, "left", "both", "neither"][seed % 4], "min_periods": 1, "algorithm": "daba"}
    exercise(seed, ts.Concat(), words, size, seed % 2, **options, **({"lateness": 0} if size == "7s" else {}))


COMPILED = {
    "std": (ts.Std(), floats),
    "join": COMPOSED["join"],
    "integers": (ts.Sum(), integers),
    "pairs": (ts.MaxBy(), pairs),
    "order": (ts.join(a="median", b="p90", c=ts.Rank(pct=True), d="mad", e="mode", f="nunique", g="sum"), floats),
    "order of integers": (ts.join(a=ts.Quantile(0.3, "nearest"), b="mad", c="mode", d="approx_nunique"), integers),
    "quantile": (ts.ApproxQuantile(0.3), floats),
    "sketch": (ts.ApproxNUnique(4), floats),
    "text": (ts.join(top="max", usual="mode", kinds="nunique", n="count", at="argmin"), words),
    "split": (ts.join(text="concat", top="max", near="approx_nunique", kinds="nunique"), words),
    "mapped join": COMPOSED["mapped join"],
    "lists": (ts.join(top=ts.TopK(3), usual=ts.MostCommon(2), inner=ts.join(a="sum", b=ts.Mad().map(doubled))), floats),
    "list of integers": (ts.TopK(2), integers),
    "list of text": (ts.MostCommon(3), words),
    "mapped sketch": (ts.ApproxNUnique(4).map(doubled), words),
    "bools": (ts.Any(), lambda rng: rng.choice([None, False, False, False, True])),
}


@pytest.mark.parametrize("name", COMPILED)
def test_compiled(name, compiled, monkeypatch):
    from twostack.live.compiled import arena

    monkeypatch.setattr(arena, "SPARE_ROWS", 4)  # so that rows move, and planes fill up, all the time
    monkeypatch.setattr(arena, "SWEEP_EVENTS", 8)
    paths = [vary(seed, *COMPILED[name], steps=60).explain() for seed in range(12)]
    assert sum(": compiled" in path for path in paths) > 9


COARSE = {name: COMPILED[name] for name in ("std", "quantile", "sketch", "bools")} | {
    "join": (ts.join(spread="std", at="argmax", n="count", area="integral"), floats),
    "integers": (ts.join(total="sum", low="min", p10=ts.ApproxQuantile(0.1), p90=ts.ApproxQuantile(0.9)), integers),
    "sketches": (ts.join(tail=ts.ApproxQuantile(0.9), kinds=ts.ApproxNUnique(4)), floats),
    "words": (ts.ApproxNUnique(4), words),
    "mapped": (ts.join(mid=ts.ApproxQuantile(0.5), spread="var").map(blend), floats),
}


@pytest.mark.parametrize("name", COARSE)
def test_with_a_resolution(name, jit, monkeypatch):
    monkeypatch.setattr("twostack.live.coarse.store.FEW_EVENTS", 2)
    monkeypatch.setattr("twostack.live.compiled.coarse.FEW_ROWS", 1)
    monkeypatch.setattr("twostack.live.compiled.arena.SPARE_ROWS", 4)
    for seed in range(6):
        rng = random.Random(f"{name}{seed}")
        options = {"closed": rng.choice([None, "left"]), "skipna": rng.random() < 0.85, "jit": jit}
        options |= {"resolution": rng.choice(["1s", "2s", "7s"]), "on_late": rng.choice(["raise", "drop"])}
        options |= rng.choice([{}, {"lateness": "0s"}, {"lateness": "5s"}])
        window = exercise(seed, *COARSE[name], rng.choice(["1s", "6s", "40s"]), seed % 2, steps=50, **options)
        assert window.explain().endswith(": compiled") == jit


@pytest.mark.parametrize("aggregate", [ts.TopK(3), ts.join(top=ts.TopK(2).map(sum), tail=ts.ApproxQuantile(0.9))])
@pytest.mark.parametrize("draw", [floats, integers])
def test_top_k_with_a_resolution(aggregate, draw, monkeypatch):
    monkeypatch.setattr("twostack.live.coarse.store.FEW_EVENTS", 2)
    for seed in range(4):
        exercise(seed, aggregate, draw, "9s", seed % 2, resolution="2s", on_late="drop", jit=False)


@pytest.mark.parametrize("name", ["join", "sliding join", "words", "sketch"])
def test_blocks_through_batch(name, monkeypatch):
    answers = []

    def watched(*arguments):
        answers.append(batched.through_batch(*arguments))
        return answers[-1]

    monkeypatch.setattr(stream, "through_batch", watched)
    monkeypatch.setattr(stream.Stream, "function", lambda *both, f=stream.Stream.function: partial(f(*both).func))
    monkeypatch.setattr(digests, "FEW_ROWS", 1)
    monkeypatch.setattr(batched, "LONG_BLOCK", 2)
    monkeypatch.setattr(stream, "FOLDING_BATCH", 2)
    monkeypatch.setattr(stream, "SLIDING_BATCH", 2)
    ts.rolling(np.ones(50_000), 2).sum()  # as in a process that has been busy
    for seed in range(15):
        vary(seed, *COMPOSED[name])
    assert sum(answer is not None for answer in answers) >= 15

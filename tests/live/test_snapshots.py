"""Snapshots are a format for ever, and whatever is not one is refused."""

import contextlib
import hashlib
import json
import pickle
import random
import zlib
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from http import HTTPMethod
from ipaddress import ip_address
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import twostack as ts

STORED = Path(__file__).with_name("snapshots_v1.json")
Pair = namedtuple("Pair", "number method")
NOON = datetime(2024, 1, 1, 12, tzinfo=UTC)
VALUES = (
    *("\ud800é", True, -129, 2**70, -0.0, 1 + 2j, Decimal("1.10"), Fraction(1, 3), b"\xff", (1, (None, "a"))),
    *(date(1, 2, 3), datetime(9999, 1, 2, 3, 4, 5, 6), NOON.astimezone(timezone(timedelta(minutes=-90)))),
    *(datetime(2023, 10, 29, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), timedelta(-1, 2, 3)),
    *(np.datetime64(1, "ns"), np.timedelta64(1, "ns"), pd.Timestamp(1, tz="UTC"), pd.Timedelta(-1)),
)

# The window, the events before its snapshot, an event after it, and that one's result.
CASES = {
    "rows": (lambda: ts.Window("sum", 3, min_periods=1), [(1,), (2,), (4,), (None,), (8,)], (16,), 24),
    "keyed": (
        lambda: ts.KeyedWindow(ts.join(spread="std", at="argmax", n="count"), "10s", on_late="drop"),
        [("a", 5.0, NOON), (7, 0.5, NOON), ("a", 1.0, NOON - timedelta(seconds=1)), ("a", 9.0, NOON - timedelta(1))],
        ("a", 3.0, NOON),
        (2.0, 0, 3),
    ),
    "span": (lambda: ts.Window("max_by", ts.Span(1.5)), [((1, 9.0), -1.0), ((2, 3.0), 0.25)], ((3, 1.0), 0.5), 2),
    "sketch": (
        lambda: ts.Window("approx_nunique", "1h", time_unit="s"),
        [("ann", 0), (1, 1), (2.5, 2), (NOON, 3)],
        ("ann", 4),
        4,
    ),
    "values": (lambda: ts.Window("collect", 99, min_periods=1), [(x,) for x in VALUES], (0,), (*VALUES, 0)),
}


def filled(name):
    make, events, _, _ = CASES[name]
    window = make()
    for event in events:
        window.update(*event)
    return window


@pytest.mark.parametrize("name", CASES)
def test_version_1_is_still_read_and_written(name):
    make, _, event, expected = CASES[name]
    stored, window = bytes.fromhex(json.loads(STORED.read_text())[name]), make()
    window.restore(stored)
    result = window.update(*event)
    assert result == expected and (name != "values" or repr(result) == repr(expected))
    assert filled(name).snapshot() == stored


@pytest.mark.parametrize("name", ["rows", "keyed"])
def test_every_truncated_or_altered_snapshot_is_refused(name):
    window = filled(name)
    good = window.snapshot()
    damaged = [good[:at] for at in range(len(good))] + [good + b"\0"]
    damaged += [
        good[:at] + bytes([good[at] ^ 1 << bit]) + good[at + 1 :] for at in range(len(good)) for bit in range(8)
    ]
    for data in damaged:
        with pytest.raises(ts.InvalidValueError):
            window.restore(data)
    assert window.snapshot() == good


def signed(body):
    return bytes(body) + hashlib.sha256(body).digest()


@pytest.mark.parametrize("name", CASES)
def test_nonsense_with_a_right_checksum_is_refused_or_is_a_sound_window(name, compiled):
    rng, good = random.Random(name), filled(name).snapshot()[:-32]
    make, _, event, _ = CASES[name]
    state, accepted = good.index(b"two-stacks") + len("two-stacks"), 0
    for _ in range(1500):
        body = bytearray(good)
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(state, len(body))
            body[at : at + rng.choice([0, 1, 1, 1, 1, 8])] = [
                rng.choice([*b"NTFifsb(QDIBdtMx\0\1\xff", rng.randrange(256)])
            ]
        window = make()
        try:
            window.restore(signed(body))
        except ts.InvalidValueError:
            continue
        accepted += 1
        with contextlib.suppress(ts.TwostackError):
            window.update(*event)
        make().restore(window.snapshot())
    assert 0 < accepted < 750


@pytest.mark.parametrize(
    "other, words",
    [
        (ts.Window("mean", 3, min_periods=1), "agg="),
        (ts.Window("sum", 4, min_periods=1), "size="),
        (ts.Window("sum", 3), "min_periods=1"),
        (ts.Window("sum", 3, min_periods=1, closed="left"), "closed="),
        (ts.KeyedWindow("sum", 3, min_periods=1), "keyed=False"),
    ],
)
def test_other_arguments_are_refused(other, words):
    with pytest.raises(ts.InvalidValueError, match=words):
        other.restore(filled("rows").snapshot())


def test_the_same_arguments_may_be_spelled_differently():
    first = ts.Window("p99", "1min", lateness=timedelta(minutes=1))
    first.update(1.5, NOON)
    second = ts.Window(ts.Quantile(0.99), "60s", closed="right", min_periods=1, jit=False)
    second.restore(bytearray(first.snapshot()))
    assert second.eval() == 1.5


def test_a_later_version_is_named():
    good = filled("rows").snapshot()
    with pytest.raises(ts.InvalidValueError, match="version 99"):
        filled("rows").restore(signed(good[:8] + b"\x63" + good[9:-32]))


def test_other_objects_can_be_pickled_but_not_put_in_a_snapshot():
    window = ts.Window("collect", 2)
    window.update(range(1))
    with pytest.raises(ts.InvalidTypeError, match="type range"):
        window.snapshot()
    assert pickle.loads(pickle.dumps(window)).update(range(2)) == (range(1), range(2))


LATER_VALUES = (
    *(
        [1, [2.5]],
        {"a", 3},
        frozenset([1]),
        {"a": (1,)},
        time(1, 2, 3, 4, UTC),
        ip_address("10.0.0.1"),
        ip_address("::1"),
    ),
    *(("", "é") * 512, (0, -1) * 512, (NOON,) * 1024, (NOON.replace(tzinfo=None),) * 1024, ["a\0"] * 1024, [7] * 1024),
)


def test_version_2_is_still_read_and_written():
    stored = zlib.decompress(bytes.fromhex(json.loads(STORED.with_name("snapshots_v2.json").read_text())["values"]))
    first, second = (ts.Window("collect", 99, min_periods=1) for _ in range(2))
    for value in LATER_VALUES:
        first.update(value)
    second.restore(stored)
    assert second.eval() == LATER_VALUES and first.snapshot() == stored and stored[8] == 2


@pytest.mark.parametrize("key", [str, int, lambda k: UUID(int=k), lambda k: Pair(k, HTTPMethod.GET)])
def test_many_keys_and_values(key):
    first, second = (ts.KeyedWindow("concat", 2, jit=False) for _ in range(2))
    keys = [key(k * 7 % 1500) for k in range(3000)]
    first.extend(keys, list(map(str, range(3000))))
    second.restore(first.snapshot())
    assert dict(second.items()) == {keys[k]: f"{k}{k + 1500}" for k in range(1500)}


@pytest.mark.parametrize("lateness", [20, None])
@pytest.mark.parametrize("on_late", ["raise", "drop"])
def test_a_longer_lateness_takes_late_events_but_gives_no_window_that_lacks_rows(jit, lateness, on_late):
    first = ts.KeyedWindow("sum", ts.Span(5), lateness=1, jit=jit)
    first.extend(["gone", *"a" * 11], [1] * 12, [12, *range(12, 23)])
    second = ts.KeyedWindow("sum", ts.Span(5), lateness=lateness, on_late=on_late, max_ahead=9, jit=jit)
    second.restore(first.snapshot())
    second.restore(second.snapshot())
    assert (second.update("a", 10, 19), second.peek("a", 21), second.update("new", 1, 21)) == (15, 15, 1)
    assert second.extend(["newer", "newer"], [1, 2], [22, 19]).tolist() == [1, 3]
    for key in "a", "gone":
        with pytest.raises(ts.LateEventError):
            second.peek(key, 15)
    with pytest.raises(ts.LateEventError) if on_late == "raise" else contextlib.nullcontext():
        second.update("gone", 1, 13)
    with pytest.raises(ts.LateEventError) if on_late == "raise" else contextlib.nullcontext():
        second.extend(["gone"], [1], [13])
    assert "gone" not in second
    first.restore(second.snapshot())
    assert first.peek("a") == 15

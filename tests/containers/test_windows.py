"""Every kind of window on arrays, against the oracle. `collect` of row numbers shows each window's rows, in order."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twostack as ts
from twostack.batch import chunks, keys, sorting
from twostack.testing.oracle import window_rows

quickly = settings(max_examples=250, derandomize=True, deadline=None)
CLOSED = st.sampled_from([None, "left", "both", "neither"])
DIGITS = ts.Aggregate(  # the values as the digits of a number: order-sensitive, and it compiles
    empty=lambda: (0, 1),
    unit=lambda x: (x, 31),
    combine=lambda a, b: ((a[0] * b[1] + b[0]) % 1_000_003, a[1] * b[1] % 1_000_003),
    finalize=lambda s: s[0],
)


def digits(values):
    return sum(int(x) * pow(31, k, 1_000_003) for k, x in enumerate(reversed(values))) % 1_000_003


def seconds(numbers, unit="s"):
    return np.array(list(numbers), "M8[s]").astype(f"M8[{unit}]")


def members(rows, size, **options):
    found = ts.rolling(np.arange(rows), size, min_periods=0, **options).collect()
    return [None if each is None else list(each) for each in found.tolist()]


events = st.lists(st.tuples(st.none() | st.integers(-8, 8), st.sampled_from(["a", "b", None])), max_size=14)
windows = st.one_of(
    st.fixed_dictionaries({"size": st.integers(1, 20), "shift": st.integers(-16, 16) | st.none()}),
    st.fixed_dictionaries(
        {"size": st.sampled_from(["1s", "3s", "2500ms", "1h"]), "shift": st.sampled_from([None, "2s", "-1500ms"])}
    ),
)


@quickly
@given(events, windows, CLOSED, st.booleans(), st.integers(1, 4))
def test_groups_and_steps(rows, window, closed, center, step):
    on, by = seconds([t for t, _ in rows]), np.array([k for _, k in rows], object)
    options = {"on": on, "by": by, "closed": closed, "center": center, **window}
    expected = window_rows(len(rows), **options)
    if step > 1:
        so_far = window_rows(len(rows), 99, on=on, by=by)
        expected = [each for each, past in zip(expected, so_far, strict=True) if past and (len(past) - 1) % step == 0]
    assert members(len(rows), step=step, **options) == expected


def window_at(rows, time, key, size, shift, closed, center):
    if time is None:
        return None
    group = sorted((t, row) for row, (t, k) in enumerate(rows) if k == key and t is not None)
    older, newer = closed in ("left", "both"), closed in (None, "both")
    if isinstance(size, int):
        stop = sum(t < time or (newer and t == time) for t, _ in group) + (shift or 0) + center * ((size - 1) // 2)
        return [row for _, row in group[max(stop - (size - 1 + older + newer), 0) : max(stop, 0)]]
    length, ahead = (
        {"1s": 1, "3s": 3, "2500ms": 2.5, "1h": 3600, None: 0, "2s": 2, "-1500ms": -1.5}[x] for x in (size, shift)
    )
    end = time + ahead + center * length / 2
    return [
        r for t, r in group if (t > end - length or (older and t == end - length)) and (t < end or (newer and t == end))
    ]


@quickly
@given(events, events, windows, CLOSED, st.booleans(), st.sampled_from(["s", "ns"]), st.sampled_from(["s", "ms"]))
def test_at(rows, asked, window, closed, center, unit, their_unit):
    on, by = seconds([t for t, _ in rows], unit), np.array([k for _, k in rows], object)
    at = seconds([t for t, _ in asked], their_unit), np.array([k for _, k in asked], object)
    expected = [window_at(rows, t, k, closed=closed, center=center, **window) for t, k in asked]
    assert members(len(rows), on=on, by=by, at=at, closed=closed, center=center, **window) == expected


@quickly
@given(events, windows, CLOSED, st.sampled_from([0.5, 1, 3]))
def test_a_duration_as_the_step(rows, window, closed, step):
    asked = []
    for key in dict.fromkeys(k for t, k in rows if t is not None):
        times = [t for t, k in rows if k == key and t is not None]
        first, last = (
            int(t // step) + (t % step > 0 or closed in ("left", "neither")) for t in (min(times), max(times))
        )
        asked += [(n * step, key) for n in range(first, last + 1)]
    on, by = seconds([t for t, _ in rows]), np.array([k for _, k in rows], object)
    options = {"on": on, "by": by, "closed": closed, "step": f"{step}s", **window}
    assert members(len(rows), **options) == [
        window_at(rows, *each, closed=closed, center=False, **window) for each in asked
    ]
    grid = ts.rolling(np.arange(len(rows)), **options).grid()
    assert (grid["on"].astype("M8[ms]").astype(int) / 1000).tolist() == [t for t, _ in asked]
    assert [k if k == k else None for k in grid["by"]] == [k for _, k in asked]


@quickly
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)).map(sorted), max_size=12))
def test_bounds(bounds):
    size = ts.Bounds([a for a, _ in bounds], [b for _, b in bounds])
    assert members(40, size) == [list(range(a, b)) for a, b in bounds]


@pytest.mark.parametrize("forwards", [True, False])
def test_bounds_have_the_same_bits_on_every_path(compiled, monkeypatch, forwards):
    random = np.random.default_rng(1)
    x, whole = random.normal(size=3000), random.integers(30, size=3000)
    start, end = np.sort(random.integers(3001, size=(2, 400)), axis=0)
    start, end = (np.sort(start), np.sort(end)) if forwards else (start, end)
    size = ts.Bounds(start, end)
    in_python = ts.rolling(x, size, jit=False).std()
    monkeypatch.setattr(chunks, "CHUNK_RESULTS", 7)
    monkeypatch.setattr(chunks, "CHUNK_WINDOWS", 0)
    assert ts.rolling(x, size).std().tobytes() == in_python.tobytes()
    spans = [whole[a:b] for a, b in zip(start, end, strict=True)]
    assert ts.rolling(whole, size, min_periods=0).agg(DIGITS).tolist() == list(map(digits, spans))
    np.testing.assert_array_equal(ts.rolling(whole, size).median(), [np.median(s) if len(s) else np.nan for s in spans])


KEYS = {
    "small": lambda codes: codes,
    "negative": lambda codes: (codes % 200 - 100).astype(np.int8),
    "wide": lambda codes: codes * 2**50 - 2**62,
    "floats": lambda codes: np.where(codes == 1, np.nan, np.where(codes == 2, -0.0, codes / 3)),
    "text": lambda codes: np.char.add("key ", codes.astype("U5")),
    "objects": lambda codes: np.array([str(code) if code else None for code in codes], object),
}


@pytest.mark.parametrize("kind", KEYS)
def test_compiled_grouping_on_threads(compiled, monkeypatch, kind):
    monkeypatch.setattr(sorting, "ROWS_PER_THREAD", 10)
    monkeypatch.setattr(keys, "_FEW", 4)
    random = np.random.default_rng(2)
    x, by = random.integers(30, size=2000), KEYS[kind](random.integers(300, size=2000))
    on = random.integers(-(2**62), 2**62, size=2000) // 2**55 * 2**55 + random.integers(3, size=2000)
    expected = [digits(x[rows]) for rows in window_rows(2000, 4, on=on, by=by)]
    assert ts.rolling(x, 4, on=on, by=by, min_periods=0, threads=3).agg(DIGITS).tolist() == expected


@pytest.mark.parametrize("dtype", ["i8", "u8", "f8", "f4"])
def test_sorting_is_stable(dtype):
    values = np.random.default_rng(3).choice([0, 1, 2, 2**62, 2**62 + 1, 7], 5000).astype(dtype)
    values[::3] *= values.dtype.type(1 if dtype == "u8" else -1)
    np.testing.assert_array_equal(sorting.stable_order(values), values.argsort(kind="stable"))


def test_several_keys_and_a_tiebreak():
    by = [["a", "a", "b", "a"], np.array([1, 2, 1, 1])]
    assert members(4, 9, by=by) == [[0], [1], [2], [0, 3]]
    assert members(4, 9, by=list(zip(*by, strict=True))) == [[0], [1], [2], [0, 3]]
    assert members(3, 9, on=[5, 5, 1], tiebreak=["z", "y", "zz"]) == [[2, 1, 0], [2, 1], [2]]


def test_spans_with_at_and_step():
    depth = [0.0, 0.4, 1.1, 2.6]
    assert members(4, ts.Span(1), on=depth, at=[1, 3]) == [[1], [3]]
    assert members(4, ts.Span(1), on=depth, step=ts.Span(1.5)) == [[0], [2], [3]]
    assert members(4, "1s", on=depth, time_unit="s", step="1500ms") == [[0], [2], [3]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "options", [{}, {"step": 2}, {"step": "2s"}, {"at": seconds([9, 1, None])}, {"by": [1, 0] * 3}]
)
def test_each_series_of_an_array_is_rolled_alike(order, options):
    x = np.asarray(np.random.default_rng(4).normal(size=(2, 6, 3)), order=order)

    def roll(data, **axis):
        return ts.rolling(data, "3s", on=seconds([4, 0, 1, None, 7, 4]), **options, **axis).sum()

    np.testing.assert_array_equal(roll(x, axis=1), np.apply_along_axis(roll, 1, x))


def test_several_sizes_give_each_its_own_results():
    x, on = np.arange(5.0), seconds(range(5))
    found = ts.rolling(x, [2, "3s", np.timedelta64(60, "s")], on=on).agg(total="sum")
    assert list(found) == ["total_2", "total_3s", "total_1min"]
    np.testing.assert_array_equal(found["total_3s"], [0, 1, 3, 6, 9])
    np.testing.assert_array_equal(ts.rolling(x, [2, 3]).sum()["3"], [np.nan, np.nan, 3, 6, 9])


def test_a_remembered_plan_does_not_excuse_a_bad_argument():
    assert ts.rolling([1, 2], 2, min_periods=1).sum()[0] == 1
    assert np.isnan(ts.rolling([1, 2], 2, min_periods=1.0).sum()[0])  # a share: all the rows
    with pytest.raises(TypeError, match="min_periods=True"):
        ts.rolling([1, 2], 2, min_periods=True)


def test_expanding():
    np.testing.assert_array_equal(ts.expanding([1, 2, 4, 8], by=[0, 1, 0, 1]).sum(), [1, 2, 5, 10])
    np.testing.assert_array_equal(ts.expanding([1, 2, 4], on=seconds([1, 2, 3]), at=seconds([2, 0])).sum(), [3, np.nan])


TIMES = seconds([1, 2, 3])


@pytest.mark.parametrize(
    ("size", "options", "error", "words"),
    [
        (2, {"by": [1, 2]}, ValueError, "has 3 rows"),
        (2, {"by": "key"}, TypeError, "not a table"),
        (2, {"by": [{}, {}, {}]}, TypeError, "cannot be a key"),
        (2, {"on": ["1/2/20", "1/3/20", "1/4/20"]}, TypeError, "convert them"),
        (2, {"step": 0}, ValueError, "at least 1"),
        (2, {"step": "1s"}, ValueError, "pass on="),
        (2, {"dim": "time"}, ValueError, "axis="),
        ([2, 2], {}, ValueError, "twice"),
        ("1s", {"on": TIMES, "at": TIMES, "step": 2}, ValueError, "only one"),
        ("1s", {"on": TIMES, "at": [1, 2]}, TypeError, "at holds numbers"),
        ("1s", {"on": TIMES, "at": TIMES, "by": [1, 1, 1]}, ValueError, "key too"),
        ("1s", {"on": TIMES, "at": (TIMES, ["1", "1", "1"]), "by": [1, 1, 1]}, TypeError, "same type"),
        ("1s", {"on": seconds([0, 1, 10**9]), "step": "1ms"}, ValueError, "lengthen"),
        ("1s", {"on": seconds([0, 1, 10**12]), "at": seconds([1], "ns")}, OverflowError, "coarser"),
        ("1mo", {"on": TIMES, "center": True}, ValueError, "half a month"),
        ("1mo", {"on": TIMES - TIMES}, TypeError, "dates or datetimes"),
        (ts.Bounds([0], [4]), {}, ValueError, "rows 0:4"),
        (ts.Bounds([2], [1]), {}, ValueError, "rows 2:1"),
        (ts.Bounds([0.0], [1.0]), {}, TypeError, "integers"),
        (ts.Bounds([0], [1]), {"by": [1, 1, 1]}, ValueError, "leave out by="),
    ],
)
def test_refusals_name_the_fix(size, options, error, words):
    with pytest.raises(error, match=words) as raised:
        ts.rolling([1.0, 2.0, 3.0], size, **options).sum()
    assert isinstance(raised.value, ts.TwostackError)


def test_keys_of_at_may_be_numpys_strings():
    keys = np.array(["a", "b", "a"])
    found = ts.rolling([1, 2, 4], 2, on=[0, 1, 2], by=keys, at=([2, 2], list(keys[:2])), min_periods=1).sum()
    assert found.tolist() == [5, 2]

"""Python, the scalar kernel, SIMD lanes and threads cover the right rows, in the right order, with the same bits."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import twostack as ts
from twostack.batch import chunks, lanes
from twostack.compiler import policy
from twostack.testing import recompute

pytestmark = pytest.mark.usefixtures("compiled", "tiny_pieces")
seeded = settings(derandomize=True, deadline=None, max_examples=250, suppress_health_check=list(HealthCheck))

PRIME = 1_000_003
# A polynomial hash: exact, and changed by any row that is lost, repeated or out of order, missing ones too.
HASH = ts.Aggregate(
    empty=lambda: (0, 1),
    unit=lambda x: (int(x) % PRIME, 31),
    missing=lambda: (7, 31),
    combine=lambda a, b: ((a[0] * b[1] + b[0]) % PRIME, a[1] * b[1] % PRIME),
    finalize=lambda s: s[0],
)


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Small inputs then meet every edge that large ones do: of tasks, chunks and threads."""
    monkeypatch.setattr(chunks, "TASK_VALUES", 64)
    monkeypatch.setattr(chunks, "COPIED_TASK_VALUES", 64)
    monkeypatch.setattr(chunks, "TASK_BLOCKS", 5)
    for name, value in {"CHUNK_RESULTS": 37, "SWEEP_ROWS_PER_THREAD": 20, "LANE_WORK_PER_THREAD": 200}.items():
        monkeypatch.setattr(chunks, name, value)


@st.composite
def calls(draw):
    """Values, a size and options."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(st.sampled_from([0, 1, 7, 8, 9, 63, 64, 65, 200, 513, 900]))
    values = rng.normal(size=rows) * 1000 + draw(st.sampled_from([0, 1e9]))
    values[rng.random(rows) < draw(st.sampled_from([0, 0, 0.003, 0.3]))] = np.nan
    length = draw(st.sampled_from([1, 2, 3, 7, 8, 9, 16, 31, 63, 64, 65, 72, 129, 200, 10**15]))
    options = {"threads": draw(st.integers(1, 3)), "skipna": draw(st.sampled_from([True, True, False]))}
    options["min_periods"] = draw(st.sampled_from([None, None, 0, 1]))
    options["closed"] = draw(st.sampled_from([None, None, "left", "both", "neither"]))
    options["center"] = draw(st.sampled_from([False, False, True]))
    shift = draw(st.sampled_from([0, 0, 0, 1, -5, 70, -2000]))
    if draw(st.booleans()):
        options["by"] = rng.choice(4, rows, p=[0.7, 0.2, 0.09, 0.01])
    axis = draw(st.sampled_from(["rows", "rows", "time", "span"]))
    if axis == "rows":
        return values, length, options | {"shift": shift}
    times = rng.choice([0, 1, 2, 40], rows, p=[0.3, 0.4, 0.28, 0.02]).cumsum() - 300
    times = rng.permutation(times) if draw(st.booleans()) else times
    if axis == "span":
        return values, ts.Span(length / 4), options | {"on": times / 4, "shift": shift / 4}
    return values, f"{length * 750}ms", options | {"on": times.astype("M8[s]"), "shift": f"{shift * 500}ms"}


def without(options, *names):
    return {name: value for name, value in options.items() if name not in names}


@seeded
@given(calls())
def test_every_path_folds_exactly_the_windows_rows_in_order(call):
    values, size, options = call
    expected = recompute(HASH, values, size, **without(options, "threads"))
    for jit in True, False:
        assert ts.rolling(values, size, masked=True, jit=jit, **options).agg(HASH).tolist() == expected


@seeded
@given(calls(), st.sampled_from(["sum", "std", "max"]))
def test_every_path_gives_the_same_bits(call, name):
    values, size, options = call
    expected = ts.rolling(values, size, jit=False, **options).agg(name)
    assert ts.rolling(values, size, **options).agg(name).tobytes() == expected.tobytes()


@seeded
@given(calls(), st.sampled_from(["sum", "std", "max"]), st.sampled_from([np.nan, np.inf, 1e300]), st.integers(0, 999))
def test_no_value_outside_a_window_changes_a_bit(call, name, poison, row):
    values, size, options = call
    outside = np.ones(len(values), bool)
    if len(values):
        row %= len(values)
        outside[
            ts.testing.window_rows(len(values), size, **without(options, "threads", "skipna", "min_periods"))[row]
        ] = 0
    clean, poisoned = (ts.rolling(x, size, **options).agg(name) for x in (values, np.where(outside, poison, values)))
    assert clean[row : row + 1].tobytes() == poisoned[row : row + 1].tobytes()


@pytest.mark.parametrize("size", [3, 50, 700])
@pytest.mark.parametrize("options", [{}, {"center": True}, {"threads": 2, "min_periods": 1}], ids=str)
def test_a_row_costs_at_most_a_few_combines(size, options):
    calls = []
    counting = ts.Aggregate(lambda: 0, lambda x: x, lambda a, b: calls.append(0) or a + b)
    ts.rolling(np.ones(7000), size, **options).agg(counting)
    assert 2 * 7000 < len(calls) <= 4 * 7000


@pytest.mark.parametrize("size", [500, 1000, 1023, 1024])
def test_fewer_lanes_give_the_same_bits(size, monkeypatch, no_python):
    values = np.random.default_rng(size).normal(size=20_011)
    in_all = ts.rolling(values, size).std()
    monkeypatch.setattr(lanes, "STACK_BYTES", 64 * 1010)
    assert ts.rolling(values, size).std().tobytes() == in_all.tobytes()
    exact = np.lib.stride_tricks.sliding_window_view(values, size)[::97].std(axis=1, ddof=1)
    assert in_all[size - 1 :: 97] == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, lambda x: x[::-1, :, ::-1]])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("size", "options"), [(4, {}), (70, {"min_periods": 1}), (5, {"center": True}), ("9s", {})])
def test_each_series_of_an_array_is_rolled_alone(layout, axis, size, options):
    rng = np.random.default_rng(1)
    values = layout(rng.normal(size=(11, 150, 5)))
    if options:
        values[rng.random(values.shape) < 0.01] = np.nan
    if isinstance(size, str):
        options = {"on": rng.integers(0, 200, values.shape[axis]).astype("M8[s]")}
    expected = np.apply_along_axis(lambda series: ts.rolling(series, size, **options).sum(), axis, values)
    assert ts.rolling(values, size, axis=axis, threads=2, **options).sum().tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "u8", "f2", "f4", ">f4", ">f8", "g"])
def test_any_number_type_and_layout(dtype):
    values = np.random.default_rng(2).integers(0, 120, 400).astype(dtype)
    mask = np.arange(200) % 17 == 0
    values.setflags(write=False)
    expected = recompute(
        "sum", [None if m else int(x) for x, m in zip(values[::2], mask, strict=True)], 9, min_periods=8
    )
    for jit in True, False:
        results = ts.rolling(np.ma.MaskedArray(values[::2], mask), 9, min_periods=8, jit=jit).sum()
        assert results.tolist() == expected
        assert results.dtype == {"f4": "f4", ">f4": "f4"}.get(dtype, "f8" if values.dtype.kind == "f" else "i8")


def test_unaligned_values():
    values = np.zeros(8 * 99 + 1, np.uint8)[1:].view(float)
    values[:] = np.arange(99)
    assert ts.rolling(values, 2).sum()[1:].tolist() == list(range(1, 197, 2))


@pytest.mark.parametrize("size", ["1ns", "7ns", "100000d", "200000d", f"{10**15}d"])
@pytest.mark.parametrize("options", [{}, {"center": True}, {"closed": "left"}, {"shift": "-150000d"}], ids=str)
def test_times_at_the_ends_of_int64(size, options):
    ticks = [-(2**63) + 1, -(2**63) + 3, -(2**62), -1, 0, 5, 2**62, 2**63 - 4, 2**63 - 1]
    times, values = np.repeat(ticks, 3).astype("M8[ns]"), np.arange(27.0)
    expected = recompute(HASH, values, size, on=times, **options)
    for jit in True, False:
        assert ts.rolling(values, size, on=times, masked=True, jit=jit, **options).agg(HASH).tolist() == expected


def test_older_rows_may_be_left_out_of_a_duration():
    rng = np.random.default_rng(3)
    values, times = rng.normal(size=900), rng.integers(1, 4, 900).cumsum().astype("M8[s]")
    whole, tail = (ts.rolling(values[skip:], "50s", on=times[skip:]).std() for skip in (0, 333))
    assert whole[-500:].tobytes() == tail[-500:].tobytes()
    assert ts.rolling(values, "50s", on=times.astype("M8[ns]")).std().tobytes() == whole.tobytes()


@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
def test_a_few_times_among_many_rows(closed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_RESULTS", 1000)
    rng = np.random.default_rng(4)
    values, times = rng.integers(1000, size=5000), rng.integers(3, size=5000).cumsum().astype("M8[s]")
    options = {"on": times, "at": rng.choice(times, 40), "closed": closed}
    found = ts.rolling(values, "9s", masked=True, threads=1, **options).agg(HASH)
    older, newer = closed in ("left", "both"), closed in ("right", "both")
    starts = times.searchsorted(options["at"] - np.timedelta64(9, "s"), "left" if older else "right")
    ends = times.searchsorted(options["at"], "right" if newer else "left")
    assert found.tolist() == recompute(HASH, values, ts.Bounds(starts, ends))


@pytest.mark.parametrize("stray", [None, 0, 6, 99, -1])
@pytest.mark.parametrize("dtype", ["i8", "u4"])
def test_keys_in_order_but_for_one(stray, dtype):
    rng = np.random.default_rng(5)
    values, keys = rng.integers(1000, size=1500), np.sort(rng.choice([1, 2, 5, 9, 10], 1500))
    keys[1100] = keys[1100] if stray is None else stray
    options = {"by": keys.astype(dtype), "shift": -1, "min_periods": 0}
    assert ts.rolling(values, 3, masked=True, **options).agg(HASH).tolist() == recompute(HASH, values, 3, **options)


@pytest.mark.parametrize("name", ["argmax", "wma", "std"])
@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("size", [3, "3s"])
def test_a_small_array_is_done_at_once(name, axis, size, monkeypatch):
    monkeypatch.undo()
    values = np.random.default_rng(6).normal(size=(9, 10, 11))
    on = None if size == 3 else (np.arange(values.shape[axis]) // 2).astype("M8[s]")
    expected = np.apply_along_axis(lambda x: ts.rolling(x, size, on=on, jit=False).agg(name), axis, values)
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 0)
    assert ts.rolling(values, size, on=on, axis=axis).agg(name).tobytes() == expected.tobytes()


@pytest.mark.parametrize("closed", ["right", "both", "left", "neither"])
@pytest.mark.parametrize("origin", [2.0**60, -(2.0**60)])
def test_a_span_shorter_than_the_gap_between_floats_holds_the_rows_of_its_own_place(closed, origin):
    values, size = np.arange(7.0), ts.Span(2.5)
    on, options = origin + 256 * np.array([0, 0, 1, 2, 2, 2, 9]), {"closed": closed, "min_periods": 0}
    for aggregate in HASH, "median":
        expected = np.array(recompute(aggregate, values, size, on=on, **options), float).tobytes()
        for jit in True, False:
            assert ts.rolling(values, size, on=on, jit=jit, **options).agg(aggregate).tobytes() == expected
            assert ts.Window(aggregate, size, jit=jit, **options).extend(values, on).tobytes() == expected
    centered = ts.rolling(values, size, on=on, center=True, closed=closed).count()
    assert centered.tolist() == [2, 2, 1, 3, 3, 3, 1]


@pytest.mark.parametrize("size", [2, 200])
def test_a_median_between_infinities_is_the_usual_nan(size):
    values = np.tile([-np.inf, np.inf], size)
    assert ts.rolling(values, size).median().tobytes() == np.full(2 * size, np.nan).tobytes()

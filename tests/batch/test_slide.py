import math
import statistics
from collections import Counter
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import twostack as ts
from twostack.batch import chunks, pointwise, slide
from twostack.structures import Sliding
from twostack.structures.ordered import Ordered
from twostack.structures.sweeps import segments
from twostack.testing.oracle import recompute

pytestmark = pytest.mark.usefixtures("compiled")

QUANTILES = {how: ts.Quantile(0.37, how) for how in ("linear", "midpoint", "lower", "higher", "nearest")}
OTHERS = {name: name for name in ("median", "p0", "p100", "rank", "mad", "nunique", "mode", "approx_nunique")}
EVERY = ts.join(**QUANTILES, **OTHERS, share=ts.Rank(pct=True), sketch=ts.ApproxQuantile(0.9))
LISTS = ts.join(top=ts.TopK(3), common=ts.MostCommon(3))


def sample(kind, size, seed=0):
    draw = np.random.default_rng(seed)
    values = {
        "noise": lambda: draw.normal(size=size),
        "trend": lambda: np.arange(size) * -0.1,
        "flipping": lambda: np.arange(size) % 2 * 1.0,
        "edges": lambda: draw.choice([0.0, -0.0, math.inf, -math.inf, 1.7e308, -1.7e308, 5e-324, 1.0], size),
        "last bits": lambda: 1 + draw.integers(0, 50, size) * 2.0**-52,
        "near pairs": lambda: draw.integers(0, size, size) + draw.integers(1, 3, size) * 2.0**-41,
    }[kind]()
    values[draw.random(size) < 0.05] = np.nan
    values[size // 2 : size // 2 + 12] = np.nan
    return values


def assert_same(results, expected):
    for name, column, wanted in zip(results._fields, results, expected, strict=True):
        assert column.dtype == wanted.dtype, name
        assert repr(column.tolist()) == repr(wanted.tolist()), name


def both_ways(values, size, aggregate=EVERY, **options):
    compiled, python = (ts.rolling(values, size, jit=jit, **options).agg(aggregate) for jit in (True, False))
    assert_same(compiled, python)
    return compiled


@pytest.mark.parametrize("kind", ["noise", "trend", "flipping", "edges", "last bits", "near pairs"])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6, 7, 8, 9, 32, 33, 150, 5000])
def test_compiled_has_the_bits_of_python(kind, size, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_RESULTS", 300)
    both_ways(sample(kind, 700, size), size, min_periods=size % 2)


@pytest.mark.parametrize(
    "options",
    [{"skipna": False}, {"closed": "left"}, {"center": True}, {"shift": 40, "min_periods": 0}, {"masked": True}],
    ids=str,
)
@pytest.mark.parametrize("size", [4, 40])
def test_options_agree_with_the_definition(size, options):
    values, options = sample("noise", 200).round(1), {"min_periods": 2} | options
    results = both_ways(values, size, **options)
    options.pop("masked", None)
    for column, part in zip(results, EVERY.parts, strict=True):
        expected = np.array(recompute(part, values, size, **options), float)
        np.testing.assert_array_equal(np.ma.filled(column.astype(float), np.nan), expected)


@pytest.mark.parametrize("seconds", [3, 200])
def test_bursts_and_lulls_agree_with_numpy_and_the_standard_library(seconds):
    draw = np.random.default_rng(1)
    times = draw.choice([0, 1, 2, 500], 900, p=[0.4, 0.3, 0.295, 0.005]).cumsum()
    values = draw.integers(0, 30, 900) / 4
    results = both_ways(values, f"{seconds}s", on=times, time_unit="s")
    for row, time in enumerate(times):
        window = values[: row + 1][times[: row + 1] > time - seconds]
        for how in QUANTILES:
            assert getattr(results, how)[row] == pytest.approx(np.quantile(window, 0.37, method=how), rel=1e-15)
        counts = Counter(window)
        assert results.median[row] == statistics.median(window)
        assert results.nunique[row] == len(counts)
        assert results.mode[row] == min(statistics.multimode(window))
        assert results.rank[row] == np.mean(np.flatnonzero(np.sort(window) == values[row]) + 1)
        assert results.share[row] == results.rank[row] / len(window)
        assert results.mad[row] == np.median(abs(window - np.median(window)))
        assert results.sketch[row] == pytest.approx(np.quantile(window, 0.9, method="lower"), rel=0.01)


@pytest.mark.parametrize("kind", ["noise", "trend", "flipping", "edges"])
@pytest.mark.parametrize("size", [1, 2, 9, 150])
def test_lists_of_the_largest_and_the_commonest(kind, size):
    values = sample(kind, 400)
    results = both_ways(values, size, LISTS, min_periods=0)
    for row in range(400):
        window = sorted(x for x in values[max(row + 1 - size, 0) : row + 1].tolist() if x == x)
        assert results.top[row] == tuple(window[::-1][:3])
        assert results.common[row] == tuple(Counter(window).most_common(3))


@pytest.mark.parametrize(
    "values", [[3, 1, 3, None, 2], [True, False, True], ["b", None, "a", "b"], np.array([2, 1, 2], "M8[D]")], ids=str
)
def test_lists_keep_the_type_of_the_values(values):
    common = ts.MostCommon(10**9)
    results = both_ways(values, 9, ts.join(all=common, first=common.map(lambda pairs: pairs[0][1])), min_periods=1)
    first = np.array(values).tolist()[0]
    assert repr(results.all[-1][0]) == repr((first, 2))
    assert results.first[-1] == 2


@pytest.mark.parametrize("make", [lambda: ts.TopK(0), lambda: ts.MostCommon(1.5), lambda: ts.Rank(pct="no")])
def test_bad_parameters_are_named(make):
    with pytest.raises(ts.TwostackError, match=r"(k|pct)="):
        make()


def test_typed_libraries_get_lists_and_structs():
    expected = [None, [{"value": "a", "count": 1}, {"value": "b", "count": 1}], [{"value": "a", "count": 2}]]
    assert ts.rolling(pa.array(list("baa")), 2).most_common(2).to_pylist() == expected
    frame = pl.LazyFrame({"s": list("baa"), "x": [1, 3, 2]})
    found = ts.rolling(frame, 2).agg(common=("s", ts.MostCommon(2)), top=("x", ts.TopK(2))).collect()
    assert found.to_dict(as_series=False) == {"common": expected, "top": [None, [3, 1], [3, 2]]}


def test_a_snapshot_names_pct_only_if_it_is_set():
    """So those that were written before `rank` had a parameter still open."""
    plain, share = (ts.Window(ts.Rank(pct), 3).snapshot() for pct in (False, True))
    assert (b"pct" in plain, b"pct" in share) == (False, True)


def test_the_cursor_crosses_gaps_of_several_levels():
    values = np.arange(600_000) % 2 * 1.0
    assert (ts.expanding(values).median() == values / 2).all()


def test_infinities_and_huge_values_interpolate():
    inf, top = math.inf, 1.5e308
    results = both_ways(np.array([-inf, -inf, 1, inf, inf, -inf, top, top, -top]), 2, ts.join(a="median", b="p25"))
    np.testing.assert_array_equal(results.a, [np.nan, -inf, -inf, inf, inf, np.nan, -inf, top, 0])
    np.testing.assert_allclose(results.b, [np.nan, -inf, -inf, inf, inf, np.nan, -inf, top, -top / 2])


def test_integers_beyond_a_float_stay_exact():
    values = 2**62 + np.random.default_rng(2).integers(0, 40, 300)
    results = both_ways(values, 50, masked=True)
    assert results.lower[-1] == sorted(values[-50:].tolist())[18]
    assert results.mad[-1] == ts.rolling(values - 2**62, 50).mad()[-1] > 0
    assert results.nunique[-1] == len(set(values[-50:].tolist()))
    with pytest.raises(ts.IntegerOverflowError, match="masked=True"):
        ts.rolling(values, 50).mode()


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint32, bool, ">f8"])
def test_narrow_types(dtype):
    values = np.random.default_rng(3).integers(0, 5, 100).astype(dtype)
    both_ways(values, 6)
    both_ways(values, 6, masked=True)


@pytest.mark.parametrize(
    "pool",
    [["b", "a", "", "é", None], [date(2020, 1, 2), date(1600, 1, 1), None], [(1, 2), (0, 5)], [10**30, 3]],
    ids=str,
)
def test_strings_dates_and_objects(pool):
    picks = np.random.default_rng(4).integers(0, len(pool), 80)
    values = np.fromiter((pool[k] for k in picks), object)
    results = both_ways(values, 5, ts.join(a="nunique", b=ts.Mode().map(str), c="approx_nunique"), min_periods=1)
    for row in range(5, 80):
        window = [value for value in values[row - 4 : row + 1] if value is not None]
        assert results.a[row] == results.c[row] == len(set(window))
        assert results.b[row] == str(min(statistics.multimode(window)))


@pytest.mark.parametrize(
    "aggregate",
    [
        ts.join(low="p25", high="p75").map(lambda r: r.high - r.low),
        ts.join(mid="median", top="max", at="argmax").map(lambda r: r.top - r.mid + r.at),
        ts.Rank().map(lambda rank: -rank),
        ts.NUnique().map(lambda count: 1 / count if count > 10 else None),
        ts.join(at="rank", mid="median").map(lambda r: r.mid if r.at is None else r.at),
        ts.Median().premap(abs).premap(lambda x: x - 1),
        ts.NUnique().premap(lambda x: f"{x:.0f}"),
        ts.Mode().premap(round),
        ts.Quantile(0.5, "lower").premap(lambda x: max(x, 0)),
        ts.Median().premap(lambda x: x if x < 2 else math.nan),
    ],
)
def test_map_premap_and_join(aggregate):
    values = sample("noise", 200)
    (results,) = both_ways(values, 12, ts.join(only=aggregate), min_periods=3)
    np.testing.assert_array_equal(results, np.array(recompute(aggregate, values, 12, min_periods=3), float))


def test_a_map_and_a_premap_of_numbers_are_compiled(monkeypatch):
    monkeypatch.setattr(slide, "as_items", None)
    monkeypatch.setattr(pointwise, "python_rows", None)
    spread = ts.join(low="p0", high="p100").premap(abs).map(lambda r: r.high - r.low)
    np.testing.assert_array_equal(ts.rolling([1.0, -4.0, 9.0], 2).agg(spread), [np.nan, 3, 5])


def test_quantiles_of_one_column_are_sorted_once(monkeypatch):
    calls, native = [], segments._pack.native
    monkeypatch.setattr(segments._pack, "native", lambda *arguments: calls.append(native(*arguments)))
    ts.rolling(sample("noise", 500), 50, min_periods=1).agg(ts.join(a="p50", b="p99", c="rank"))
    assert len(calls) == 1


def test_a_sliding_aggregate_of_ones_own_needs_no_sweep():
    @dataclass(frozen=True)
    class Shortest(Sliding):
        def key(self, value):
            return len(value)

        def structure(self, keys):
            return Ordered(keys)

        def read(self, structure, newest):
            return structure[0]

    assert ts.rolling(["ccc", "a", "bb", "dddd"], 2).agg(Shortest()).tolist()[1:] == [1, 1, 2]


@pytest.mark.parametrize("travel", [0, 3, 1000])
@pytest.mark.parametrize("kind", ["noise", "edges"])
def test_windows_in_any_order(kind, travel, monkeypatch):
    monkeypatch.setattr(segments, "_SHORT_TRAVEL", travel)
    values = sample(kind, 255)
    start, end = np.sort(np.random.default_rng(5).integers(0, 256, (2, 120)), axis=0)
    start[:3], end[:3] = (0, 255, 0), (0, 255, 255)
    bounds = ts.Bounds(start, end)
    for results, part in zip(both_ways(values, bounds, min_periods=0), EVERY.parts, strict=True):
        expected = np.array(recompute(part, values, bounds, min_periods=0), float)
        assert repr(results.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("size", [3, ts.Bounds([2, 0, 1], [2, 0, 1]), ts.Bounds([2, 0, 1], [3, 3, 2])], ids=repr)
@pytest.mark.parametrize(
    "values", [np.full(3, np.nan), np.ma.masked_all(3, int), np.ma.array([1, 2, 3], mask=[1, 0, 1])]
)
def test_windows_with_no_values(values, size):
    both_ways(values, size, min_periods=0)
    both_ways(values, size, min_periods=1)

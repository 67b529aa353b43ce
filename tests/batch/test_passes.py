"""What a lowered query shares, what a fault costs, results that are tuples, and what `explain` says of each."""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import twostack as ts
from twostack.batch import mending
from twostack.batch.fold import PythonFold, python_rows
from twostack.compiler.llvm.machine import MachineCode

pytestmark = pytest.mark.usefixtures("compiled")

RNG = np.random.default_rng(0)
X, ROWS = np.where(RNG.random(3000) < 0.02, np.nan, RNG.normal(size=3000)), 40_000
KEYS, TIMES = RNG.integers(0, 3, ROWS), RNG.integers(1, 3, ROWS).cumsum().astype("M8[s]")
CALLS = {
    "rows": (20, {}),
    "centred groups": (20, {"by": KEYS, "center": True}),
    "a duration": ("30s", {"on": TIMES}),
    "steps": (20, {"step": 3}),
}


class Band(NamedTuple):
    low: float
    rows: int
    mean: float | None = None


BAND = ts.Aggregate(
    empty=lambda: (0, 0, np.inf),
    unit=lambda x: (x, 1, x),
    combine=lambda a, b: (a[0] + b[0], a[1] + b[1], min(a[2], b[2])),
    finalize=lambda s: Band(s[2], s[1], s[0] / s[1] if s[1] > 2 else None),
)


@pytest.fixture
def rows_in_python(monkeypatch):
    counts, real = [], PythonFold.__call__
    monkeypatch.setattr(PythonFold, "__call__", lambda *call: counts.append(len(call[1][0].values)) or real(*call))
    return counts


@pytest.mark.parametrize("size", [9, "9s"])
def test_parts_that_share_a_state_share_a_pass_and_keep_their_bits(size, no_python):
    names = ["var", "std", "sem", "sum", "mean", "skew", "kurt", "max", "argmax"]
    windows = ts.rolling(X, size, on=TIMES[: len(X)], min_periods=2)
    together = windows.agg(names)
    for name in names:
        assert together[name].tobytes() == windows.agg(name).tobytes()
    lines = dict(zip(names, windows.explain(names).splitlines(), strict=True))
    assert "one pass with Std(ddof=1), Sem(ddof=1)" in lines["var"]
    assert "one pass with Mean()" in lines["sum"] and "one pass" not in lines["max"]


def test_parts_with_other_parameters_do_not_share_a_state():
    found = ts.rolling(X, 9, min_periods=1).agg(a=ts.Ewma(0.1), b=ts.Ewma(0.2), c=ts.Ewma(0.1).map(abs))
    for name, alpha in ("a", 0.1), ("b", 0.2):
        assert found[name].tobytes() == ts.rolling(X, 9, min_periods=1, jit=False).ewma(alpha).tobytes()
    assert found["c"].tobytes() == abs(found["a"]).tobytes()


def test_a_sweep_of_a_float_compiles_once(monkeypatch):
    ts.rolling(X, 9).ewma(0.3)
    monkeypatch.setattr(MachineCode, "__init__", lambda *_: pytest.fail("it compiled again"))
    for alpha in 0.01, 0.123, 0.9:
        assert ts.rolling(X, 9).ewma(alpha).tobytes() == ts.rolling(X, 9, jit=False).ewma(alpha).tobytes()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("dtype", "odd", "name"), [("i8", 2**63 - 1, "std"), ("u8", 2**64 - 1, "max"), (object, 2**70, "std")]
)
def test_a_value_that_needs_python_costs_only_its_stretch(call, dtype, odd, name, rows_in_python):
    values, (size, options) = RNG.integers(0, 1000, ROWS).astype(dtype), CALLS[call]
    values[[5, 17_001, ROWS - 1]] = odd
    found = ts.rolling(values, size, masked=True, **options).agg(name)
    assert 0 < sum(rows_in_python) < ROWS // 8
    expected = ts.rolling(values, size, masked=True, jit=False, **options).agg(name)
    assert found.dtype == expected.dtype and repr(found.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize("options", [{}, {"by": np.arange(30_000) % 2}, {"step": 7000}, {"shift": -1}])
def test_a_fault_in_an_expanding_window_costs_only_its_piece(options, monkeypatch):
    x = np.random.default_rng(0).integers(-9, 9, 30_000)
    x[9000:9008] = [3 * 2**61] * 4 + [-3 * 2**61] * 4  # the sum leaves 64 bits, and comes back
    mixed = ts.Aggregate(lambda: (0, 0), lambda x: (x, x), lambda a, b: (a[0] + b[0], b[1]), lambda s: s[0] % 7 - s[1])
    expected, counts = ts.expanding(x, masked=True, jit=False, **options).agg(mixed), []
    monkeypatch.setattr(PythonFold, "__call__", None)
    monkeypatch.setattr(
        mending, "python_rows", lambda *call: counts.append(len(call[0][0].values)) or python_rows(*call)
    )
    assert ts.expanding(x, masked=True, **options).agg(mixed).tolist() == expected.tolist()
    assert 0 < sum(counts) <= 2 * mending.PIECE_ROWS


def test_a_fault_in_a_panel_is_mended_in_its_own_column(rows_in_python):
    values = RNG.integers(0, 1000, (2000, 11))
    values[777, 9] = 2**63 - 1
    found = ts.rolling(values, 20, shift=-2).std()
    assert 0 < sum(rows_in_python) < 200
    assert found.tobytes() == ts.rolling(values, 20, shift=-2, jit=False).std().tobytes()


def test_a_stretch_raises_what_python_raises():
    with pytest.raises(ZeroDivisionError):
        ts.rolling(np.arange(-500.0, 500), 1).agg(ts.Sum().map(lambda total: 1 / total))


@pytest.mark.parametrize("aggregate", [BAND, BAND.map(tuple), BAND.map(lambda band: (band.rows > 3, band))])
@pytest.mark.parametrize("size", [5, "7s"])
def test_tuples_of_numbers_are_compiled(aggregate, size, rows_in_python):
    options = {"on": TIMES[: len(X)], "min_periods": 2}
    found = ts.rolling(X, size, **options).agg(aggregate).tolist()
    assert not rows_in_python and found[0] is None
    assert repr(found) == repr(ts.rolling(X, size, jit=False, **options).agg(aggregate).tolist())
    assert pickle.loads(pickle.dumps(found)) == found
    for jit in True, False:
        window, times = ts.Window(aggregate, size, min_periods=2, jit=jit), TIMES[: len(X)]
        events = zip(X, times if size == "7s" else itertools.repeat(None), strict=False)
        live = [window.update(*event) for event in itertools.islice(events, 1000)]
        live += window.extend(X[1000:], times[1000:] if size == "7s" else None).tolist()
        assert repr(live) == repr(found)


def test_a_live_tuple_is_compiled():
    window = ts.Window(BAND, 2)
    assert [window.update(x) for x in (3.0, 1.0)] == [None, Band(1.0, 2, None)]
    assert window.explain().endswith(": compiled")


def test_explain_tells_which_parts_run_in_python():
    rounded = lambda x: round(x, 1)  # noqa: E731
    lines = ts.rolling(np.ones(10**6), 9, threads=2).explain(
        a=ts.Mean(),
        b=ts.Mean().premap(rounded),
        c=ts.join(mid="median", mean="mean").map(lambda both: both.mid - both.mean),
    )
    a, b, c = lines.splitlines()
    assert "compiled, in" in a and "on 2 threads" in a
    assert b.endswith("runs in Python, because it rounds to a number of digits")
    assert "on 1 thread; but the parts that do not slide" in c
    assert "a premap runs in Python" in ts.rolling(X, 9).explain(ts.Median().premap(rounded))
    assert "its map runs in Python" in ts.rolling(X, 9).explain(ts.Median().map(rounded))


@pytest.mark.parametrize("name", ["argmax", "count", "any", "mean", "nunique"])
def test_float32_narrows_only_results_that_are_floats(name):
    compiled, python = (ts.rolling(X.astype(np.float32), 3, jit=jit).agg(name) for jit in (True, False))
    assert compiled.dtype == python.dtype == (np.float32 if name == "mean" else np.float64)


def test_a_column_that_needs_python_does_not_touch_its_neighbour():
    table = pl.DataFrame({"x": np.ones(2000), "u": np.ones(2000, np.uint64), "k": np.arange(2000) % 4})
    table[5, "u"] = 2**63
    windows, wanted = ts.rolling(table, 9, center=True, min_periods=3, by="k"), {"a": ("x", "mean"), "b": ("u", "max")}
    assert windows.agg(**wanted)["a"].to_list() == [1] * 2000
    a, b = windows.explain(**wanted).splitlines()
    assert "SIMD" in a and b.endswith("beyond 64 bits run in Python")


def test_faults_in_wide_windows_fold_each_row_once(rows_in_python):
    on = np.concatenate([[0], 1000 + np.arange(5000) / 10, [5000]])
    huge = ts.Count().map(lambda n: (ts.where(n % 100 == 1, 2**62, 0) * 4) // 2**62)
    found = ts.rolling(np.ones(len(on)), ts.Span(600), on=on).agg(huge)
    assert found.tolist() == [4, *[4 * (n % 100 == 1) for n in range(1, 5001)], 4]
    assert 0 < sum(rows_in_python) <= len(on)

"""Any partitioning gives the bits that one machine does. These run on Dask's own thread; the cluster has its file."""

import itertools

import numpy as np
import pandas as pd
import pytest
from cluster.samples import ROUNDING, assert_same_values, options, table

import twostack as ts

dask = pytest.importorskip("dask", reason="the dask extra is not installed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")

WANTED = {
    "rounding": ("x", ROUNDING),
    "std": ("x", "std"),
    "where": ("x", "argmax"),
    "median": ("x", "median"),
    "corr": (("x", "n"), "corr"),
    "total": ("n", "sum"),
    "text": ("s", "concat"),
    "least": ("s", "min"),
}


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def cuts(rows, rng):
    """Partitions of any size, empty ones too."""
    inner = rng.integers(0, rows + 1, rng.integers(0, 9))
    return list(itertools.pairwise(sorted([0, *inner, *inner[:1], rows])))


def partitioned(frame, spans):
    return dd.from_map(lambda span: frame.iloc[slice(*span)], spans, meta=frame.iloc[:0], enforce_metadata=False)


def assert_same(lazy, expected):
    assert_same_values(lazy, expected)
    for name in expected.select_dtypes("number") if expected.ndim == 2 else ():
        assert lazy[name].dtype == expected[name].dtype


@pytest.mark.parametrize("seed", range(60))
def test_any_partitions_and_options(seed):
    rng = np.random.default_rng(seed)
    frame, given = table(90, seed), options(rng)
    if seed % 3 == 0:
        frame.loc[rng.random(90) < 0.1, "t"] = pd.NaT
    if seed % 4 == 0 and given["by"]:  # only each key's own times need be in order
        frame = frame.sort_values("k", kind="stable")
    lazy = ts.rolling(partitioned(frame, cuts(90, rng)), **given).agg(**WANTED)
    assert_same(lazy, ts.rolling(frame, **given).agg(**WANTED))


@pytest.mark.parametrize("seed", range(20))
def test_a_time_index_with_known_divisions(seed):
    rng = np.random.default_rng(seed)
    frame, given = table(90, seed).set_index("t"), options(rng) | {"on": None}
    lazy = ts.rolling(dd.from_pandas(frame, npartitions=int(rng.integers(1, 20))), **given).agg(**WANTED)
    assert lazy.known_divisions
    assert_same(lazy, ts.rolling(frame, **given).agg(**WANTED))


@pytest.mark.parametrize("seed", range(40))
def test_arrays_with_any_chunks(seed):
    rng = np.random.default_rng(seed)
    frame, given, axis = table(60, seed), options(rng), seed % 3
    values = np.moveaxis(rng.normal(size=(60, 2, 3)), 0, axis)
    chunks = [1, 2]
    chunks.insert(axis, tuple(b - a for a, b in cuts(60, rng)))
    given |= {"on": given["on"] and frame.t.to_numpy("M8[s]"), "by": given["by"] and frame.s.to_numpy(str)}
    wanted = {"rounding": ROUNDING, "where": "argmin", "corr": (values**2, "corr")}
    expected = ts.rolling(values, axis=axis, **given).agg(**wanted)
    if seed % 4 == 0 and given["on"] is not None:
        given["on"] = da.from_array(given["on"], 17)
    (found,) = dask.compute(ts.rolling(da.from_array(values, chunks), axis=axis, **given).agg(**wanted))
    for name in wanted:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


@pytest.mark.parametrize("seed", range(24))
def test_compiled_arrays_of_any_axis_order_and_chunks(compiled, no_python, seed):
    rng = np.random.default_rng(seed)
    shape = [(400, 9), (400, 37), (400, 3, 8)][seed % 3]
    axis, size, shift = int(rng.integers(len(shape))), int(rng.choice([2, 5, 33])), int(rng.choice([0, 0, -3, 4]))
    values = np.moveaxis(rng.normal(size=shape), 0, axis).copy("CF"[seed % 2])
    values[rng.random(values.shape) < seed % 4 / 50] = np.nan
    chunks = [int(rng.choice([length, length // 2 + 1])) for length in values.shape]
    chunks[axis] = tuple(high - low for low, high in cuts(400, rng))
    keys = np.sort(rng.integers(0, 3, 400)) if seed % 5 == 0 else None
    given = {"size": size, "shift": shift, "by": keys, "min_periods": 1}
    expected = np.apply_along_axis(lambda line: ts.rolling(line.copy(), **given).agg(ROUNDING), axis, values)
    lazy = da.from_array(values, chunks).map_blocks(np.array, order="CF"[seed % 2])
    np.testing.assert_array_equal(ts.rolling(lazy, axis=axis, **given).agg(ROUNDING).compute(), expected)


@pytest.mark.parametrize("dims", [("time", "site"), ("site", "time")])
def test_compiled_xarray_chunked_by_year(compiled, no_python, dims):
    xr = pytest.importorskip("xarray")
    values = np.random.default_rng(0).integers(0, 99, (730, 200)).astype(float)
    array = xr.DataArray(values, dims=("time", "site")).transpose(*dims).chunk(time=365)
    found = ts.rolling(array, 5, dim="time").sum().transpose("time", "site")
    np.testing.assert_array_equal(found, pd.DataFrame(values).rolling(5).sum())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_flat_column_serves_every_series_of_an_array(axis):
    rng = np.random.default_rng(0)
    values, market, size = rng.normal(size=(30, 4)), rng.normal(size=30), rng.normal(size=(30, 4))
    values, size = (np.moveaxis(each, 0, axis) for each in (values, size))
    expected = ts.rolling(values, 8, axis=axis).ols(market, size)
    for flat in market, list(market), pd.Series(market), da.from_array(market, 11):
        (found,) = dask.compute(ts.rolling(da.from_array(values, 3), 8, axis=axis).ols(flat, size))
        np.testing.assert_array_equal(found, expected)
    with pytest.raises(ts.InvalidValueError, match=r"the other column has shape \(29,\)"):
        ts.rolling(da.from_array(values, 3), 8, axis=axis).corr(market[1:])


DAYS = (np.random.default_rng(0).integers(0, 5, 60).cumsum() + 19_000).astype("M8[D]")


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **given: ts.expanding(x, by=np.arange(60) % 2, **given),
        lambda x, **given: ts.rolling(x, ["1mo", 3], on=DAYS, **given),
        lambda x, **given: ts.rolling(x, ts.Bounds([9, 0, 3], [50, 60, 3]), **given),
        lambda x, **given: ts.rolling(x, "9d", on=DAYS, at=DAYS[::-7], **given),
        lambda x, **given: ts.rolling(x, "9d", on=DAYS, step="7d", **given),
        lambda x, **given: ts.rolling(x, 4, by=np.arange(60) % 2, step=3, **given),
    ],
)
@pytest.mark.parametrize(("shape", "axis"), [((60,), 0), ((3, 60, 4), 1), ((0, 60), -1)])
def test_arrays_whose_series_go_whole(call, shape, axis):
    values, market = np.random.default_rng(0).normal(size=shape), np.random.default_rng(1).normal(size=60)
    chunks = [(9, 0, 20, 31) if length == 60 else 2 for length in shape]
    wanted = {"rounding": ROUNDING, "where": "argmin", "corr": (market, "corr")}
    lazy, expected = (call(x, axis=axis).agg(**wanted) for x in (da.from_array(values, tuple(chunks)), values))
    (found,) = dask.compute(lazy)
    assert list(found) == list(expected)
    for name in expected:
        assert lazy[name].shape == expected[name].shape
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


def test_ties_of_an_array_follow_the_order_of_categories():
    values, given = (
        np.arange(6.0),
        {"on": np.arange(6) // 2, "tiebreak": pd.Categorical(list("ab" * 3), list("ba"), True)},
    )
    np.testing.assert_array_equal(ts.rolling(da.from_array(values, 2), 2, **given).first(), [1, np.nan, 3, 0, 5, 2])


def test_the_reported_case_of_chunks_shorter_than_the_window():
    values = np.array([3.0, 1.0, 4.0, 1.5, 9.0, 2.0, 6.0, 5.0, 3.5, 8.0, 7.0, 0.5])
    found = ts.rolling(da.from_array(values, 2), 5).mean().compute()
    np.testing.assert_allclose(found, [np.nan] * 4 + [3.7, 3.5, 4.5, 4.7, 5.1, 4.9, 5.9, 4.8])


@pytest.mark.parametrize("size", [64, "100s"])
def test_compiled_kernels_give_the_same_bits(compiled, size):
    frame, given = table(6000), {"on": "t", "by": "k", "center": True, "min_periods": 2}
    lazy = ts.rolling(dd.from_pandas(frame, npartitions=4), size, **given).agg(std=("x", "std"))
    assert_same(lazy, ts.rolling(frame, size, **given, jit=False).agg(std=("x", "std")))


def test_a_window_shifted_past_the_data_keeps_its_grid():
    values = table(80).x.fillna(1).to_numpy()
    alone = ts.rolling(values, 61, shift=90, min_periods=1).agg(ROUNDING)
    among = ts.rolling(np.tile(values, 3), 61, by=np.arange(240) // 80, shift=90, min_periods=1).agg(ROUNDING)
    np.testing.assert_array_equal(alone, among[:80])


def test_series_joins_and_several_sizes():
    frame = table(60).set_index(np.arange(60) % 7)
    lazy = partitioned(frame, [(0, 20), (20, 21), (21, 60)])
    for call in (
        lambda d: ts.rolling(d.x, "9s", on=d.t, by=[d.k, d.s]).corr(d.x * d.x),
        lambda d: ts.rolling(d.x, [3, "9s"], on=d.t).agg(ts.join(lo="min", at="argmin")),
        lambda d: ts.rolling(d, 4, on="t", tiebreak=d.s.str.len()).mean(),
        lambda d: ts.rolling(d, 4, masked=True).agg(["count", "max"]),
        lambda d: ts.rolling(d.s.astype("category"), 3).first().astype("string"),
        lambda d: ts.rolling(d.t, 3).max(),
        lambda d: ts.rolling(d.n, 3).collect(),
    ):
        assert_same(call(lazy), call(frame))


def test_times_and_keys_that_are_made_from_the_index():
    frame = table(60).set_index("t")
    for call in (
        lambda d: ts.rolling(d.x, 3, by=d.index.minute).agg(ROUNDING),
        lambda d: ts.rolling(d.x, "9s", on=d.index + pd.Timedelta("1s"), by=d[["k", "s"]]).agg(ROUNDING),
    ):
        assert_same(call(dd.from_pandas(frame, npartitions=4)), call(frame))


def test_errors_in_tasks_are_ours_and_name_the_column():
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = partitioned(table(9).assign(items=[[k] for k in range(9)]), [(4, 9), (0, 4)])
    for windows in ts.rolling(lazy.x, 2, by=lazy["items"]), ts.expanding(lazy.x, by=lazy["items"]):
        with pytest.raises(ts.InvalidTypeError, match="column 'items' cannot be a key"):
            windows.sum().compute()
    for argument in "on", "tiebreak":
        with pytest.raises(ts.InvalidValueError, match=f"{argument}='t' is not sorted"):
            ts.rolling(lazy.x, 2, **{argument: lazy.t}).sum().compute()


def test_columns_of_python_objects():
    frame = table(40).assign(day=lambda d: (d.t + np.arange(40) * pd.Timedelta("9h")).dt.date)[["day", "x"]]
    frame["note"] = pd.Series(["a"] * 40, dtype=object)
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = dd.from_pandas(frame, npartitions=4)
    assert_same(ts.rolling(lazy, "3d", on="day").mean(), ts.rolling(frame, "3d", on="day").mean())
    wanted = {"last": ("note", "last")}
    assert_same(ts.rolling(lazy, "3d", on="day").agg(**wanted), ts.rolling(frame, "3d", on="day").agg(**wanted))


def test_results_can_be_assigned_filtered_and_selected(tmp_path):
    frame = table(60)[["t", "x", "s"]]
    for k in range(6):  # each file's index starts from 0, so only their places can match rows
        frame[10 * k : 10 * k + 10].to_parquet(tmp_path / f"{k}.parquet", index=False)
    lazy, expected = dd.read_parquet(tmp_path), ts.rolling(frame.x, "40s", on=frame.t).sum().to_numpy()
    sums = ts.rolling(lazy.x, "40s", on=lazy.t).sum()
    assigned = lazy.assign(total=sums)
    np.testing.assert_array_equal(assigned.compute().total, expected)
    np.testing.assert_array_equal(assigned[assigned.s == "p"].total.compute(), expected[frame.s == "p"])
    np.testing.assert_array_equal(sums.partitions[4].compute(), expected[40:50])
    np.testing.assert_array_equal(sums.tail(3), expected[-3:])


def test_xarray_stays_chunked():
    xr = pytest.importorskip("xarray")
    times = table(40).t.to_numpy("M8[ns]")
    array = xr.DataArray(np.random.default_rng(0).normal(size=(3, 40)), {"time": times}, ("site", "time"), "level")
    for data, size in (array, 9), (array, "20s"), (array.to_dataset(), "20s"):
        found = ts.rolling(data.chunk(time=3, site=2), size, dim="time", center=True).std()
        assert found.chunks
        xr.testing.assert_identical(found.compute(), ts.rolling(data, size, dim="time", center=True).std())
    for call in (
        lambda x: ts.ewm(x, halflife="9s", dim="time").mean(),
        lambda x: ts.rolling(x, "20s", dim="time", step="20s").max(),
    ):
        found = call(array.chunk(time=3, site=2))
        assert found.chunks
        xr.testing.assert_identical(found.compute(), call(array))


def test_arrays_that_are_masked_or_of_unknown_length():
    values = np.ma.masked_equal(np.arange(30) % 7 + 2**55, 2**55)
    found = ts.rolling(da.from_array(values, 4, asarray=False), 6, min_periods=1).sum().compute()
    assert found.tolist() == ts.rolling(values, 6, min_periods=1).sum().tolist()
    lazy = da.arange(30, chunks=4) * 0.1
    found = ts.rolling(lazy[lazy > 0.95], 6, center=True).agg(ROUNDING).compute()
    np.testing.assert_array_equal(found, ts.rolling(np.arange(10, 30) * 0.1, 6, center=True).agg(ROUNDING))


def test_nothing_runs_until_it_is_asked_for():
    never = dd.from_map(lambda _: 1 / 0, range(3), meta=table(0))
    assert ts.rolling(never, "5s", on="t", by="k", center=True).agg(**WANTED).npartitions == 3


@pytest.mark.parametrize("size", [20, "30s"])
@pytest.mark.parametrize("keys", ["one hot", "short-lived"])
def test_no_task_holds_much_more_than_a_partition(monkeypatch, size, keys):
    from twostack.cluster.piece import Piece

    frame, held, init = table(3000), [], Piece.__init__
    if keys == "short-lived":
        frame["k"] = np.arange(3000) // 30
    monkeypatch.setattr(Piece, "__init__", lambda self, job, rows: held.append(len(rows)) or init(self, job, rows))
    ts.rolling(dd.from_pandas(frame, npartitions=15), size, on="t", by="k", center=True).max().compute()
    assert 200 < max(held) < 600


@pytest.mark.parametrize("by", [None, "k"])
def test_times_out_of_order_are_refused_whichever_partition_is_asked_for(by):
    frame = table(90)
    lazy = ts.rolling(partitioned(frame, [(0, 30), (40, 60), (60, 90), (30, 40)]), "9s", on="t", by=by).sum()
    for part in lazy, lazy.partitions[0]:
        with pytest.raises(ts.InvalidValueError, match="on='t' is not sorted across partitions"):
            part.compute()


def test_a_neighbours_cut_short_window_cannot_overflow():
    values = pd.Series([-(2**62)] * 2 + [2**62] * 2, dtype="Int64").iloc[np.arange(39) % 4].reset_index(drop=True)
    values[0] = 0
    lazy = partitioned(values.to_frame("n"), [(0, 18), (18, 39)])
    assert_same(ts.rolling(lazy.n, 4, min_periods=1).sum(), ts.rolling(values.rename("n"), 4, min_periods=1).sum())


def test_results_of_an_undeclared_type_name_the_fix():
    for data in dd.from_pandas(table(9), npartitions=2).x, da.ones(9, chunks=4):
        with pytest.raises(TypeError, match="returns=str"):
            ts.rolling(data, 2).agg(ts.Max().map(str)).compute()
        assert list(ts.rolling(data * 0, 2).agg(ts.Count().map(str, returns=str)).compute())[-1] in ("1", "2")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({"step": 2, "at": table(3)}, "step and at"),
        ({"at": table(3), "by": "s", "on": None}, "on="),
        ({"size": ts.Bounds([0], [1])}, "Bounds"),
        ({"by": np.zeros(9)}, "by must be a name"),
        ({"by": [0] * 9}, "by must be a name"),
        ({"by": da.ones(9).sum()}, "by must be a name"),
        ({"on": list(range(9))}, "on must be a name"),
        ({"at": np.ones((2, 2))}, "flat columns of one length"),
        ({"at": (table(3).t, ["a"]), "by": "s"}, "flat columns of one length"),
        ({"by": partitioned(table(9), [(0, 4), (4, 9)]).k}, "not from the same table"),
        ({"by": "kk"}, "did you mean 'k'"),
    ],
)
def test_what_dask_cannot_do_is_refused_by_name(given, name):
    with pytest.raises(ts.TwostackError, match=name):
        ts.rolling(dd.from_pandas(table(9), npartitions=2), **{"size": 3, "on": "t", **given})

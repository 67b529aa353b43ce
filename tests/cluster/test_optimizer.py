"""Whatever is done before and after a rolling call on Dask, the optimizer leaves the rows what pandas makes them."""

import numpy as np
import pandas as pd
import pytest
from cluster.samples import ROUNDING

import twostack as ts

dask = pytest.importorskip("dask", reason="the dask extra is not installed")
dd = pytest.importorskip("dask.dataframe")

FILES, ROWS = 8, 6
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({name: _rng.normal(size=FILES * ROWS) for name in "xyabcdefgh"}).assign(
    id=range(FILES * ROWS), k=_rng.integers(0, 3, FILES * ROWS)
)
LABELS = pd.DataFrame({"k": range(3), "label": [1.0, 2.0, 3.0]})


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module", params=["memory", "fsspec", "arrow"])
def source(request, tmp_path_factory):
    lazy = dd.from_pandas(TABLE, npartitions=FILES)
    if request.param == "memory":
        return lazy
    lazy.to_parquet(folder := tmp_path_factory.mktemp("parquet"))
    return dd.read_parquet(folder, filesystem=request.param, calculate_divisions=request.param == "arrow")  # in order


def roll(column):
    return ts.rolling(column, 3, min_periods=1).agg(ROUNDING)


def same(found, expected):
    np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy())


BEFORE = {
    "nothing": lambda d: d,
    "few columns": lambda d: d[["id", "x", "k"]],
    "a filter": lambda d: d[d.k != 1],
    "a filter that skips files": lambda d: d[d.id >= 2 * ROWS + 1],
    "a sort": lambda d: d.sort_values("y"),
    "a sort and a filter": lambda d: (s := d.sort_values("y"))[s.y > -0.5],
    "a cast": lambda d: d.astype({"x": "float32"}),
    "a merge": lambda d: d.merge(LABELS, on="k", how="left"),
    "another call": lambda d: d.assign(x=roll(d.y)),
}
AFTER = {
    "a filter on the results": lambda d: d[d.x * 2 > roll(d.x)],
    "a filter on them alone": lambda d: d[roll(d.x) > 0].id,
    "two conditions": lambda d: d[(d.k > 0) & (roll(d.x) > 0)][["id"]],
    "a filter on a new column": lambda d: (e := d.assign(r=roll(d.x)))[e.r > 0][["id", "r"]],
    "a filter on an old column": lambda d: (e := d.assign(r=roll(d.x)))[e.id > 20].r,
    "a Series": lambda d: d.x[roll(d.x) > 0],
    "a reduction": lambda d: (d.id + roll(d.x) - roll(d.x).max()).to_frame("r").assign(k=d.k).groupby("k").r.min(),
}


@pytest.mark.parametrize("before", BEFORE)
def test_filters_and_projections(source, before):
    lazy, eager = BEFORE[before](source), BEFORE[before](TABLE)
    for name, after in AFTER.items():
        found, expected = after(lazy).compute(), after(eager)
        same(found.sort_index() if name == "a reduction" else found, expected)


@pytest.mark.parametrize("before", BEFORE)
def test_some_of_the_partitions(source, before):
    lazy, eager = BEFORE[before](source), BEFORE[before](TABLE)
    expected = eager.assign(r=roll(eager.x)).set_index("id").r
    results = lazy.assign(r=roll(lazy.x))
    for part in results.partitions[3], results.partitions[2:7][["id", "r"]], results[["id", "r"]].partitions[[5, 3]]:
        found = part.compute()
        assert len(found)
        same(found.r, expected[found.id])
    same(results.tail(2).r, expected[-2:])
    same(results.head(20, npartitions=-1).r, expected[:20])


SHUFFLED = {
    "a sort": lambda d: d.sort_values("k"),
    "a sort and a filter": lambda d: (s := d.sort_values("k"))[s.y > -1],
    "a new index": lambda d: d.set_index("k"),
    "a shuffle": lambda d: d.shuffle("k", npartitions=2),
    "a fresh index": lambda d: d.reset_index(drop=True),
}


@pytest.mark.parametrize("shuffled", SHUFFLED)
def test_results_stay_with_their_rows_though_no_two_shuffles_agree(source, shuffled, monkeypatch):
    """A window of one row gives each row its own number."""
    from dask.dataframe.dask_expr import _shuffle

    collect, rng = _shuffle.collect, np.random.default_rng(0)
    monkeypatch.setattr(_shuffle, "collect", lambda *given: collect(*given).sample(frac=1, random_state=rng))
    lazy = SHUFFLED[shuffled](source)
    for same_row in ts.rolling(lazy.id, 1).max(), ts.Features({"r": "max(id, 1)"}).batch(lazy).r:
        results = lazy.assign(r=same_row)
        narrow, last = results[["id", "r"]], results.partitions[-1]
        for found in results.head(5, 2), results.tail(5), narrow.head(5, 2), narrow.tail(5), last.compute():
            assert len(found)
            same(found.r, found.id)
        assert (same_row - lazy.id).tail(5).tolist() == [0] * 5


def test_results_keep_their_partitions_however_they_are_computed(source, tmp_path):
    lazy, expected = roll(source.x), roll(TABLE.x)
    assert lazy.map_partitions(len).compute().tolist() == [ROWS] * FILES
    assert (len(lazy), len(lazy.to_delayed())) == (len(TABLE), FILES)
    for each in lazy, lazy.optimize(), lazy.persist():
        same(each.partitions[1].compute(), expected[ROWS : 2 * ROWS])
    found, total, most = dask.compute(lazy.partitions[2], source.id.sum(), lazy.max())
    same(found, expected[2 * ROWS : 3 * ROWS])
    assert (total, most) == (TABLE.id.sum(), expected.max())
    same(pd.Series(lazy.to_dask_array(lengths=True).compute()), expected)
    source[["id"]].assign(r=lazy).to_parquet(tmp_path)
    same(pd.read_parquet(tmp_path).r, expected)


def test_two_conditions_over_a_merge_when_one_is_also_used_alone(source):
    def total(table):
        merged = table.merge(LABELS, on="k", how="left")
        return merged[(merged.k > 0) & (merged.x > roll(merged.x))].id.sum() + merged[merged.k > 0].id.sum()

    assert total(source).compute() == total(TABLE)


def test_windows_hold_the_tables_own_values_though_a_function_never_gives_the_same(source):
    rng, meta = np.random.default_rng(0), ("x", float)
    for lazy in (
        source.map_partitions(lambda rows: rows.assign(x=rng.random(len(rows)))),
        source.assign(x=source.x.map(lambda _: rng.random(), meta=meta)),
        source.assign(x=source.x.apply(lambda _: rng.random(), meta=meta)),
        dd.from_map(lambda _: TABLE.assign(x=rng.random(len(TABLE))), range(3)),
    ):
        found = lazy.assign(r=ts.rolling(lazy.x, 2, by=lazy.k).first()).compute()
        same(found.r, found.groupby("k").x.shift(1))


def test_only_the_columns_in_use_are_read(source):
    results = source.assign(r=roll(source.x)).groupby("k").r.max().optimize(fuse=False)
    reads = [step for step in results.expr.walk() if not step.dependencies()]
    assert {name for step in reads for name in step.columns} == {"x", "k"}

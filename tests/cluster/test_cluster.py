"""Two Dask worker processes, with little memory."""

import os

import numpy as np
import pandas as pd
import pytest
from cluster.local import dask_client
from cluster.samples import ROUNDING, assert_same_values, features, labels, table

import twostack as ts

dd = pytest.importorskip("dask.dataframe", reason="the dask extra is not installed")
pytest.importorskip("distributed", reason="the dask extra is not installed")

MEMORY_LIMIT = 800 * 2**20


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with dask_client(tmp_path_factory.mktemp("dask"), memory_limit=MEMORY_LIMIT) as client:
        yield client


def workers(client):
    client.wait_for_workers(2)
    return set(client.run(os.getpid).values())


def test_a_killed_worker_changes_nothing(client, tmp_path):
    frame, fuse, before = table(2000).assign(id=range(2000)), tmp_path / "fuse", workers(client)

    def fatal(row):
        if row == 1500 and fuse.exists():
            fuse.unlink()
            os._exit(9)
        return row

    def rolled(data):
        windows = ts.rolling(data, 150, on="t", by="k", center=True, min_periods=1)
        return windows.agg(rounding=("x", ROUNDING), where=("x", "argmax"), ids=("id", ts.Sum().premap(fatal)))

    expected = rolled(frame)
    fuse.touch()
    pd.testing.assert_frame_equal(rolled(dd.from_pandas(frame, npartitions=30)).compute(), expected, check_exact=True)
    assert len(before - workers(client)) == 1


def test_a_backfill_through_the_workers_own_shuffle(client):
    frame = table(500)
    at, made = labels(frame, 99), ts.Features(features(np.random.default_rng(0), has_labels=True), on="t", by="k")
    lazy = made.batch(dd.from_pandas(frame, npartitions=5), at=dd.from_pandas(at, npartitions=3))
    assert_same_values(lazy, made.batch(frame, at=at))


def test_parquet_several_times_the_workers_memory(client, tmp_path):
    """The files repeat one another, and so do the results once the window is full. Writing them takes no time."""
    rows, window, before = 1_500_000, 1000, workers(client)
    values = np.random.default_rng(0).integers(0, 100, rows).astype(float)
    files = 4 * MEMORY_LIMIT // values.nbytes + 1
    pd.DataFrame({"x": values}).to_parquet(tmp_path / "0.parquet", index=False)
    for k in range(1, files):
        os.link(tmp_path / "0.parquet", tmp_path / f"{k}.parquet")

    def digest(results):
        return pd.Series([np.nan_to_num(np.asarray(results)).view(np.uint64).sum()])

    lazy = ts.rolling(dd.read_parquet(tmp_path)["x"], window, center=True).std()
    found = lazy.map_partitions(digest, meta=(None, "uint64")).compute().tolist()
    first, middle, last = (
        digest(part)[0] for part in np.split(ts.rolling(np.tile(values, 3), window, center=True).std(), 3)
    )
    assert found == [first, *[middle] * (files - 2), last]
    assert workers(client) == before

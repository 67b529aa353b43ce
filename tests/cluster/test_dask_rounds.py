"""Sets of features, `at` and `step` on Dask, against the same call in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cluster.samples import ROUNDING, assert_same_values, features, labels, of_many_types, options, table
from cluster.test_dask import WANTED, _in_this_thread, cuts, da, dask, dd, partitioned  # noqa: F401

import twostack as ts
from twostack.cluster.rounds import Round


def unsorted(seed):
    rng = np.random.default_rng(seed)
    frame = table(90, seed)
    frame.loc[rng.random(90) < 0.05 * (seed % 2), "t"] = pd.NaT
    return rng, frame.sample(frac=1, random_state=seed) if seed % 3 else frame


@pytest.mark.parametrize("seed", range(16))
def test_any_set(seed):
    rng, frame = unsorted(seed)
    at = labels(frame, 40, seed) if seed % 4 < 2 else None
    asked = features(rng, at is not None) | {"where": "argmax(x, 4, min_periods=1)"}
    made = ts.Features(asked, on="t", by=[None, "k"][rng.integers(2)], tiebreak=[None, "n"][rng.integers(2)])
    lazy_at = partitioned(at, cuts(40, rng)) if seed % 4 == 0 else at
    with dask.config.set({"dataframe.shuffle.method": "tasks" if seed % 8 else "disk"}):
        assert_same_values(made.batch(partitioned(frame, cuts(90, rng)), at=lazy_at), made.batch(frame, at=at))


@pytest.mark.parametrize("seed", range(30))
def test_rolling_with_at_or_step(seed):
    rng, frame = unsorted(seed)
    given = options(rng) | {"on": "t"} | [{"at": labels(frame, 40, seed)}, {"step": 4}, {"step": "3s"}][seed // 10]
    if seed % 5 == 0:
        given |= {"size": [5, "9s"], "shift": None}
    lazy = ts.rolling(partitioned(frame, cuts(90, rng)), **given).agg(**WANTED)
    assert_same_values(lazy, ts.rolling(frame, **given).agg(**WANTED), ignore_index=seed >= 20)


def indexed(zone="Europe/Amsterdam"):
    """Some weeks around a change of the clocks, with a gap."""
    frame = table(90)
    hours = np.random.default_rng(0).integers(0, 9, 90).cumsum() + (np.arange(90) > 70) * 200
    return (
        frame.drop(columns="t")
        .set_axis(pd.Timestamp("2023-10-20", tz=zone) + pd.to_timedelta(hours, "h"))
        .rename_axis("t")
    )


@pytest.mark.parametrize("by", [None, "k"])
@pytest.mark.parametrize("where", [{"step": "1d"}, {"step": "1mo"}, {"step": 3}, {"at": indexed()[::-7]}])
def test_a_time_index_and_days_that_are_not_24_hours(where, by):
    frame = indexed().astype({"k": "string[pyarrow]"})
    lazy = dd.from_pandas(frame, npartitions=9)
    assert_same_values(*[ts.rolling(x, "1d", by=by, **where).agg(r=("x", ROUNDING)) for x in (lazy, frame)])
    assert_same_values(*[ts.rolling(x.x, "1d", by=by and x[by], **where).agg(ROUNDING) for x in (lazy, frame)])


@pytest.mark.parametrize("where", [{}, {"step": "1d"}, {"step": 3}, {"at": indexed()[::-7]}])
def test_one_series_that_a_task_needs_whole(where):
    frame = indexed()
    for call in (
        lambda x: ts.rolling(x, ["1mo", "2d"], **where).agg(r=("x", ROUNDING), where=("x", "argmax")),
        lambda x: ts.expanding(x.x, **where).agg(ROUNDING),
    ):
        assert_same_values(call(dd.from_pandas(frame, npartitions=4)), call(frame))


@pytest.mark.parametrize(
    "formula",
    [
        "lag(mean(x, 3), 2)",
        "max(sum(x, '1d', by='k'), '2d')",
        "lag(rank(x, 'across'), 1)",
        "mean(sum(lag(x, 1), 'all', by=()), 3, by='k')",
    ],
)
@pytest.mark.parametrize("by", [None, "s"])
def test_a_set_with_no_on(formula, by):
    frame, made = indexed().sample(frac=1, random_state=0), ts.Features({"a": formula, "one": "1"}, by=by)
    assert_same_values(made.batch(partitioned(frame, [(0, 2), (2, 2), (2, 50), (50, 90)])), made.batch(frame))


@pytest.mark.parametrize("text", ["str", object, "category"])
def test_values_of_many_types(text):
    frame, made = of_many_types()
    frame = frame.astype({"k": text, "s": text})
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_values(made.batch(dd.from_pandas(frame, npartitions=7)), made.batch(frame))


def test_an_array_takes_a_step_of_rows():
    values = np.random.default_rng(0).normal(size=(3, 40))
    lazy = da.from_array(values, (2, 7))
    found, expected = (ts.rolling(each, 5, axis=1, step=3).agg(ROUNDING) for each in (lazy, values))
    np.testing.assert_array_equal(found.compute(), expected)


def test_every_form_of_labels():
    frame = table(90).assign(k=np.arange(90) % 4)
    at, lazy = labels(frame, 20).assign(k=np.arange(20) % 5.0), dd.from_pandas(frame, npartitions=5)
    theirs, made = dd.from_pandas(at, npartitions=7), ts.Features({"a": "sum(x, '9s')"}, on="t", by="k")
    indexed = at.set_index(["t", "k"])
    for given in theirs, (theirs.t, theirs.k), (at.t, at.k), {"t": at.t, "k": list(at.k)}, pa.table(at), indexed:
        assert_same_values(made.batch(lazy, at=given), made.batch(frame, at=at), ignore_index=True)
    assert_same_values(
        ts.rolling(lazy, 3, on="t", at=theirs.t).agg(a=("x", "max")),
        ts.rolling(frame, 3, on="t", at=at.t).agg(a=("x", "max")),
    )
    assert made.batch(lazy, at=at[:0]).compute().shape == (0, 1)
    with pytest.raises(ts.InvalidTypeError, match="no key of at can match"):
        made.batch(lazy, at=at.assign(k="1").astype({"k": "string"}))


def test_results_go_with_their_table_through_the_optimizer(tmp_path):
    frame, made = (
        table(200),
        ts.Features({"a": "sum(x, 3, min_periods=1)", "b": "count(x, '9s', by=())"}, on="t", by="k"),
    )
    at = labels(frame, 50)
    for name, each in ("data", frame), ("labels", at):
        dd.from_pandas(each, npartitions=6).to_parquet(tmp_path / name)
    lazy, theirs = dd.read_parquet(tmp_path / "data"), dd.read_parquet(tmp_path / "labels")
    frame, at = lazy.compute(), theirs.compute()
    for rows, found, own, expected in (
        (lazy, made.batch(lazy), frame, made.batch(frame)),
        (theirs, made.batch(lazy[lazy.x > 0], at=theirs), at, made.batch(frame[frame.x > 0], at=at)),
    ):
        joined = rows.assign(a=found.a, b=found.b)
        assert_same_values(joined[joined.b > 2][["x", "a"]], own.assign(a=expected.a)[expected.b > 2][["x", "a"]])
        assert_same_values(
            dd.concat([rows.x, found], axis=1, ignore_unknown_divisions=True), pd.concat([own.x, expected], axis=1)
        )
        assert found.head(3).equals(expected.head(3))
    assert len(ts.rolling(lazy, 3, step=2).sum()) == 100


@pytest.mark.parametrize("by", [None, "k"])
def test_no_task_holds_much_of_the_table(by, monkeypatch):
    frame, seen, run = table(4000).assign(k=np.arange(4000) % 200), [], Round.run
    monkeypatch.setattr(Round, "run", lambda self, rows, *rest: seen.append(len(rows.data)) or run(self, rows, *rest))
    made = ts.Features({"a": "sum(mean(x, '9s'), 5)"}, on="t", by=by)
    made.batch(dd.from_pandas(frame, npartitions=10), at=frame[::40]).compute()
    assert 0 < max(seen) < 800


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (ts.col("x").rolling(ts.Bounds([], [])).sum(), "Bounds"),
        ("s + 1", "text"),
        ("sum(xx, 2)", "did you mean 'x'"),
    ],
)
def test_what_cannot_be_done_is_refused_by_the_features_name(feature, words):
    with pytest.raises(ts.TwostackError, match=f"(?s)'bad'.*{words}"):
        ts.Features({"good": "x", "bad": feature}, on="t").batch(dd.from_pandas(table(9), npartitions=2))

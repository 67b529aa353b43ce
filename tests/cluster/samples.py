"""Awkward data, and options at random."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

import twostack as ts

# Its rounding shows the order of every operation, and so where the grid line fell.
ROUNDING = ts.Aggregate(lambda: 0.0, lambda x: x * 1.1, lambda a, b: a + b)

# SQL for a column of each type that Arrow, pandas or JSON has trouble with, from a column `id`.
ODD_COLUMNS = {
    "months": "make_ym_interval(1, int(id))",
    "calendar": "make_interval(1, 2, 3, 4, 5, int(id), 7.000005)",
    "void": "null",
    "twins": "if(id = 1, null, named_struct('a', id, 'a', array(make_ym_interval(int(id)), null)))",
    "numbered": "map(id, map(array(id), double('nan')), -1, null)",
    "variant": "parse_json('[1.5, {}]')",
    "collated": "collate(string(id), 'UTF8_LCASE')",
    "bytes": "X'FF00'",
    "far": "timestamp'+20000-01-01 00:00:00'",
}
LONG_DECIMAL = "cast(1234567890123456781 + id % 3 as decimal(38, 0))"


def _odd_columns(frame):
    """Shapes came with Spark 4.1."""
    place = {"place": "st_geomfromwkb(X'0101000000000000000000F03F0000000000000040')"}
    return (place if frame.sparkSession.catalog.functionExists("st_geomfromwkb") else {}) | ODD_COLUMNS


def with_odd_columns(frame):
    return frame.selectExpr("*", *(f"{text} as {name}" for name, text in _odd_columns(frame).items()))


def odd_columns_as_text(frame, *others):
    readable = {"place": "hex(st_asbinary(place))", "bytes": "hex(bytes)"}
    return frame.selectExpr("id", *others, *(f"string({readable.get(x, x)}) as {x}" for x in _odd_columns(frame)))


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "t": pd.to_datetime(rng.integers(0, 4, rows).cumsum() - 20, unit="s", utc=True),
            "k": rng.choice(["hot", "a", "b", None], rows, p=[0.7, 0.1, 0.1, 0.1]),
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows) * 10.0 ** rng.integers(0, 6, rows)),
            "n": pd.array(rng.integers(-9, 9, rows) + 2**53, "Int64"),
            "s": rng.choice(list("pqr"), rows),
        }
    )


def options(rng):
    in_rows = rng.random() < 0.5
    size = int(rng.choice([1, 2, 3, 7, 20, 200])) if in_rows else f"{rng.choice([1, 5, 30, 900])}s"
    shift = int(rng.choice([0, 0, 0, -9, -1, 2, 30]))
    return {
        "size": size,
        "on": "t" if not in_rows or rng.random() < 0.5 else None,
        "by": [None, "k", ["k", "s"]][rng.integers(3)],
        "closed": rng.choice([None, None, "left", "both", "neither"]),
        "center": bool(rng.random() < 0.3),
        "shift": shift if in_rows else f"{shift}s",
        "min_periods": 1,
        "skipna": bool(rng.random() < 0.9),
    }


def labels(frame, rows, seed=0):
    """In no order: at the data's times, between them and beyond them, with a key that it lacks and with no time."""
    rng = np.random.default_rng(seed)
    found = table(rows, seed + 1).assign(k=rng.choice(["hot", "a", "new", None], rows))
    found["t"] = frame.t.min() + pd.to_timedelta(rng.integers(-9, 4 * len(frame), rows) * 500, unit="ms")
    found.loc[rng.random(rows) < 0.05, "t"] = pd.NaT
    return found


def features(rng, has_labels):
    """Windows, lags and operators on one another, by the set's keys, by their own and by none."""
    made = [ts.col("x"), ts.col("x") * (ts.col("s") == "p"), ts.col("n") % 7]
    for _ in range(6):
        given, inner = options(rng), made[-1] if rng.random() < 0.6 else made[rng.integers(len(made))]
        given["by"] = [None, None, (), "s", ["k", "s"]][rng.integers(5)]
        given["step"] = 3 if rng.random() < 0.1 and not has_labels else None
        del given["on"]
        match rng.integers(6):
            case 0:
                made.append(inner.diff(int(rng.integers(1, 12))))
            case 1 if not has_labels:
                made.append(ts.across(inner, by=[None, "s"][rng.integers(2)]).agg(ROUNDING) + inner)
            case 2:
                made.append(inner.ewm(alpha=0.3, by=[(), "s"][len(made) % 2]).mean())
            case _:
                made.append(inner.rolling(**given).agg(ROUNDING) - ts.col("x").fill_missing(0))
    others = {"total": "sum(lag(n, 1), 3, min_periods=1)", "text": "concat(lag(s, 1), '5s', by=())", "same": "s"}
    return {f"f{k}": each for k, each in enumerate(made[3:])} | others


def arrow(frame):
    found = pa.Table.from_pandas(frame, preserve_index=False).append_column("id", pa.array(range(len(frame))))
    return found.set_column(0, "t", found["t"].cast(pa.timestamp("us", "UTC")))


def assert_same_table(found, data, results):
    """By repr, so that NaN is not null and every bit counts."""
    found = found.toArrow().sort_by("id")
    assert found.column_names == data.column_names + results.column_names
    for name, column, expected in zip(found.column_names, found.columns, data.columns + results.columns, strict=True):
        assert repr(column.cast(expected.type).to_pylist()) == repr(expected.to_pylist()), name


def assert_same_values(lazy, expected, ignore_index=False):
    """A lazy type cannot depend on whether any result is missing, so only the values are compared with memory's."""
    found = lazy.compute()
    if expected.ndim == 1:
        found, expected, lazy = found.to_frame("x"), expected.to_frame("x"), lazy.to_frame("x")
    assert list(found.dtypes.astype(str)) == list(lazy.dtypes.astype(str))
    found, expected = (each.astype(object).where(each.notna(), None) for each in (found, expected))
    if ignore_index:
        found = found.reset_index(drop=True)
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_index_type=False, check_freq=False)


def of_many_types():
    """A table, and features that pass on or make values of each type."""
    frame = table(30).assign(
        id=range(30),
        day=lambda rows: (rows.t + pd.to_timedelta(rows.index, "D")).dt.date,
        flag=lambda rows: rows.x > 0,
        narrow=np.arange(30, dtype=np.float32) / 3,
        money=[Decimal(k) / 4 for k in range(30)],
        raw=[bytes([k % 3]) for k in range(30)],
        items=[[k] for k in range(30)],
    )
    made = {
        f"old {x}": f"lag(last({x}, 2, by='s'), 1)" for x in ("day", "flag", "narrow", "money", "raw", "items", "k")
    }
    made |= {"word": "'a' if flag else s", "is_p": "s == 'p'", "kinds": "nunique(raw, 5)", "since": "diff(t, 1)"}
    return frame, ts.Features(
        made | {"loud": ts.apply(str.upper, ts.col("s"), returns=str)}, on="t", by="k", tiebreak="id"
    )

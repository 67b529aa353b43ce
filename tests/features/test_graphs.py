"""A set gives the bits of its steps done one at a time, on every path, and no label sees a later row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from features.graphs import PLACING, as_set, bits, random_features, random_rows

import twostack as ts
from twostack.compiler import policy
from twostack.features import batch


@pytest.fixture
def in_python(monkeypatch):
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 10**12)


def check(seed, make=dict):
    features, rows = random_features(seed, across=True, ahead=True), random_rows(seed)
    order = np.random.default_rng(seed).permutation(len(rows["x"])) if seed % 2 else slice(None)
    rows = {name: column[order] for name, column in rows.items()}
    found = as_set(features).batch(make(rows | {"time": rows["time"].astype("M8[ms]")}))
    policy.WARM_UP_ROWS = 10**12  # the fixtures put it back
    for name, feature in features.items():
        assert bits(found[name]) == bits(feature.compute(rows)), feature.expr


@pytest.mark.parametrize("seed", range(24))
def test_in_python(seed, in_python):
    check(seed, [dict, pd.DataFrame, pl.DataFrame][seed % 3])


@pytest.mark.parametrize("seed", range(100, 105))
def test_compiled_in_tiles(seed, compiled, monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 25)
    check(seed)


@pytest.mark.parametrize("seed", range(12))
def test_no_label_depends_on_a_later_row(seed, in_python, monkeypatch):
    monkeypatch.setattr(batch, "TILE_ROWS", 25)
    features, rows = as_set(random_features(seed)), pd.DataFrame(random_rows(seed))
    labels = rows.sample(4, random_state=seed).assign(x=0.5)
    labels["time"] += pd.to_timedelta([0, 0, 1, 50], "s")
    together = features.batch(rows, at=labels)
    for label in labels.index:
        alone = features.batch(rows[rows.time <= labels.time[label]], at=labels.loc[[label]])
        assert bits(alone) == bits(together.loc[label])


def test_an_expression_prints_as_its_formula():
    for feature in [each for seed in range(20) for each in random_features(seed, across=True, ahead=True).values()]:
        if "apply(" not in (text := str(feature.expr)) and "agg(" not in text and len(text) < 5000:
            written, built = (ts.Features({"f": each}, **PLACING) for each in (text, feature.expr))
            assert written.lowered.outputs == built.lowered.outputs, text

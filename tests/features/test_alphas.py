"""The examples' factors, against pandas and KunQuant."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from features.graphs import bits

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module


def test_an_outlier_changes_no_bit_once_it_has_left(load, compiled):
    example = load("alpha158")
    bars = example.make_bars(150, 8)
    spoiled = bars | {"close": bars["close"].copy()}
    spoiled["close"][70] *= 1e8
    clean, found = example.alpha158.batch(bars), example.alpha158.batch(spoiled)
    assert len(found) == 158
    for name, results in found.items():
        assert np.isfinite(results[131:]).all()
        assert results[131:].tobytes() == clean[name][131:].tobytes(), name


def test_alpha158_agrees_with_kunquant(load, compiled):
    pytest.importorskip("KunQuant")
    example = load("alpha158")
    bars = example.make_bars(200, 16)
    found, wanted = example.alpha158.batch(bars), load("benchmarks.kunquant").backfill("careful", bars)()
    assert found.keys() == wanted.keys()
    for name, results in found.items():
        np.testing.assert_allclose(results[61:], wanted[name][61:], rtol=1e-6, atol=1e-9, err_msg=name)


def test_alphas_across_symbols_agree_with_pandas(load):
    example = load("alpha101")
    bars = example.make_bars(30, 6)
    found, table = example.alphas.batch(bars), {name: pd.DataFrame(values) for name, values in bars.items()}
    assert bits(found["alpha004"]) == bits(-table["low"].rank(axis=1, pct=True).rolling(9).rank())
    spread = table["high"].rolling(10).std().rank(axis=1, pct=True)
    np.testing.assert_allclose(found["alpha040"], -spread * table["high"].rolling(10).corr(table["volume"]), rtol=1e-6)

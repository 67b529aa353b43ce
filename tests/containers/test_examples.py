"""The examples that use tables."""

import runpy
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_trades():
    example = runpy.run_path(EXAMPLES / "trades.py")
    table = example["with_signals"](example["make_trades"](3000))
    for row in table.gather_every(500, offset=250).iter_rows(named=True):
        is_recent = pl.col("time").is_between(row["time"] - timedelta(minutes=5), row["time"], closed="right")
        window = table.filter(is_recent, symbol=row["symbol"])
        prices = window["price"].to_numpy()
        assert row["volatility"] == pytest.approx(window["ret"].std())
        assert row["vwap"] == pytest.approx(np.average(prices, weights=window["size"]))
        assert row["drawdown"] == pytest.approx((1 - prices / np.maximum.accumulate(prices)).max())


def test_fraud_features_are_the_same_live(capsys):
    training = runpy.run_path(EXAMPLES / "fraud_features.py", run_name="__main__")["training"]
    assert "bit for bit" in capsys.readouterr().out
    assert training.shape == (200, 52)
    assert training.notna().sum().min() > 0

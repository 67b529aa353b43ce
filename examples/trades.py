"""Each symbol's volatility, VWAP and drawdown over the last five minutes, beside every trade."""

import numpy as np
import polars as pl

import twostack as ts


def make_trades(rows=20_000):
    """A morning of random walks, the symbols interleaved as a feed would give them."""
    random = np.random.default_rng(0)
    trades = pl.DataFrame(
        {
            "time": np.datetime64("2025-03-03T09:30", "ms") + random.integers(1, 1000, rows).cumsum(),
            "symbol": random.choice(["ACME", "BOLT", "CRUX"], rows),
            "move": random.normal(0, 4e-4, rows),
            "size": random.integers(1, 500, rows),
        }
    )
    return trades.with_columns(price=100 * pl.col("move").cum_sum().over("symbol").exp()).drop("move")


def with_signals(trades):
    trades = trades.with_columns(ret=pl.col("price").log().diff().over("symbol"))
    signals = ts.rolling(trades, "5min", on="time", by="symbol").agg(
        volatility=("ret", "std"),
        vwap=(("price", "size"), ts.WeightedMean()),
        drawdown=("price", "max_drawdown"),
    )
    return trades.hstack(signals)


if __name__ == "__main__":
    print(with_signals(make_trades()).tail())

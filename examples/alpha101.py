"""Twelve alphas that rank across symbols, from Zura Kakushadze, "101 Formulaic Alphas" (2016), arXiv:1601.00991.

The numbers are the paper's. Its `rank` is here a share of the day's symbols, and its `ts_rank` a place in the window.
"""

from alpha158 import make_bars

import twostack as ts

first, high, low, close, volume, amount = map(ts.col, ["open", "high", "low", "close", "volume", "amount"])
returns, vwap = close.pct_change(1), amount / volume


def rank(x):
    return ts.across(x).rank(pct=True)


def total(x, days):
    return x.rolling(days).sum()


def correlation(x, y, days):
    return x.rolling(days).corr(y)


def covariance(x, y, days):
    return x.rolling(days).cov(y)


momentum = total(first, 5) * total(returns, 5)
ALPHAS = {
    "alpha002": -correlation(rank(volume.log().diff(2)), rank((close - first) / first), 6),
    "alpha003": -correlation(rank(first), rank(volume), 10),
    "alpha004": -rank(low).rolling(9).rank(),
    "alpha005": rank(first - total(vwap, 10) / 10) * -abs(rank(close - vwap)),
    "alpha008": -rank(momentum - momentum.lag(10)),
    "alpha013": -rank(covariance(rank(close), rank(volume), 5)),
    "alpha014": -rank(returns.diff(3)) * correlation(first, volume, 10),
    "alpha016": -rank(covariance(rank(high), rank(volume), 5)),
    "alpha020": -rank(first - high.lag(1)) * rank(first - close.lag(1)) * rank(first - low.lag(1)),
    "alpha022": -correlation(high, volume, 5).diff(5) * rank(close.rolling(20).std()),
    "alpha033": "rank(-(1 - open / close), 'across', pct=True)",
    "alpha040": "-rank(std(high, 10), 'across', pct=True) * corr(high, volume, 10)",
}
alphas = ts.Features(ALPHAS, on="date", by="symbol")

if __name__ == "__main__":
    history = make_bars()
    training = alphas.batch(history)
    print("The first symbol's last day:")
    print({name: round(float(values[-1, 0]), 4) for name, values in training.items()})

    serving = alphas.live({name: days[:-1] for name, days in history.items()})
    today = serving.extend({name: days[-1:] for name, days in history.items()})
    assert all(today[name].tobytes() == training[name][-1:].tobytes() for name in training)
    print("Served a day at a time, they are the same, bit for bit.")

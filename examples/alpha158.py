"""Alpha158, the 158 factors of daily bars from Microsoft's Qlib (https://github.com/microsoft/qlib, MIT licence).

The definitions are those of its `Alpha158` handler, but a window gives no result until it is full.
"""

import numpy as np

import twostack as ts

SIZES = 5, 10, 20, 30, 60
TINY = 1e-12  # Qlib adds it to divisors that may be 0

first, high, low, close, volume, amount = map(ts.col, ["open", "high", "low", "close", "volume", "amount"])


def candle():
    """The shape of one day's bar."""
    span = high - low + TINY
    body, shift = close - first, 2 * close - high - low
    upper, lower = high - ts.maximum(first, close), ts.minimum(first, close) - low
    factors = {"KLEN": (high - low) / first}
    for name, length in {"KMID": body, "KUP": upper, "KLOW": lower, "KSFT": shift}.items():
        factors |= {name: length / first, f"{name}2": length / span}
    prices = {"OPEN": first, "HIGH": high, "LOW": low, "VWAP": amount / volume}
    return factors | {f"{name}0": price / close for name, price in prices.items()}


def shares_of_change(name, values, days):
    """How much of the movement was up, how much down, and the difference."""
    change = values.diff(1)
    up, down, either = (x.rolling(days).sum() for x in (change.clip(0), (-change).clip(0), abs(change)))
    return {f"{name}{side}": part / (either + TINY) for side, part in {"P": up, "N": down, "D": up - down}.items()}


def over(days):
    closes, volumes, highs, lows = (x.rolling(days) for x in (close, volume, high, low))
    line, top, bottom = closes.trend(), highs.max(), lows.min()
    rises, falls = (x.rolling(days).mean() for x in (close > close.lag(1), close < close.lag(1)))
    swings = (abs(close.pct_change(1)) * volume).rolling(days)
    return {
        "ROC": close.lag(days) / close,
        "MA": closes.mean() / close,
        "STD": closes.std() / close,
        "BETA": line["slope"] / close,
        "RSQR": line["r2"],
        "RESI": line["residual"] / close,
        "MAX": top / close,
        "MIN": bottom / close,
        "QTLU": closes.quantile(0.8) / close,
        "QTLD": closes.quantile(0.2) / close,
        "RANK": closes.rank(pct=True),
        "RSV": (close - bottom) / (top - bottom + TINY),
        "IMAX": (days - highs.since_max()) / days,
        "IMIN": (days - lows.since_min()) / days,
        "IMXD": (lows.since_min() - highs.since_max()) / days,
        "CORR": closes.corr((volume + 1).log()),
        "CORD": (close / close.lag(1)).rolling(days).corr((volume / volume.lag(1) + 1).log()),
        "CNTP": rises,
        "CNTN": falls,
        "CNTD": rises - falls,
        **shares_of_change("SUM", close, days),
        "VMA": volumes.mean() / (volume + TINY),
        "VSTD": volumes.std() / (volume + TINY),
        "WVMA": swings.std() / (swings.mean() + TINY),
        **shares_of_change("VSUM", volume, days),
    }


FACTORS = candle() | {f"{name}{days}": factor for days in SIZES for name, factor in over(days).items()}
alpha158 = ts.Features(FACTORS, on="date", by="symbol")


def make_bars(days=250, symbols=40, seed=0):
    """A panel of made-up bars: days down and symbols across. Prices are in cents, so some tie."""
    random = np.random.default_rng(seed)

    def noise(scale):
        return random.normal(0, scale, (days, symbols))

    closes = 50 * np.exp(noise(0.015).cumsum(axis=0))
    opens = closes * np.exp(noise(0.007))
    highs = np.maximum(opens, closes) * (1 + abs(noise(0.005))) + 0.01
    lows = np.minimum(opens, closes) * (1 - abs(noise(0.005)))
    bars = {name: x.round(2) for name, x in {"open": opens, "high": highs, "low": lows, "close": closes}.items()}
    volumes = np.exp(13 + noise(0.6)).round()
    return bars | {"volume": volumes, "amount": volumes * (highs + lows + closes) / 3}


if __name__ == "__main__":
    history = make_bars()
    training = alpha158.batch(history)
    print(f"{len(training)} factors of shape {training['MA20'].shape}. The first symbol's last day:")
    print({name: round(float(training[name][-1, 0]), 4) for name in ["KMID", "MA20", "RSQR20", "CORR20", "WVMA60"]})

    serving = alpha158.live({name: days[:-1] for name, days in history.items()})
    today = serving.extend({name: days[-1:] for name, days in history.items()})
    assert all(today[name].tobytes() == training[name][-1:].tobytes() for name in training)
    print("Served a day at a time, they are the same, bit for bit.")

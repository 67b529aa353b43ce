"""Features of each card's past payments: for training in batch, and then the same bits as a server would have them."""

import numpy as np
import pandas as pd

import twostack as ts

SIZES = ["1h", "24h", "7d"]
FEATURES = {"payments": "count", "spent": "sum", "spread": "std", "largest": "max"}


def make_payments(rows=3000):
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "time": np.datetime64("2025-01-01", "s") + np.sort(random.integers(30 * 86_400, size=rows)),
            "card": random.choice([f"card-{k}" for k in range(20)], rows),
            "amount": random.lognormal(3, 1, rows).round(2),
        }
    )


def for_training(payments, labels):
    """A row for each label. closed="left" leaves out the label's own instant, so nothing leaks from the future."""
    windows = ts.rolling(payments, SIZES, on="time", by="card", at=labels, closed="left")
    return windows.agg(**{name: ("amount", aggregate) for name, aggregate in FEATURES.items()})


def as_served(payments, labels):
    """Replay the payments in order, and ask for a card's features when each label's time comes."""
    windows = {
        f"{name}_{size}": ts.KeyedWindow(aggregate, size, closed="left")
        for name, aggregate in FEATURES.items()
        for size in SIZES
    }
    events, rows = pd.concat([labels, payments]).sort_values("time", kind="stable"), {}
    for label, time, card, amount in events.itertuples():
        if np.isnan(amount):
            rows[label] = {name: window.eval(card, time) for name, window in windows.items()}
        else:
            for window in windows.values():
                window.update(card, amount, time)
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float).reindex(labels.index)


if __name__ == "__main__":
    payments = make_payments()
    labels = payments.sample(200, random_state=3)[["time", "card"]]  # the payments that someone has checked
    training = for_training(payments, labels)
    pd.testing.assert_frame_equal(as_served(payments, labels), training, check_exact=True)
    print(training.head(3).T, "\n\nThe server's features are the same, bit for bit.")

"""Features of past payments, written once: backfilled for training, and then served with the same bits."""

import numpy as np
import pandas as pd

import twostack as ts

amount = ts.col("amount")
FEATURES = {
    f"{aggregate}_{size}_by_{key}": amount.rolling(size, by=key, closed="left").agg(aggregate)
    for key in ["card", "device"]
    for size in ["10min", "1h", "24h", "7d"]
    for aggregate in ["count", "sum", "mean", "std", "min", "max"]
}
"""closed="left" leaves out a payment's own instant, so a label cannot leak into its features."""

fraud = ts.Features(
    FEATURES
    | {
        "ratio": "amount / mean_7d_by_card",
        "large": amount.filter(amount > 100).rolling("24h", closed="left").count(),
        "cards": ts.col("card").rolling("24h", by="device", closed="left").nunique(),
        "pause": ts.col("time").diff(1).seconds(),
    },
    on="time",
    by="card",
)


def make_payments(rows=3000, cards=20):
    random = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "time": np.datetime64("2025-01-01", "s") + np.sort(random.integers(30 * 86_400, size=rows)),
            "card": random.choice([f"card-{k}" for k in range(cards)], rows),
            "device": random.choice([f"device-{k}" for k in range(cards // 2)], rows),
            "amount": random.lognormal(3, 1, rows).round(2),
        }
    )


def as_served(history, payments):
    """Score each payment before it is accepted, and restart the server half way."""
    server, scores = fraud.live(history), []
    for number, payment in enumerate(payments.to_dict("records")):
        scores.append(server.peek(payment))
        server.update(payment)
        if number == len(payments) // 2:
            saved, server = server.snapshot(), fraud.live()
            server.restore(saved)
    return pd.DataFrame(scores, index=payments.index, dtype=float)


if __name__ == "__main__":
    payments = make_payments(rows=10_000, cards=6)
    labels = payments[-200:]  # the payments that someone has checked
    training = fraud.batch(payments, at=labels)
    pd.testing.assert_frame_equal(as_served(payments[:-200], labels), training, check_exact=True)
    print(training.head(3).T.tail(10), "\n\nThe server's features are the same, bit for bit.")

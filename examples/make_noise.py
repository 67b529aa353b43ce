"""Write noise.csv: a SYNTHETIC sound-level log of one day beside a road. No meter measured these values."""

import math
import random
from datetime import datetime, timedelta
from pathlib import Path


def level(hour: float, chance: random.Random) -> float:
    """Quiet nights, two rush hours, and now and then something loud."""
    daytime = 11 / (1 + math.exp(2 * (6 - hour))) / (1 + math.exp(hour - 21.5))
    rush = sum(5 * math.exp(-((hour - peak) ** 2)) for peak in (8, 17.5))
    event = 8 + 14 * chance.random() if chance.random() < 0.012 else 0
    return 41 + daytime + rush + 5 * (chance.random() - chance.random()) + event


def log() -> str:
    chance = random.Random(1)
    times = (datetime(2025, 6, 2) + timedelta(minutes=minute) for minute in range(24 * 60))
    return "time,db\n" + "".join(f"{t},{level(t.hour + t.minute / 60, chance):.1f}\n" for t in times)


if __name__ == "__main__":
    Path(__file__).with_name("noise.csv").write_text(log(), newline="\n")

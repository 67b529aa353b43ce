"""Report each nuisance in a stream of sound levels: a loud bang, or noise that keeps up for half a minute.

python examples/noise_nuisance.py               # a made-up night
python examples/noise_nuisance.py levels.csv    # columns time and db; "-" reads a pipe
"""

import csv
import fileinput
import random
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import twostack as ts

PEAK_LIMIT, LEQ_LIMIT = 80, 55  # dB

Reading = tuple[datetime, float]


def nuisances(readings: Iterable[Reading]) -> Iterator[str]:
    """A line when a nuisance begins, and one when the last 30 seconds are quiet again."""
    window = ts.Window(ts.join(peak="max", leq="leq"), "30s", min_periods=10, on_late="drop")
    was_loud = False
    for time, db in readings:
        level = window.update(db, time)
        is_loud = level is not None and (level.peak > PEAK_LIMIT or level.leq > LEQ_LIMIT)
        if is_loud and not was_loud:
            yield f"{time:%H:%M:%S} nuisance: peak {level.peak:.0f} dB, Leq {level.leq:.0f} dB"
        elif was_loud and not is_loud:
            yield f"{time:%H:%M:%S} quiet"
        was_loud = is_loud


def made_up_night() -> Iterator[Reading]:
    """An hour at about 40 dB. A car passes at 23:05, a door slams at 23:10, and music plays from 23:30 to 23:40."""
    chance = random.Random(0)
    for second in range(3600):
        extra = 22 * (300 <= second < 303) + 45 * (second == 600) + 20 * (1800 <= second < 2400)
        yield datetime(2025, 6, 2, 23) + timedelta(seconds=second), 40 + extra + chance.uniform(-1, 1)


def read(path: str) -> Iterator[Reading]:
    with fileinput.input(path) as lines:
        for row in csv.DictReader(lines):
            yield datetime.fromisoformat(row["time"]), float(row["db"] or "nan")


if __name__ == "__main__":
    for line in nuisances(read(sys.argv[1]) if sys.argv[1:] else made_up_night()):
        print(line, flush=True)

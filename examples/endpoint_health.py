"""The p99 latency and the unique users of each endpoint over the last five minutes, surviving a restart.

Each run serves two more minutes of made-up requests, reports, and saves its windows in the folder:

    python examples/endpoint_health.py state
    python examples/endpoint_health.py state
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import twostack as ts

USUAL_MS = {"/home": 20, "/search": 80, "/checkout": 150}


class Health:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        options = {"size": "5min", "time_unit": "s", "lateness": "30s", "on_late": "drop", "max_ahead": "1d"}
        self.latency = ts.KeyedWindow("p99", **options)
        self.users = ts.KeyedWindow("approx_nunique", **options)
        self.files = {folder / "latency.snapshot": self.latency, folder / "users.snapshot": self.users}
        for file, window in self.files.items():
            if file.exists():
                window.restore(file.read_bytes())

    def record(self, time: float, endpoint: str, ms: float, user: str) -> None:
        self.latency.update(endpoint, ms, time)
        self.users.update(endpoint, user, time)

    def report(self, endpoint: str) -> str:
        return f"{endpoint}: p99 {self.latency.eval(endpoint):.1f} ms, about {self.users.eval(endpoint)} users"

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for file, window in self.files.items():
            draft = file.with_suffix(".draft")
            draft.write_bytes(window.snapshot())
            draft.replace(file)  # so a crash leaves the old snapshot or the new, never half of one


def made_up_requests(first_second: int, seconds: int) -> Iterator[tuple[float, str, float, str]]:
    """Twenty a second. Each is logged when it ends, with the time that it began, so they come out of order."""
    for second in range(first_second, first_second + seconds):
        chance = random.Random(second)
        for endpoint in chance.choices(list(USUAL_MS), k=20):
            ms = USUAL_MS[endpoint] * chance.lognormvariate(0, 0.5)
            yield second + 1 - ms / 1000, endpoint, ms, f"user{chance.randrange(5000)}"


if __name__ == "__main__":
    health = Health(Path(sys.argv[1] if sys.argv[1:] else "state"))
    for request in made_up_requests(round(health.latency.clock or 0), 120):
        health.record(*request)
    print(*map(health.report, USUAL_MS), sep="\n")
    health.save()

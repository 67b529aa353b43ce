"""The command, end to end, beside a pandas script that does the same: python -m benchmarks.command [ROWS]."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.timing import print_header, print_row

READ = "import sys, numpy as np, pandas as pd; log = pd.read_csv(sys.argv[1], parse_dates=['time'], index_col='time'); "
BY_SITE = READ + "log.assign(db=log.groupby('site').db.transform(lambda db: db.{})).to_csv(sys.stdout)"
JOBS = {
    "max and leq, 15min": (
        "--window 15min --agg max:db --agg leq:db",
        READ + "energy = (10 ** (log.db / 10)).rolling('15min').mean(); "
        "pd.DataFrame({'db_max': log.db.rolling('15min').max(), 'db_leq': 10 * np.log10(energy)}).to_csv(sys.stdout)",
    ),
    "mean, 100 rows of 1,000 keys": ("--window 100 --by site --agg mean:db", BY_SITE.format("rolling(100).mean()")),
    "p99, 5min of 1,000 keys": (
        "--window 5min --by site --agg p99:db",
        BY_SITE.format("rolling('5min').quantile(0.99)"),
    ),
}
LOUD = """--by site --feature 'loud=mean(db > 60, "5min")' --alert 'loud > 0.2'"""
FEEDS = {
    "An alert on 1,000 keys, each row": LOUD,
    "An alert on 1,000 keys, each minute": LOUD + " --step 1min",
    "max, each second": "--window 15min --agg max:db --step 1s",
    "max and leq, with --state": "--window 15min --agg max:db --agg leq:db --state STATE",
}


def write_log(path, rows):
    import numpy as np
    import polars as pl

    chance = np.random.default_rng(0)
    log = {
        "time": np.datetime64("2025-01-01", "ms") + np.cumsum(chance.integers(1, 60, rows)),
        "site": "s" + pl.Series(chance.integers(0, 1000, rows)).cast(pl.String),
        "db": chance.normal(50, 5, rows).round(2),
    }
    pl.DataFrame(log).write_csv(path, datetime_format="%F %T%.3f")


def measure(*arguments, pipe_from=None, environment=None):
    """The seconds and the peak megabytes of one Python process."""
    began = time.perf_counter()
    cat = pipe_from and subprocess.Popen(["cat", pipe_from], stdout=subprocess.PIPE)
    process = subprocess.Popen(
        [sys.executable, *arguments], stdin=cat and cat.stdout, stdout=subprocess.DEVNULL, env=environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return time.perf_counter() - began, round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def main(rows=2_000_000, jobs=JOBS, feeds=FEEDS):
    with tempfile.TemporaryDirectory() as folder:
        long, short, small = (Path(folder, name) for name in ("long.csv", "short.csv", "small.csv"))
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's, so ours must stay low
            list(pool.map(write_log, (long, short, small), (rows, rows // 10, 1000)))
        print_header(
            *(f"{rows:,} rows of CSV", "pandas, s", "File, s", "Speed-up", "Pipe, million rows/s"),
            *("pandas, MB", "File, MB", "A tenth of it, s", "A tenth of it, MB", "1,000 rows on a first run, s"),
        )
        for name, (flags, script) in jobs.items():
            ours = ["-m", "twostack", *flags.split()]
            measure(*ours, short)  # this compiles
            peer, file, tenth = measure("-c", script, long), measure(*ours, long), measure(*ours, short)
            pipe = measure(*ours, "-", pipe_from=long)
            first = measure(*ours, small, environment=os.environ | {"TWOSTACK_CACHE_DIR": str(Path(folder, name))})
            speeds = peer[0], file[0], peer[0] / file[0], rows / pipe[0] / 1e6
            print_row(name, *speeds, peer[1], file[1], *tenth, first[0])
        print_header(f"{rows:,} rows on a pipe", "Million rows/s", "s", "MB", "A tenth of it, s", "A tenth of it, MB")
        for name, flags in feeds.items():
            runs = []
            for path in small, short, long:  # the first compiles
                state = Path(folder, f"{path.stem}.state")
                words = [state if word == "STATE" else word for word in shlex.split(flags)]
                runs.append(measure("-m", "twostack", "-", *words, pipe_from=path))
            print_row(name, rows / runs[2][0] / 1e6, *runs[2], *runs[1])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

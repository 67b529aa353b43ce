"""Arrays: every statistic that a peer has, over sizes, windows and kinds of data."""

import argparse
import itertools
import json
from functools import cache
from pathlib import Path

import numpy as np

import twostack as ts
from benchmarks import peers
from benchmarks.timing import geometric_mean, machine, print_header, print_row, race, seconds

TARGETS = {
    **dict.fromkeys(["sum", "mean"], 1.2),
    **dict.fromkeys(["min", "max"], 1.5),
    **dict.fromkeys(["var", "std"], 2.5),
    **dict.fromkeys(["skew", "kurt"], 3.5),
    **dict.fromkeys(["cov", "corr"], 2.5),
    **dict.fromkeys(["median", "quantile"], 3.5),
    "nunique": 10.0,
    **dict.fromkeys(["std by duration", "quantile by duration"], 4.0),
}
FAMILIES = "sum and mean", "min and max", "var and std", "skew and kurt", "cov and corr", "median"
ROWS = [100_000, 300_000, 8_000_000]
WINDOWS = [3, 14, 251, 5001, 20_001]
SHAPES = ["trend", "ties", "missing", "float32", "integers", "columns", "series"]
TRIAL_ROWS = 100_000
LONG_SECONDS = 0.3
"""A peer that would take longer is run only if it was the quickest in the trial, and then once."""
RESULTS = Path(__file__).parent / "results" / "arrays.json"


@cache
def draw(rows, column):
    return np.random.default_rng([rows, column]).normal(size=rows)


@cache
def times_of(rows):
    """About a second apart."""
    return np.cumsum(np.random.default_rng(rows).exponential(1e6, rows).astype(np.int64) + 1).astype("M8[us]")


def values(shape, rows, column):
    noise, rng = draw(rows, column), np.random.default_rng(column)
    return {
        "noise": lambda: noise,
        "trend": lambda: noise + np.arange(rows) / 100,
        "ties": lambda: np.round(noise * 20),
        "missing": lambda: np.where(rng.random(rows) < 0.05, np.nan, noise),
        "float32": lambda: noise.astype(np.float32),
        "integers": lambda: (noise * 1000).astype(np.int64),
        "columns": lambda: noise.reshape(-1, 50),  # along axis 0
        "series": lambda: noise.reshape(50, -1),  # along axis 1
    }[shape]()


def calls_for(case, shape, rows, window):
    """Our call, and the peers' calls by name."""
    name = case.split()[0]
    shape = "ties" if (name, shape) == ("nunique", "noise") else shape
    x, *others = columns = [values(shape, rows, column) for column in range(2 if name in ("cov", "corr") else 1)]
    parameters = {"q": peers.Q} if name == "quantile" else {}
    if case.endswith("duration"):
        size, options = f"{window}s", {"on": times_of(rows)}
        theirs = peers.by_duration(name, x, times_of(rows), size)
    else:
        size, options = window, {"min_periods": 1} if shape == "missing" else {"axis": 1} if shape == "series" else {}
        theirs = peers.by_rows(name, columns, window, options.get("min_periods"), options.get("axis", 0))
    return lambda: getattr(ts.rolling(x, size, **options), name)(*others, **parameters), theirs


def agrees(ours, theirs):
    """Loosely, as the peers drift; it is here to catch a call that computes something else."""
    theirs = theirs if theirs.shape == ours.shape else theirs.T
    late = slice(-min(ours.size // 3, 100_000), None)
    ours, theirs = ours.ravel()[late], theirs.ravel()[late]
    return np.isclose(ours, theirs, rtol=1e-2, atol=1e-3, equal_nan=True).mean() > 0.9


@cache
def rivals(case, shape, window):
    """The times in a small trial of the peers that agree with us, and take under three times the quickest's."""
    ours, theirs = calls_for(case, shape, TRIAL_ROWS, window)
    expected, times = ours(), {}
    for peer, call in theirs.items():
        if agrees(expected, peers.as_sample(peer, case, np.asarray(call(), float), window)):
            took = seconds(call)
            times[peer] = min(took, seconds(call), seconds(call)) if took < 0.01 else took
    if not times:
        raise SystemExit(f"no peer agrees on {case}, {shape}, window {window}")
    return {peer: took for peer, took in times.items() if took < 3 * min(times.values())}


def measure(case, shape, rows, window):
    """Times are in nanoseconds a row."""
    trial, (ours, theirs) = rivals(case, shape, window), calls_for(case, shape, rows, window)
    quick = {peer: theirs[peer] for peer, took in trial.items() if took * rows / TRIAL_ROWS < LONG_SECONDS}
    times = race({"ours": ours, **quick}, patience=0.15)
    if (quickest := min(trial, key=trial.get)) not in quick:
        times[quickest] = seconds(theirs[quickest])
    peer = min(times.keys() - {"ours"}, key=times.get)
    setting = {"case": case, "shape": shape, "rows": rows, "window": window, "peer": peer}
    return setting | {"theirs": times[peer] / rows * 1e9, "ours": times["ours"] / rows * 1e9}


def settings(arguments):
    for case in arguments.cases:
        grid = itertools.product(["noise"], arguments.rows, arguments.windows)
        shapes = [] if case.endswith("duration") else arguments.shapes
        for shape, rows, window in [*grid, *itertools.product(shapes, [1_000_000], [21])]:
            if 2 * window <= rows and (window > 4 or case not in ("skew", "kurt")):
                yield case, shape, rows, window


def summarize(results):
    """A family's figure is that of noise at the larger sizes, with windows of 14 rows and up."""
    print_header("Case", "Target", "Result", *(f"{rows:,} rows" for rows in ROWS), "Other data", "Lost", "Worst")
    figures = {}
    for case, group in itertools.groupby(results, lambda result: result["case"]):
        ratios = {(r["shape"], r["rows"], r["window"]): r["theirs"] / r["ours"] for r in group}
        noise = [[v for (s, n, _), v in ratios.items() if (s, n) == ("noise", rows)] for rows in ROWS]
        main = [v for (s, n, w), v in ratios.items() if s == "noise" and n > ROWS[0] and w >= 14]
        others = [ratio for (shape, _, _), ratio in ratios.items() if shape != "noise"]
        worst = min(ratios, key=ratios.get)
        lost = f"{sum(ratio < 1 for ratio in ratios.values())} of {len(ratios)}"
        where = "{:.2f}: {}, {:,} rows, window {:,}".format(ratios[worst], *worst)
        means = [geometric_mean(each) if each else "" for each in (main, *noise, others)]
        print_row(case, f"{TARGETS[case]:g}", *means, lost, where)
        figures[case] = main
    families = {name: [x for case in name.split(" and ") for x in figures.get(case, [])] for name in FAMILIES}
    means = {name: geometric_mean(ratios) for name, ratios in families.items() if ratios}
    print(f"\nOn {machine()}.")
    if means:
        print(f"{geometric_mean(means.values()):.2f}x the fastest peer, over {len(means)} families of equal weight:")
        print("; ".join(f"{name} {mean:.2f}x" for name, mean in means.items()) + ".")
    print(f"Lost: {sum(r['theirs'] < r['ours'] for r in results)} of {len(results)} cases.")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--rows", nargs="*", type=int, default=ROWS)
    parser.add_argument("--windows", nargs="*", type=int, default=WINDOWS)
    parser.add_argument("--shapes", nargs="*", default=SHAPES, choices=SHAPES)
    parser.add_argument("--save", action="store_true", help="keep the results, for the charts")
    arguments = parser.parse_args(argv)
    print_header("Case", "Data", "Rows", "Window", "ns/row", "Fastest peer", "ns/row", "Ratio")
    results = []
    for setting in settings(arguments):
        results.append(r := measure(*setting))
        print_row(*setting, r["ours"], r["peer"], r["theirs"], r["theirs"] / r["ours"])
    summarize(results)
    if arguments.save:
        RESULTS.parent.mkdir(exist_ok=True)
        lines = (json.dumps({k: round(v, 3) if isinstance(v, float) else v for k, v in r.items()}) for r in results)
        RESULTS.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()

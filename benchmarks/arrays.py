"""Arrays: every statistic that a peer has, over sizes, windows and kinds of data."""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np

import twostack as ts
from benchmarks import peers
from benchmarks.timing import geometric_mean, print_header, print_row, race, seconds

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
_KIN = "sum mean", "min max", "var std", "skew kurt", "cov corr", "median"
FAMILIES = {name: family for family in _KIN for name in family.split()}
ROWS = [100_000, 300_000, 8_000_000]
WINDOWS = [3, 14, 251, 5001, 20_001]
SHAPES = ["trend", "ties", "missing", "float32", "integers", "columns", "series"]
RESULTS = Path(__file__).parent / "results" / "arrays.json"


def values(shape, rows, rng):
    noise = rng.normal(size=rows)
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
    """Our call, as a function of its threads; the peers' calls; and the data."""
    rng, name = np.random.default_rng([rows, window]), case.split()[0]
    shape = "ties" if (name, shape) == ("nunique", "noise") else shape
    x, *others = columns = [values(shape, rows, rng) for _ in range(2 if name in ("cov", "corr") else 1)]
    parameters = {"q": peers.Q} if name == "quantile" else {}
    if case.endswith("duration"):
        times = np.cumsum(rng.exponential(1e6, rows).astype(np.int64) + 1).astype("M8[us]")
        size, options, theirs = f"{window}s", {"on": times}, peers.by_duration(name, x, times, f"{window}s")
    else:
        size, options = window, {"min_periods": 1} if shape == "missing" else {"axis": 1} if shape == "series" else {}
        theirs = peers.by_rows(name, columns, window, options.get("min_periods"), options.get("axis", 0))

    def ours(**threads):
        return getattr(ts.rolling(x, size, **options, **threads), name)(*others, **parameters)

    return ours, theirs, x


def agrees(ours, theirs):
    """Loosely, as the peers drift; it is here to catch a call that computes something else."""
    theirs = theirs if theirs.shape == ours.shape else theirs.T
    late = slice(-min(ours.size // 3, 100_000), None)
    ours, theirs = ours.ravel()[late], theirs.ravel()[late]
    return np.isclose(ours, theirs, rtol=1e-2, atol=1e-3, equal_nan=True).mean() > 0.9


def measure(case, shape, rows, window, outrun):
    """`outrun` holds the peers that were far behind another at a smaller size, which spares the slowest runs."""
    ours, theirs, x = calls_for(case, shape, rows, window)
    expected, first_times = ours(), {}
    for peer, call in theirs.items():
        if rows > 1_000_000 and (case, shape, window, peer) in outrun:
            continue
        answers = []
        took = seconds(lambda call=call, answers=answers: answers.append(call()))
        if agrees(expected, peers.as_sample(peer, case, np.asarray(answers[0], float), window)):
            first_times[peer] = seconds(call) if took < 0.05 or peer == "numbagg" else took  # numbagg compiles
    if not first_times:
        raise SystemExit(f"no peer agrees on {case}, {shape}, {rows} rows, window {window}")
    quickest = min(first_times.values())
    rivals = [peer for peer, took in first_times.items() if took < 3 * quickest]
    if rows >= 300_000:
        outrun.update((case, shape, window, peer) for peer in first_times if peer not in rivals)
    quick = {peer: theirs[peer] for peer in rivals if quickest < 0.3}  # one long run is steady enough
    times = first_times | race({"ours": ours, "one thread": lambda: ours(threads=1), "copy": x.copy, **quick})
    fastest = min(rivals, key=times.get)
    ns = {name: times[name] / rows * 1e9 for name in ("ours", "one thread", "copy", fastest)}
    setting = {"case": case, "shape": shape, "rows": rows, "window": window}
    return setting | {"peer": fastest, "theirs": ns.pop(fastest)} | ns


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
    families = {}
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
        families.setdefault(FAMILIES.get(case), []).extend(main)
    if means := [geometric_mean(ratios) for family, ratios in families.items() if family and ratios]:
        print(f"\nThe {len(means)} families, with equal weight: {geometric_mean(means):.2f}x")
    print(f"Lost: {sum(r['theirs'] < r['ours'] for r in results)} of {len(results)} cases")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--rows", nargs="*", type=int, default=ROWS)
    parser.add_argument("--windows", nargs="*", type=int, default=WINDOWS)
    parser.add_argument("--shapes", nargs="*", default=SHAPES, choices=SHAPES)
    parser.add_argument("--save", action="store_true", help="keep the results, for the charts")
    arguments = parser.parse_args(argv)
    print_header("Case", "Data", "Rows", "Window", "ns/row", "1 thread", "Copy", "Fastest peer", "ns/row", "Ratio")
    results, outrun = [], set()
    for setting in settings(arguments):
        results.append(r := measure(*setting, outrun))
        print_row(*setting, r["ours"], r["one thread"], r["copy"], r["peer"], r["theirs"], r["theirs"] / r["ours"])
    summarize(results)
    if arguments.save:
        RESULTS.parent.mkdir(exist_ok=True)
        lines = (json.dumps({k: round(v, 3) if isinstance(v, float) else v for k, v in r.items()}) for r in results)
        RESULTS.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()

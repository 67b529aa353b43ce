"""The manual's pictures. That of speed is drawn from what `python -m benchmarks.arrays --save` measured."""

import itertools
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import twostack as ts
from benchmarks import arrays, peers
from benchmarks.timing import geometric_mean

IMAGES = Path(__file__).parent.parent / "docs" / "img"
OURS, FRONT, BACK = "#1f5fbf", "#cfe0f7", "#fbe3c4"


def save(figure, name):
    figure.savefig(IMAGES / name, dpi=110, bbox_inches="tight")


def speed():
    figure, axes = plt.subplots(figsize=(8, 5))
    cases = itertools.groupby(json.loads(arrays.RESULTS.read_text()), lambda result: result["case"])
    for case, results in cases:
        ratios = [result["theirs"] / result["ours"] for result in results]
        axes.plot(ratios, [case] * len(ratios), "o", color=OURS, alpha=0.25, markersize=4)
        axes.plot(mean := geometric_mean(ratios), case, "|", color="black", markersize=14, markeredgewidth=2)
        axes.text(1.01, case, f"{mean:.1f}x", transform=axes.get_yaxis_transform(), va="center")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", xlabel="Speed over the fastest peer of each case (left of the line, we lose)")
    axes.set_title("A dot for each size, window and kind of data; the bar is their geometric mean", fontsize=10)
    axes.set_xticks(ticks := [0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32], [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.invert_yaxis()
    save(figure, "speed.png")


def error(rows=1000, window=50, spike_at=200):
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True)
    settings = [("mean", statistics.mean, 1e15), ("std", statistics.stdev, 1e6)]
    for axes, (name, exactly, outlier) in zip(panels, settings, strict=True):
        x = np.random.default_rng(0).normal(10, 1, rows)
        x[spike_at] = outlier
        exact = np.array([exactly(each) for each in sliding_window_view(x, window).tolist()])
        calls = {"twostack": getattr(ts.rolling(x, window), name)} | peers.by_rows(name, [x], window, None, 0)
        for peer, call in calls.items():
            results = peers.as_sample(peer, name, np.asarray(call(), float), window)[window - 1 :]
            off = np.maximum(np.nan_to_num(np.abs(results / exact - 1), nan=1), 1e-17)
            style = {"color": "black", "linewidth": 2, "zorder": 3} if peer == "twostack" else {"alpha": 0.8}
            axes.plot(range(window + 18, rows), sliding_window_view(off, 20).max(axis=1), label=peer, **style)
            print(
                f"{name}, {peer}: the worst relative error once the outlier has left is {off[spike_at + 1 :].max():.1e}"
            )
        axes.axvspan(spike_at, spike_at + window, color="grey", alpha=0.15)
        axes.set(yscale="log", xlabel="Row")
        axes.set_title(f"{name} of {window} rows near 10; shaded windows hold one {outlier:.0e}", fontsize=10)
    panels[0].set_ylabel("Relative error (the worst of 20 rows)")
    panels[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    save(figure, "error.png")


def stacks():
    figure, panels = plt.subplots(2, 5, figsize=(10, 4.6))
    queue = ts.TwoStacks(ts.Aggregate(lambda: (), lambda x: (x,), lambda a, b: a + b))  # a state shows what it holds
    for x, axes in enumerate(panels.flat, 1):
        flips = len(queue) == 4 and not queue._front
        if len(queue) == 4:
            queue.pop()
        queue.push(x)
        for column, (states, colour) in enumerate([(queue._front, FRONT), (queue._back, BACK)]):
            for level, state in enumerate(states):
                axes.add_patch(plt.Rectangle((column + 0.04, level), 0.92, 0.9, color=colour))
                axes.text(column + 0.5, level + 0.45, "+".join(map(str, state)), ha="center", va="center")
        front, back = sum(queue._front[-1]) if queue._front else 0, sum(queue._back_total)
        axes.set(xlim=(0, 2), ylim=(0, 4), yticks=[], xticks=[0.5, 1.5], xticklabels=["front", "back"])
        axes.set_title(f"{'flip, ' * flips}{'pop, ' * (x > 4)}push {x}\n{front} + {back} = {front + back}", fontsize=10)
        axes.tick_params(length=0)
        axes.spines[["left", "top", "right"]].set_visible(False)
    figure.tight_layout()
    save(figure, "stacks.png")


if __name__ == "__main__":
    stacks()
    error()
    speed()

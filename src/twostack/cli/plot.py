"""A picture of the input and the results, from a bounded number of points however many rows there are."""

import textwrap
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import polars as pl

from twostack.cli.asked import ALERT, WHERE
from twostack.cli.faults import Refusal, printable, quoted
from twostack.cli.layout import Layout
from twostack.cli.reading.header import LINE
from twostack.cli.reading.zones import since_epoch
from twostack.cli.settings import Settings
from twostack.features.nodes import Input

MAX_KEYS = 8
_BUCKETS = 2_000  # more than a panel has pixels across
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # Okabe and Ito's, safe if colour-blind
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a $
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.xmargin": 0,
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
    "legend.frameon": False,
    "legend.borderaxespad": 0,
    "lines.markersize": 3,
    "grid.color": "#ececec",
}


def plot_format(path: str) -> str:
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in _FORMATS:
        raise Refusal(f"--plot {quoted(path)} names no format: end it in .png, .svg or .pdf")
    if find_spec("matplotlib") is None:
        raise Refusal('--plot needs Matplotlib: install twostack with its extra, as in pip install ".[plot]"')
    return suffix


class Plot:
    """A row of panels for each of the first keys, or without keys a column of them."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._layout, self._time_unit, self._sizes = layout, settings.time_unit, settings.sizes
        self._points: dict[str, pl.DataFrame] = {}
        self._keys: list[str] = []
        self._more_keys = False

    def add(self, block: pl.DataFrame) -> pl.DataFrame:
        """Take in a block of input or of results, and hand it on."""
        layout = self._layout
        x = block[layout.time or LINE]
        if layout.time and self._time_unit and x.dtype.is_numeric():
            x = since_epoch(x, self._time_unit)
        places = pl.DataFrame({"x": x, "key": self._places(block)})
        for column in (each for each in block if each.name in layout.fields | layout.results):
            if column.name in (*layout.labels, WHERE, ALERT):
                continue
            if column.dtype.is_numeric() or column.dtype == pl.Boolean:
                y = pl.lit(column.cast(pl.Float64))
                points = places.with_columns(y=pl.when(y.is_finite()).then(y)).drop_nulls(["x", "key"])
                earlier = self._points.get(column.name, points.clear())
                self._points[column.name] = _thinned(pl.concat([earlier, points], how="vertical_relaxed"))
        return block

    def _places(self, block: pl.DataFrame) -> pl.Series:
        """Each row's place among the keys that are drawn, or null."""
        if not self._layout.keys:
            return pl.zeros(block.height, pl.Int64, eager=True)
        parts = pl.col(self._layout.keys).cast(pl.String).fill_null("(none)")
        keys = block.select(pl.concat_str(parts, separator=", ")).to_series()
        known = list(dict.fromkeys([*self._keys, *keys.unique(maintain_order=True).head(MAX_KEYS + 1)]))
        self._keys, self._more_keys = known[:MAX_KEYS], self._more_keys or len(known) > MAX_KEYS
        return keys.replace_strict(self._keys, range(len(self._keys)), default=None, return_dtype=pl.Int64)

    def draw(self, file: IO[bytes], form: str) -> None:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        panels, keys = self._panels(), self._keys or [""]
        rows, columns = (len(keys), len(panels)) if self._layout.keys else (len(panels), 1)
        with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # such as of a letter that the font lacks
            figure = Figure((max(10, 5 * columns), max(4, 1 + 1.8 * rows)), layout="constrained")
            grid = figure.subplots(rows, columns, sharex=True, squeeze=False)
            for index, key in enumerate(keys):
                for axes, names in zip(grid[index] if self._layout.keys else grid[:, 0], panels, strict=True):
                    self._draw_panel(axes, names, index)
                grid[index, 0].set_ylabel(textwrap.fill(_label(key), 18), fontweight="bold")
            figure.suptitle(self._heading(), x=0.01, ha="left")
            figure.supxlabel(self._title(self._layout.time) if self._layout.time else "line", fontsize="medium")
            figure.savefig(file, format=form, dpi=150)
        file.flush()

    def _panels(self) -> list[list[str]]:
        """A result that stays within its input's range shares its panel."""
        panels: dict[str, list[str]] = {}
        for name, (_, result) in self._layout.results.items():
            source = next((str(each.name) for each in result.node.inputs[:1] if isinstance(each, Input)), "")
            if source in self._points:
                panels.setdefault(self._title(source), [source])
            if name in self._points:
                panels.setdefault(self._title(source if self._within(name, source) else name), []).append(name)
        return list(panels.values()) or [[]]

    def _within(self, name: str, source: str) -> bool:
        if source not in self._points or not self._points[source]["y"].count():
            return False
        inner, outer = self._points[name]["y"], self._points[source]["y"]
        return bool(inner.is_between(outer.min(), outer.max()).all())

    def _draw_panel(self, axes: Any, names: list[str], key: int) -> None:
        results, lines = list(self._layout.results), []
        for name in names:
            points = _with_gaps(self._points[name].filter(key=key).sort("x", maintain_order=True))
            x = points["x"].dt.replace_time_zone(None) if points["x"].dtype == pl.Datetime else points["x"]
            is_result = name in results
            colour = _COLOURS[results.index(name) % len(_COLOURS)] if is_result else "#b9bec4"
            alone = points["y"].is_not_null() & points["y"].shift().is_null() & points["y"].shift(-1).is_null()
            style = {"color": colour, "linewidth": 1.3 if is_result else 0.6, "marker": "." if alone.any() else ""}
            lines += axes.plot(x.to_numpy(), points["y"].to_numpy(), markevery=alone.to_numpy(), **style)
        if names and key == 0:  # given by hand, since Matplotlib leaves out a label that starts with _
            across = 2 if self._layout.keys else 4
            legend = axes.legend(lines, ["-"] * len(names), loc="lower right", bbox_to_anchor=(1, 1), ncols=across)
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set_text(self._title(name))

    def _title(self, name: str) -> str:
        return _label(self._layout.titles.get(name) or self._layout.fields[name].title)

    def _heading(self) -> str:
        sizes = ", ".join(size + " rows" * size.isdigit() for size in self._sizes)
        heading = f"Window: {sizes}" if sizes else "Features"
        if self._layout.keys:
            heading += ", by " + ", ".join(map(self._title, self._layout.keys))
        return heading + f" (the first {MAX_KEYS} keys)" * self._more_keys


def _thinned(points: pl.DataFrame) -> pl.DataFrame:
    """The lowest and the highest point of each sliver of the axis, so that no spike is lost."""
    if points.height <= 4 * _BUCKETS:
        return points
    x = pl.col("x").to_physical().cast(pl.Float64)
    bucket = ((x - x.min()) / (x.max() - x.min()) * _BUCKETS).cast(pl.Int64, strict=False)
    y, row = pl.col("y"), pl.col("row")
    slivers = points.with_row_index("row").group_by("key", bucket)
    kept = slivers.agg(low=row.get(y.arg_min().fill_null(0)), high=row.get(y.arg_max().fill_null(0)))
    return points[pl.concat([kept["low"], kept["high"]]).unique().sort()]


def _with_gaps(points: pl.DataFrame) -> pl.DataFrame:
    """With a missing point in each step along the axis that is far longer than most, so that no line crosses it."""
    step = pl.col("x").to_physical().cast(pl.Float64).diff()
    gaps = points.filter(step > 3 * step.filter(step > 0).quantile(0.9, "lower")).with_columns(y=None)
    return pl.concat([gaps, points], how="vertical_relaxed").sort("x", maintain_order=True)


def _label(text: str) -> str:
    return printable(text if len(text) <= 50 else text[:47] + "...")

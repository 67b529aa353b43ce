"""Which rows of results are written."""

import operator
from typing import Any

import polars as pl

from twostack.cli.asked import ALERT, WHERE
from twostack.cli.axis import key_texts, length, positions
from twostack.cli.faults import Refusal
from twostack.cli.layout import TIME, Layout
from twostack.cli.settings import Settings
from twostack.features.nodes import Node, Window, in_order

DROPPED = "dropped"
"""A column of results that says which rows came too late, if any did."""
_COMPARISONS = {"above": operator.gt, "below": operator.lt}


class Selection:
    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._layout, self._limits = layout, settings.given(*_COMPARISONS)
        self._wait = _age_needed(layout) if ALERT in layout.results else 0
        self.began: Any = None
        """The position of the feed's first row."""
        self.firing: dict[str, None] = {}

    def note(self, rows: pl.DataFrame) -> None:
        """Call this with the input, before its results are `kept`."""
        if self._wait and self.began is None and len(times := positions(rows, self._layout).drop_nulls()):
            self.began = times[0]

    def kept(self, results: pl.DataFrame) -> pl.DataFrame:
        results = results.fill_nan(None)
        for flag, limit in self._limits.items():
            if not (first := results.get_column("result0", default=pl.Series([""]))).count():
                results = results.clear()
            elif first.dtype.is_numeric():
                results = results.filter(_COMPARISONS[flag](first, limit))
            else:
                raise Refusal(f"--{flag} compares the first result, which is not a number: put another first")
        if WHERE in results:
            results = results.filter(_holds(results[WHERE]))
        return self._changes(results) if ALERT in results else results

    def _changes(self, results: pl.DataFrame) -> pl.DataFrame:
        if DROPPED in results:
            results = results.filter(~pl.col(DROPPED))
        if self._layout.time:
            results = results.drop_nulls(TIME)
        if self._wait and results.height:
            results = results.filter(pl.lit(positions(results, self._layout)) >= self.began + self._wait)
        rows = pl.DataFrame({"key": key_texts(results, self._layout), "holds": _holds(results[ALERT])})
        was_firing = pl.col("key").is_in(pl.Series(list(self.firing), dtype=pl.String).implode())
        changed = rows.select(pl.col("holds") != pl.col("holds").shift().over("key").fill_null(was_firing)).to_series()
        words = []
        for key, holds in rows.filter(changed).iter_rows():
            words.append("firing" if holds else "resolved")
            if holds:
                self.firing[key] = None
            else:
                del self.firing[key]
        return results.filter(changed).with_columns(pl.Series(ALERT, words, pl.String))


def _holds(condition: pl.Series) -> pl.Series:
    """What is missing does not hold."""
    if condition.count() and not (condition.dtype == pl.Boolean or condition.dtype.is_numeric()):
        raise Refusal(f"{condition.name} must be true or false: compare it with something")
    return condition.cast(pl.Float64).fill_null(0) != 0


def _age_needed(layout: Layout) -> float:
    """The length of the windows that the alert reads, where those within others add up."""
    condition, ages = layout.results[ALERT][1].node, dict[Node, float]()
    for node in in_order([condition]):
        own = length(node.frame._replace(settings=()), layout) if isinstance(node, Window) else 0
        ages[node] = own + max(map(ages.__getitem__, node.inputs), default=0)
    return ages[condition]

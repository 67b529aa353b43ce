"""The first rows of a feed, for as long as a batch answers them better than a live set would. The bits are the same."""

import time
from typing import Any

import polars as pl

from twostack.cli.axis import positions
from twostack.cli.layout import Layout
from twostack.compiler import policy
from twostack.features.nodes import Window
from twostack.features.sets import Features
from twostack.window import Duration

_SPARE_ROWS = 1 << 19
_MOST_TIMES_OVER = 4
"""How often each row may go through a batch, on average."""
_ROWS_PER_CALL = 5_000


class Prelude:
    """A few rows are spared the loading of the compiler. Long blocks are spared what is slow a row at a time."""

    def __init__(self, layout: Layout, features: Features, lateness: float) -> None:
        self._layout, self._features, lowered = layout, features, features.lowered
        self.rows: list[pl.DataFrame] = []
        """Those that a live set would need."""
        windows = [node for node in lowered.nodes if isinstance(node, Window)]
        reaches = [lowered.reaches[node] for node in lowered.outputs.values()]
        self._can_last = (
            any(each.aggregate.slides or each.frame.options().interval for each in windows)
            and all(isinstance(each.frame.size, Duration) and not each.aggregate.numbered for each in windows)
            and not any(each.rows for each in reaches)
        )
        self._reach = 1.01 * (max(each.nanoseconds for each in reaches) + lateness)  # float times have some slack
        self._credit = _SPARE_ROWS

    def answer(self, rows: pl.DataFrame) -> pl.DataFrame | None:
        """None if it is time for a live set, which alone judges rows that are late or ahead."""
        both, on = pl.concat([*self.rows, rows], how="vertical_relaxed"), self._features.lowered.on
        self._credit = (
            min(self._credit, _SPARE_ROWS) + _MOST_TIMES_OVER * rows.height - max(both.height, _ROWS_PER_CALL)
        )
        if policy.would_be_warm(both.height) and not (self._can_last and self._credit > 0):
            return None
        times: Any = positions(both, self._layout) if on else pl.Series([0])
        if times.null_count() > (both[str(on)].null_count() if on else 0) or not times.drop_nulls().is_sorted():
            return None
        if (newest := times.max() or 0) > time.time_ns():
            return None
        results = self._features.batch(both, threads=1).tail(rows.height)
        self.rows = [both.filter(times >= newest - self._reach) if self._can_last else both]
        return results

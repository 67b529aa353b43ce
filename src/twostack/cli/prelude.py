"""The first rows of a pipe go through a batch, which spares them the loading of the compiler. The bits are the same."""

import time
from typing import Any

import polars as pl

from twostack.cli.axis import positions
from twostack.cli.layout import Layout
from twostack.compiler import policy
from twostack.features.sets import Features

_MOST_ROWS = 10_000
"""More at once are the start of a long input, and would only delay the compiling."""


class Prelude:
    def __init__(self, layout: Layout, features: Features) -> None:
        self._layout, self._features = layout, features
        self.rows: pl.DataFrame | None = None
        """Those so far."""

    def answer(self, rows: pl.DataFrame) -> pl.DataFrame | None:
        """None if it is time for a live set, which alone judges rows that are late or ahead."""
        both = rows if self.rows is None else pl.concat([self.rows, rows], how="vertical_relaxed")
        if both.height > _MOST_ROWS or policy.would_be_warm(both.height) or not self._are_in_order(both):
            return None
        self.rows = both
        return self._features.batch(both, threads=1).tail(rows.height)

    def _are_in_order(self, rows: pl.DataFrame) -> bool:
        if (on := self._features.lowered.on) is None:
            return True
        times: Any = positions(rows, self._layout).drop_nulls()
        are_usual = times.is_between(-(2**63), time.time_ns()).sum() == rows[str(on)].count()
        return bool(are_usual and times.is_sorted())

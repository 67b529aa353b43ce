"""Results by the batch rules, from all the rows at once."""

from dataclasses import fields

import polars as pl

import twostack as ts
from twostack.cli.layout import Layout
from twostack.cli.reading.header import LINE


def answer_whole(rows: pl.DataFrame, layout: Layout, step: int | str | None, at: pl.DataFrame | None) -> pl.DataFrame:
    """The labels and the results."""
    on, by, columns = layout.time, layout.keys or None, dict[str, pl.Series]()
    for window in layout.windows.values():
        asked = {name: (each.inputs, each.aggregate) for name, each in layout.query.items() if each.window is window}
        keywords = {each.name: getattr(window, each.name) for each in fields(window)}
        columns |= ts.rolling(rows, on=on, by=by, step=step, at=at, **keywords).agg(**asked).to_dict()
    if isinstance(step, str):  # the results come with their own labels
        return pl.DataFrame(columns)
    labels = (rows if at is None else at).select(*layout.labels, LINE)
    if step is not None:
        labels = labels[
            ts.rolling(labels.with_row_index(), 1, on=on, by=by, step=step).agg(row=("index", "last"))["row"]
        ]
    return labels.with_columns(**columns)

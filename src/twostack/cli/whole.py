"""Results by the batch rules, from all the rows at once."""

from typing import Any

import polars as pl

import twostack as ts
from twostack.cli.layout import Layout
from twostack.cli.options import Options, Size
from twostack.cli.reading.table import LINE


def answer_whole(rows: pl.DataFrame, layout: Layout, options: Options, at: pl.DataFrame | None) -> pl.DataFrame:
    """The labels and the results."""
    order: dict[str, Any] = {"on": layout.time, "by": layout.keys or None}
    step = options.batch.get("step")
    columns: dict[str, pl.Series] = {}
    for size in options.sizes:
        wanted = {
            name: (measure.inputs if len(measure.inputs) > 1 else measure.inputs[0], measure.aggregate)
            for name, measure in layout.measures.items()
            if measure.size == size
        }
        results = _windows(rows, size, **order, **options.shared, **options.batch, at=at).agg(**wanted)
        columns |= results.to_dict()
    if isinstance(step, str):  # the results come with their own labels
        return pl.DataFrame(columns)
    labels = rows if at is None else at
    labels = labels.select(*layout.labels, LINE)
    if step is not None:
        kept = ts.rolling(labels.with_row_index("row"), 1, **order, step=step).agg(row=("row", "last"))
        labels = labels.select(pl.all().gather(kept["row"]))
    return labels.with_columns(**columns)


def _windows(rows: pl.DataFrame, size: Size, **keywords: Any) -> Any:
    given = {name: value for name, value in keywords.items() if value is not None}
    return ts.expanding(rows, **given) if size.value is None else ts.rolling(rows, size.value, **given)

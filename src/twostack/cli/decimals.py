"""Features take decimals for floats. Those that are only compared or passed on stay exact, as counts of their unit."""

from typing import Any

import polars as pl

from twostack.cli.layout import Layout
from twostack.features.nodes import Input, Window


class Decimals:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._types: dict[Any, pl.Decimal] = {}

    def counted(self, rows: pl.DataFrame) -> pl.DataFrame:
        for name, dtype in rows.schema.items():
            if isinstance(dtype, pl.Decimal) and name not in self._layout.labels:
                self._types[name] = dtype
                rows = rows.with_columns(rows[name].to_physical().cast(pl.Int64 if dtype.precision < 19 else pl.Int128))
        return rows

    def restored(self, results: pl.DataFrame) -> pl.DataFrame:
        """Rows or results, with decimals again."""
        own = [_restored(results[name], dtype) for name, dtype in self._types.items() if name in results]
        results = results.with_columns(own) if own else results
        for name, (_, each) in self._layout.results.items() if self._types else ():
            window = each.node
            if name in results and isinstance(window, Window) and isinstance(source := window.inputs[0], Input):
                dtype = self._types.get(source.name)
                if dtype and (window.aggregate.picks or results[name].dtype == pl.List):
                    results = results.with_columns(_restored(results[name], dtype))
        return results


def _restored(counts: pl.Series, dtype: pl.Decimal) -> pl.Series:
    """By way of a column of text, since Polars 1 cannot make decimals within a list."""
    text, wanted = _spelt(pl.lit(counts), counts.dtype, dtype)
    return pl.select(text).to_series().cast(wanted)


def _spelt(counts: pl.Expr, found: Any, dtype: pl.Decimal) -> tuple[pl.Expr, pl.DataType]:
    """With text for each count; and the type that has decimals in its place."""
    if found == pl.List:
        text, inner = _spelt(pl.element(), found.inner, dtype)
        return counts.list.eval(text), pl.List(inner)
    if found == pl.Struct:  # a value, and how often it comes
        text, _ = _spelt(pl.field(name := found.fields[0].name), None, dtype)
        return counts.struct.with_fields(text), pl.Struct(found.to_schema() | {name: dtype})
    digits = counts.cast(pl.String).str.zfill(dtype.scale + 2)
    return digits.str.replace(rf"\d{{{dtype.scale}}}$", ".$0").str.strip_suffix("."), dtype

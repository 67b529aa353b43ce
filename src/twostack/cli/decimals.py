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
        own = [_restored(pl.col(name), None, dtype) for name, dtype in self._types.items() if name in results]
        results = results.with_columns(own) if own else results
        for name, (_, each) in self._layout.results.items() if self._types else ():
            window = each.node
            if name in results and isinstance(window, Window) and isinstance(source := window.inputs[0], Input):
                dtype, found = self._types.get(source.name), results[name].dtype
                if dtype and (window.aggregate.picks or found == pl.List):
                    results = results.with_columns(_restored(pl.col(name), found, dtype))
        return results


def _restored(counts: pl.Expr, found: Any, dtype: pl.Decimal) -> pl.Expr:
    if found == pl.List:
        return counts.list.eval(_restored(pl.element(), found.inner, dtype))
    if found == pl.Struct:  # a value, and how often it comes
        return counts.struct.with_fields(_restored(pl.field(found.fields[0].name), None, dtype))
    return (counts.cast(pl.String) + f"e-{dtype.scale}").cast(dtype)

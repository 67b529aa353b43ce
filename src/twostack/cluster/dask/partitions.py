"""Reading a DataFrame's partitions, and giving results the types that were declared."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from twostack.cluster.job import unexpected
from twostack.cluster.parcel import Parcel, series
from twostack.errors import IntegerOverflowError

INDEX = "twostack:index"


def projected(table: Any, names: Sequence[Hashable]) -> Any:
    """Just those of its columns that are named, so that no other is read."""
    return table[[name for name in table.columns if name in names]]


def parcel_of(partition: pd.DataFrame, names: Sequence[Hashable]) -> Parcel:
    def column(name: Hashable) -> Any:
        if name in partition.columns:
            return partition[name]
        return partition.index.to_flat_index() if name == INDEX else partition.index.get_level_values(name)

    return Parcel({name: series(column(name)) for name in names})


def delivered(makers: Sequence[object], results: Sequence[Any], index: pd.Index, meta: Any) -> Any:
    """A partition like `meta`. An error names what made the column."""
    dtypes = [meta.dtype] if meta.ndim == 1 else meta.dtypes
    columns = [_typed(*each) for each in zip(makers, results, dtypes, strict=True)]
    if meta.ndim == 1:
        return series(columns[0], index, meta.name)
    table = pd.DataFrame(dict(enumerate(columns)), copy=False)
    table.index, table.columns = index, meta.columns
    return table


def _typed(maker: object, results: Any, dtype: Any) -> pd.Series:
    column = series(results)
    if column.dtype == dtype:
        return column
    if column.isna().all() and dtype.kind not in "fiub":
        return pd.Series(None, column.index, "category" if isinstance(dtype, pd.CategoricalDtype) else dtype)
    if dtype.kind in "fiub" and column.dtype.kind not in "fiub" and column.notna().any():
        raise unexpected(maker, dtype, type(column.dropna().iloc[0]).__name__)
    if dtype.kind == "f" and column.dtype.kind in "iu" and not column.between(-(2**53), 2**53).all():
        raise IntegerOverflowError(
            f"{maker!r} gave integers that a float64 cannot hold: give its columns a type with nulls, such as Int64"
        )
    return column.astype("category" if isinstance(dtype, pd.CategoricalDtype) else dtype)

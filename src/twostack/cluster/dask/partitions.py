"""Reading a DataFrame's partitions, and giving results the types that were declared."""

from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd
from dask.dataframe.dask_expr._expr import Blockwise, Expr
from dask.dataframe.dask_expr.io import FromArray, FromPandas

from twostack.cluster.dask.handover import Handover
from twostack.cluster.job import unexpected
from twostack.cluster.parcel import Parcel
from twostack.errors import IntegerOverflowError

INDEX = "twostack:index"


def parcel_of(partition: pd.DataFrame, names: Sequence[Hashable]) -> Parcel:
    def column(name: Hashable) -> pd.Series:
        if name in partition.columns:
            return partition[name].reset_index(drop=True)
        index = partition.index
        return pd.Series(index.to_flat_index() if name == INDEX else index.get_level_values(name), copy=False)

    return Parcel({name: column(name) for name in names})


def delivered(makers: Sequence[object], results: Sequence[Any], index: pd.Index, meta: Any) -> Any:
    """A partition like `meta`. An error names what made the column."""
    dtypes = [meta.dtype] if meta.ndim == 1 else meta.dtypes
    columns = [_typed(*each).set_axis(index) for each in zip(makers, results, dtypes, strict=True)]
    if meta.ndim == 1:
        return columns[0].rename(meta.name)
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(meta.columns, axis=1)


def _typed(maker: object, results: Any, dtype: Any) -> pd.Series:
    column = pd.Series(results, copy=False)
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


def reread(frame: Expr, graph: Handover) -> str:
    """The name of a second copy of a frame that comes straight from files; of any other frame, its own."""
    steps = list(frame.walk())
    if not all(isinstance(step, Blockwise) and not isinstance(step, FromPandas | FromArray) for step in steps):
        return str(frame._name)
    tasks = {key: task for step in steps for key, task in step._layer().items()}
    keys = {(name, i): (f"{name}-{graph.name}", i) for name, i in tasks}
    for key, task in tasks.items():
        graph.tasks[keys[key]] = task.substitute({each: keys[each] for each in task.dependencies}, key=keys[key])
    return f"{frame._name}-{graph.name}"

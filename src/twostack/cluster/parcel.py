"""The columns that travel between tasks, each as its own library holds it: NumPy, pandas or Arrow."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twostack.containers.source import Source, source_of
from twostack.data.column import Indices

NUMBER = "twostack:number"
"""The column of each row's number in the whole input, if an aggregate needs it."""


def shown(name: Hashable) -> str:
    """A column's name in a message. One of ours ends with what the user calls it."""
    return repr(name.split(":", 2)[-1] if isinstance(name, str) and name.startswith("twostack:") else name)


@dataclass(frozen=True)
class Parcel:
    """Columns of one length. A pandas index counts from 0, and an array has its rows along its first axis."""

    columns: dict[Hashable, Any]
    skipped: Indices | None = None
    """For each of the first rows, how many rows of its group were left out just before it."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __sizeof__(self) -> int:
        """Dask weighs a task's result to decide when to spill it."""
        return sum(column.nbytes for column in self.columns.values())

    def source(self, name: Hashable) -> Source:
        return source_of(self.columns[name], f"column {shown(name)}")

    def select(self, names: Iterable[Hashable]) -> "Parcel":
        return Parcel({name: self.columns[name] for name in names}, self.skipped)

    def without(self, *names: Hashable) -> "Parcel":
        return self.select([name for name in self.columns if name not in names])

    def with_columns(self, columns: Mapping[Any, Any]) -> "Parcel":
        return Parcel({**self.columns, **columns})

    def table(self) -> Any:
        if any(hasattr(column, "chunks") for column in self.columns.values()):
            import pyarrow as pa

            return pa.table(self.columns)
        import pandas as pd

        return pd.DataFrame(self.columns, copy=False)

    def take(self, rows: Indices, skipped: Indices | None = None) -> "Parcel":
        """A copy, so that a few rows do not keep their partition alive."""
        return Parcel({name: taken(column, rows) for name, column in self.columns.items()}, skipped)

    def numbered(self, first: int) -> "Parcel":
        return self.with_columns({NUMBER: np.arange(first, first + len(self))})


def series(values: Any, index: Any = None, name: Hashable = None) -> Any:
    """A pandas column of the same values and type. Before pandas 3, `set_axis` and `reset_index` would copy them."""
    import pandas as pd

    values = values.array if isinstance(values, pd.Series | pd.Index) else values
    return pd.Series(values, index, object if values.dtype.name == "object" else None, name, copy=False)


def alike(values: Any, column: Any) -> Any:
    """Results as a column like another. Arrow's are one already."""
    return values if hasattr(column, "chunks") else series(values)


def taken(column: Any, rows: Any) -> Any:
    if hasattr(column, "array"):
        return series(column.array.take(rows))
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def concatenated(parts: Sequence[Parcel]) -> Parcel:
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    columns = {name: _joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    last = max((k for k, part in enumerate(parts) if part.skipped is not None), default=None)
    if last is None:
        return Parcel(columns)
    skipped = [np.zeros(len(part), np.int64) if part.skipped is None else part.skipped for part in parts[: last + 1]]
    return Parcel(columns, np.concatenate(skipped))


def _joined(columns: Sequence[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return (np.ma.concatenate if any(map(np.ma.isMaskedArray, columns)) else np.concatenate)(columns)
    if hasattr(columns[0], "chunks"):
        import pyarrow as pa

        return pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    import pandas as pd

    return pd.concat(columns, ignore_index=True)

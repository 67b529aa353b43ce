"""A set of features on a Dask DataFrame."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.utils import make_meta

from twostack.cluster import sets
from twostack.cluster.dask.partitions import INDEX
from twostack.cluster.dask.routed import labels_of, routed
from twostack.containers.pandas import to_array
from twostack.errors import InvalidTypeError
from twostack.features.lowering import Lowered
from twostack.features.nodes import Input, Node, Window
from twostack.window import Expanding

_NULLABLE = {float: "Float64", int: "Int64", bool: "boolean"}


def features(lowered: Lowered, data: Any, at: Any, threads: int | None) -> Any:
    if not isinstance(data, dd.DataFrame):
        raise InvalidTypeError(f"data is a Dask {type(data).__name__}: a set of features needs a Dask DataFrame")
    index = data.index.name or "on"
    labels = None if at is None else labels_of(at, [index if lowered.on is None else lowered.on, *lowered.by])
    lowered = lowered if labels is None else lowered.at
    empty = make_meta(data if labels is None else labels)
    declared = sets.declared(lowered, make_meta(data), None if labels is None else empty, _kind)
    dtypes = {name: _dtype(node, declared) for name, node in lowered.outputs.items()}
    meta = pd.DataFrame({name: pd.Series([], empty.index, dtype) for name, dtype in dtypes.items()})
    if lowered.on is None and (labels is not None or any(map(_needs_times, lowered.nodes))):
        lowered = replace(lowered, on=INDEX)
    itinerary, _ = sets.itinerary(lowered, INDEX if lowered.on is None else lowered.on, threads)
    return routed(itinerary, list(dtypes), meta, data, labels, {INDEX: index})


def _kind(column: Any) -> type | None:
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    if dtype.kind in "fiubmM":
        return None if dtype is column.dtype else object
    return str if dtype != "O" and pd.api.types.is_string_dtype(dtype) else object


def _needs_times(node: Node) -> bool:
    return isinstance(node, Window) and (node.aggregate.needs_times or not isinstance(node.frame.size, int | Expanding))


def _dtype(node: Node, declared: dict[Node, sets.Declared]) -> Any:
    kind, empty, is_nullable = declared[node]
    if isinstance(origin := sets.picked(node), Input) and (native := declared[origin].empty.native) is not None:
        return native.dtype
    if kind in _NULLABLE:
        return _NULLABLE[kind] if is_nullable else float
    if kind in (datetime, timedelta) and empty.is_time:
        return to_array(empty.column).dtype
    if isinstance(node, Window) and kind is object and sets.gives_floats(node, declared):
        return float
    return "str" if kind is str else object

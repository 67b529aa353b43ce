"""An itinerary on DataFrames. Its results have the partitions and the index of the rows that they are for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.api import are_co_aligned
from dask.dataframe.utils import make_meta
from dask.task_spec import Task

from twostack.cluster.dask.expressions import Input, derived
from twostack.cluster.dask.graph import Graph, Node
from twostack.cluster.dask.handover import counted, numbered
from twostack.cluster.dask.partitions import INDEX, delivered, parcel_of, projected
from twostack.cluster.dask.shuffle import HOME_BITS, journey
from twostack.cluster.parcel import Parcel
from twostack.cluster.rounds import HOME, Itinerary, Rows, label_columns
from twostack.containers.pandas import to_array
from twostack.containers.source import column_names, level_names
from twostack.errors import InvalidTypeError, InvalidValueError

_LABELS_IN_A_PARTITION = 1 << 20


def labels_of(at: Any, names: Sequence[Hashable], on_index: bool = False) -> dd.DataFrame:
    """`at` as a table. `names` are those of `on` and `by`. If `on_index`, bare times are its index too."""
    if isinstance(at, dd.DataFrame):
        return at
    given = list(at) if isinstance(at, tuple) else [at]
    if given and all(isinstance(each, dd.Series) for each in given):
        if len(given) != len(names) or not are_co_aligned(*[each.expr for each in given]):
            raise InvalidValueError(f"at must be a table of {list(names)}, or those columns of one table")
        times, *keys = [each.to_series() if isinstance(each, dd.Index) else each for each in given]
        return times.to_frame(names[0]).assign(**dict(zip(map(str, names[1:]), keys, strict=True)))
    if not isinstance(at, pd.DataFrame) or at.index.nlevels > 1:  # Dask cannot hold an index of several levels
        columns = {name: source.column for name, source in label_columns(at, names).items()}
        table = pd.DataFrame(
            {k: x.to_list() if x.values.dtype.kind in "OT" else to_array(x) for k, x in columns.items()}
        )
        if isinstance(at, pd.Series | pd.Index) and (index := getattr(at, "index", at)).nlevels == 1:
            table.index = index
        elif on_index and column_names(at) is None:
            table.index = pd.Index(table[names[0]].array)
        at = table
    with dask.config.set({"dataframe.convert-string": False}):  # it would make text of any object
        return dd.from_pandas(at, npartitions=len(at) // _LABELS_IN_A_PARTITION + 1, sort=False)


def routed(
    itinerary: Itinerary,
    makers: Sequence[object],
    meta: Any,
    data: dd.DataFrame,
    labels: dd.DataFrame | None = None,
    aliases: Mapping[Hashable, Hashable] | None = None,
) -> Any:
    """`aliases` are the labels' names for columns that the itinerary calls otherwise."""
    needed, empty, theirs = itinerary.needed_from(0), make_meta(data), None
    ours = {name: name for name in [*data.columns, *level_names(empty), INDEX] if name in needed}
    rows = data = projected(data, list(ours))
    if labels is not None:
        own = [*labels.columns, *level_names(make_meta(labels))]
        theirs = {name: name for name in [*own, INDEX] if name in needed}
        theirs |= {name: alias for name, alias in (aliases or {}).items() if alias in own}
        for key in {key for each in itinerary.rounds if each.answers for key in each.keys} & theirs.keys():
            _check_key(theirs[key], parcel_of(empty, [key]), parcel_of(make_meta(labels), [theirs[key]]))
        rows = projected(labels, list(theirs.values()))
    trip = Trip(itinerary, makers, meta, ours, theirs)
    return derived(trip.tasks, meta, None if itinerary.makes_grid else rows, data)


def _check_key(name: Hashable, *sides: Parcel) -> None:
    """Keys that cannot be equal go to different tasks, so none of those might notice."""
    dtypes = [column.dtype for side in sides for column in side.columns.values()]
    families = {"number" if x.kind in "fiub" else x.kind if x.kind in "mM" else "text" for x in dtypes}
    if len(families) > 1 and not any(str(x) in ("object", "category") or "decimal" in str(x) for x in dtypes):
        raise InvalidTypeError(f"no key of at can match the data's {name!r}: give the two the same type")


@dataclass(frozen=True)
class Trip:
    itinerary: Itinerary
    makers: Sequence[object]
    """What makes each column of results."""
    meta: Any
    columns: Mapping[Hashable, Hashable]
    labels: Mapping[Hashable, Hashable] | None
    """What the data and the labels call each column that is read from them."""

    def tasks(self, graph: Graph, target: Input, data: Input) -> list[Task]:
        """The `target` is the labels if there are any."""
        itinerary, homes, partitions = self.itinerary, target.partitions(), data.partitions()
        count = max(len(partitions), len(homes))

        def read(parts: Sequence[Node], empty: Any, names: Mapping[Hashable, Hashable]) -> list[Node]:
            return [Task(None, _loaded, parts[i] if i < len(parts) else empty, names, i) for i in range(count)]

        needs_preview = itinerary.is_numbered or any(each.window for each in itinerary.rounds)
        previews = read(data.reread(graph) if needs_preview else partitions, data.meta, self.columns)
        rows = read(partitions, data.meta, self.columns)
        rows = numbered(rows, counted(graph, previews)) if itinerary.is_numbered else rows
        labels = [None] * count if self.labels is None else read(homes, target.meta, self.labels)
        parts = journey(graph, itinerary, [Task(None, Rows, *x) for x in zip(rows, labels, strict=True)], previews)
        if itinerary.makes_grid:
            return [Task(None, self._on_grid, part) for part in parts]
        indices = [graph.add("index", i, getattr, home, "index") for i, home in enumerate(homes)]
        return [Task(None, self._at_home, *pair) for pair in zip(parts, indices, strict=False)]

    def _at_home(self, rows: Rows, index: pd.Index) -> Any:
        columns = rows.data.columns
        if len(rows.data) < len(index):
            index = index.take(columns[HOME] & (1 << HOME_BITS) - 1)
        return delivered(self.makers, [columns[name] for name in self.itinerary.results], index, self.meta)

    def _on_grid(self, rows: Rows) -> Any:
        """The times and the keys go where they do in memory: in columns, or else in the index."""
        call, columns, meta = self.itinerary.call, rows.data.columns, self.meta
        times, *keys = [columns[name] for name in (call.on, *call.by)]
        results = [columns[name] for name in self.itinerary.results]
        if meta.ndim == 1 and keys:
            index, shown = pd.MultiIndex.from_arrays([*keys, times], names=meta.index.names), []
        elif meta.ndim == 1 or len(meta.columns) == len(keys) + len(results):
            index, shown = pd.Index(times.array, name=meta.index.name), keys
        else:
            index, shown = pd.RangeIndex(len(times)), [times, *keys]
        return delivered([*[None] * len(shown), *self.makers], [*shown, *results], index, meta)


def _loaded(partition: pd.DataFrame, names: Mapping[Hashable, Hashable], number: int) -> Parcel:
    columns = parcel_of(partition, list(names.values())).columns
    homes = np.arange(len(partition)) + (number << HOME_BITS)
    return Parcel({name: columns[own] for name, own in names.items()} | {HOME: homes})

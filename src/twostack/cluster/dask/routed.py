"""An itinerary as a Dask expression. Its results have the partitions and the index of the rows that they are for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.api import are_co_aligned, new_collection
from dask.dataframe.dask_expr._expr import Expr
from dask.task_spec import Task, TaskRef
from dask.utils import get_default_shuffle_method

from twostack.cluster.dask.handover import Handover, Node
from twostack.cluster.dask.optimizer import Anchor, Unmoved, Untuned
from twostack.cluster.dask.partitions import INDEX, delivered, parcel_of, reread
from twostack.cluster.dask.shuffle import HOME_BITS, Journey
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
    if not isinstance(at, pd.DataFrame):
        columns = {name: source.column for name, source in label_columns(at, names).items()}
        table = pd.DataFrame(
            {k: x.to_list() if x.values.dtype.kind in "OT" else to_array(x) for k, x in columns.items()}
        )
        if isinstance(at, pd.Series | pd.Index):
            table.index = at.index if isinstance(at, pd.Series) else at
        elif on_index and column_names(at) is None:
            table.index = pd.Index(table[names[0]].array)
        at = table
    with dask.config.set({"dataframe.convert-string": False}):  # it would make text of any object
        return dd.from_pandas(at, npartitions=len(at) // _LABELS_IN_A_PARTITION + 1, sort=False)


@dataclass(frozen=True)
class Trip:
    itinerary: Itinerary
    makers: Sequence[object]
    """What makes each column of results."""
    columns: Sequence[Hashable]
    labels: Mapping[Hashable, Hashable] | None
    """What the labels call each column that is read from them."""
    token: str = field(default_factory=lambda: uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token


def routed(
    itinerary: Itinerary,
    makers: Sequence[object],
    meta: Any,
    data: dd.DataFrame,
    labels: dd.DataFrame | None = None,
    aliases: Mapping[Hashable, Hashable] | None = None,
) -> Any:
    """`aliases` are the labels' names for columns that the itinerary calls otherwise."""
    needed, theirs = itinerary.needed_from(0), None
    columns = [name for name in dict.fromkeys([*data.columns, *level_names(data._meta), INDEX]) if name in needed]
    frame = source = _projected(data, columns)
    if labels is not None:
        own = [*labels.columns, *level_names(labels._meta)]
        theirs = {name: name for name in own if name in needed} | ({INDEX: INDEX} if INDEX in needed else {})
        theirs |= {name: alias for name, alias in (aliases or {}).items() if alias in own}
        for key in {key for each in itinerary.rounds if each.answers for key in each.keys} & theirs.keys():
            _check_key(theirs[key], parcel_of(data._meta, [key]), parcel_of(labels._meta, [theirs[key]]))
        frame = _projected(labels, list(theirs.values()))
    trip, kind = Trip(itinerary, makers, columns, theirs), Routed
    if itinerary.makes_grid:  # a frame that nothing else is aligned with
        frame, kind = dd.from_pandas(pd.DataFrame({"token": [trip.token]}), npartitions=1).expr, Gridded
    return new_collection(Untuned(kind(frame, Anchor(frame), Anchor(source), trip, meta, None)))


def _check_key(name: Hashable, *sides: Parcel) -> None:
    """Keys that cannot be equal go to different tasks, so none of those might notice."""
    dtypes = [column.dtype for side in sides for column in side.columns.values()]
    families = {"number" if x.kind in "fiub" else x.kind if x.kind in "mM" else "text" for x in dtypes}
    if len(families) > 1 and not any(str(x) in ("object", "category") or "decimal" in str(x) for x in dtypes):
        raise InvalidTypeError(f"no key of at can match the data's {name!r}: give the two the same type")


def _projected(table: dd.DataFrame, names: Sequence[Hashable]) -> Expr:
    return table[[name for name in table.columns if name in names]].expr


class Routed(Unmoved):
    """Its `frame` is the labels if there are any. The data is behind an `Anchor`, where it spoils no alignment."""

    _parameters = ["frame", "anchor", "data", "trip", "meta", "method"]  # noqa: RUF012

    @property
    def _meta(self) -> Any:
        return self.operand("meta")

    def _lower(self) -> Any:
        """Only the client knows which kind of shuffle its scheduler can do."""
        return None if self.method else self.substitute_parameters({"method": get_default_shuffle_method()})

    def _layer(self) -> dict[Any, Any]:
        trip, itinerary = self.trip, self.trip.itinerary
        data = self.data.frame if trip.labels is not None or itinerary.makes_grid else self.frame
        graph, count = Handover(self._name, itinerary.job(None)), max(data.npartitions, self.npartitions)

        def read(frame: Expr, name: str, columns: Mapping[Hashable, Hashable]) -> list[Node]:
            partitions = [TaskRef((name, i)) if i < frame.npartitions else frame._meta for i in range(count)]
            return [Task(None, _loaded, partition, columns, i) for i, partition in enumerate(partitions)]

        needs_preview = count > 1 and (itinerary.is_numbered or any(each.window for each in itinerary.rounds))
        columns = {name: name for name in trip.columns}
        rows = read(data, data._name, columns)
        previews = read(data, reread(data, graph) if needs_preview else data._name, columns)
        if itinerary.is_numbered:
            rows = [Task(None, Parcel.numbered, *pair) for pair in zip(rows, graph.starts(previews), strict=True)]
        labels = [None] * count if trip.labels is None else read(self.frame, self.frame._name, trip.labels)
        parts = [Task(None, Rows, *pair) for pair in zip(rows, labels, strict=True)]
        for i, part in enumerate(Journey(graph, itinerary, self.method).results(parts, previews)[: self.npartitions]):
            graph.tasks[self._name, i] = self._delivery(graph, i, part)
        return graph.tasks

    def _delivery(self, graph: Handover, i: int, part: Node) -> Task:
        index = graph.add("index", i, getattr, TaskRef((self.frame._name, i)), "index")
        return Task((self._name, i), _at_home, self.trip, part, index, self._meta)


class Gridded(Routed):
    """A `step` of time makes rows of its own."""

    def _divisions(self) -> Any:
        return (None,) * (self.data.frame.npartitions + 1)

    def _delivery(self, graph: Handover, i: int, part: Node) -> Task:
        return Task((self._name, i), _on_grid, self.trip, part, self._meta)


def _loaded(partition: pd.DataFrame, names: Mapping[Hashable, Hashable], number: int) -> Parcel:
    columns = parcel_of(partition, list(names.values())).columns
    homes = np.arange(len(partition)) + (number << HOME_BITS)
    return Parcel({name: columns[own] for name, own in names.items()} | {HOME: homes})


def _at_home(trip: Trip, rows: Rows, index: pd.Index, meta: Any) -> Any:
    columns = rows.data.columns
    if len(rows.data) < len(index):
        index = index.take(columns[HOME] & (1 << HOME_BITS) - 1)
    return delivered(trip.makers, [columns[name] for name in trip.itinerary.results], index, meta)


def _on_grid(trip: Trip, rows: Rows, meta: Any) -> Any:
    """The times and the keys go where they do in memory: in columns, or else in the index."""
    call, columns = trip.itinerary.call, rows.data.columns
    times, *keys = [columns[name] for name in (call.on, *call.by)]
    results = [columns[name] for name in trip.itinerary.results]
    if meta.ndim == 1 and keys:
        index, shown = pd.MultiIndex.from_arrays([*keys, times], names=meta.index.names), []
    elif meta.ndim == 1 or len(meta.columns) == len(keys) + len(results):
        index, shown = pd.Index(times.array, name=meta.index.name), keys
    else:
        index, shown = pd.RangeIndex(len(times)), [times, *keys]
    return delivered([*[None] * len(shown), *trip.makers], [*shown, *results], index, meta)

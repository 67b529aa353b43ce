"""Dask's arrays. Each line of chunks along the axis is a series of partitions of its own."""

import math
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from twostack.batch.grid import parse_step
from twostack.batch.sorting import is_sorted
from twostack.cluster.calls import takes_rounds
from twostack.cluster.dask.handover import Handover, Node, Partitions
from twostack.cluster.job import DATA, Columns, LazyJob, explained, tuple_of, unexpected
from twostack.cluster.parcel import Parcel
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.containers.numpy import ArrayRolling, from_column
from twostack.containers.source import source_of
from twostack.data.column import Array
from twostack.errors import InvalidValueError
from twostack.window import is_integer


class ChunkedRolling(Rolling[Any, Any]):
    def __init__(self, data: da.Array, call: Call) -> None:
        if not (is_integer(call.axis) and -data.ndim <= call.axis < data.ndim):
            raise InvalidValueError(f"axis={call.axis!r} is not an axis of data with {data.ndim} dimensions")
        self._step = parse_step(call.step)
        is_slice = isinstance(self._step, int) and call.on is call.by is call.tiebreak is None
        if takes_rounds(call := call._replace(step=None) if is_slice else call):
            raise InvalidValueError(
                "a Dask array cannot take at=, step= with on= or by=, ts.Bounds, expanding, ewm or a size in months: "
                "make it a Dask Series or DataFrame"
            )
        self._data, self._axis = data, call.axis % data.ndim
        self._columns: dict[Hashable, Any] = {DATA: data}
        """Dask arrays chunked as the data is, and flat arrays in memory."""
        is_several = isinstance(call.by, list | tuple) and all(np.ndim(key) == 1 for key in call.by)
        keys = [] if call.by is None else call.by if is_several else [call.by]
        by = [self._flat(key, "by", f"by_{k}") for k, key in enumerate(keys)]
        on, tiebreak = self._flat(call.on, "on", "on"), self._flat(call.tiebreak, "tiebreak", "tiebreak")
        self._call = call._replace(on=on, by=by or None, tiebreak=tiebreak, axis=0)
        self._sample()  # refuse bad arguments now

    def _flat(self, given: Any, argument: str, name: str) -> str | None:
        """Name a column that has a value for each row."""
        if given is None:
            return None
        if not isinstance(given, da.Array):
            column = source_of(given, argument).column
            given = from_column(column, column.missing is not None)
        chunks = (self._data.chunks[self._axis],)
        _check_shape(given, chunks, argument)
        self._columns[name] = _rechunked(given, chunks) if isinstance(given, da.Array) else given
        return name

    def _other(self, given: Any) -> str:
        other = da.asanyarray(given)
        _check_shape(other, self._data.chunks, "the other column")
        self._columns[name := f"twostack:{other.name}"] = _rechunked(other, self._data.chunks)
        return name

    def _empty(self, name: Hashable) -> Array:
        return meta_from_array(self._columns[name], ndim=1)  # type: ignore[no-any-return]

    def _sample(self) -> ArrayRolling:
        call = self._call
        on, tiebreak = (name and self._empty(name) for name in (call.on, call.tiebreak))
        by = call.by and [self._empty(name) for name in call.by]
        return ArrayRolling(self._empty(DATA), call._replace(on=on, by=by, tiebreak=tiebreak))

    def _arguments(self, others: Sequence[Any], named: dict[str, Any], convert: Any) -> tuple[list[Any], Any]:
        pairs = {name: (convert(each[0]), *each[1:]) for name, each in named.items() if isinstance(each, tuple)}
        return list(map(convert, others)), named | pairs

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        names, named = self._arguments(others, named, self._other)
        empties, named_empties = self._arguments(names, named, self._empty)
        sample = self._sample().agg(aggregate, *empties, **named_empties)
        job = Columns({name: self._empty(name) for name in self._columns}, self._call).job(aggregate, names, named)
        graph, places = self._graph(job), iter(range(2**31))
        rows = *[slice(None)] * self._axis, slice(None, None, self._step)

        def lazy(sample: Any) -> Any:
            if isinstance(sample, dict):
                return {name: lazy(each) for name, each in sample.items()}
            if isinstance(sample, tuple):
                return type(sample)(*map(lazy, sample))
            return self._output(job, graph, next(places), sample)[rows]

        return lazy(sample)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        empties, named = self._arguments(others, named, lambda given: self._empty(self._other(given)))
        return explained(self._sample().explain(aggregate, *empties, **named))

    def _graph(self, job: LazyJob) -> HighLevelGraph:
        """The tasks that give, for each chunk, a list of its results."""
        chunks, axis, tasks = self._data.chunks[self._axis], self._axis, dict[Any, Node]()
        lengths = None if math.isnan(sum(chunks)) else chunks
        spans = list(pairwise([0, *accumulate(chunks)]))
        columns = {name: self._columns[name] for name in job.columns}
        for name, column in columns.items():
            if not isinstance(column, da.Array):
                for i, (low, high) in enumerate(spans):
                    tasks[f"{name}-{job.token}", i] = DataNode((f"{name}-{job.token}", i), column[low:high])

        def chunk(name: Hashable, index: tuple[int, ...]) -> Node:
            stem = columns[name].name if isinstance(columns[name], da.Array) else f"{name}-{job.token}"
            return TaskRef((stem, *index) if columns[name].ndim > 1 else (stem, index[axis]))

        extents, blocks = _extents(columns.get(job.call.on), spans), self._data.numblocks
        for k, line in enumerate(np.ndindex(*blocks[:axis], *blocks[axis + 1 :])):
            indices = [(*line[:axis], i, *line[axis:]) for i in range(len(chunks))]
            rows = [Task(None, _rows, job, axis, List(*(chunk(name, at) for name in job.columns))) for at in indices]
            graph = Handover(f"{job.token}{k:x}", job, tasks)
            for index, results in zip(indices, graph.results(Partitions(rows, rows, lengths, extents)), strict=True):
                key = f"rolling-{job.token}", *index
                tasks[key] = Task(key, list, results)
        lazy = [column for column in columns.values() if isinstance(column, da.Array)]
        return HighLevelGraph.from_collections(f"rolling-{job.token}", tasks, lazy)

    def _output(self, job: LazyJob, graph: HighLevelGraph, place: int, sample: Array) -> da.Array:
        aggregate, inputs, *_ = job.outputs()[place]
        sample = sample.astype(object) if tuple_of(aggregate, [float] * len(inputs)) else sample
        source, name = f"rolling-{job.token}", f"result-{job.token}{place:x}"
        how, indices = (place, self._axis, sample, aggregate), np.ndindex(*self._data.numblocks)
        tasks = {(name, *at): Task((name, *at), _delivered, TaskRef((source, *at)), *how) for at in indices}
        graph = HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: {source}})
        return da.Array(graph, name, self._data.chunks, meta=sample.reshape((0,) * self._data.ndim))


def _check_shape(given: Any, chunks: Sequence[Sequence[float]], argument: str) -> None:
    shape = tuple(map(sum, chunks))
    if math.isnan(sum(shape) + sum(given.shape)):
        if str(getattr(given, "chunks", None)) != str(tuple(chunks)):
            raise InvalidValueError(
                f"{argument} cannot be matched to chunks of unknown size: call compute_chunk_sizes()"
            )
    elif given.shape != shape:
        raise InvalidValueError(f"{argument} has shape {given.shape} but the data has {shape}")


def _rechunked(array: da.Array, chunks: Any) -> da.Array:
    return array if math.isnan(sum(array.shape)) else array.rechunk(chunks)


def _extents(times: Any, spans: Sequence[tuple[int, int]]) -> Any:
    """Each chunk's first and last time, if they are in memory and in order."""
    if type(times) is not np.ndarray or not len(times) or np.isnan(times).any() or not is_sorted(times):
        return None
    rows = np.array([(low, max(high - 1, low)) for low, high in spans])
    return times[np.minimum(rows.ravel(), len(times) - 1)]


def _rows(job: LazyJob, axis: int, chunks: Sequence[Array]) -> Parcel:
    turned = (np.moveaxis(chunk, axis, 0) if chunk.ndim > 1 else chunk for chunk in chunks)
    return Parcel(dict(zip(job.columns, turned, strict=True)))


def _delivered(results: Sequence[Array], place: int, axis: int, sample: Array, aggregate: Any) -> Array:
    if results[place].dtype == object and sample.dtype != object:
        raise unexpected(aggregate, sample.dtype, "object")
    return np.moveaxis(results[place], 0, axis).astype(sample.dtype, copy=False)

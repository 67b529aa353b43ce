"""Dask's arrays. Each line of chunks along the axis is a series of partitions of its own."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.array.utils import meta_from_array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from twostack.batch.grid import parse_step
from twostack.batch.sorting import is_sorted
from twostack.cluster.calls import takes_rounds
from twostack.cluster.dask.graph import Graph, Node, with_room
from twostack.cluster.dask.handover import Handover, Partitions
from twostack.cluster.job import DATA, Columns, LazyJob, explained, tuple_of, unexpected
from twostack.cluster.parcel import Parcel
from twostack.cluster.piece import all_evaluated
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.containers.numpy import ArrayRolling, from_column
from twostack.containers.schedule import sortable
from twostack.containers.source import source_of
from twostack.data.column import Array
from twostack.errors import InvalidValueError
from twostack.features.tables import PLAIN
from twostack.window import is_integer


def rolling(data: da.Array, call: Call) -> Rolling[Any, Any]:
    if not (is_integer(call.axis) and -data.ndim <= call.axis < data.ndim):
        raise InvalidValueError(f"axis={call.axis!r} is not an axis of data with {data.ndim} dimensions")
    is_slice = isinstance(parse_step(call.step), int) and call.on is call.by is call.tiebreak is None
    is_whole = takes_rounds(call._replace(step=None) if is_slice and not math.isnan(data.size) else call)
    return (WholeRolling if is_whole else ChunkedRolling)(data, call.axis % data.ndim, call._replace(axis=0))


class _LazyArrays(Rolling[Any, Any]):
    """A subclass says how the results of each line of chunks are made. In a task, the axis comes first."""

    _call: Call
    _result_chunks: Any

    def __init__(self, data: da.Array, axis: int) -> None:
        self._data, self._axis = data, axis
        self._columns: dict[Hashable, da.Array] = {DATA: data}
        """Each is chunked as the data is, or is flat and chunked as the data's axis is."""

    def _sample(self) -> ArrayRolling:
        """The same windows over no values."""
        raise NotImplementedError

    def _blank(self, name: Hashable) -> Array:
        """A column of the sample."""
        return self._empty(name)

    def _line(self, graph: Graph, number: int, job: LazyJob, rows: Sequence[Node]) -> list[Task]:
        """For each of a line's chunks, the task that gives a list of its results."""
        raise NotImplementedError

    def _finished(self, results: da.Array) -> da.Array:
        raise NotImplementedError

    def _job(self, aggregate: Any, others: Sequence[Any], named: dict[str, Any]) -> LazyJob:
        return Columns({name: self._empty(name) for name in self._columns}, self._call).job(aggregate, others, named)

    def _added(self, name: str, given: Any, argument: str, *, may_be_whole: bool = False) -> str:
        """Take a column that has a value for each row, or else, if it may be whole, for each of the data's."""
        array, chunks = _array(given, argument), self._data.chunks
        chunks = chunks if may_be_whole and array.ndim > 1 else (chunks[self._axis],)
        shape = tuple(map(sum, chunks))
        if math.isnan(sum(shape) + sum(array.shape)):
            if str(getattr(array, "chunks", None)) != str(chunks):
                raise InvalidValueError(
                    f"{argument} cannot be matched to chunks of unknown size: call compute_chunk_sizes()"
                )
        elif array.shape != shape:
            raise InvalidValueError(f"{argument} has shape {array.shape} but the data has {shape}")
        elif isinstance(array, da.Array):
            array = array.rechunk(chunks)
        else:
            array = da.from_array(array, chunks, name=False, asarray=False)
        self._columns[name] = array
        return name

    def _other(self, given: Any) -> str:
        return self._added(f"twostack:other {len(self._columns)}", given, "the other column", may_be_whole=True)

    def _empty(self, name: Hashable) -> Array:
        return meta_from_array(self._columns[name], ndim=1)  # type: ignore[no-any-return]

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        names, named = _converted(others, named, self._other)
        job = self._job(aggregate, names, named)
        blanks, named = _converted(names, named, self._blank)
        windows, source, places = self._sample(), f"rolling-{uuid4().hex}", count()
        graph, grid = self._graph(job, source), dict(windows._grid_columns())

        def lazy(sample: Any) -> Any:
            if isinstance(sample, dict):
                return {name: each if name in grid else lazy(each) for name, each in sample.items()}
            if isinstance(sample, tuple):
                return type(sample)(*map(lazy, sample))
            return self._finished(self._output(job, graph, source, next(places), sample))

        return lazy(windows.agg(aggregate, *blanks, **named))

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        blanks, named = _converted(others, named, lambda given: self._blank(self._other(given)))
        return explained(self._sample().explain(aggregate, *blanks, **named))

    def grid(self) -> Any:
        return self._sample().grid()

    def _graph(self, job: LazyJob, name: str) -> HighLevelGraph:
        graph, axis, blocks = Graph(name), self._axis, self._data.numblocks
        columns = [self._columns[each] for each in job.columns]

        def chunks(index: tuple[int, ...]) -> List:
            return List(*[TaskRef((x.name, *index) if x.ndim > 1 else (x.name, index[axis])) for x in columns])

        for k, line in enumerate(np.ndindex(*blocks[:axis], *blocks[axis + 1 :])):
            indices = [(*line[:axis], i, *line[axis:]) for i in range(blocks[axis])]
            rows = [Task(None, _rows, job, axis, chunks(index)) for index in indices]
            for index, results in zip(indices, self._line(graph, k, job, rows), strict=True):
                graph.tasks[name, *index] = results.substitute({}, (name, *index))
        return HighLevelGraph.from_collections(name, graph.tasks, columns)

    def _output(self, job: LazyJob, graph: HighLevelGraph, source: str, place: int, sample: Array) -> da.Array:
        aggregate, inputs, *_ = job.outputs()[place]
        sample = sample.astype(object) if tuple_of(aggregate, [float] * len(inputs)) else sample
        name, how = f"result-{source}{place:x}", (place, self._axis, sample, aggregate)
        indices = np.ndindex(*self._data.numblocks)
        tasks = {(name, *at): Task((name, *at), _delivered, TaskRef((source, *at)), *how) for at in indices}
        graph = HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: {source}})
        return da.Array(graph, name, self._result_chunks, meta=sample.reshape((0,) * self._data.ndim))


class ChunkedRolling(_LazyArrays):
    """Windows of a fixed reach. Chunks hand their edges to their neighbours."""

    def __init__(self, data: da.Array, axis: int, call: Call) -> None:
        super().__init__(data, axis)
        self._step, self._result_chunks = parse_step(call.step), data.chunks
        is_several = isinstance(call.by, list | tuple) and all(np.ndim(key) == 1 for key in call.by)
        keys = [] if call.by is None else call.by if is_several else [call.by]
        by = [self._added(f"by_{k}", key, "by") for k, key in enumerate(keys)]
        on = tiebreak = self._extents = None
        if call.on is not None:
            on = self._added("on", times := _array(call.on, "on"), "on")
            self._extents = _extents(times, data.chunks[self._axis])
        if (order := call.tiebreak) is not None:  # an array would forget the order of categories
            order = order if isinstance(order, da.Array) else sortable(source_of(order, "tiebreak"), call.jit)
            tiebreak = self._added("tiebreak", order, "tiebreak")
        self._call = call._replace(on=on, by=by or None, tiebreak=tiebreak, step=None)
        self._sample()  # refuse bad arguments now

    def _sample(self) -> ArrayRolling:
        call = self._call
        on, tiebreak = (name and self._empty(name) for name in (call.on, call.tiebreak))
        by = call.by and [self._empty(name) for name in call.by]
        return ArrayRolling(self._empty(DATA), call._replace(on=on, by=by, tiebreak=tiebreak))

    def _line(self, graph: Graph, number: int, job: LazyJob, rows: Sequence[Node]) -> list[Task]:
        lengths = None if math.isnan(self._data.shape[self._axis]) else self._data.chunks[self._axis]
        return Handover(graph.part(number), job).results(Partitions(rows, rows, lengths, self._extents))

    def _finished(self, results: da.Array) -> da.Array:
        return results if self._step is None else results[*[slice(None)] * self._axis, :: self._step]


class WholeRolling(_LazyArrays):
    """Any other windows. Their plans are made at once, and a task gets as many whole series as a chunk could hold."""

    def __init__(self, data: da.Array, axis: int, call: Call) -> None:
        super().__init__(_in_whole_series(data, axis), axis)
        on, by, tiebreak, at = dask.compute(call.on, call.by, call.tiebreak, call.at, traverse=False)
        call = call._replace(on=on, by=by, tiebreak=tiebreak, at=at)
        self._given, self._windows = data, ArrayRolling(self._blank(DATA), call)
        chunks, outputs = self._data.chunks, self._windows._schedule.outputs
        self._result_chunks = *chunks[:axis], (outputs,), *chunks[axis + 1 :]
        self._call = PLAIN._replace(masked=call.masked, threads=call.threads, jit=call.jit)

    def _sample(self) -> ArrayRolling:
        return self._windows

    def _blank(self, name: Hashable) -> Array:
        """All the rows of no series."""
        return self._empty(name).reshape(self._data.shape[self._axis], 0)

    def _job(self, aggregate: Any, others: Sequence[Any], named: dict[str, Any]) -> LazyJob:
        job = super()._job(aggregate, others, named)
        windows = [replace(window, threads=job.call.threads) for window, _ in self._windows._schedule.plans.values()]
        return replace(job, query=[each._replace(window=window) for each in job.query for window in windows])

    def _line(self, graph: Graph, number: int, job: LazyJob, rows: Sequence[Node]) -> list[Task]:
        plans = graph.add("plans", 0, list, [plan for _, plan in self._windows._schedule.plans.values()])
        return [Task(None, with_room, all_evaluated, job, plans, *rows)]  # every line names the same task of plans

    def _finished(self, results: da.Array) -> da.Array:
        return results.rechunk(self._given.chunks) if results.shape == self._given.shape else results


def _in_whole_series(data: da.Array, axis: int) -> da.Array:
    if math.isnan(data.size):
        raise InvalidValueError("these windows need to know the size of each chunk: call compute_chunk_sizes()")
    if data.numblocks[axis] == 1 or not data.size:
        return data.rechunk({axis: -1})
    wanted = tuple(-1 if k == axis else "auto" for k in range(data.ndim))
    return data.rechunk(normalize_chunks(wanted, data.shape, math.prod(data.chunksize), np.uint8, data.chunks))


def _array(given: Any, argument: str) -> Any:
    """An array of Dask's, or else of NumPy's."""
    if isinstance(given, da.Array):
        return given
    column = source_of(given, argument).column
    return from_column(column, column.missing is not None)


def _converted(others: Sequence[Any], named: dict[str, Any], convert: Any) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of `agg`, with something else for each column."""
    pairs = {name: (convert(x[0]), x[1]) for name, x in named.items() if isinstance(x, tuple) and len(x) == 2}
    return list(map(convert, others)), named | pairs


def _extents(times: Any, lengths: Sequence[int]) -> Any:
    """Each chunk's first and last time, if they are in memory and in order."""
    if type(times) is not np.ndarray or times.dtype.kind not in "mMiuf" or not len(times):
        return None
    if np.isnan(times).any() or not is_sorted(times):
        return None
    stops = np.cumsum(lengths)
    rows = np.column_stack([stops - lengths, np.maximum(stops - 1, stops - lengths)])
    return times[np.minimum(rows.ravel(), len(times) - 1)]


def _rows(job: LazyJob, axis: int, chunks: Sequence[Array]) -> Parcel:
    turned = (np.moveaxis(chunk, axis, 0) if chunk.ndim > 1 else chunk for chunk in chunks)
    return Parcel(dict(zip(job.columns, turned, strict=True)))


def _delivered(results: Sequence[Array], place: int, axis: int, sample: Array, aggregate: Any) -> Array:
    if results[place].dtype == object and sample.dtype != object:
        raise unexpected(aggregate, sample.dtype, "object")
    return np.moveaxis(results[place], 0, axis).astype(sample.dtype, copy=False)

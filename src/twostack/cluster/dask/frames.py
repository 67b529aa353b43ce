"""Dask's DataFrames and Series. Results keep the partitions and the index, so they can be assigned as columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import is_dask_collection, tokenize
from dask.dataframe.api import are_co_aligned
from dask.dataframe.utils import make_meta
from dask.task_spec import Task

from twostack.batch.grid import parse_step
from twostack.cluster import calls
from twostack.cluster.dask.expressions import Input, derived
from twostack.cluster.dask.graph import Graph
from twostack.cluster.dask.handover import Handover, Partitions
from twostack.cluster.dask.partitions import INDEX, delivered, parcel_of, projected
from twostack.cluster.dask.routed import labels_of, routed
from twostack.cluster.job import DATA, Columns, LazyJob, explained, tuple_of
from twostack.cluster.parcel import series
from twostack.cluster.rounds import refuse_bounds
from twostack.containers import pandas as eager
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.containers.source import is_name, level_names
from twostack.errors import InvalidTypeError, InvalidValueError


class FrameRolling(Rolling[Any, Any]):
    """Every column that the call uses is gathered in one frame, by name."""

    def __init__(self, data: Any, call: Call) -> None:
        self._data = data = data.to_series() if isinstance(data, dd.Index) else data
        if isinstance(call.by, dd.DataFrame):
            call = call._replace(by=[call.by[name] for name in call.by.columns])
        _check_placing(call, make_meta(data))
        self._given, self._passed = call._replace(at=None, step=None), dict[str, Any]()
        refuse_bounds(call.windows().values())
        made = self._sample()._schedule  # refuse bad arguments now, and in pandas' words
        self._names = [made.on[0] if made.on else data.index.name or "on", *[name for name, _ in made.by]]
        """What `at` calls the times and the keys."""
        self._labels = None if call.at is None else labels_of(call.at, self._names, call.on is None)
        self._given = call._replace(at=None if self._labels is None else make_meta(self._labels))
        on = INDEX if self._sample()._schedule.on_index else self._named(call.on)
        self._call = call._replace(
            on=on, by=self._named(call.by), tiebreak=self._named(call.tiebreak), at=None, step=None
        )

    def _empty(self, data: Any, named: object) -> Any:
        """With no values to look at, `.mean()` would take a column of objects for numbers."""
        meta, on = make_meta(data), self._given.on
        if named or self._data.ndim == 1:
            return meta
        objects = [name for name, dtype in meta.dtypes.items() if dtype == "O" and not (is_name(on) and name == on)]
        return meta.astype(dict.fromkeys(objects, "string"))

    def _sample(self, named: object = None) -> Any:
        call = self._given
        lazy = {name: _emptied(getattr(call, name), name) for name in ("on", "by", "tiebreak")}
        return eager.rolling(self._empty(self._data, named), call._replace(**lazy))

    def _named(self, given: Any) -> Any:
        """An argument with a name in place of each Series."""
        if isinstance(given, dd.Series):
            is_index, token = isinstance(given, dd.Index), tokenize(given)
            if is_index and token == tokenize(self._data.index):
                return INDEX
            are_sorted = given.known_divisions and self._data.known_divisions and not is_index
            if not (are_sorted or are_co_aligned(given.expr, self._data.expr)):
                raise InvalidValueError(  # Dask would match them by a shuffle, which loses the order of the rows
                    f"the Series {given.name!r} is not from the same table as the data: join the two first"
                )
            if is_index:  # as `index.day` is. Its values are its labels, so only its places match the data's rows
                given = self._data.map_partitions(
                    _indexed_like, given, align_dataframes=False, meta=(given.name, given.dtype)
                )
            self._passed[name := f"twostack:{token}:{given.name}"] = given
            return name
        if isinstance(given, dd.DataFrame):
            raise InvalidTypeError(
                "on Dask, a second table cannot be paired: name the pairs, as in agg(c=(('x', 'y'), 'corr'))"
            )
        return type(given)(map(self._named, given)) if type(given) in (list, tuple) else given

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        _refuse_lists(others, "the other column")
        meta = self._sample(named).agg(aggregate, *_emptied(others), **{k: _emptied(v) for k, v in named.items()})
        others, named = self._named(others), {name: self._named(wanted) for name, wanted in named.items()}
        frame = self._data.to_frame(DATA) if self._data.ndim == 1 else self._data
        own = list(frame.columns)
        names = [*own, *self._passed, *level_names(make_meta(frame)), INDEX]
        sample = self._empty(frame, named).assign(**{name: _emptied(each).array for name, each in self._passed.items()})
        job = Columns(parcel_of(sample, names).columns, self._call, own=own).job(aggregate, others, named)
        if job.call.on is None and any(each.aggregate.needs_times for each in job.query):
            job = replace(job, call=job.call._replace(on=INDEX))
        if passed := {name: each for name, each in self._passed.items() if name in job.columns}:
            frame = frame.assign(**passed)
        meta = _with_hidden_types(meta, job, make_meta(frame))
        if calls.takes_rounds(self._given):
            itinerary = calls.itinerary(job, parse_step(self._given.step), self._labels is not None)
            aliases = dict(zip([job.call.on, *job.call.by], self._names, strict=True))
            return routed(itinerary, [each.aggregate for each in job.outputs()], meta, frame, self._labels, aliases)
        inputs = projected(frame, job.columns)
        return derived(partial(_tasks, job, meta), meta, inputs, inputs)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        named = {name: _emptied(wanted) for name, wanted in named.items()}
        return explained(self._sample(named).explain(aggregate, *_emptied(others), **named))


def _with_hidden_types(meta: Any, job: LazyJob, inputs: pd.DataFrame) -> Any:
    """An empty sample hides tuples, and that the first or least of some strings or objects has their type."""
    names = [None] if meta.ndim == 1 else meta.columns[-len(job.outputs()) :]
    for name, (aggregate, (first, *rest), *_) in zip(names, job.outputs(), strict=True):
        if aggregate.picks and first in inputs and (dtype := inputs[first].dtype).kind in "OU":
            meta = meta.astype(dtype if meta.ndim == 1 else {name: dtype})
        elif tuple_of(aggregate, [float] * (1 + len(rest))):
            meta = meta.astype(object if meta.ndim == 1 else {name: object})
    return meta


def _not_lazy(argument: str) -> InvalidValueError:
    return InvalidValueError(f"on Dask, {argument} must be a name or a Dask Series: assign it to the data first")


def _refuse_lists(given: Sequence[Any], argument: str) -> None:
    if any(isinstance(each, list) for each in given):
        raise _not_lazy(argument)


def _check_placing(call: Call, meta: Any) -> None:
    """Refuse a list of each row's values, which a sample with no rows would only find too long."""
    _refuse_lists([call.on], "on")
    _refuse_lists([call.tiebreak], "tiebreak")
    names = [*level_names(meta), *(meta.columns if meta.ndim == 2 else ())]
    for key in call.by[:1] if isinstance(call.by, list) else ():
        is_named = (isinstance(key, str) and meta.ndim == 2) or (is_name(key) and key in names)
        if not (is_named or isinstance(key, dd.Series)):
            raise _not_lazy("by")


def _indexed_like(partition: Any, values: pd.Index) -> Any:
    return series(values, partition.index, values.name)


def _emptied(given: Any, argument: str = "a column") -> Any:
    """An argument with no rows in its Dask collections."""
    if isinstance(given, dd.Series | dd.DataFrame):
        return make_meta(given)
    if is_dask_collection(given) or isinstance(given, range) or (hasattr(given, "__array__") and np.ndim(given)):
        raise _not_lazy(argument)
    return type(given)(_emptied(each, argument) for each in given) if type(given) in (list, tuple) else given


def _delivered(job: LazyJob, results: Sequence[Any], partition: pd.DataFrame, meta: Any) -> Any:
    return delivered([each.aggregate for each in job.outputs()], results, partition.index, meta)


def _tasks(job: LazyJob, meta: Any, graph: Graph, frame: Input, _: Input) -> list[Task]:
    partitions, on, extents = frame.partitions(), job.call.on, None
    again = frame.reread(graph) if job.placing or job.reach.after or job.is_numbered else partitions
    rows, preview = ([Task(None, parcel_of, each, job.columns) for each in read] for read in (partitions, again))
    if on is not None and on not in frame.meta.columns and frame.divisions and frame.meta.index.nlevels == 1:
        extents = pd.Series(list(frame.divisions)).repeat(2).iloc[1:-1]
    results = Handover(graph, job).results(Partitions(rows, preview, None, extents))
    return [Task(None, _delivered, job, *pair, meta) for pair in zip(results, partitions, strict=True)]

"""Spark's DataFrames, at rest or streaming. They have no row order, so they need `on` and keep their own columns.

aliased    names, types and ties, which are the same for both
carry      columns of types that Arrow or JSON cannot hold
split      cutting each series into pieces, in Spark's own SQL
at_rest    a shuffle of those pieces, and their results over Arrow
routed     a shuffle for each round of an itinerary
sets       a set of features
streaming  each key's tail in the state store
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField

from twostack.batch.grid import parse_step
from twostack.cluster import calls
from twostack.cluster.job import Columns, explained
from twostack.cluster.rounds import refuse_bounds
from twostack.cluster.spark import at_rest, streaming
from twostack.cluster.spark.aliased import (
    NO_NUMBERS,
    AliasedFrame,
    alias,
    arrow_type,
    check_key,
    check_names,
    check_table,
    empty_columns,
    list_type,
)
from twostack.cluster.spark.routed import Journey, labels_of
from twostack.cluster.spark.sets import features
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.errors import InvalidTypeError, InvalidValueError

__all__ = ["features", "rolling"]


class SparkRolling(Rolling[DataFrame, DataFrame]):
    def __init__(self, frame: Any, call: Call) -> None:
        refuse_bounds(call.windows().values())
        check_table(frame, call.on)
        for key in call.by if isinstance(call.by, list | tuple) else [call.by]:
            if isinstance(key, str) and key in frame.columns:
                check_key(frame, key)
        empty = empty_columns(frame)
        self._frame, self._call, self._sample = frame, call, Columns(empty, call._replace(at=None, step=None))
        names = [name for name, _ in self._sample._schedule.labels]
        self._labels = None if call.at is None else labels_of(call.at, frame, names)
        at = self._labels and empty_columns(self._labels)
        Columns(empty, call._replace(at=at))  # refuse a bad `at` or `step` now

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        own, job = self._frame.columns, self._sample.job(aggregate, others, named)
        if job.is_numbered:
            raise InvalidValueError(NO_NUMBERS)
        for name in job.columns:
            if arrow_type(kind := self._frame.schema[name].dataType) is None:
                raise InvalidTypeError(f"column {name!r} holds {kind.simpleString()}, which Arrow cannot: cast it")
        sample, names, made = self._sample.agg(aggregate, *others, **named), [], []
        for (name, column), (leaf, inputs, *_) in zip(sample.items(), job.outputs(), strict=True):
            names.append(f"{name}_{getattr(leaf, 'name', 'agg')}" if name in own and not named else name)
            kind = list_type(leaf, [self._sample.lookup(each, name).column.kind for each in inputs]) or column.type
            if pa.types.is_null(kind):
                raise InvalidTypeError(f"Spark cannot tell the type of {leaf!r}: give it returns=")
            made.append((kind, leaf))
        if calls.takes_rounds(self._call):
            itinerary = calls.itinerary(job, parse_step(self._call.step), self._labels is not None)
            results = dict(zip(itinerary.results, made, strict=True))
            return Journey(itinerary, self._frame, self._labels, job.values, results).results(names)
        check_names(own, names)
        fields = [StructField(alias(len(own) + k), from_arrow_type(kind, True)) for k, (kind, _) in enumerate(made)]
        aliases = {name: alias(place) for place, name in enumerate(own)}
        by = [aliases[key] for key in job.call.by]
        call = job.call._replace(on=aliases[job.call.on], by=by, tiebreak=aliases.get(job.call.tiebreak))
        query = [each._replace(inputs=[aliases[name] for name in each.inputs]) for each in job.query]
        table = AliasedFrame(self._frame.toDF(*aliases.values()), replace(job, call=call, query=query), fields, own)
        return (streaming if self._frame.isStreaming else at_rest).rolled(table).toDF(*own, *names)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        return explained(self._sample.explain(aggregate, *others, **named))


rolling = SparkRolling

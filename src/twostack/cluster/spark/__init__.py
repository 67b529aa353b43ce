"""Spark's DataFrames, at rest or streaming. They have no row order, so they need `on` and keep their own columns.

aliased    names, types and ties, which are the same for both
carry      columns of types that Arrow or JSON cannot hold
split      cutting each series into pieces, in Spark's own SQL
at_rest    a shuffle of those pieces, and their results over Arrow
streaming  each key's tail in the state store
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField

from twostack.cluster.job import Columns, check, explained
from twostack.cluster.spark import at_rest, streaming
from twostack.cluster.spark.aliased import AliasedFrame, alias, arrow_type, check_key
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.errors import InvalidTypeError, InvalidValueError


class SparkRolling(Rolling[DataFrame, DataFrame]):
    def __init__(self, frame: Any, call: Call) -> None:
        if not isinstance(frame, DataFrame):
            raise InvalidTypeError(f"data is a Spark {type(frame).__name__}: pass a pyspark.sql DataFrame")
        check(call, "Spark")
        if call.on is None:
            raise InvalidValueError("a Spark table has no row order: pass on=, the column that gives it one")
        if len(set(frame.columns)) < len(frame.columns):
            raise InvalidValueError(f"some of the columns {frame.columns} have the same name: rename them")
        for key in call.by if isinstance(call.by, list | tuple) else [call.by]:
            if isinstance(key, str) and key in frame.columns:
                check_key(frame, key)
        empty = {each.name: pa.chunked_array([], arrow_type(each.dataType) or pa.binary()) for each in frame.schema}
        self._frame, self._sample = frame, Columns(empty, call)

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        own, job = self._frame.columns, self._sample.job(aggregate, others, named)
        if job.is_numbered:
            raise InvalidValueError("a Spark table has no row numbers for argmin or argmax: use min_by or max_by")
        for name in job.columns:
            if arrow_type(kind := self._frame.schema[name].dataType) is None:
                raise InvalidTypeError(f"column {name!r} holds {kind.simpleString()}, which Arrow cannot: cast it")
        sample, names, fields = self._sample.agg(aggregate, *others, **named), [], list[StructField]()
        for (name, column), (leaf, *_) in zip(sample.items(), job.outputs(), strict=True):
            names.append(f"{name}_{getattr(leaf, 'name', 'agg')}" if name in own and not named else name)
            if names[-1] in own:
                raise InvalidValueError(f"the table keeps its own column {names[-1]!r}: give the result another name")
            if pa.types.is_null(column.type):
                raise InvalidTypeError(f"Spark cannot tell the type of {leaf!r}: give it returns=")
            fields.append(StructField(alias(len(own) + len(fields)), from_arrow_type(column.type)))
        aliases = {name: alias(place) for place, name in enumerate(own)}
        by = [aliases[key] for key in job.call.by]
        call = job.call._replace(on=aliases[job.call.on], by=by, tiebreak=aliases.get(job.call.tiebreak))
        query = [each._replace(inputs=[aliases[name] for name in each.inputs]) for each in job.query]
        table = AliasedFrame(self._frame.toDF(*aliases.values()), replace(job, call=call, query=query), fields, own)
        return (streaming if self._frame.isStreaming else at_rest).rolled(table).toDF(*own, *names)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        return explained(self._sample.explain(aggregate, *others, **named))


rolling = SparkRolling

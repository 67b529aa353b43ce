"""What a table at rest and a stream have in common."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_type

from twostack.aggregates import AnyAggregate
from twostack.cluster.job import LazyJob, tuple_of, unexpected
from twostack.cluster.parcel import Parcel
from twostack.cluster.piece import Piece
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, InvalidValueError

NO_NUMBERS = "a Spark table has no row numbers for argmin or argmax: use min_by or max_by"


def alias(place: int) -> str:
    """Columns go by their places, so that no name needs quoting or can clash with one of ours."""
    return f"c{place}"


def arrow_type(kind: types.DataType) -> pa.DataType | None:
    """None if Spark cannot send it as Arrow."""
    try:
        return _arrow_type(kind)
    except (PySparkException, InvalidTypeError):
        return None


def arrow_schema(fields: Iterable[types.StructField]) -> pa.Schema:
    return pa.schema([pa.field(each.name, _arrow_type(each.dataType), each.nullable) for each in fields])


def _arrow_type(kind: types.DataType) -> pa.DataType:
    """Each version of Spark has its own way to be told the zone of a timestamp, so it is asked about no such type."""
    match kind:
        case types.TimestampType():
            return pa.timestamp("us", "UTC")
        case types.ArrayType():
            return pa.list_(pa.field("element", _arrow_type(kind.elementType), kind.containsNull))
        case types.MapType():
            return pa.map_(
                _arrow_type(kind.keyType), pa.field("value", _arrow_type(kind.valueType), kind.valueContainsNull)
            )
        case types.StructType() if len(set(kind.names)) < len(kind):
            raise InvalidTypeError(f"two fields of {kind.simpleString()} have one name")
        case types.StructType():
            return pa.struct(arrow_schema(kind))
        case types.UserDefinedType():
            return _arrow_type(kind.sqlType())
    return to_arrow_type(kind)


def list_type(aggregate: AnyAggregate, kinds: Sequence[Any]) -> pa.DataType | None:
    """That of a user's tuples, as Arrow would infer it. None if the aggregate gives something else."""
    items = set(tuple_of(aggregate, kinds)) - {None}
    if not items.issubset(NUMBERS):
        raise InvalidTypeError(f"{aggregate!r} gives tuples within tuples, which Spark cannot hold: flatten them")
    return next((pa.list_(pa.from_numpy_dtype(kind)) for kind in NUMBERS if kind in items), None)


def empty_columns(frame: DataFrame) -> dict[Hashable, Any]:
    return {each.name: pa.chunked_array([], arrow_type(each.dataType) or pa.binary()) for each in frame.schema}


def nulled(frame: DataFrame, name: str) -> Column:
    """A column in which NaN is null, so that all its missing values are alike."""
    kind = frame.schema[name].dataType
    return (
        sql.nanvl(name, sql.lit(None).cast(kind)) if kind in (types.FloatType(), types.DoubleType()) else sql.col(name)
    )


def typed(column: Any, kind: pa.DataType, maker: object) -> Any:
    """Results as the type that was declared."""
    if column.null_count == len(column):
        return column if column.type == kind else pa.nulls(len(column), kind)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if pa.types.is_floating(kind) and not (is_number or column.type == pa.bool_()):
        raise unexpected(maker, kind, column.type)
    return column.cast(kind)


def check_table(frame: Any, on: Any) -> None:
    if not isinstance(frame, DataFrame):
        raise InvalidTypeError(f"data is a Spark {type(frame).__name__}: pass a pyspark.sql DataFrame")
    if on is None:
        raise InvalidValueError("a Spark table has no row order: pass on=, the column that gives it one")
    if len(set(frame.columns)) < len(frame.columns):
        raise InvalidValueError(f"some of the columns {frame.columns} have the same name: rename them")


def check_names(own: Sequence[Hashable], results: Sequence[str]) -> None:
    for name in results:
        if name in own:
            raise InvalidValueError(f"the table keeps its own column {name!r}: give the result another name")


def check_key(frame: DataFrame, name: str) -> None:
    """At rest, Spark routes the rows and a task groups them, so the two must agree on which keys are equal."""
    kind = frame.schema[name].dataType
    is_grouped_by_spark = frame.isStreaming and isinstance(kind, types.StructType | types.ArrayType)
    if "string collate " in kind.simpleString():
        fix = "group by a plain string, such as collate(lower(...), 'UTF8_BINARY')"
    elif (sent := arrow_type(kind)) is None or (pa.types.is_nested(sent) and not is_grouped_by_spark):
        fix = "pass its parts as columns of their own, or cast it to a string"
    else:
        return
    raise InvalidTypeError(f"by={name!r} holds {kind.simpleString()}, which cannot be a key: {fix}")


@dataclass(frozen=True)
class AliasedFrame:
    frame: DataFrame
    job: LazyJob
    results: Sequence[types.StructField]
    names: Sequence[str]
    """What the user calls the frame's columns."""

    def name_of(self, alias: str) -> str:
        return self.names[list(self.frame.columns).index(alias)]

    def keys(self) -> list[Column]:
        return [nulled(self.frame, name) for name in self.job.call.by]

    def worker(self, by: list[str]) -> "Worker":
        inputs, results = arrow_schema(self.frame.schema[name] for name in self.job.columns), arrow_schema(self.results)
        return Worker(replace(self.job, call=self.job.call._replace(by=by)), inputs, results)


@dataclass(frozen=True)
class Worker:
    """What the executors need to know."""

    job: LazyJob
    inputs: pa.Schema
    results: pa.Schema

    def piece(self, table: pa.Table) -> Piece:
        kinds = dict(zip(self.inputs.names, self.inputs.types, strict=True))
        return Piece(self.job, Parcel({n: table[n].cast(kinds.get(n, table[n].type)) for n in self.job.columns}))

    def untied(self, table: pa.Table) -> tuple[pa.Table, Piece]:
        """The rows, with those of one time in order of their values: a shuffle leaves them in any order."""
        piece = self.piece(table)
        assert piece.arranged.times is not None
        times = piece.arranged.times.values
        is_tied = times[1:] == times[:-1]
        is_tied[piece.ends[:-1] - 1] = False
        keys = [(name, "ascending") for name in self.job.values if not pa.types.is_nested(table[name].type)]
        if not (keys and is_tied.any()):
            return table, piece
        tied = piece.inputs(np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied)))
        order = np.arange(len(table))
        order[np.sort(tied)] = tied[pc.sort_indices(table.select(self.job.values).take(tied), keys).to_numpy()]
        table = table.take(order)
        return table, self.piece(table)

    def typed(self, results: Sequence[Any]) -> list[Any]:
        makers = [each.aggregate for each in self.job.outputs()]
        return [typed(*each) for each in zip(results, self.results.types, makers, strict=True)]

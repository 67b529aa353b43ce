"""A stream: a key's state is the tail of its rows that a row after the watermark could need.

Each row gets its result in the micro-batch that brings it, from the rows that have arrived by then. Spark's stateful
API speaks pandas, which would round large integers and confuse NaN with null, so what it would damage goes as text.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.streaming.state import GroupState, GroupStateTimeout
from pyspark.sql.types import DoubleType, FloatType, LongType, StringType, StructField, StructType, TimestampType

from twostack.cluster.parcel import Parcel, concatenated
from twostack.cluster.piece import Piece, tail
from twostack.cluster.spark.aliased import AliasedFrame, Worker
from twostack.cluster.spark.carry import packed, unpacked
from twostack.errors import InvalidTypeError, InvalidValueError, LateEventError

WATERMARK = "spark.watermarkDelayMs"
"""Spark marks the column that has a watermark with this item of metadata."""

_STATE = "window string, rows binary, skipped long"
_JSON = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
    "timeZone": "UTC",
}
_NEVER_LATE = datetime(2200, 1, 1, tzinfo=UTC)


def rolled(table: AliasedFrame) -> DataFrame:
    _check(table)
    job, frame, on, worker = table.job, table.frame, table.job.call.on, table.worker([])
    drops_late = WATERMARK in frame.schema[on].metadata
    has_watermark = drops_late or job.counts_rows == {False}
    clock = sql.col(on) if drops_late else sql.lit(_NEVER_LATE)
    if has_watermark and not drops_late:  # a watermark of ours must lose no row, so Spark is shown none that is late
        frame = frame.withWatermark(on, f"{math.ceil(job.reach.grid / 10**6)} milliseconds")
    keys = {f"key{k}": key for k, key in enumerate(table.keys() or [sql.lit(0)])}
    row = sql.struct(*(packed(sql.col(each.name), each.dataType).alias(each.name) for each in frame.schema))
    rows = frame.select(
        *(key.alias(name) for name, key in keys.items()),
        *(_exact(frame, name).alias(name) for name in worker.job.columns),
        sql.to_json(row, _JSON).alias("row"),
        clock.alias("clock", metadata=frame.schema[on].metadata),
    )
    step = MicroBatch(worker, table.name_of(on), has_watermark, drops_late)
    timeout = GroupStateTimeout.EventTimeTimeout if has_watermark else GroupStateTimeout.NoTimeout
    schema = StructType([StructField("row", StringType())])
    for each in table.results:
        schema.add(each.name, StringType() if isinstance(each.dataType, FloatType | DoubleType) else each.dataType)
    results = rows.groupBy(*keys).applyInPandasWithState(step.update, schema, _STATE, "append", timeout)
    sent = StructType([StructField(each.name, each.dataType) for each in frame.select(row).schema[0].dataType])
    own = (unpacked(sql.col("row")[each.name], each.dataType).alias(each.name) for each in frame.schema)
    typed = (sql.col(each.name).cast(each.dataType) for each in table.results)
    return results.withColumn("row", sql.from_json("row", sent, _JSON)).select(*own, *typed)


def _check(table: AliasedFrame) -> None:
    call, schema = table.job.call, table.frame.schema
    on = table.name_of(call.on)
    if schema[call.on].dataType != TimestampType():
        raise InvalidTypeError(f"on a stream, on={on!r} must be a timestamp: cast it, as timestamp_seconds does")
    if call.center or table.job.reach.after:
        option = "center=True" if call.center else f"shift={call.shift!r}"
        raise InvalidValueError(f"{option} needs rows that a stream has not brought yet: leave it out")
    for each in schema:
        if WATERMARK in each.metadata and each.name != call.on:
            raise InvalidValueError(f"the stream's watermark is on {table.name_of(each.name)!r}: put it on {on!r}")


def _exact(frame: DataFrame, name: str) -> Column:
    kind = frame.schema[name].dataType
    if kind in (LongType(), TimestampType()):
        return (sql.col(name) if kind == LongType() else sql.unix_micros(name)).cast("string")
    return sql.col(name)


def _restored(column: pd.Series, kind: pa.DataType) -> pa.Array:
    is_text = kind == pa.int64() or getattr(kind, "tz", None)
    array = pa.array(column, pa.string() if is_text else None, from_pandas=True)
    return (array.cast(pa.int64()) if is_text else array).cast(kind)


@dataclass(frozen=True)
class MicroBatch:
    """What a micro-batch does for one key."""

    worker: Worker
    on: str
    has_watermark: bool
    drops_late: bool

    @property
    def _window(self) -> str:
        """What decides which rows the state holds."""
        job, inputs = self.worker.job, self.worker.inputs
        columns = [f"{name} {inputs.field(name).type}" for name in job.columns]
        return json.dumps([sorted(job.counts_rows), [str(each.before) for each in job.reaches], columns])

    def update(self, key: Any, batches: Iterator[pd.DataFrame], state: GroupState) -> Iterator[pd.DataFrame]:
        if state.hasTimedOut:
            state.remove()
            return
        job, inputs, frame = self.worker.job, self.worker.inputs, pd.concat(list(batches))
        columns = {name: _restored(frame[name], inputs.field(name).type) for name in job.columns}
        table, arrived = self.worker.untied(pa.table({**columns, "row": pa.array(frame["row"], pa.string())}))
        held = self._load(state) if state.exists else arrived.rows.take(np.arange(0))
        watermark = state.getCurrentWatermarkMs() if self.has_watermark else 0
        self._refuse_late(arrived.rows, held, watermark)

        piece = Piece(job, concatenated([held, arrived.rows]))
        results = self.worker.typed(piece.results(slice(len(held), len(piece.rows)), piece.skipped()))
        self._save(piece.rows, state, watermark)
        results = [each.cast(pa.string()) if pa.types.is_floating(each.type) else each for each in results]
        output = pa.table([table["row"], *results], ["row", *self.worker.results.names])
        yield pd.DataFrame(output.to_pydict(), dtype=object)  # Spark joins keys' frames, which changes other dtypes

    def _micros(self, rows: Parcel, extreme: Any) -> int | None:
        return extreme(rows.columns[self.worker.job.call.on].cast(pa.int64())).as_py()  # type: ignore[no-any-return]

    def _refuse_late(self, arrived: Parcel, held: Parcel, watermark: int) -> None:
        earliest = self._micros(arrived, pc.min)
        horizon = watermark * 1000 or None if self.has_watermark else self._micros(held, pc.max)
        if not self.drops_late and earliest is not None and horizon is not None and earliest < horizon:
            late, limit = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=t) for t in (earliest, horizon))
            raise LateEventError(
                f"a row has {self.on}={late}, but windows before {limit} are gone. Say how late rows can be, with "
                f"withWatermark({self.on!r}, delay): Spark then drops and counts those that are later still"
            )

    def _load(self, state: GroupState) -> Parcel:
        window, saved, skipped = state.get
        if window != self._window:
            raise InvalidValueError("the checkpoint is of another size, shift or set of columns: start a new one")
        table = pa.ipc.open_stream(pa.py_buffer(saved)).read_all()
        counts = np.where(np.arange(len(table)) == 0, skipped, 0)
        return Parcel(dict(zip(table.column_names, table.columns, strict=True)), counts)

    def _save(self, rows: Parcel, state: GroupState, watermark: int) -> None:
        job, inputs = self.worker.job, self.worker.inputs
        if (newest := self._micros(rows, pc.max)) is None:
            return
        upcoming = None
        if self.has_watermark:  # it is 0 until Spark has seen a row
            earliest = watermark * 1000 - 1 if watermark else self._micros(rows, pc.min)
            probe = pa.Table.from_pylist([{job.call.on: earliest}], inputs)
            upcoming = Parcel({name: probe[name] for name in job.placing})
        kept, sink = tail(job, [rows], upcoming), pa.BufferOutputStream()
        table = pa.table(kept.columns)
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.combine_chunks())
        state.update((self._window, sink.getvalue().to_pybytes(), int(Piece(job, kept).skipped().sum())))
        if job.counts_rows == {False}:
            expiry = math.ceil((newest * 1000 + job.reach.before) / 10**6)
            state.setTimeoutTimestamp(max(expiry, watermark) + 1)

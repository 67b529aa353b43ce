"""A table at rest: one shuffle brings each piece's rows together, and a task does many small pieces at once."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from twostack.cluster.spark.aliased import AliasedFrame, Worker, arrow_type
from twostack.cluster.spark.carry import packed, unpacked
from twostack.cluster.spark.split import FIRST, OWN, PIECE, by_rows, by_time, skipped_rows
from twostack.errors import InvalidValueError

CHUNK_ROWS = 1 << 18
TAG = "tag"
"""A hash of a row's key and piece, and then one bit for whether it is the piece's own."""


def rolled(table: AliasedFrame) -> DataFrame:
    job = table.job
    if len(job.counts_rows) > 1:
        raise InvalidValueError(f"size={job.call.size!r} mixes rows and durations: on Spark, make a call for each")
    odd = {each.name: each.dataType for each in table.frame.schema if arrow_type(each.dataType) is None}
    table = replace(table, frame=table.frame.withColumns({name: packed(sql.col(name), odd[name]) for name in odd}))
    rows = by_rows(table) if True in job.counts_rows else by_time(table)
    # The JVM pays for each column, and sorts quickest by one number. The order within a piece is left to the task.
    rows = rows.withColumn(TAG, tag(sql.xxhash64(*table.keys(), PIECE), sql.col(OWN))).drop(PIECE, OWN)
    rows = rows.repartition(sql.shiftright(TAG, 1)).sortWithinPartitions(TAG)
    compute = partial(_compute, table.worker([*job.call.by, PIECE]), table.frame.columns)
    results = mapped(rows, compute, StructType([*table.frame.schema, *table.results]))
    return results.withColumns({name: unpacked(sql.col(name), odd[name]) for name in odd})


def mapped(rows: DataFrame, compute: Callable[..., Iterator[pa.RecordBatch]], schema: StructType) -> DataFrame:
    with warnings.catch_warnings():  # no row passes through pandas here
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        return rows.mapInArrow(compute, schema)


def tag(piece: Column, is_own: Column) -> Column:
    return sql.shiftleft(piece, 1) + is_own.cast("long")


def chunks(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Whole pieces, and enough of them to be worth a call."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in filter(len, batches):
        if count >= CHUNK_ROWS and (rest := batch[TAG].to_numpy() >> 1 != held[-1][TAG][-1].as_py() >> 1).any():
            cut = int(rest.argmax())
            yield pa.Table.from_batches([*held, batch[:cut]]).combine_chunks()
            held, count, batch = [], 0, batch[cut:]
        held.append(batch)
        count += len(batch)
    if held:
        yield pa.Table.from_batches(held).combine_chunks()


def _compute(worker: Worker, names: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for chunk in chunks(batches):
        table, piece = worker.untied(chunk.append_column(PIECE, pa.array(chunk[TAG].to_numpy() >> 1)))
        is_own = table[TAG].to_numpy() & 1 == 1
        skipped = np.zeros_like(piece.begins)
        if FIRST in table.column_names:
            arranged = piece.inputs(np.arange(piece.arranged.offsets[-1]))
            skipped = skipped_rows(table[FIRST].to_numpy()[arranged], piece.begins)
        results = worker.typed(piece.results(is_own, skipped))
        own = table.select(names).filter(is_own)
        yield from pa.table([*own.columns, *results], [*names, *worker.results.names]).to_batches(CHUNK_ROWS // 8)

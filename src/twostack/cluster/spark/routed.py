"""An itinerary on tables at rest. Data and labels travel as one table, each with nulls in the other's columns."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type

from twostack.cluster import rounds
from twostack.cluster.parcel import Parcel
from twostack.cluster.rounds import Itinerary, Round, Rows, label_columns
from twostack.cluster.spark import split
from twostack.cluster.spark.aliased import (
    AliasedFrame,
    alias,
    arrow_schema,
    arrow_type,
    check_key,
    check_names,
    check_table,
    empty_columns,
    nulled,
    typed,
)
from twostack.cluster.spark.at_rest import CHUNK_ROWS, TAG, chunks, mapped, tag
from twostack.cluster.spark.carry import packed, unpacked
from twostack.containers.arrow import ArrowSource, to_array
from twostack.errors import InvalidTypeError, InvalidValueError

SIDE, TIME = "side", "time"
"""0 for the data and 1 for the labels; and the `on` of either."""
TWIN = "twostack:twin"
"""It keeps rows that are alike in one order from round to round, as their results are not alike."""

_LOCAL_TIMES = types.DateType | types.TimestampNTZType


def labels_of(at: Any, data: DataFrame, names: Sequence[Hashable]) -> DataFrame:
    """`at` as a table. `names` are those of `on` and `by`. A time with no zone is read as the data's would be."""
    if isinstance(at, DataFrame):
        return at
    sources = label_columns(at, names).items()
    table = pa.table({k: x.values if isinstance(x, ArrowSource) else to_array(x.column) for k, x in sources})
    has_zone = any(each.name == names[0] and each.dataType == types.TimestampType() for each in data.schema)
    return data.sparkSession.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=not has_zone))


class Slot(NamedTuple):
    """A column of the data or of the labels."""

    side: int
    name: Hashable
    kind: pa.DataType
    """Its type in a task."""
    maker: object = None


class Journey:
    """The table between rounds. Rows of one time follow `tiebreak`, and then the columns `ties`.

    For each column that a round adds, `made` has its type and what makes it.
    """

    def __init__(
        self,
        itinerary: Itinerary,
        data: DataFrame,
        labels: DataFrame | None,
        ties: Sequence[Hashable],
        made: Mapping[Any, tuple[pa.DataType, object]],
    ) -> None:
        call, tables = itinerary.call, [data] if labels is None else [data, labels]
        _check(itinerary, tables)
        self._itinerary, self._made, self._aliases = itinerary, made, dict[tuple[int, Hashable], str]()
        self._order = list(dict.fromkeys([call.on, call.tiebreak, *ties, TWIN]))
        self._side = int(labels is not None or itinerary.makes_grid)
        self._own = [call.on, *call.by] if itinerary.makes_grid else tables[-1].columns
        """The side that gets the results, and the columns that come before them."""
        aliased = [each.toDF(*[self._alias(k, name) for name in each.columns]) for k, each in enumerate(tables)]
        frame = reduce(_union, [each.withColumn(SIDE, sql.lit(k)) for k, each in enumerate(aliased)])
        self._odd = {each.name: each.dataType for each in frame.schema if arrow_type(each.dataType) is None}
        self._frame = frame.withColumns({name: packed(sql.col(name), kind) for name, kind in self._odd.items()})
        empty = empty_columns(self._frame)
        sides = [Parcel({name: empty[self._alias(k, name)] for name in each.columns}) for k, each in enumerate(tables)]
        self._slots = self._kept(Rows(*sides), 0)

    def results(self, names: Sequence[str]) -> DataFrame:
        check_names(self._own, names)
        for number in range(len(self._itinerary.rounds)):
            self._do(number)
        frame = self._frame.select([self._alias(self._side, name) for name in (*self._own, *self._itinerary.results)])
        odd = {name: unpacked(sql.col(name), kind) for name, kind in self._odd.items() if name in frame.columns}
        return frame.withColumns(odd).toDF(*self._own, *names)

    def _alias(self, side: int, name: Hashable) -> str:
        return self._aliases.setdefault((side, name), alias(len(self._aliases)))

    def _kept(self, sample: Rows, number: int) -> dict[str, Slot]:
        """The columns that go on to this round."""
        needed = self._itinerary.needed_from(number)
        wanted = [needed | {*self._order} if number < len(self._itinerary.rounds) else set(), set(needed)]
        wanted[self._side] |= {*needed, *self._own}
        slots = {}
        for side, rows in enumerate(sample):
            for name, column in () if rows is None else rows.columns.items():
                if name in wanted[side]:
                    kind, maker = self._made.get(name) or (getattr(column, "type", pa.int64()), None)
                    slots[self._alias(side, name)] = Slot(side, name, kind, maker)
        return slots

    def _do(self, number: int) -> None:
        work, is_last = self._itinerary.rounds[number], number + 1 == len(self._itinerary.rounds)
        frame = self._brought_together(work, self._frame.select(SIDE, *self._slots))
        after = self._kept(Worker(work, self._slots, {}, pa.schema([])).sample(), number + 1)
        schema = types.StructType().add(SIDE, types.IntegerType())
        for name, slot in after.items():
            is_carried = slot.maker is None and name in self._slots
            schema.add(name, frame.schema[name].dataType if is_carried else _sent(slot.kind, is_last))
        worker = Worker(work, self._slots, after, arrow_schema(schema))
        self._frame, self._slots = mapped(frame, worker.compute, schema), after

    def _present(self, side: int, names: Sequence[Hashable]) -> list[str]:
        return [found for name in names if (found := self._aliases.get((side, name))) in self._slots]

    def _brought_together(self, work: Round, frame: DataFrame) -> DataFrame:
        """The rows with their `TAG`, each piece's together and in order."""
        on, is_data, is_own = self._itinerary.call.on, sql.col(SIDE) == 0, sql.col(split.OWN)
        if work.stays:
            return frame.withColumn(TAG, tag(sql.monotonically_increasing_id(), sql.lit(True)))
        if work.window is None:
            piece = sql.when(is_data, _hashed(frame, self._present(0, work.keys)))
            piece = piece.otherwise(_hashed(frame, self._present(1, work.keys if work.answers else [on])))
            rows = frame.withColumn(TAG, tag(piece, sql.lit(True)))
        else:
            job = self._itinerary.job(work.window, self._present(0, self._order[:-1]))
            job = replace(job, call=job.call._replace(on=TIME, tiebreak=None))
            timed = frame.withColumn(TIME, sql.coalesce(*self._present(0, [on]), *self._present(1, [on])))
            table = AliasedFrame(timed, job, [], [str(on)] * len(timed.columns))
            rows = split.by_rows(table, is_data) if True in job.counts_rows else split.by_time(table)
            rows = rows.where(is_data | is_own).withColumn(TAG, tag(sql.xxhash64(split.PIECE), is_own))
            rows = rows.drop(split.PIECE, split.OWN, TIME)
        pieces, order = sql.shiftright(TAG, 1), [_orderable(frame, name) for name in self._present(0, self._order)]
        return rows.repartition(pieces).sortWithinPartitions(pieces, *order)


def _union(data: DataFrame, labels: DataFrame) -> DataFrame:
    return data.unionByName(labels, allowMissingColumns=True)


def _sent(kind: pa.DataType, is_last: bool) -> types.DataType:
    """Spark has no nanoseconds, so between rounds they are numbers."""
    if getattr(kind, "unit", None) == "ns" and not is_last:
        return types.LongType()
    return from_arrow_type(kind, prefer_timestamp_ntz=True)


def _check(itinerary: Itinerary, tables: Sequence[DataFrame]) -> None:
    on, data, labels = itinerary.call.on, tables[0], tables[-1]
    for table in tables:
        if table.isStreaming:
            raise InvalidValueError(
                "a stream cannot take a set of features, at=, step=, expanding, ewm or a size in months: "
                "use Features.live, or rolling with a fixed size"
            )
        check_table(table, on)
        for name in itinerary.needed_from(0).intersection(table.columns):
            if arrow_type(kind := table.schema[name].dataType) is None:
                raise InvalidTypeError(f"column {name!r} holds {kind.simpleString()}, which Arrow cannot: cast it")
    for name in {key for each in itinerary.rounds for key in each.keys}:
        check_key(data, str(name))
    for name in {on, *[key for each in itinerary.rounds if each.answers for key in each.keys]} & {*labels.columns}:
        ours, theirs = data.schema[name].dataType, labels.schema[name].dataType
        family = types.NumericType if isinstance(ours, types.NumericType) or name != on else _LOCAL_TIMES
        if theirs not in (ours, types.NullType()) and not (isinstance(ours, family) and isinstance(theirs, family)):
            raise InvalidTypeError(
                f"{name!r} holds {theirs.simpleString()} in at but {ours.simpleString()} in the data: "
                "give the two the same type"
            )


def _hashed(frame: DataFrame, keys: Sequence[str]) -> Column:
    """Numbers that are equal go together, whatever their types: the labels' need not be the data's."""
    is_number = [isinstance(frame.schema[key].dataType, types.NumericType) for key in keys]
    values = [
        nulled(frame, key).cast("double") if it else sql.col(key) for key, it in zip(keys, is_number, strict=True)
    ]
    return sql.xxhash64(sql.lit(0), *values)


def _orderable(frame: DataFrame, name: str) -> Column:
    """Spark cannot order a variant, and would call strings of some collations equal when they are not."""
    column = packed(nulled(frame, name), kind := frame.schema[name].dataType)
    is_unordered = "variant" in kind.simpleString() or " collate " in kind.simpleString()
    return (column.cast("string").cast("binary") if is_unordered else column).asc_nulls_last()


@dataclass(frozen=True)
class Worker:
    """What the executors need to know."""

    work: Round
    inputs: Mapping[str, Slot]
    outputs: Mapping[str, Slot]
    schema: pa.Schema

    def sample(self) -> Rows:
        """What it gives for no rows."""
        kinds = {name: slot.kind for name, slot in self.inputs.items()} | {SIDE: pa.int32(), TAG: pa.int64()}
        return self._run(pa.schema(kinds).empty_table())

    def compute(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for chunk in chunks(batches):
            cuts = []
            if split.FIRST in chunk.column_names:  # each piece has a grid of its own
                cuts = (np.flatnonzero(np.diff(chunk[TAG].to_numpy() >> 1)) + 1).tolist()
            for low, high in pairwise([0, *cuts, len(chunk)]):
                for side, rows in enumerate(self._run(chunk[low:high])):
                    if rows and any(slot.side == side for slot in self.outputs.values()):
                        yield from self._written(side, rows).to_batches(CHUNK_ROWS // 8)

    def _run(self, table: pa.Table) -> Rows:
        sides, skipped, is_label = [], 0, table[SIDE].to_numpy() == 1
        for side in sorted({0} | {slot.side for slot in self.inputs.values()}):
            slots = {name: slot for name, slot in self.inputs.items() if slot.side == side}
            rows = table.select([*slots, *{TAG, split.FIRST}.intersection(table.column_names)])
            rows = rows.filter(is_label == side) if side or is_label.any() else rows
            columns, tags = {x.name: rows[name].cast(x.kind) for name, x in slots.items()}, rows[TAG].to_numpy()
            if self.work.window:
                columns |= {rounds.PIECE: tags >> 1} | ({} if side else {rounds.OWN: tags & 1 == 1})
            if side == 0:
                columns.setdefault(TWIN, np.arange(len(rows)))
                if len(rows) and split.FIRST in rows.column_names:
                    skipped = int(split.skipped_rows(rows[split.FIRST].to_numpy(), np.array([0]))[0])
            sides.append(Parcel(columns))
        return self.work.run(Rows(*sides), skipped)

    def _written(self, side: int, rows: Parcel) -> pa.Table:
        columns: list[Any] = [np.full(len(rows), side, np.int32)]
        for slot, kind in zip(self.outputs.values(), self.schema.types[1:], strict=True):
            if slot.side != side:
                columns.append(pa.nulls(len(rows), kind))
                continue
            column = rows.columns[slot.name]
            column = typed(pa.array(column) if isinstance(column, np.ndarray) else column, slot.kind, slot.maker)
            columns.append(column.cast(kind, safe=not pa.types.is_temporal(kind)))
        return pa.table(columns, schema=self.schema)

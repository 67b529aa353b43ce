"""Cutting each series into pieces of a bounded size, lazily and in SQL. A row goes to its own piece, and a copy of it
to each other piece whose windows reach it."""

import math

import numpy as np
from pyspark.sql import Column, DataFrame, Window, types
from pyspark.sql import functions as sql

from twostack.cluster.spark.aliased import AliasedFrame, nulled
from twostack.data.column import Column as Values
from twostack.data.column import Indices
from twostack.data.ticks import to_ticks
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import NANOSECONDS, Duration

PIECE, OWN, FIRST = "piece", "own", "first"
"""The columns that a row gains: a piece of its key, whether it is that piece's own, and the number in its key of the
first row of its cell."""

WINDOWS_PER_PIECE = 16  # so about one row in as many is copied
PIECE_ROWS = 1 << 18
CELL_ROWS = 1 << 12
SEGMENTS = 16

_CELL_BITS = 36  # above these, a cell's number says which series it is of
_UNCOUNTED = -1  # the `FIRST` of a cell that had no rows when they were counted
_ROUTE = "home", "lowest", "highest"


def _position(table: AliasedFrame) -> tuple[Column, int]:
    """Each row's place on the axis as a double, which keeps their order, and the nanoseconds in its unit."""
    call = table.job.call
    on, kind = nulled(table.frame, call.on), table.frame.schema[call.on].dataType
    if isinstance(kind, types.TimestampType):
        return sql.unix_micros(on).cast("double"), NANOSECONDS["us"]
    if isinstance(kind, types.TimestampNTZType):  # a cast would use the session's zone, where some times never occur
        since = on - sql.expr("timestamp_ntz '1970-01-01 00:00:00'")
        return since.cast("decimal(20,6)").cast("double"), NANOSECONDS["s"]
    if isinstance(kind, types.DateType):
        return sql.unix_date(on).cast("double"), NANOSECONDS["D"]
    if isinstance(kind, types.DayTimeIntervalType):
        return on.cast(types.DayTimeIntervalType()).cast("decimal(20,6)").cast("double"), NANOSECONDS["s"]
    if not isinstance(kind, types.NumericType) or isinstance(kind, types.DecimalType):
        raise InvalidTypeError(
            f"on={table.name_of(call.on)!r} holds {kind.simpleString()} values: cast them to times or numbers"
        )
    is_timed = any(isinstance(options.size, Duration) for options in table.job.windows)
    return on.cast("double"), to_ticks(Values(np.zeros(1, int)), call.time_unit, "on")[1] if is_timed else 1


def _copied(rows: DataFrame, home: Column, lowest: Column, highest: Column, *kept: str | Column) -> DataFrame:
    """A row with no time is in no window, so any piece can be its home."""
    anywhere = sql.array(sql.lit(0).cast("long"))
    pieces = sql.explode(sql.coalesce(sql.sequence(lowest, highest), anywhere)).alias(PIECE)
    copies = rows.select(*kept, home.alias(OWN), pieces)
    return copies.withColumn(OWN, sql.coalesce(sql.col(OWN) == sql.col(PIECE), sql.lit(True)))


def by_time(table: AliasedFrame) -> DataFrame:
    """A piece is the rows between two grid lines."""
    (position, unit), (before, after, grid) = _position(table), table.job.reach
    length = grid * WINDOWS_PER_PIECE * math.ceil((before + after) / grid)
    rows, at = table.frame.withColumn("at", position * float(unit / length)), sql.col("at")
    slack = sql.abs(at) * 2.0**-49 + (2.0**-12 + (float(1 / length) if unit > 1 else 0))  # a spare copy is harmless
    if table.frame.schema[table.job.call.on].dataType.typeName() == "float":  # see `ticks.slack`
        slack += sql.least(sql.abs(at) * 2.0**-21, sql.lit(1 / 4 / WINDOWS_PER_PIECE))
    lowest, highest = sql.floor(at - float(after / length) - slack), sql.floor(at + float(before / length) + slack)
    return _copied(rows, sql.floor(at), lowest, highest, *table.frame.columns)


def by_rows(table: AliasedFrame, counts: Column | None = None) -> DataFrame:
    """The grid counts each key's rows, and Spark could only number those in one task. So the times are cut into
    *cells* of a few thousand rows, which are counted, and a piece is a run of cells. A short series stays whole.

    Where `counts` is false, a row goes with its cell but has no number."""
    job, keys = table.job, [f"key{k}" for k in range(len(table.job.call.by))]
    rows = table.frame.withColumns({"at": _position(table)[0], **dict(zip(keys, table.keys(), strict=True))})
    before, after, grid = job.reach
    length = min(grid * math.ceil(max(PIECE_ROWS, WINDOWS_PER_PIECE * (before + after)) / grid), 2**62)
    varied = [name for name in job.columns if isinstance(table.frame.schema[name].dataType, types.AtomicType)]
    matches = [sql.col(key).eqNullSafe(sql.col(f"long_{key}")) for key in keys] or [sql.lit(True)]
    rows = _with_cells(rows.join(sql.broadcast(_knots(rows, keys, varied, length)), matches, "left"))
    rows = rows.join(
        sql.broadcast(_routes(rows, sql.lit(True) if counts is None else counts, before, after, length)), "cell", "left"
    )
    home, lowest, highest = (sql.when(sql.col("at").isNotNull(), sql.coalesce(name, sql.lit(0))) for name in _ROUTE)
    first = sql.coalesce(FIRST, sql.when(sql.col("cell").isNull(), 0).otherwise(_UNCOUNTED))
    return _copied(rows, home, lowest, highest, *table.frame.columns, first.alias(FIRST))


def skipped_rows(firsts: Indices, begins: Indices) -> Indices:
    """How many rows came before each piece, from the `FIRST` of its rows in order. Pieces start at `begins`.

    It refuses cells that do not have the rows that were counted.
    """
    cells = np.flatnonzero(firsts[1:] > firsts[:-1]) + 1
    starts = begins[begins.searchsorted(cells, "right") - 1]
    if _UNCOUNTED in firsts or np.any(firsts[cells] - firsts[starts] != cells - starts):
        raise InvalidValueError("the table gave other rows when it was read again: cache() or checkpoint() it first")
    return firsts[begins]


def _knots(rows: DataFrame, keys: list[str], varied: list[str], length: int) -> DataFrame:
    """Quantiles of each long series' times. The sample goes by a hash, so every run of a task sees the same one."""
    sample = rows.where(sql.col("at").isNotNull() & (sql.pmod(sql.xxhash64(*varied), CELL_ROWS) == 0))
    knots = sql.percentile("at", [k / SEGMENTS for k in range(SEGMENTS + 1)])
    found = sample.groupBy(*(sql.col(key).alias(f"long_{key}") for key in keys))
    found = found.agg(knots.alias("knots"), sql.count("at").alias("cells")).where(f"cells > {length // CELL_ROWS}")
    series = sql.row_number().over(Window.orderBy(*found.columns[:-2])) if keys else sql.lit(0)
    return found.withColumn("origin", sql.shiftleft(series.cast("long"), _CELL_BITS))


def _with_cells(rows: DataFrame) -> DataFrame:
    """A cell's number never decreases with time, and grows by about one in CELL_ROWS rows. A short series has none.

    Each step is a column of its own: as one expression, the generated code is too long for the JVM to compile.
    """
    at, segment = sql.col("at"), sql.col("segment")
    rows = rows.withColumn("segment", sql.lit(0))
    for step in (SEGMENTS >> k for k in range(1, SEGMENTS.bit_length())):
        further = sql.when(at >= sql.get("knots", segment + step), segment + step)
        rows = rows.withColumn("segment", further.otherwise(segment))
    rows = rows.withColumns({"low": sql.get("knots", segment), "high": sql.get("knots", segment + 1)})
    share = (at - sql.col("low")) / sql.greatest(sql.col("high") - sql.col("low"), sql.lit(1e-300))
    place = sql.least(sql.greatest(share, sql.lit(0.0)), sql.lit(1.0)) + segment
    cell = sql.col("origin") + sql.floor(place * (sql.col("cells") / SEGMENTS))
    return rows.withColumn("cell", sql.when(at.isNotNull(), cell))


def _routes(rows: DataFrame, counts: Column, before: int, after: int, length: int) -> DataFrame:
    """For each cell, the number of its first row, its own piece, and the lowest and highest pieces that need it."""
    series, first, last = Window.partitionBy(sql.shiftright("cell", _CELL_BITS)), sql.col(FIRST), sql.col("last")
    in_order = series.orderBy("cell")
    cells = rows.where(sql.col("knots").isNotNull()).groupBy("cell")
    cells = cells.agg(sql.count("cell").alias("all"), sql.count_if(counts).alias("count"))
    cells = cells.where(sql.col("all") > 0)  # a filter on the cell would be pushed down, as one long expression
    cells = cells.withColumn("last", sql.sum("count").over(in_order) - 1).withColumn(FIRST, last + 1 - sql.col("count"))
    cells = cells.withColumn("home", sql.dense_rank().over(series.orderBy(sql.floor(first / length))).cast("long"))
    # The cells that reach this one are those within reach of its neighbours' nearer edges.
    earlier = sql.min("home").over(series.orderBy(last).rangeBetween(-after, 0))
    later = sql.max("home").over(series.orderBy(first).rangeBetween(0, before))
    cells = cells.withColumns({"lowest": earlier, "highest": later})
    lowest = sql.coalesce(sql.lag("lowest").over(in_order), "home") if after else sql.col("home")
    highest = sql.coalesce(sql.lead("highest").over(in_order), "home")
    return cells.select("cell", FIRST, "home", lowest.alias("lowest"), highest.alias("highest"))

"""The methods that only a fold in lanes has: moving rows between the columns and a *tile*.

Each lane walks its own strip of the data. A tile holds one record for each step of that walk, a vector per column.
`places` holds each lane's first index and `counts` its number of rows; no lane touches a row past its count.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import takewhile
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from twostack.jit.fold import LANES
from twostack.jit.native.emit import I32, SCALARS, Value
from twostack.jit.native.fold import STATE, FoldType, Site, method
from twostack.jit.native.memory import Memory
from twostack.jit.steps import Step

_WORD = SCALARS[int]
_AHEAD = 64  # rows between a prefetch and its use


def _transposed(site: Site, rows: list[Value]) -> list[Value]:
    """Swap blocks of 1, 2 and 4 across the diagonal. Only the last round crosses the halves of a register."""
    for width in 1, 2, 4:
        low = [i if not i & width else LANES + i - width for i in range(LANES)]
        high = [i + width if not i & width else LANES + i for i in range(LANES)]
        rows = [site.shuffle(rows[i & ~width], rows[i | width], high if i & width else low) for i in range(LANES)]
    return rows


def _each_lane(site: Site, array: Memory) -> Iterator[Value]:
    return (array.load(_WORD(lane), _WORD) for lane in range(LANES))


def _within(site: Site, counts: Memory, row: Value) -> Value:
    """The lanes that have this row."""
    return site.builder.icmp_signed("<", site.splat(row), counts.load(_WORD(0), site.type_of(int)))


def _first_lanes(site: Site, count: Value) -> Value:
    return site.builder.icmp_signed("<", ir.Constant(site.type_of(int), list(range(LANES))), site.splat(count))


def _masked(site: Site, op: str, array: Memory, index: Value, rows: Value, vector: Value) -> Value:
    """Load or store just the first `rows` of a vector."""
    builder = site.builder
    with builder.if_then(builder.icmp_signed(">", rows, _WORD(0))):
        array.check(index)
        is_whole = builder.icmp_signed(">", rows, _WORD(LANES))
        array.check(builder.add(index, builder.select(is_whole, _WORD(LANES - 1), builder.sub(rows, _WORD(1)))))
    mask = _first_lanes(site, rows)
    name = f"llvm.masked.{op}.v{LANES}{array.stored.intrinsic_name}.p0"
    pointer = array.address(index, vector.type)
    if op == "load":
        return site.call(name, vector.type, [pointer, I32(1), mask, vector])
    return site.call(name, ir.VoidType(), [vector, pointer, I32(1), mask])


def _prefetch(site: Site, array: Memory, lanes: list[tuple[Value, Any]], heading: Value) -> None:
    """Eight streams that pause for each flip are too much for the processor to foresee. Past the array it is harmless."""
    for index, _ in lanes:
        address = array.address(site.builder.add(index, site.builder.mul(heading, _WORD(_AHEAD))), ir.IntType(8))
        site.call("llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])


def _square(site: Site, places: Memory, shift: Value, row: Value, ragged: Sequence[Memory]) -> list[tuple[Value, Any]]:
    """For each lane, the index of its next eight rows; and, given the counts of `ragged` lanes, how many it has left."""
    builder = site.builder
    indices = [builder.add(place, builder.add(shift, row)) for place in _each_lane(site, places)]
    left = [builder.sub(count, row) for count in _each_lane(site, *ragged)] if ragged else [None] * LANES
    return list(zip(indices, left, strict=True))


@method(types.void)
def gather_square(
    site: Site,
    columns: list[Memory],
    places: Memory,
    shift: Value,
    row: Value,
    tile: Memory,
    slot: Value,
    heading: Value,
    *ragged: Memory,
) -> None:
    """Eight adjacent rows of each lane become eight records."""
    lanes, fields = _square(site, places, shift, row, ragged), []
    for column in columns:
        _prefetch(site, column, lanes, heading)
        zero = ir.Constant(site.wide(column.stored), None)
        runs = [
            column.load(at, zero.type) if n is None else _masked(site, "load", column, at, n, zero) for at, n in lanes
        ]
        fields.append(list(map(column.widened, _transposed(site, runs))))
    for i, record in enumerate(zip(*fields, strict=True)):
        site.store_record(tile, site.builder.add(slot, _WORD(i)), record)


@method(types.void)
def scatter_square(
    site: Site, out: list[Memory], places: Memory, row: Value, tile: Memory, slot: Value, *ragged: Memory
) -> None:
    """Eight records become eight adjacent rows of each lane."""
    records = [site.load_record(tile, site.builder.add(slot, _WORD(i)), [x.kind for x in out]) for i in range(LANES)]
    lanes = _square(site, places, _WORD(0), row, ragged)
    _prefetch(site, out[0], lanes, _WORD(1))
    for i, (array, field) in enumerate(zip(out, zip(*records, strict=True), strict=True)):
        # Flags start clear and mostly stay so, and pages that are never written cost nothing.
        is_needed = site.any_lane(reduce(site.builder.or_, field)) if i else SCALARS[bool](1)
        with site.builder.if_then(is_needed):
            for run, (index, rows) in zip(_transposed(site, list(map(array.narrowed, field))), lanes, strict=True):
                if rows is None:
                    array.store(index, run)
                else:
                    _masked(site, "store", array, index, rows, run)


@method(types.void)
def gather_row(
    site: Site,
    columns: list[Memory],
    places: Memory,
    counts: Memory,
    row: Value,
    step: Value,
    tile: Memory,
    slot: Value,
) -> None:
    """One row of each lane, `step` past its place, becomes a record. A lane without that row reads index 0."""
    builder = site.builder
    lanes = zip(_each_lane(site, places), _each_lane(site, counts), strict=True)
    indices = [builder.select(builder.icmp_signed("<", row, n), builder.add(at, step), _WORD(0)) for at, n in lanes]
    vectors = (site.from_lanes([column.load(index, column.stored) for index in indices]) for column in columns)
    site.store_record(tile, slot, [column.widened(vector) for column, vector in zip(columns, vectors, strict=True)])


@method(types.void)
def scatter_row(
    site: Site, out: list[Memory], places: Memory, counts: Memory, row: Value, step: Value, tile: Memory, slot: Value
) -> None:
    builder, record = site.builder, site.load_record(tile, slot, [array.kind for array in out])
    record = [array.narrowed(vector) for array, vector in zip(out, record, strict=True)]
    for lane, (place, count) in enumerate(zip(_each_lane(site, places), _each_lane(site, counts), strict=True)):
        with builder.if_then(builder.icmp_signed("<", row, count), likely=True):
            for array, vector in zip(out, record, strict=True):
                array.store(builder.add(place, step), site.lane(vector, lane))


def _entries(site: Site, table: Memory, first: Value, kinds: Sequence[type]) -> list[Value]:
    """Words of the table, in every lane. A flag is stored with all its bits alike, so it is a mask already."""
    builder, values = site.builder, []
    for i, kind in enumerate(kinds):
        value = table.load(builder.add(first, _WORD(i)), ir.IntType(LANES) if kind is bool else SCALARS[kind])
        values.append(builder.bitcast(value, site.type_of(bool)) if kind is bool else site.splat(value))
    return values


def _place(site: Site, step: Step, length: Value, row: Value) -> Value:
    """Where a step's entries for a row of the block are. The table has each step's in turn."""
    steps, builder = site.program, site.builder
    earlier = takewhile(lambda other: other is not step, (steps.front, steps.back, steps.result))
    before = sum(len(other.entries) for other in earlier)
    return builder.add(builder.mul(length, _WORD(before)), builder.mul(row, _WORD(len(step.entries))))


def _take(site: Site, step: Step, inputs: list[Value], table: list[Any], row: Value) -> list[Value]:
    words, length = table
    return site.run(step.varying, inputs + _entries(site, words, _place(site, step, length, row), step.entries))


def _read(site: Site, columns: list[Memory], tile: Memory, slot: Value) -> list[Value]:
    return site.with_presence(site.load_record(tile, slot, [column.kind for column in columns]))


@method(STATE)
def grow_front(
    site: Site, state: list[Value], rows: Value, columns: list[Memory], tile: Memory, slot: Value, table: list[Any]
) -> list[Value]:
    """A state of so many `rows`, with the tile's record put before them. `table` is (its words, a block's length)."""
    return _take(site, site.program.front, state + _read(site, columns, tile, slot), table, rows)


@method(STATE)
def grow_back(
    site: Site, state: list[Value], rows: Value, columns: list[Memory], tile: Memory, slot: Value, table: list[Any]
) -> list[Value]:
    return _take(site, site.program.back, state + _read(site, columns, tile, slot), table, rows)


@method(types.uint8)
def write_tile(
    site: Site,
    front: list[Value],
    back: list[Value],
    row: Value,
    least: Value,
    out: list[Memory],
    tile: Memory,
    slot: Value,
    table: list[Any],
) -> Value:
    """Make a record of the result for this row of a block. Return a bit for each lane that faulted."""
    *values, fault = site.outcome(*_take(site, site.program.result, [*front, *back, site.splat(least)], table, row))
    site.store_record(tile, slot, values[: len(out)])
    return site.builder.bitcast(fault, ir.IntType(LANES))


@method(types.uint8)
def lanes_with(site: Site, counts: Memory, row: Value) -> Value:
    """A bit for each lane that has this row."""
    return site.builder.bitcast(_within(site, counts, row), ir.IntType(LANES))


@method(types.boolean)
def is_dense(site: Site) -> Value:
    return SCALARS[bool](site.program.is_dense)


@method(types.boolean)
def has_gap(site: Site, columns: list[Memory], tile: Memory, slot: Value) -> Value:
    """Whether a row is missing from the square at this slot."""
    present = (_read(site, columns, tile, site.builder.add(slot, _WORD(i)))[-1] for i in range(LANES))
    return site.any_lane(site.builder.not_(reduce(site.builder.and_, present)))


@method(types.void)
def write_missing(site: Site, out: list[Memory], index: Value) -> None:
    for array in out:
        if array.kind is not int:
            array.store(index, array.narrowed(SCALARS[array.kind](math.nan if array.kind is float else 1)))


@method(types.void)
def tabulate(lanes: Site, table: list[Any], least: Value) -> None:
    """Fill the table, by taking the part of each step that all lanes share."""
    steps, builder, (words, length) = lanes.program, lanes.builder, table
    site = Site(lanes.context, builder, FoldType(steps, 1))
    kinds = steps.shared_fields
    fronts = builder.mul(length, _WORD(steps.table_words - len(kinds)))  # the last part keeps them for the results

    def write(first: Value, values: list[Value]) -> None:
        for i, value in enumerate(values):
            words.store(
                builder.add(first, _WORD(i)), builder.sext(value, _WORD) if value.type == SCALARS[bool] else value
            )

    def take(step: Step, inputs: list[Value], row: Value) -> list[Value]:
        outputs = site.run(step.shared, inputs)
        kept = len(outputs) - len(step.entries)
        write(_place(site, step, length, row), outputs[kept:])
        return outputs[:kept]

    for step in steps.front, steps.back:
        cells = [cgutils.alloca_once_value(builder, site.constant(value)) for value in steps.shared_empty]
        with cgutils.for_range(builder, length) as loop:
            state = list(map(builder.load, cells))
            grown = take(step, state, loop.index)
            if step is steps.front:
                write(builder.add(fronts, builder.mul(loop.index, _WORD(len(kinds)))), state)
            else:
                rest = builder.sub(builder.sub(length, _WORD(1)), loop.index)
                front = _entries(lanes, words, builder.add(fronts, builder.mul(rest, _WORD(len(kinds)))), kinds)
                take(steps.result, [*(lanes.lane(field, 0) for field in front), *grown, least], loop.index)
            for cell, value in zip(cells, grown, strict=True):
                builder.store(value, cell)


@method(STATE)
def or_empty(site: Site, state: list[Value], counts: Memory) -> list[Value]:
    """The state in the lanes that have rows, and the empty state in the rest."""
    has_rows = _within(site, counts, _WORD(0))
    return [site.builder.select(has_rows, x, site.constant(e)) for x, e in zip(state, site.program.empty, strict=True)]


@method(types.void)
def hold(site: Site, tops: Memory, k: Value, older: list[Value], newer: list[Value]) -> None:
    """Put two single states in one lane of a record. Here a flag takes a whole word, so that lanes are separate."""
    builder, values = site.builder, older + newer
    record = builder.mul(builder.and_(k, _WORD(-LANES)), _WORD(len(values)))
    first = builder.add(record, builder.and_(k, _WORD(LANES - 1)))
    for i, value in enumerate(values):
        word = builder.zext(value, _WORD) if value.type == SCALARS[bool] else value
        tops.store(builder.add(first, _WORD(i * LANES)), word)


@method(types.boolean)
def write_held(single: Site, out: list[Memory], first: Value, stop: Value, tops: Memory, least: Value) -> Value:
    builder, kinds = single.builder, single.program.fields * 2
    site = Site(single.context, builder, FoldType(single.program, LANES))
    faulted = cgutils.alloca_once_value(builder, SCALARS[bool](0))
    with cgutils.for_range_slice(builder, first, stop, _WORD(LANES)) as (row, record):
        words = site.load_record(tops, record, [int if kind is bool else kind for kind in kinds])
        fields = [builder.trunc(word, site.type_of(kind)) for word, kind in zip(words, kinds, strict=True)]
        *values, fault = site.finalize(site.run(site.program.combine, fields), least)
        rows = builder.sub(stop, row)
        for array, value in zip(out, values, strict=False):
            _masked(site, "store", array, row, rows, array.narrowed(value))
        fault = site.any_lane(builder.and_(fault, _first_lanes(site, rows)))
        builder.store(builder.or_(builder.load(faulted), fault), faulted)
    return builder.load(faulted)

"""The methods of a fold that move rows between the columns and the lanes.

Each lane walks its own strip of the data. A tile holds one record for each step of that walk, a vector per column.
`places` holds each lane's first index and `counts` its number of rows; no lane touches a row past its count.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from twostack.jit.fold import LANES
from twostack.jit.native.emit import I32, SCALARS, Value
from twostack.jit.native.fold import STATE, FoldType, Site, method
from twostack.jit.native.memory import Memory

_WORD = SCALARS[int]
_AHEAD, _AHEAD_ACROSS = 64, 16  # rows between a prefetch and its use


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


def _prefetch(site: Site, array: Memory, indices: list[Value], stride: Value, rows: int) -> None:
    """Eight streams that pause for each flip are more than a processor foresees. Past the array it is harmless."""
    for index in indices:
        address = array.address(site.builder.add(index, site.builder.mul(stride, _WORD(rows))), ir.IntType(8))
        site.call("llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(3), I32(1)])


def _square(site: Site, places: Memory, shift: Value, row: Value, ragged: Sequence[Memory]) -> list[tuple[Value, Any]]:
    """For each lane, the index of its next eight rows; and, given the counts of `ragged` lanes, its rows left."""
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
        _prefetch(site, column, [index for index, _ in lanes], heading, _AHEAD)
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
    _prefetch(site, out[0], [index for index, _ in lanes], _WORD(1), _AHEAD)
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
def gather_across(site: Site, columns: list[Memory], index: Value, stride: Value, tile: Memory, slot: Value) -> None:
    """Eight adjacent values, one for each lane, become a record."""
    for column in columns:
        _prefetch(site, column, [index], stride, _AHEAD_ACROSS)
    site.store_record(tile, slot, [column.widened(column.load(index, site.wide(column.stored))) for column in columns])


@method(types.void)
def scatter_across(site: Site, out: list[Memory], index: Value, stride: Value, tile: Memory, slot: Value) -> None:
    _prefetch(site, out[0], [index], stride, _AHEAD_ACROSS)
    for array, vector in zip(out, site.load_record(tile, slot, [array.kind for array in out]), strict=True):
        array.store(index, array.narrowed(vector))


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


@method(types.uint8)
def lanes_with(site: Site, counts: Memory, row: Value) -> Value:
    """A bit for each lane that has this row."""
    return site.builder.bitcast(_within(site, counts, row), ir.IntType(LANES))

"""The methods that only a fold in lanes has: moving rows between the columns and a *tile*.

Each lane walks its own strip of the data. A tile holds one record for each step of that walk, a vector per column.
`places` holds each lane's first index and `counts` its number of rows; no lane touches a row past its count.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import types

from twostack.jit.fold import LANES
from twostack.jit.native.emit import I32, SCALARS, Value
from twostack.jit.native.fold import STATE, FoldType, Memory, Site, method

fold_type = FoldType  # whoever asks this module for the type gets it with all of its methods

_WORD = SCALARS[int]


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


def _masked(site: Site, op: str, array: Memory, index: Value, rows: Value, vector: Value) -> Value:
    """Load or store just the first `rows` of a vector."""
    builder = site.builder
    with builder.if_then(builder.icmp_signed(">", rows, _WORD(0))):
        array.check(index)
        is_whole = builder.icmp_signed(">", rows, _WORD(LANES))
        array.check(builder.add(index, builder.select(is_whole, _WORD(LANES - 1), builder.sub(rows, _WORD(1)))))
    mask = builder.icmp_signed("<", ir.Constant(site.type_of(int), list(range(LANES))), site.splat(rows))
    name = f"llvm.masked.{op}.v{LANES}{array.stored.intrinsic_name}.p0"
    pointer = array.address(index, vector.type)
    if op == "load":
        return site.call(name, vector.type, [pointer, I32(1), mask, vector])
    return site.call(name, ir.VoidType(), [vector, pointer, I32(1), mask])


def _square(site: Site, places: Memory, shift: Value, row: Value, ragged: list[Any]) -> Iterator[tuple[Value, Any]]:
    """For each lane, the index of its next eight rows; and, if it is `ragged` (counts, stop), how many exist."""
    builder = site.builder
    indices = [builder.add(place, builder.add(shift, row)) for place in _each_lane(site, places)]
    if not ragged:
        return ((index, None) for index in indices)
    counts, stop = ragged
    ends = (builder.select(builder.icmp_signed("<", count, stop), count, stop) for count in _each_lane(site, counts))
    return zip(indices, (builder.sub(end, row) for end in ends), strict=True)


@method(types.void)
def gather_square(
    site: Site, columns: list[Memory], places: Memory, shift: Value, row: Value, tile: Memory, slot: Value, *ragged: Any
) -> None:
    """Eight adjacent rows of each lane become eight records."""
    lanes, fields = list(_square(site, places, shift, row, list(ragged))), []
    for column in columns:
        zero = ir.Constant(site.wide(column.stored), None)
        runs = [
            column.load(at, zero.type) if n is None else _masked(site, "load", column, at, n, zero) for at, n in lanes
        ]
        fields.append(list(map(column.widened, _transposed(site, runs))))
    for i, record in enumerate(zip(*fields, strict=True)):
        site.store_record(tile, site.builder.add(slot, _WORD(i)), record)


@method(types.void)
def scatter_square(
    site: Site, out: Memory, places: Memory, row: Value, tile: Memory, slot: Value, *ragged: Any
) -> None:
    """Eight records of one field become eight adjacent rows of each lane."""
    records = [site.load_record(tile, site.builder.add(slot, _WORD(i)), [out.kind])[0] for i in range(LANES)]
    runs = _transposed(site, list(map(out.narrowed, records)))
    for run, (index, rows) in zip(runs, _square(site, places, _WORD(0), row, list(ragged)), strict=True):
        if rows is None:
            out.store(index, run)
        else:
            _masked(site, "store", out, index, rows, run)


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
    site: Site, out: Memory, places: Memory, counts: Memory, row: Value, step: Value, tile: Memory, slot: Value
) -> None:
    builder, values = site.builder, out.narrowed(site.load_record(tile, slot, [out.kind])[0])
    for lane, (place, count) in enumerate(zip(_each_lane(site, places), _each_lane(site, counts), strict=True)):
        with builder.if_then(builder.icmp_signed("<", row, count), likely=True):
            out.store(builder.add(place, step), site.lane(values, lane))


@method(STATE)
def read_tile(site: Site, columns: list[Memory], tile: Memory, slot: Value) -> list[Value]:
    return site.unit(site.load_record(tile, slot, [column.kind for column in columns]))


@method(types.int64)
def write_tiles(
    site: Site,
    out: list[Memory],
    results: Memory,
    flags: Memory,
    slot: Value,
    state: list[Value],
    least: Value,
    counts: Memory,
    row: Value,
) -> Value:
    """As `write`, to a tile for each output. Lanes that have no such row leave the status alone."""
    *values, status = site.finalize(state, least, _within(site, counts, row))
    for tile, value in zip([results, flags][: len(out)], values, strict=False):
        site.store_record(tile, slot, [value])
    return status


@method(STATE)
def or_empty(site: Site, state: list[Value], counts: Memory) -> list[Value]:
    """The state in the lanes that have rows, and the empty state in the rest."""
    has_rows = _within(site, counts, _WORD(0))
    return [site.builder.select(has_rows, x, site.constant(e)) for x, e in zip(state, site.program.empty, strict=True)]


@method(types.void)
def prefetch(site: Site, array: Memory, index: Value) -> None:
    """A hint, which is harmless outside the array."""
    site.call("llvm.prefetch.p0", ir.VoidType(), [array.address(index, ir.IntType(8)), I32(0), I32(2), I32(1)])

"""The methods of a fold in lanes that take its steps, and the table that dense steps look up."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import takewhile
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from twostack.jit.fold import LANES
from twostack.jit.native.emit import SCALARS, Value
from twostack.jit.native.fold import STATE, FoldType, Site, method
from twostack.jit.native.memory import Memory
from twostack.jit.steps import Step

_WORD = SCALARS[int]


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

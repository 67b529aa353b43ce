"""A block of events through the batch engine: the rows that the window holds go in front, and their results are cut."""

from bisect import bisect_right
from fractions import Fraction
from typing import Any, cast

import numpy as np

from twostack.batch.bounds.rows import RowWindows, Windows
from twostack.batch.bounds.times import TimeWindows
from twostack.batch.plan import Plan
from twostack.batch.run import run
from twostack.batch.sorting import Groups, deal, is_sorted
from twostack.data.column import Array, Column, runs
from twostack.live.history import Block, History, first_needed
from twostack.live.lowered import Lowered
from twostack.live.rules import Rules
from twostack.query.graph import Aggregation

LONG_BLOCK = 8
"""In windows."""


def _joined(before: Column, after: Column) -> Column:
    values = np.concatenate([before.values, after.values]) if len(before.values) else after.values
    if before.missing is None and after.missing is None:
        return Column(values)
    flags = [np.zeros(len(each.values), bool) if each.missing is None else each.missing for each in (before, after)]
    return Column(values, np.concatenate(flags))


def _from_line(held: History, length: int) -> History:
    """Each key's rows from a grid line on, which takes some missing ones in front. They are in no later window."""
    firsts = held.positions[held.ends - held.sizes]
    pads = firsts % max(length, 1)
    rows = runs(held.ends - held.sizes - pads, held.sizes + pads)
    padded = held.take(np.maximum(rows, 0), held.sizes + pads)
    padded.positions = runs(firsts - pads, padded.sizes)
    return padded


def _evaluate(lowered: Lowered, windows: Windows, order: Any, columns: Any, numbers: Any, masked: bool) -> list[Column]:
    plan = Plan(windows, windows.results, order, order, numbers, lambda: cast(TimeWindows, windows).times)
    return run(plan, [Aggregation(lowered.aggregate, columns, lowered.rules.options, masked)])


def through_batch(lowered: Lowered, held: History, block: Block, masked: bool) -> tuple[Any, History] | None:
    """The block's results, and the rows to hold after it. None if an event is older than its key's newest."""
    rules = lowered.rules
    reach = len(block) if rules.keyed or lowered.slider or not block.in_order else _reach(rules, held, block)
    if LONG_BLOCK * reach >= len(block):
        return _behind(lowered, held, block, masked)
    # Copying a long block to put rows in front costs as much as folding it. So fold it alone, and mend its start.
    nothing = held.where(np.zeros(len(held.positions), bool))
    head = _behind(lowered, held, block.head(reach), masked)
    alone = (_rows_alone if rules.by_rows else _behind)(lowered, nothing, block, masked)
    return head and alone and (list(map(_mended, alone[0], head[0])), alone[1])


def _reach(rules: Rules, held: History, block: Block) -> int:
    """How many of a plain window's next events can need the rows that it holds."""
    if block.positions is None:
        return 2 * rules.rows_kept
    if not held.keys or block.positions.dtype == object:
        return len(block)
    newest = held.positions[-1:].item()
    return bisect_right(block.positions, newest, key=lambda position: rules.first_kept(position.item())) + 1


def _behind(lowered: Lowered, held: History, block: Block, masked: bool) -> tuple[Any, History] | None:
    rules = lowered.rules
    held = _from_line(held, rules.length) if rules.by_rows else held
    skip, keys = len(held.positions), list(dict.fromkeys(block.keys + held.keys))
    columns = [_joined(*pair) for pair in zip(held.columns, block.columns, strict=True)]
    numbers = np.concatenate([held.numbered(), block.numbered()]) if lowered.numbered else None
    times: Any = None if block.positions is None else _joined(Column(held.positions), Column(block.positions)).values
    if times is not None and times.dtype == object:
        return None
    places = dict(zip(keys, range(len(keys)), strict=True))
    own = np.array([places[key] for key in held.keys], np.int64)
    order, offsets = None, np.array([0, skip + len(block)])
    if block.codes is not None:
        codes = np.concatenate([np.repeat(own, held.sizes), block.codes], dtype=np.int32, casting="unsafe")
        order, offsets, times = deal(Groups(codes, len(keys)), times, True, None)
    ends = offsets[1:]
    if rules.by_rows:
        windows: Windows = RowWindows(offsets, min(rules.length, int(ends[-1]) + 1), -rules.lag)
        firsts = np.maximum(ends - min(rules.rows_kept, int(ends[-1])), offsets[:-1])
    elif block.in_order or is_sorted(times, offsets):
        number: Any = Fraction if times.dtype.kind == "i" else float
        closed = rules.holds_older, rules.holds_newer
        windows = TimeWindows(times, offsets, number(rules.length), number(0), closed, True, rounding=rules.rounding)
        firsts = first_needed(rules, times, offsets[:-1], ends)
    else:
        return None
    results = _evaluate(lowered, windows, order, columns, numbers, masked)

    rows = runs(firsts, ends - firsts)
    if rules.by_rows:
        origins = -offsets[:-1]
        origins[own] += held.positions[held.ends - held.sizes]
        positions: Array = runs(firsts + origins, ends - firsts)
    else:
        positions = times[rows]
    rows = rows if order is None else order[rows]
    tails = [column.apply(lambda array: array[rows]) for column in columns]
    kept = History(keys, ends - firsts, positions, None if numbers is None else numbers[rows], tails)
    if not kept.sizes.all():  # a key's events all lacked a time
        kept = kept.take(np.arange(len(rows)), kept.sizes)
    return [column.apply(lambda array: array[skip:]) for column in results], kept


def _rows_alone(lowered: Lowered, held: History, block: Block, masked: bool) -> tuple[Any, History]:
    """The rows before the first grid line are a group of their own, which puts batch's grid on the window's."""
    rules, count = lowered.rules, len(block)
    line = -block.first_number % rules.length
    windows = RowWindows(np.unique([0, line, count]), rules.length, -rules.lag)
    results = _evaluate(lowered, windows, None, block.columns, block.numbered() if lowered.numbered else None, masked)
    numbers = block.first_number + np.arange(count - rules.rows_kept, count)
    tails = [column.apply(lambda array: array[-rules.rows_kept :].copy()) for column in block.columns]
    return results, History([None], np.array([rules.rows_kept]), numbers, numbers, tails)


def _mended(results: Column, head: Column) -> Column:
    results.values[: len(head.values)] = head.values
    if results.missing is not None:
        results.missing[: len(head.values)] = head.missing
    return results

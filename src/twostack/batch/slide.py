"""Aggregates that slide, over any windows: as compiled sweeps, or with their structures in Python."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from twostack.aggregate import NUMBERS, Aggregate, Kinds, Premapped
from twostack.aggregates import resolve
from twostack.batch.fold import FaultError, NativeSweep, PythonSweep, python_rows
from twostack.batch.results import dtype_for, from_python
from twostack.batch.windows import Ranges, Scattered
from twostack.column import Column, Flags, from_objects, objects
from twostack.jit.fold import native_fold
from twostack.structures import Slider, Sliding
from twostack.structures.slider import Functions, Parts, Share, after
from twostack.structures.sweeps.windows import Windows, any_order


def can_sweep(column: Column) -> bool:
    return column.values.dtype != object or column.kind is str


def swept_dtype(aggregate: Aggregate[Any, Any, Any], kinds: Kinds, columns: Sequence[Column], nullable: bool) -> Any:
    """The type of array for a sweep's results: `object` if only they can tell."""
    kind = aggregate.result_type(kinds)
    if kind not in NUMBERS or not _is_bare(aggregate):
        return object
    if kind is not float and aggregate.returns is not int and columns[0].values.dtype == np.uint64:
        return object
    return dtype_for(kind, columns) if nullable or kind is float else np.float64


def _is_bare(aggregate: Aggregate[Any, Any, Any]) -> bool:
    """Whether its results come straight from a structure."""
    return _is_bare(aggregate.inner) if isinstance(aggregate, Premapped) else isinstance(aggregate, Sliding)


class Slide:
    """Evaluates sliding aggregates of the same columns together, so that those of a family share their structure."""

    def __init__(
        self, aggregates: list[Any], kinds: Kinds, dtypes: list[Any], least: float, *, skipna: bool, compiled: bool
    ) -> None:
        self._parts = Parts()
        self._outputs = [(self._parts.add(a), _is_bare(a), dtype) for a, dtype in zip(aggregates, dtypes, strict=True)]
        self._least, self._skipna, self._compiled = least, skipna, compiled
        self._premaps = {id(s): _native(s.premaps, kinds) for s in self._parts.shares if s.premaps and compiled}
        self.numbered = any(aggregate.numbered for aggregate in aggregates)
        self.holds_gil = not compiled or str in kinds or not all([*map(_is_bare, aggregates), *self._premaps.values()])

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        """Each aggregate's results."""
        values = columns[: len(columns) - self.numbered]
        gaps = [flags for column in values if (flags := column.absent()) is not None]
        absent = np.logical_or.reduce(gaps) if gaps else None
        windows = Windows(values[0], absent, ranges.start, ranges.end, self._compiled)
        if isinstance(ranges, Scattered):
            windows = any_order(windows)
        short = windows.counts < math.ceil(self._least)
        if not self._skipna and absent is not None:
            short |= windows.counts < windows.end - windows.start
        shares = [self._share(share, values, windows, short) for share in self._parts.shares]
        if windows.places is not None:
            shares = [[column.apply(lambda array: array[windows.places]) for column in share] for share in shares]
            short = short[windows.places]

        rows: list[Any] = []
        if not all(is_bare for _, is_bare, _ in self._outputs):
            each: list[Any] = [zip(*map(_items, share), strict=True) for share in shares]
            if folded := self._parts.folded:
                each.append(PythonSweep(folded, self._skipna, self._least)(columns, ranges)[0].values)
            rows = [None if gap else row for gap, row in zip(short.tolist(), zip(*each, strict=True), strict=True)]
        return [
            _as(dtype, assemble(shares)) if is_bare else Column(objects([row and assemble(row) for row in rows]))
            for assemble, is_bare, dtype in self._outputs
        ]

    def _share(self, share: Share, values: Sequence[Column], windows: Windows, short: Flags) -> list[Column]:
        if short.all():
            return [Column(np.zeros(len(short)), short)] * len(share.readers)
        if self._compiled and share.premaps:
            windows = replace(windows, column=_premapped(share, self._premaps[id(share)], values, windows))
        elif not self._compiled and (share.premaps or not windows.scattered or not can_sweep(windows.column)):
            return _walk(share, values, windows, short)
        results = []
        for reader in share.readers:
            result = reader.search(windows) if windows.scattered else None
            result = result or (reader.sweep(windows) if self._compiled else None)
            if result is None and self._compiled:
                raise FaultError
            if result is None:
                return _walk(share, values, windows, short)
            results.append(_flagged(result, reader, windows, short, self._least))
        return results


def _flagged(result: Column, reader: Sliding, windows: Windows, short: Flags, least: float) -> Column:
    """A sweep's results, with those of the windows that have too few values, or none, put right."""
    missing = short if result.missing is None else short | result.missing
    if not least:
        if (empty := reader.of([], None)) is None:
            missing = missing | (windows.counts == 0)
        else:
            result.values[windows.counts == 0] = empty
    return Column(result.values, missing, result.zone)


def _native(premaps: Functions, kinds: Kinds) -> NativeSweep | None:
    """The functions compiled, if they can be, as an aggregate whose window of one row gives their result."""
    fold = native_fold(after(premaps, resolve("last")), kinds, True)
    return None if isinstance(fold, str) or fold.program.result is not float else NativeSweep(fold, 1.0, float, False)


def _premapped(share: Share, native: NativeSweep | None, values: Sequence[Column], windows: Windows) -> Column:
    """The column that the premaps make. Unless it is of one plain type, with no new gaps, Python must do the work."""
    if native is None:
        rows = python_rows(values, numbered=False)
        items = [None if row is None else share.premapped(row) for row in rows]
        if len(set(map(type, items)) - {type(None)}) > 1 or not can_sweep(column := from_objects(items)):
            raise FaultError
    else:
        edges = np.arange(len(values[0].values) + 1)
        (column,) = native(values, Ranges(edges[:-1], edges[:-1], edges[1:]))
    if (spoiled := column.absent()) is not None and (spoiled != windows.gaps).any():
        raise FaultError
    for reader in share.readers:
        reader.check((column.kind,))
    return column


def _walk(share: Share, values: Sequence[Column], windows: Windows, short: Flags) -> list[Column]:
    slider = Slider(share.joined)
    keys = [None if row is None else (share.key(row),) for row in python_rows(values, numbered=False)]
    held, low, high, results = slider.build(), 0, 0, []
    for start, end, is_short in zip(windows.start.tolist(), windows.end.tolist(), short.tolist(), strict=True):
        if is_short:
            results.append([None] * len(share.readers))
            continue
        if start >= high or end <= low:
            held, low, high = slider.build(), start, start
        for key in filter(None, keys[low:start] + keys[end:high]):
            slider.pop(held, key)
        for key in filter(None, keys[start:low] + keys[high:end]):
            slider.push(held, key)
        low, high = start, end
        results.append(slider.eval(held, keys[end - 1] if start < end else None))
    return [Column(objects(column)) for column in zip(*results, strict=True)]


def _items(results: Column) -> list[Any]:
    """Python values, with None for the missing. A NaN is a result."""
    items: list[Any] = results.to_list() if results.values.dtype.kind in "mM" else results.values.tolist()
    for row in () if results.missing is None else np.flatnonzero(results.missing).tolist():
        items[row] = None
    return items


def _as(dtype: Any, results: Column) -> Column:
    if dtype is object:
        return Column(objects(_items(results)))
    values, missing = results.values, results.missing
    assert missing is not None
    if np.dtype(dtype).kind == "f":
        if values.dtype.kind in "iu" and not -(2**53) <= values.min() <= values.max() <= 2**53:
            from_python(np.unique(values[~missing]).tolist(), int, [], nullable=False)  # refuses any that would round
        values = values.astype(float, copy=False)
        values[missing] = np.nan
    return Column(values, missing)

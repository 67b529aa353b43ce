"""Aggregates that slide, over any windows: as compiled sweeps, or with their structures in Python."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import NUMBERS, Kinds, Premapped
from twostack.batch.fold import FaultError, NativeSweep, PythonSweep, python_rows
from twostack.batch.options import Options
from twostack.batch.pointwise import compile_assembly, compile_functions, each_row, premapped
from twostack.batch.results import dtype_for, from_python
from twostack.batch.windows import Ranges, Scattered
from twostack.column import Column, Flags, objects
from twostack.structures import Slider, Sliding
from twostack.structures.slider import Assemble, Parts, Share
from twostack.structures.sweeps.windows import Windows, any_order


def can_sweep(column: Column) -> bool:
    return column.values.dtype != object or column.kind is str


class _Output(NamedTuple):
    assemble: Assemble
    is_bare: bool
    """Whether its results come straight from a structure, with no `map` or `join` around it."""
    native: NativeSweep | None
    dtype: Any


class Slide:
    """Evaluates sliding aggregates of the same columns together, so that those of a family share their structure."""

    def __init__(
        self, aggregates: list[Any], columns: Sequence[Column], kinds: Kinds, least: float, options: Options
    ) -> None:
        """It is compiled if `options.jit`, and then raises `FaultError` at anything that only Python gets right."""
        self._least, self._options, self._parts = least, options, Parts()
        assemblies = [self._parts.add(aggregate) for aggregate in aggregates]
        shares = self._parts.shares if options.jit else []
        self._premaps = {id(share): compile_functions(share.premaps, kinds) for share in shares if share.premaps}
        self._outputs = [self._output(*each, columns, kinds) for each in zip(aggregates, assemblies, strict=True)]
        self.dtypes = [output.dtype for output in self._outputs]
        self.numbered = any(aggregate.numbered for aggregate in aggregates)
        self.holds_gil = object in self.dtypes or str in kinds or not all(self._premaps.values())

    def _output(self, aggregate: Any, assemble: Assemble, columns: Sequence[Column], kinds: Kinds) -> _Output:
        inner, kind, native = aggregate, aggregate.result_type(kinds), None
        while isinstance(inner, Premapped):
            inner = inner.inner
        is_bare, dtype = isinstance(inner, Sliding), object
        if self._options.jit and is_bare and kind in NUMBERS:
            if kind is float or inner.returns is int or columns[0].values.dtype != np.uint64:
                dtype = dtype_for(kind, columns) if self._options.nullable or kind is float else np.float64
        elif self._options.jit and not is_bare and kind in (None, float) and self._is_all_compiled():
            shares = [share.result_kinds((float,) if share.premaps else kinds) for share in self._parts.shares]
            if native := compile_assembly(assemble, shares):
                dtype = dtype_for(float, columns)
        return _Output(assemble, is_bare, native, dtype)

    def _is_all_compiled(self) -> bool:
        return not self._parts.folded and all(self._premaps.values())

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        """Each aggregate's results."""
        values = columns[: len(columns) - self.numbered]
        gaps = [flags for column in values if (flags := column.absent()) is not None]
        absent = np.logical_or.reduce(gaps) if gaps else None
        windows = Windows(values[0], absent, ranges.start, ranges.end, self._options.jit)
        if isinstance(ranges, Scattered):
            windows = any_order(windows)
        short = self._short(windows)
        shares = [self._share(share, values, windows, short) for share in self._parts.shares]
        if windows.places is not None:
            shares = [[column.apply(lambda array: array[windows.places]) for column in share] for share in shares]
            short = short[windows.places]
        folded = []
        if self._parts.folded:
            folded = PythonSweep(self._parts.folded, self._options.skipna, self._least)(columns, ranges)
        return [
            _as(output.dtype, output.assemble(shares)) if output.is_bare else _assembled(output, shares, folded, short)
            for output in self._outputs
        ]

    def _short(self, windows: Windows) -> Flags:
        """Which windows have too few values for a result."""
        short: Flags = windows.counts < math.ceil(self._least)
        if not self._options.skipna and windows.absent is not None:
            short |= windows.counts < windows.end - windows.start
        return short

    def _share(self, share: Share, values: Sequence[Column], windows: Windows, short: Flags) -> list[Column]:
        """The results of each of its readers."""
        compiled = self._options.jit
        if not compiled and (share.premaps or not windows.scattered or not can_sweep(windows.column)):
            return self._walk(share, values, windows)
        if share.premaps and windows.counts.any():
            column = premapped(share, self._premaps[id(share)], values)
            if not can_sweep(column):
                raise FaultError
            share.joined.check((column.kind,))
            windows = replace(windows, column=column, absent=column.absent())
            short = self._short(windows)
        if not (windows.counts[-1] or windows.counts.any()):
            blanks = [Column(np.zeros(len(short), reader.returns or float)) for reader in share.readers]
            return [_flagged(*each, windows, short, self._least) for each in zip(blanks, share.readers, strict=True)]
        results = []
        for reader in share.readers:
            result = reader.search(windows) if windows.scattered else None
            if compiled and not (result := result or reader.sweep(windows)):
                raise FaultError
            if not result:
                return self._walk(share, values, windows)
            results.append(_flagged(result, reader, windows, short, self._least))
        return results

    def _walk(self, share: Share, values: Sequence[Column], windows: Windows) -> list[Column]:
        slider = Slider(share.joined)
        keys = [None if row is None else share.key(row) for row in python_rows(values, numbered=False)]
        keys = [None if key is None else (key,) for key in keys]
        short = self._short(replace(windows, absent=np.array([key is None for key in keys], bool)))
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


def _assembled(output: _Output, shares: list[list[Column]], folded: list[Column], short: Flags) -> Column:
    """Results that pass through a `map`, which is given None or NaN like any other result of a `join`'s part."""
    readers = list(chain(*shares))
    if output.native and not short.all():
        gaps = [flags for reader in readers if (flags := reader.absent()) is not None]
        if not any((flags != short).any() for flags in gaps):
            return each_row(output.native, [*readers, Column(np.zeros(len(short)))])
    parts: list[Any] = [zip(*map(_items, share), strict=True) for share in shares]
    rows = zip(*parts, *[column.values for column in folded], strict=True)
    results = [None if gap else output.assemble(row) for gap, row in zip(short.tolist(), rows, strict=True)]
    if output.native:
        return Column(np.array(results, float), np.array([result is None for result in results]))
    return Column(objects(results))


def _flagged(result: Column, reader: Sliding, windows: Windows, short: Flags, least: float) -> Column:
    """A sweep's results, with those of the windows that have too few values, or none, put right."""
    missing = short if result.missing is None else short | result.missing
    if not least:
        if (empty := reader.of([], None)) is None:
            missing = missing | (windows.counts == 0)
        else:
            result.values[windows.counts == 0] = empty
    return Column(result.values, missing, result.zone)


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
        if values.dtype in (np.int64, np.uint64) and not -(2**53) <= values.min() <= values.max() <= 2**53:
            from_python(np.unique(values[~missing]).tolist(), int, [], nullable=False)  # refuses any that would round
        values = values.astype(float, copy=False)
        values[missing] = np.nan
    return Column(values, missing)

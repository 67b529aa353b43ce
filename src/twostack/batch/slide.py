"""Aggregates that slide, over any windows: as compiled sweeps, or with their structures in Python."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from twostack.aggregate import Premapped
from twostack.batch.bounds.rows import Ranges, Scattered
from twostack.batch.fold import CompiledFold, FaultError, PythonFold, python_rows
from twostack.batch.pointwise import NOT_FLOATS, compile_assembly, compile_functions, each_row, premapped
from twostack.data.column import Column, Flags, objects
from twostack.data.kinds import NUMBERS, Kinds
from twostack.query.graph import Aggregation
from twostack.query.results import as_items, dtype_for, from_python
from twostack.structures import Slider, Sliding
from twostack.structures.slider import Assemble, Parts, Share
from twostack.structures.sweeps.segments import ColumnWindows, any_order


def can_sweep(column: Column) -> bool:
    return column.values.dtype != object or column.kind is str


def why_not_swept(columns: Sequence[Column]) -> str:
    return "" if all(map(can_sweep, columns)) else "the values are Python objects"


class _Output(NamedTuple):
    assemble: Assemble
    is_bare: bool
    """Whether its results come straight from a structure, with no `map` or `join` around it."""
    native: CompiledFold | None
    dtype: Any
    caveat: str
    """What of it runs in Python, though its structures are compiled."""


class Slide:
    """Evaluates sliding aggregates of the same columns together, so that those of a family share their structure."""

    def __init__(self, aggregates: list[Any], asked: Aggregation, kinds: Kinds, is_compiled: bool) -> None:
        """They are all `asked` alike. Compiled, it raises `FaultError` at anything that only Python gets right."""
        self._asked, self._least, self._parts, self.is_compiled = asked, asked.least, Parts(), is_compiled
        assemblies = [self._parts.add(aggregate) for aggregate in aggregates]
        shares = self._parts.shares if is_compiled else []
        self._premaps = {id(share): compile_functions(share.premaps, kinds) for share in shares if share.premaps}
        self.outputs = [self._output(*each, kinds) for each in zip(aggregates, assemblies, strict=True)]
        self._tags = len(aggregates[0].tags)
        self.holds_gil = str in kinds or any(output.dtype is object or output.caveat for output in self.outputs)

    def _output(self, aggregate: Any, assemble: Assemble, kinds: Kinds) -> _Output:
        inner, kind, columns = aggregate, aggregate.result_type(kinds), self._asked.inputs
        while isinstance(inner, Premapped):
            inner = inner.inner
        if not self.is_compiled:
            return _Output(assemble, isinstance(inner, Sliding), None, object, "")
        reasons = [premap for premap in self._premaps.values() if isinstance(premap, str)]
        caveat = f"a premap runs in Python, because {reasons[0]}" if reasons else ""
        if isinstance(inner, Sliding):
            dtype = object
            if kind in NUMBERS and (kind is float or inner.returns is int or columns[0].values.dtype != np.uint64):
                dtype = dtype_for(kind, columns) if self._asked.nullable or kind is float else np.float64
            return _Output(assemble, True, None, dtype, caveat if inner is not aggregate else "")
        if self._parts.folded:
            caveat = "the parts that do not slide, and what joins them, run in Python"
        shares = [share.result_kinds((float,) if share.premaps else kinds) for share in self._parts.shares]
        native = caveat or (compile_assembly(assemble, shares) if kind in (None, float) else NOT_FLOATS)
        if isinstance(native, str):
            return _Output(assemble, False, None, object, caveat or f"its map runs in Python, because {native}")
        return _Output(assemble, False, native, dtype_for(float, columns), "")

    def __call__(self, columns: Sequence[Column], ranges: Ranges) -> list[Column]:
        """Each aggregate's results."""
        values = columns[: len(columns) - self._tags]
        gaps = [flags for column in values if (flags := column.absent()) is not None]
        absent = np.logical_or.reduce(gaps) if gaps else None
        windows = ColumnWindows(values[0], absent, ranges.start, ranges.end, self.is_compiled)
        if isinstance(ranges, Scattered):
            windows = any_order(windows)
        short = self._short(windows)
        shares = [self._share(share, values, windows, short) for share in self._parts.shares]
        if windows.places is not None:
            shares = [[column.apply(lambda array: array[windows.places]) for column in share] for share in shares]
            short = short[windows.places]
        folded = []
        if self._parts.folded:
            folded = PythonFold(self._parts.folded, self._asked.window.skipna, self._least)(columns, ranges)
        return [
            _as(output.dtype, output.assemble(shares)) if output.is_bare else _assembled(output, shares, folded, short)
            for output in self.outputs
        ]

    def _short(self, windows: ColumnWindows) -> Flags:
        """Which windows have too few values for a result."""
        short: Flags = windows.counts < math.ceil(self._least)
        if not self._asked.window.skipna and windows.absent is not None:
            short |= windows.counts < windows.end - windows.start
        return short

    def _share(self, share: Share, values: Sequence[Column], windows: ColumnWindows, short: Flags) -> list[Column]:
        """The results of each of its readers."""
        compiled = self.is_compiled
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

    def _walk(self, share: Share, values: Sequence[Column], windows: ColumnWindows) -> list[Column]:
        slider = Slider(share.joined)
        keys = [None if row is None else share.key(row) for row in python_rows(values)]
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
    parts: list[Any] = [zip(*map(as_items, share), strict=True) for share in shares]
    rows = zip(*parts, *[column.values for column in folded], strict=True)
    results = [None if gap else output.assemble(row) for gap, row in zip(short.tolist(), rows, strict=True)]
    if output.native:
        return Column(np.array(results, float), np.array([result is None for result in results]))
    return Column(objects(results))


def _flagged(result: Column, reader: Sliding, windows: ColumnWindows, short: Flags, least: float) -> Column:
    """A sweep's results, with those of the windows that have too few values, or none, put right."""
    missing = short if result.missing is None else short | result.missing
    if not least:
        if (empty := reader.of([], None)) is None:
            missing = missing | (windows.counts == 0)
        else:
            result.values[windows.counts == 0] = objects([empty])  # it may be a tuple
    return Column(result.values, missing, result.zone)


def _as(dtype: Any, results: Column) -> Column:
    if dtype is object and results.values.dtype == object and results.missing is not None:
        results.values[results.missing] = None
        return Column(results.values)
    if dtype is object:
        return Column(objects(as_items(results)))
    values, missing = results.values, results.missing
    assert missing is not None
    if np.dtype(dtype).kind == "f":
        if values.dtype in (np.int64, np.uint64) and not -(2**53) <= values.min() <= values.max() <= 2**53:
            from_python(np.unique(values[~missing]).tolist(), int, [], nullable=False)  # refuses any that would round
        values = values.astype(float, copy=False)
        values[missing] = np.nan
    return Column(values, missing)

"""The `premap` before a sliding structure and the `map` after it, compiled where the functions allow."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from twostack.aggregates import resolve
from twostack.batch.bounds.rows import Ranges
from twostack.batch.fold import CompiledFold, FaultError, python_rows
from twostack.compiler.tracing.memo import traced
from twostack.data.column import Column, from_objects
from twostack.data.kinds import Kinds
from twostack.structures.slider import Assemble, Functions, Share, after

NOT_FLOATS = "it gives other than floats"


def compile_functions(functions: Functions, kinds: Kinds) -> CompiledFold | str:
    """The functions in turn, as an aggregate over windows of one row; or why they must run in Python."""
    program = traced(after(functions, resolve("last")), kinds, True).program
    if isinstance(program, str):
        return program
    return CompiledFold(program, 1.0, [float], [True]) if program.shape is float else NOT_FLOATS


def compile_assembly(assemble: Assemble, shares: Sequence[Kinds]) -> CompiledFold | str:
    """The same for a row of every reader's result, of these kinds, and then one float so that it is always a tuple."""
    spans = tuple(pairwise(accumulate(map(len, shares), initial=0)))
    kinds = *[kind for share in shares for kind in share], float
    return compile_functions((lambda row: assemble([row[first:stop] for first, stop in spans]),), kinds)


def each_row(native: CompiledFold, columns: Sequence[Column]) -> Column:
    edges = np.arange(len(columns[0].values) + 1)
    results, faults = native(columns, Ranges(edges[:-1], edges[:-1], edges[1:]))
    if faults.values.any():
        raise FaultError
    return results


def premapped(share: Share, native: CompiledFold | str, columns: Sequence[Column]) -> Column:
    """The column that the share's premaps make. If it would change a value's type, Python must do all the work."""
    if not isinstance(native, str):
        return each_row(native, columns)
    items = [None if row is None else share.premapped(row) for row in python_rows(columns)]
    if len(set(map(type, items)) - {type(None)}) > 1:
        raise FaultError
    return from_objects(items)

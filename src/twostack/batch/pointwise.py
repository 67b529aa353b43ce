"""The `premap` before a sliding structure and the `map` after it, compiled where the functions allow."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from twostack.aggregate import Kinds
from twostack.aggregates import resolve
from twostack.batch.fold import FaultError, NativeSweep, python_rows
from twostack.batch.windows import Ranges
from twostack.column import Column, from_objects
from twostack.jit.fold import native_fold
from twostack.structures.slider import Assemble, Functions, Share, after


def compile_functions(functions: Functions, kinds: Kinds) -> NativeSweep | None:
    """The functions in turn, as an aggregate over windows of one row; None unless they compile and give floats."""
    fold = native_fold(after(functions, resolve("last")), kinds, True)
    return None if isinstance(fold, str) or fold.program.result is not float else NativeSweep(fold, 1.0, float, True)


def compile_assembly(assemble: Assemble, shares: Sequence[Kinds]) -> NativeSweep | None:
    """The same for a row of every reader's result, of these kinds, and then one float so that it is always a tuple."""
    spans = tuple(pairwise(accumulate(map(len, shares), initial=0)))
    kinds = *[kind for share in shares for kind in share], float
    return compile_functions((lambda row: assemble([row[first:stop] for first, stop in spans]),), kinds)


def each_row(native: NativeSweep, columns: Sequence[Column]) -> Column:
    edges = np.arange(len(columns[0].values) + 1)
    return native(columns, Ranges(edges[:-1], edges[:-1], edges[1:]))[0]


def premapped(share: Share, native: NativeSweep | None, columns: Sequence[Column]) -> Column:
    """The column that the share's premaps make. If it would change a value's type, Python must do all the work."""
    if native:
        return each_row(native, columns)
    items = [None if row is None else share.premapped(row) for row in python_rows(columns, numbered=False)]
    if len(set(map(type, items)) - {type(None)}) > 1:
        raise FaultError
    return from_objects(items)

"""The covariance or correlation of every pair of columns.

A gap is one only for the pairs of its own column. So a live window folds these aggregates over rows that `as_row` has
made, and batch runs their `pair` on each pair of columns, which gives the same bits.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, zip_longest
from typing import Any

import numpy as np

from twostack.aggregate import decimals_as_floats, readers
from twostack.aggregates.moments import Corrected
from twostack.aggregates.pairs import Comoments, Corr, Cov, Covarying
from twostack.aggregates.registry import MATRICES, AnyAggregate, Builtin
from twostack.data.column import Array, Indices, plain
from twostack.data.kinds import NUMBERS, Kinds
from twostack.errors import InvalidTypeError

Pairs = tuple[int, int, list[Comoments]]
"""(how many rows, how many columns, the state of each pair in the upper triangle)."""


def triangle(width: int) -> tuple[Indices, Indices, Indices]:
    """The two columns of each pair, and the matrix of the pairs' numbers."""
    left, right = np.triu_indices(width)
    places = np.empty((width, width), np.int64)
    places[left, right] = places[right, left] = np.arange(len(left))
    return left, right, places


class Matrix(Builtin[Any, Pairs, Array]):
    arity = None
    takes = None
    returns = np.ndarray

    @property
    def pair(self) -> Covarying:
        raise NotImplementedError

    def check(self, kinds: Kinds) -> None:
        if kinds == (object,):  # all that a window can make of rows of two lengths
            raise InvalidTypeError(f"{self.name} needs as many values in every row: give None for a missing one")
        if len(kinds) < 2 or kinds[0] is not str:
            raise self.misplaced()

    def misplaced(self) -> InvalidTypeError:
        return InvalidTypeError(
            f"{self.name} needs whole rows: ask for it alone, of a table or a 2-D array in memory, or of a Window"
        )

    def empty(self) -> Pairs:
        return 0, 0, []

    def unit(self, value: Any, /) -> Pairs:
        pair = self.pair
        row: list[Any] = [x if flag == "1" else None for flag, x in zip(value[0], value[1:], strict=True)]
        states = [pair.missing() if None in each else pair.unit(each) for each in combinations_with_replacement(row, 2)]
        return 1, len(row), states

    def combine(self, a: Pairs, b: Pairs, /) -> Pairs:
        pair = self.pair
        return a[0] + b[0], a[1] or b[1], [pair.combine(*x) for x in zip_longest(a[2], b[2], fillvalue=pair.empty())]

    def finalize(self, state: Pairs, /) -> Array:
        return self.finalize_sparing(state, math.inf)  # type: ignore[no-any-return]

    def finalize_sparing(self, state: Pairs, spare: float, /) -> Any:
        (rows, width, states), pair = state, self.pair
        results = [pair.finalize(each) if rows - each[0][0] <= spare else math.nan for each in states]
        return np.array([x if x == x else math.nan for x in results])[triangle(width)[2]] if rows else None


@dataclass(frozen=True)
class CovMatrix(Corrected, Matrix):
    """The `cov` of every pair of columns, each over the rows that have both.

    >>> ts.rolling([[1, 2], [3, 6], [4, 0]], 2).cov_matrix()[-1]
    array([[ 0.5, -3. ],
           [-3. , 18. ]])
    """

    ddof: int = 1
    name = "cov_matrix"

    @cached_property
    def pair(self) -> Cov:
        return Cov(self.ddof)


@dataclass(frozen=True)
class CorrMatrix(Matrix):
    """The `corr` of every pair of columns, each over the rows that have both.

    >>> ts.rolling([[1, 2], [3, 6], [4, 0]], 2).corr_matrix()[-1]
    array([[ 1., -1.],
           [-1.,  1.]])
    """

    name = "corr_matrix"
    pair = Corr()


MATRICES.update({cls.name: cls for cls in (CovMatrix, CorrMatrix)})


def takes_rows(aggregate: AnyAggregate) -> bool:
    return any(isinstance(reader, Matrix) for reader in readers(aggregate))


def as_row(value: Any) -> tuple[Any, ...]:
    """Which of its numbers are present, as in "101", and then the numbers. With no gap in it, it is never skipped."""
    items = value.tolist() if hasattr(value, "tolist") else value
    row = decimals_as_floats(plain(tuple(items))) if isinstance(items, list | tuple) else ()
    if not row or any(x is not None and type(x) not in NUMBERS for x in row):
        raise InvalidTypeError(f"the value {value!r} must be a row of numbers, one for each column of the matrix")
    return "".join(["0" if x is None else "1" for x in row]), *[False if x is None else x for x in row]


def stacked(results: list[Any], width: int) -> Array:
    """Matrices, or None for a missing one, as one array."""
    array = np.empty((len(results), width, width))
    for row, each in enumerate(results):
        array[row] = math.nan if each is None else each
    return array


def masked_if(masked: bool, matrices: Array) -> Array:
    return np.ma.MaskedArray(matrices, np.isnan(matrices)) if masked else matrices

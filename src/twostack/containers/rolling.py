"""`rolling` and `expanding`: every window of some data at once."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeVar, Unpack, overload

import numpy as np

from twostack.containers.call import Call, Keywords
from twostack.containers.libraries import handler
from twostack.containers.methods import Rolling
from twostack.containers.numpy import ArrayRolling
from twostack.data.column import Array
from twostack.errors import InvalidTypeError
from twostack.window import Bounds, Closed, Expanding, Span, TimeUnit, is_integer, parse_flag

if TYPE_CHECKING:
    import polars as pl

    from twostack.features.expressions import Expr


# The optional libraries are told apart by their methods, so that the types hold whichever of them are installed.
class _Series(Protocol):
    def to_frame(self) -> Any: ...


class _DataArray(Protocol):
    def to_dataset(self) -> Any: ...


class _ArrowColumn(Protocol):
    def is_null(self) -> Any: ...


class _Frame(Protocol):
    @property
    def columns(self) -> Any: ...


class _Dataset(Protocol):
    @property
    def data_vars(self) -> Any: ...


AColumn = TypeVar("AColumn", bound=_Series | _DataArray | _ArrowColumn)
ATable = TypeVar("ATable", bound=_Frame | _Dataset)
OneSize = SupportsIndex | str | timedelta | np.timedelta64 | Span | Bounds
Sizes = list[Any] | tuple[Any, ...]
Values = Array | Sequence[Any]
Arrays = dict[str, Array]


@overload
def rolling(data: Expr, size: OneSize, **keywords: Unpack[Keywords]) -> Rolling[Expr, Expr]: ...
@overload
def rolling(data: Values, size: OneSize, **keywords: Unpack[Keywords]) -> Rolling[Array, Arrays]: ...
@overload
def rolling(data: Values, size: Sizes, **keywords: Unpack[Keywords]) -> Rolling[Arrays, Arrays]: ...
@overload
def rolling(data: pl.Series, size: OneSize, **keywords: Unpack[Keywords]) -> Rolling[pl.Series, pl.DataFrame]: ...
@overload
def rolling(data: pl.Series, size: Sizes, **keywords: Unpack[Keywords]) -> Rolling[pl.DataFrame, pl.DataFrame]: ...
@overload
def rolling(data: pl.Expr, size: OneSize | Sizes, **keywords: Unpack[Keywords]) -> Rolling[pl.Expr, pl.Expr]: ...
@overload
def rolling(data: AColumn, size: OneSize, **keywords: Unpack[Keywords]) -> Rolling[AColumn, Any]: ...
@overload
def rolling(data: ATable, size: OneSize | Sizes, **keywords: Unpack[Keywords]) -> Rolling[ATable, ATable]: ...
@overload
def rolling(data: Any, size: Any, **keywords: Unpack[Keywords]) -> Rolling[Any, Any]: ...
def rolling(
    data: Any,
    size: Any,
    *,
    on: Any = None,
    by: Any = None,
    min_periods: float | None = None,
    closed: Closed | None = None,
    center: bool = False,
    shift: Any = None,
    step: Any = None,
    at: Any = None,
    skipna: bool = True,
    time_unit: TimeUnit | None = None,
    axis: int = 0,
    dim: Any = None,
    masked: bool = False,
    threads: int | None = None,
    jit: bool = True,
    tiebreak: Any = None,
    resolution: Any = None,
) -> Rolling[Any, Any]:
    """Windows of `size` over `data`. Results are of the data's kind, one for each row, in its order.

    Args:
        data: A list, an array, a column or table of pandas, Polars or Arrow, a Polars expression, an xarray object,
            a Dask or Spark collection, or an `Expr`.
        size: A number of rows, a duration such as "30s", months such as "1mo", a `Span` or `Bounds`; or a list.
        on: The times, or their column's name. Rows are taken in this order.
        by: The key of each row's group, or a column's name; or a list of either.
        min_periods: The fewest present values that give a result. By default N for N rows (N - 1 with
            `closed="neither"`), 1 for other windows, and 0 for `count`. A float such as 0.75 is that share of N rows.
        closed: Which edges the window holds: "right" (the default), "left", "both" or "neither".
        center: Whether to shift the window by half its size.
        shift: Rows or a duration by which the window ends later, or earlier if negative.
        step: Keep every kth row of each group; or give a result at each multiple of a duration, of months or of a
            `Span`.
        at: Times, or a table of the `on` and `by` columns: give a result for the window that ends at each.
        skipna: Whether to skip missing values, rather than make the result missing.
        time_unit: The unit of times that are plain numbers: "s", "ms", "us" or "ns".
        axis: The axis of an array to roll along.
        dim: The same for xarray.
        masked: Whether to give a masked array, or pandas' nullable types, in which integers stay integers.
        threads: The most threads to use; by default one for each core.
        jit: Whether to compile. The results are the same.
        tiebreak: A column that orders rows of the same time, in place of the input's order.
        resolution: A duration. The older edge moves back to a multiple of it, as in a live window that has one.

    >>> rolling([1, 2, 10, 20], 2, by=["a", "b", "a", "b"]).sum()
    array([nan, nan, 11., 22.])
    """
    if type(axis) is not int and not is_integer(axis):
        raise InvalidTypeError(f"axis={axis!r} must be an integer")
    arguments = size, on, by, min_periods, closed, center, shift, step, at, skipna, time_unit, axis, dim
    call = tuple.__new__(Call, (*arguments, parse_flag("masked", masked), threads, jit, tiebreak, resolution))
    if type(data) is np.ndarray:
        return ArrayRolling(data, call)
    return handler(data, engines=True).rolling(data, call)  # type: ignore[no-any-return]


@overload
def expanding(data: Expr, **keywords: Unpack[Keywords]) -> Rolling[Expr, Expr]: ...
@overload
def expanding(data: Values, **keywords: Unpack[Keywords]) -> Rolling[Array, Arrays]: ...
@overload
def expanding(data: pl.Series, **keywords: Unpack[Keywords]) -> Rolling[pl.Series, pl.DataFrame]: ...
@overload
def expanding(data: AColumn, **keywords: Unpack[Keywords]) -> Rolling[AColumn, Any]: ...
@overload
def expanding(data: ATable, **keywords: Unpack[Keywords]) -> Rolling[ATable, ATable]: ...
@overload
def expanding(data: Any, **keywords: Unpack[Keywords]) -> Rolling[Any, Any]: ...
def expanding(data: Any, **keywords: Unpack[Keywords]) -> Rolling[Any, Any]:
    """Windows of every row so far, with the keywords of `rolling`.

    >>> expanding([3, 1, 4]).max()
    array([3., 3., 4.])
    """
    return rolling(data, Expanding(), **keywords)

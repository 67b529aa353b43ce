"""Polars' expressions and lazy frames. They run the eager code: first on no rows, to learn the types of the results."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, cast

import polars as pl

from twostack.batch.grid import parse_step
from twostack.containers import polars as eager
from twostack.containers.call import Call
from twostack.containers.eager import is_simple
from twostack.containers.methods import Rolling
from twostack.containers.rolling import rolling as rolling_of
from twostack.containers.source import source_of
from twostack.errors import InvalidTypeError, InvalidValueError, UnknownNameError
from twostack.window import Bounds


def _dry(call: Call) -> Call:
    """A call whose results have the same types, and that needs no rows."""
    return call._replace(size=Bounds([], [])) if isinstance(call.size, Bounds) else call


def _conformed(results: pl.Series, dtype: Any) -> pl.Series:
    """The results in the type that the query was promised, unless that would change them."""
    if results.dtype == dtype:
        return results
    if not _fits(results, dtype):
        raise InvalidTypeError(
            f"a lazy query expected results of type {dtype}, which cannot hold these of type {results.dtype}: "
            "give the aggregate their type, as in returns=int or returns=str, or collect() the query first"
        )
    return results.cast(dtype)


def _fits(results: pl.Series, dtype: Any) -> bool:
    """Polars' cast alone would parse "12" as a number, and round a large integer."""
    found: Any = results.dtype
    if found == dtype or results.null_count() == len(results):
        return True
    if found == pl.Struct and dtype == pl.Struct:
        fields = dtype.to_schema()
        return all(part.name in fields and _fits(part, fields[part.name]) for part in results.struct.unnest())
    if found == pl.List and dtype == pl.List:
        return _fits(pl.Series([x for row in results.to_list() for x in row or ()], dtype=found.inner), dtype.inner)
    if found == pl.Datetime and dtype == pl.Datetime:
        return bool(found.time_zone == dtype.time_zone)
    if not ((found.is_numeric() or found == pl.Boolean) and dtype.is_numeric()):
        return False
    is_exact = results.cast(dtype, strict=False).cast(found, strict=False).equals(results)
    return is_exact or (found.is_float() and dtype.is_float())


def mapped(frame: pl.LazyFrame, compute: Callable[[pl.DataFrame], Any], schema: pl.Schema) -> pl.LazyFrame:
    """A query for a function of the whole frame, whose results are to have this schema."""

    def conforming(table: pl.DataFrame) -> pl.DataFrame:
        results = compute(table)
        return pl.DataFrame([_conformed(results[name], dtype) for name, dtype in schema.items()])

    # A filter or a slice that Polars moved ahead of this would change the windows.
    return frame.map_batches(
        conforming, schema=schema, predicate_pushdown=False, projection_pushdown=False, slice_pushdown=False
    )


class FrameRolling(Rolling[pl.LazyFrame, pl.LazyFrame]):
    def __init__(self, frame: pl.LazyFrame, call: Call) -> None:
        for name in "on", "by", "tiebreak":
            given = getattr(call, name)
            if given is not None and not all(isinstance(each, str | pl.Expr) for each in _listed(given)):
                raise InvalidTypeError(f"{name} must name columns of a LazyFrame: add the values with with_columns()")
        self._frame, self._call = frame, call
        self._empty = eager.rolling(pl.DataFrame(schema=frame.collect_schema()), _dry(call))

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        if not isinstance(results := self._empty.agg(aggregate, *others, **named), pl.DataFrame):
            raise InvalidTypeError("a LazyFrame cannot hold a matrix for each row: collect() it first")
        return mapped(
            self._frame, lambda table: eager.rolling(table, self._call).agg(aggregate, *others, **named), results.schema
        )

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        return f"when the query runs; for a few rows:\n{self._empty.explain(aggregate, *others, **named)}"


def _listed(given: Any) -> list[Any]:
    is_several = isinstance(given, list | tuple) and all(isinstance(each, str | pl.Expr | pl.Series) for each in given)
    return list(given) if is_several else [given]


def _expression(given: Any, argument: str) -> pl.Expr:
    if isinstance(given, str):  # nulls stand in for an unknown column, so that the error can be ours
        return pl.coalesce(pl.selectors.by_name(given, require_all=False), pl.lit(None))
    if isinstance(given, pl.Expr):
        return eager.single(given, argument)
    if len((source := source_of(given, argument)).shape) != 1:
        raise InvalidValueError(f"{argument} has shape {source.shape}: pass a column's name, an expression or a Series")
    return pl.lit(eager.own(source).native)


def _typed_afresh(values: pl.Expr) -> pl.Expr:
    """The same values by way of a selector. Without one, Polars keeps a function's first type for every later frame."""
    if values.meta.is_column():
        return pl.selectors.by_name(values.meta.output_name()).as_expr()
    return values if values.meta.has_multiple_outputs() else pl.coalesce(values, pl.selectors.empty())


@lru_cache(maxsize=256)
def _no_results(aggregate: Any, name: str, dtype: Any) -> pl.Series:
    """A simple aggregate's results have the same type over any window."""
    results: pl.Series = rolling_of(pl.Series(name, dtype=dtype), 1).agg(aggregate)
    return results.clear()


class ExpressionRolling(Rolling[pl.Expr, pl.Expr]):
    """Several results come as the fields of a struct."""

    def __init__(self, values: pl.Expr, call: Call) -> None:
        call.windows(), parse_step(call.step)  # refuse bad arguments now, not when the query runs
        self._values, self._call = values, call

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        inputs: list[pl.Expr] = []

        def wanted(given: Any, argument: str) -> Callable[[list[pl.Series]], pl.Series]:
            """Ask the query for a column, and return how to find it among those that it gives."""
            inputs.append(_expression(given, argument))
            place = len(inputs)

            def find(columns: list[pl.Series]) -> pl.Series:
                if isinstance(given, str) and columns[place].name != given and columns[place].dtype == pl.Null:
                    raise UnknownNameError(f"unknown column for {argument}, {given!r}: the frame has none of that name")
                return columns[place]

            return find

        call = self._call
        given = {"on": call.on, "tiebreak": call.tiebreak, "at": call.at if isinstance(call.at, pl.Expr) else None}
        asks = {name: wanted(each, name) for name, each in given.items() if each is not None}
        keys = [] if call.by is None else [wanted(key, "by") for key in _listed(call.by)]
        extra = [wanted(other, "the other column") for other in others]
        own = self._values.meta.output_name() if self._values.meta.is_column() else None
        pairs = {
            name: (wanted(each[0], name), each[1])
            for name, each in named.items()
            if isinstance(each, tuple) and len(each) == 2 and not (isinstance(each[0], str) and each[0] == own)
        }

        def compute(call: Call, columns: list[pl.Series], dtype: Any = None) -> pl.Series:
            found: dict[str, Any] = {name: find(columns) for name, find in asks.items()}
            if call.by is not None:
                found["by"] = [find(columns) for find in keys]
            paired = {name: (find(columns), each) for name, (find, each) in pairs.items()}
            window = eager.rolling(columns[0], call._replace(**found) if found else call)
            results = window.agg(aggregate, *(find(columns) for find in extra), **(named | paired))
            if isinstance(results, pl.Series):
                return results
            if isinstance(dtype, pl.Struct):  # in a group, the columns come without their names
                results.columns = [field.name for field in dtype.fields]
            return cast(pl.DataFrame, results).to_struct(columns[0].name)

        @cache  # Polars asks each time that it plans the query
        def no_results(*columns: tuple[str, Any]) -> pl.Series:
            try:
                if is_simple(aggregate) and not (others or named or isinstance(call.size, list | tuple)):
                    return _no_results(aggregate, *columns[0])
                return compute(_dry(call), [pl.Series(name, dtype=dtype) for name, dtype in columns]).clear()
            except Exception:  # Polars would hide it now. It is raised again when the query runs
                return pl.Series(dtype=pl.Float64)

        def answer(columns: Any, return_dtype: Any = None) -> pl.Series:
            """Polars first calls this with no `return_dtype` and made-up rows, to learn that type."""
            if return_dtype is None:
                return no_results(*[(column.name, column.dtype) for column in columns])
            return _conformed(compute(call, columns, return_dtype), return_dtype)

        return pl.map_batches([_typed_afresh(self._values), *inputs], answer)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        return "an expression's path depends on its values: explain the same call on a Series or a DataFrame"


def rolling(data: pl.Expr | pl.LazyFrame, call: Call) -> Rolling[Any, Any]:
    return ExpressionRolling(data, call) if isinstance(data, pl.Expr) else FrameRolling(data, call)

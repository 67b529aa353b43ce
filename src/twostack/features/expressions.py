"""`Expr`: a value for each row, written in terms of columns, before there is any data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import fields
from datetime import date, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, Unpack, overload
from uuid import UUID

import numpy as np

from twostack import aggregate as scalars
from twostack.aggregates import BUILTINS, AnyAggregate, join, resolve
from twostack.aggregates.decay import EwmSumNow
from twostack.aggregates.matrices import Matrix
from twostack.batch.grid import parse_step
from twostack.compiler.tracing.functions import STAND_INS
from twostack.containers import ewm as fading
from twostack.containers import rolling as calls
from twostack.containers.call import Call, Keywords
from twostack.containers.methods import Rolling
from twostack.containers.source import Source, is_name, not_a_column
from twostack.data.column import plain
from twostack.errors import InvalidTypeError, InvalidValueError, UnknownMethodError, unknown_name
from twostack.features.fields import check_field, fields_of
from twostack.features.nodes import Apply, Constant, Field, Frame, Input, Lag, Name, Node, Window
from twostack.features.operators import OPERATORS
from twostack.features.printing import Place, frame_arguments, literal, printed
from twostack.window import is_integer

T = TypeVar("T")

_UNFIXED = "Y", "M", "generic"
_ELSEWHERE = {"shift": "lag", "fillna": "fill_missing", "fill_null": "fill_missing", "where": "filter"}
_ELSEWHERE |= dict.fromkeys(["isna", "isnull", "is_null"], "is_missing")
"""What pandas and Polars call some of our methods."""
_UFUNCS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "power": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "invert": "~",
    "absolute": "abs",
    "isnan": "is_missing",
}
"""NumPy's names for our operators, where they differ."""


def node_of(operand: object) -> Node:
    """An expression's node, or a constant's."""
    if isinstance(operand, Expr):
        if several := fields_of(operand.node):
            raise InvalidTypeError(f"{operand} has several results: choose one, as in [{next(iter(several))!r}]")
        return operand.node
    if isinstance(operand, np.timedelta64) and not np.isnat(operand) and np.datetime_data(operand.dtype)[0] in _UNFIXED:
        raise InvalidValueError(f"{operand!r} is not a fixed duration: give it in days or less")
    value = plain(operand.to_numpy() if isinstance(operand, timedelta) and hasattr(operand, "to_numpy") else operand)
    if not isinstance(value, int | float | Decimal | str | bytes | date | timedelta | UUID | np.generic | None):
        if isinstance(operand, Rolling | fading.Ewm):
            raise InvalidTypeError(f"{operand!r} has no values yet: choose an aggregate, such as .mean()")
        raise InvalidTypeError(
            f"an expression cannot hold a {type(operand)}: use a constant, or ts.col(name) for a column"
        )
    return Constant(float(value) if isinstance(value, Decimal | float) else value)


def _not_numpys(name: str) -> InvalidTypeError:
    advice = (
        f"use a window, as in x.rolling(20).{name}()" if name in BUILTINS else "give ts.apply a function of one row"
    )
    return InvalidTypeError(f"an expression has no np.{name}: {advice}")


def _made(node: Node, *operands: object) -> Expr:
    places = [each.places for each in operands if isinstance(each, Expr) and each.places]
    return Expr(node, {node: place for each in places for node, place in each.items()})


def operate(operator: str, *operands: object, detail: Any = None) -> Expr:
    return _made(Apply(operator, detail, inputs=tuple(map(node_of, operands))), *operands)


def _binary(operator: str) -> Callable[[Expr, Operand], Expr]:
    return lambda self, other: operate(operator, self, other)


def _both_ways(operator: str) -> tuple[Callable[[Expr, Operand], Expr], Callable[[Expr, Operand], Expr]]:
    return _binary(operator), lambda self, other: operate(operator, other, self)


class Expr:
    """A value for each row. Begin with `ts.col` or `ts.formula`, and compute it with `ts.Features`.

    >>> close = ts.col("close")
    >>> (close / close.lag(1) - 1).rolling(20).std()
    std(close / lag(close, 1) - 1, 20)
    """

    __slots__ = ("node", "places")
    __pandas_priority__ = 5000  # so that pandas' columns leave their operators to us

    def __init__(self, node: Node, places: Mapping[Node, Place] | None = None) -> None:
        self.node, self.places = node, places or {}
        """Where in a formula each node was written, if it was."""

    def __repr__(self) -> str:
        return printed(self.node)

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(f"{self} has a value for each row: use &, |, ~ and ts.where, not and, or, not and if")

    def __iter__(self) -> NoReturn:
        raise InvalidTypeError(f"{self} has no values yet: compute it with ts.Features(...).batch(data)")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Expr:
        """As in `np.log(expr)`, and in the operators of NumPy's numbers."""
        if (operator := _UFUNCS.get(name := ufunc.__name__, name)) not in OPERATORS or method != "__call__" or keywords:
            raise _not_numpys(name)
        return operate(operator, *[x[()] if isinstance(x, np.ndarray) else x for x in operands])

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Expr:
        """Without this, NumPy would take an expression for one number, and `np.mean(x)` would be x."""
        if function is np.where and len(arguments) == 3:
            return operate("where", *arguments)
        if function is np.clip and len(arguments) == 3 and arguments[0] is self and not keywords:
            return Expr.clip(*arguments)
        raise _not_numpys(function.__name__)

    def __float__(self) -> NoReturn:
        raise InvalidTypeError(f"{self} has a value for each row: use its methods, or give ts.apply a function of one")

    def __round__(self, digits: int | None = None) -> NoReturn:
        self.__float__()

    def __hash__(self) -> int:
        return id(self)

    __add__, __radd__ = _both_ways("+")
    __sub__, __rsub__ = _both_ways("-")
    __mul__, __rmul__ = _both_ways("*")
    __truediv__, __rtruediv__ = _both_ways("/")
    __floordiv__, __rfloordiv__ = _both_ways("//")
    __mod__, __rmod__ = _both_ways("%")
    __pow__, __rpow__ = _both_ways("**")
    __and__, __rand__ = _both_ways("&")
    __or__, __ror__ = _both_ways("|")
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return operate("==", self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return operate("!=", self, other)

    def __neg__(self) -> Expr:
        return operate("negative", self)

    def __pos__(self) -> Expr:
        return self

    def __invert__(self) -> Expr:
        return operate("~", self)

    def __getitem__(self, field: str) -> Expr:
        """One of a window's several results."""
        if not (isinstance(self.node, Name) and isinstance(field, str)):
            check_field(self.node, field)
        return _made(Field(field, inputs=(self.node,)), self)

    def abs(self) -> Expr:
        """The magnitude."""
        return operate("abs", self)

    __abs__ = abs

    def log(self) -> Expr:
        """The natural logarithm."""
        return operate("log", self)

    def log1p(self) -> Expr:
        """log(1 + x), accurate near 0."""
        return operate("log1p", self)

    def exp(self) -> Expr:
        """The exponential."""
        return operate("exp", self)

    def sqrt(self) -> Expr:
        """The square root."""
        return operate("sqrt", self)

    def sign(self) -> Expr:
        """-1, 0 or 1."""
        return operate("sign", self)

    def clip(self, lo: Operand = None, hi: Operand = None) -> Expr:
        """The value, but at least `lo` and at most `hi`. None is no limit."""
        raised = self if lo is None else maximum(self, lo)
        return raised if hi is None else minimum(raised, hi)

    def is_in(self, values: Iterable[Any]) -> Expr:
        """Whether it equals one of these constants."""
        is_several = isinstance(values, Iterable) and not isinstance(values, str | bytes | Expr)
        nodes = [node_of(each.as_py() if hasattr(each, "as_py") else each) for each in values] if is_several else []
        constants = [node.value for node in nodes if isinstance(node, Constant)]
        if not is_several or len(constants) < len(nodes):
            raise InvalidTypeError(f"is_in() takes a list of constants, not {values!r}")
        return operate("is_in", self, detail=tuple(sorted(set(constants) - {None}, key=repr)))

    def seconds(self) -> Expr:
        """A duration in seconds, or a time in seconds since the epoch. Plain numbers are in the set's `time_unit`."""
        return operate("seconds", self)

    def is_missing(self) -> Expr:
        """Whether it is missing."""
        return operate("is_missing", self)

    def fill_missing(self, value: Operand) -> Expr:
        """The value, or this one where it is missing."""
        return operate("fill_missing", self, value)

    def filter(self, condition: Operand) -> Expr:
        """The value where the condition holds, and missing elsewhere."""
        return operate("filter", self, condition)

    def lag(self, k: int = 1) -> Expr:
        """The value k rows back in the group."""
        if not is_integer(k):
            raise InvalidTypeError(f"k={k!r} must be a whole number of rows")
        if k < 0:
            raise InvalidValueError(f"k={k} must be 0 or more; to look ahead, use rolling(1, shift={-k}).last()")
        return _made(Lag(int(k), inputs=(node_of(self),)), self) if k else self

    def diff(self, k: int = 1) -> Expr:
        """The change since k rows back."""
        return self - self.lag(k)

    def pct_change(self, k: int = 1) -> Expr:
        """The change since k rows back, as a fraction of that value."""
        return self / self.lag(k) - 1

    def rolling(self, size: calls.OneSize, **keywords: Unpack[Keywords]) -> Rolling[Expr, Expr]:
        """Windows, as `ts.rolling` makes them. They have the set's `by` unless given one; `by=()` is none."""
        return calls.rolling(self, size, **keywords)

    def expanding(self, **keywords: Unpack[Keywords]) -> Rolling[Expr, Expr]:
        """Windows of all the rows so far, with the keywords of `ts.expanding`."""
        return calls.expanding(self, **keywords)

    def ewm(self, **keywords: Unpack[fading.Keywords]) -> fading.Ewm[Expr]:
        """Exponentially weighted statistics, with the keywords of `ts.ewm`."""
        return fading.ewm(self, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.node,)

    if not TYPE_CHECKING:  # so that a type checker reports a misspelt method too

        def __getattr__(self, name):
            if name.startswith("_") or name in self.__slots__:
                raise AttributeError(name)
            if name in BUILTINS:
                raise UnknownMethodError(
                    f"{name}() needs a window, as in rolling(20).{name}() or ts.across(x).{name}()"
                )
            if name in _ELSEWHERE:
                raise UnknownMethodError(f"unknown method {name!r}: did you mean {_ELSEWHERE[name]!r}?")
            raise UnknownMethodError(str(unknown_name("method", name, METHODS)))


METHODS = {name: method for name, method in vars(Expr).items() if name[0] != "_" and callable(method)}
Operand = Expr | float | Decimal | str | bytes | date | timedelta | UUID | np.generic | None


def col(name: Hashable) -> Expr:
    """The column of this name."""
    if not isinstance(name := plain(name, numbers_only=True), str | int | tuple):
        raise InvalidTypeError(f"ts.col() takes a column's name, not a {type(name).__name__}")
    return Expr(Input(name))


@overload
def where(condition: Expr, a: Operand, b: Operand) -> Expr: ...
@overload
def where(condition: object, a: T, b: T) -> T: ...
def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` if the condition holds, else `b`. In an aggregate, it has no branch once compiled. Both are evaluated.

    >>> 6 / where(0 > 0, 0, 1)
    6.0
    >>> where(ts.col("x") > 0, 1, -1)
    where(x > 0, 1, -1)
    """
    if type(condition) is Expr or type(a) is Expr or type(b) is Expr:
        return operate("where", condition, a, b)
    return a if condition else b


STAND_INS[where] = STAND_INS[scalars.where]


def minimum(a: Operand, b: Operand) -> Expr:
    """The smaller of two values in each row; missing if either is."""
    return operate("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    """The larger of two values in each row; missing if either is."""
    return operate("maximum", a, b)


def apply(function: Callable[..., Any], /, *operands: Operand, returns: type | None = None) -> Expr:
    """A function of each row's values, compiled as an aggregate's are. It is not called where any is missing.

    `returns` is the type of its results, which is worth giving if it cannot be compiled.
    """
    if not callable(function) or Expr not in map(type, operands):
        raise InvalidTypeError("ts.apply() takes a function and then its arguments, as in ts.apply(f, ts.col('x'))")
    if not isinstance(returns, type | None):
        raise InvalidTypeError(f"returns={returns!r} is not a type: use float, int, bool or str")
    return operate("apply", *operands, detail=(function, returns))


class ExprRolling(Rolling[Expr, Expr]):
    """Windows over an expression. Named aggregates are the fields of one `Expr`."""

    __slots__ = ("_frame", "_values")

    def __init__(self, values: Expr, frame: Frame) -> None:
        self._values, self._frame = values, frame

    def __repr__(self) -> str:
        arguments = frame_arguments(self._frame)
        if self._frame.is_across:
            return f"across({self._values}{arguments.removeprefix(literal('across'))})"
        return f"rolling({self._values}, {arguments})"

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        if (aggregate is None) == (not named):
            raise InvalidTypeError(
                "agg() takes either an aggregate, as in agg('max'), or named ones, as in agg(hi='max')"
            )
        if isinstance(aggregate, list) and all(isinstance(name, str) for name in aggregate):
            named = {name: name for name in aggregate}
        chosen: AnyAggregate = join(**named) if named else resolve(aggregate)
        operands = [self._values, *[col(other) if isinstance(other, str) else other for other in others]]
        for reader in scalars.readers(chosen):
            if isinstance(reader, Matrix):
                raise InvalidTypeError(f"{reader!r} reads a table, not an expression: use cov() or corr() of each pair")
            if reader.arity not in (None, len(operands)) and not isinstance(reader, EwmSumNow):
                raise InvalidValueError(f"{reader!r} reads {reader.arity} of the columns, not {len(operands)}")
        self._frame.options().check(chosen)
        return _made(Window(chosen, self._frame, inputs=tuple(map(node_of, operands))), *operands)

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        return "an expression's path depends on its set: use ts.Features(...).explain()"


def names_of(by: Any, argument: str = "by") -> tuple[Hashable, ...] | None:
    """The names of some columns, given as one or a list of names or of `ts.col`s."""
    if by is None:
        return None
    given = by if isinstance(by, list | tuple) else [by]
    names = [
        each.node.name if isinstance(each, Expr) and isinstance(each.node, Input | Name) else each for each in given
    ]
    if not all(map(is_name, names)):
        raise InvalidTypeError(f"{argument} must name columns, as there is no data yet; not {by!r}")
    return tuple(dict.fromkeys(names))


OF_THE_SET = dict.fromkeys(["on", "tiebreak", "at", "time_unit", "threads", "dim"]) | {"axis": 0, "masked": False}
"""The keywords of `rolling` that a window of an expression does not take, and their defaults."""


def _frame(call: Call) -> Frame:
    if given := [name for name, default in OF_THE_SET.items() if getattr(call, name) is not default]:
        raise InvalidValueError(f"a window of an expression takes no {given[0]}=: that is up to its ts.Features")
    if isinstance(call.size, list | tuple):
        raise InvalidTypeError("a window of an expression has one size: make a feature for each")
    options, _ = call.windows()[None], parse_step(call.step)
    values = {each.name: (getattr(options, each.name), each.default) for each in fields(options)[1:] if each.init}
    settings = [(name, value) for name, (value, default) in values.items() if value != default]
    return Frame(options.size, names_of(call.by), tuple(settings), call.step)


def rolling(values: Expr, call: Call) -> ExprRolling:
    if not isinstance(values, Expr):
        raise InvalidTypeError(f"data must be a column, a table or an expression, not a {type(values).__name__}")
    return ExprRolling(values, _frame(call))


def source(column: Any, argument: str) -> Source:
    if not isinstance(column, Source):
        raise not_a_column(column, argument)
    return column


def across(values: Expr, by: Any = None, *, min_periods: int | None = None, skipna: bool = True) -> Rolling[Expr, Expr]:
    """Windows that hold all the rows of one time, in input order; with `by`, those that share that key too.

    `rank`, `zscore` and the residual of `ols` are of each row. Any other result is the same for all those rows.

    >>> across(ts.col("close"), by="sector").rank()
    rank(close, "across", by="sector")
    """
    if not isinstance(values, Expr):
        raise InvalidTypeError(f"across() takes an expression, such as ts.col(name), not a {type(values).__name__}")
    made: Any = values.expanding(by=() if by is None else by, min_periods=min_periods, skipna=skipna)
    return ExprRolling(values, made._frame._replace(is_across=True))

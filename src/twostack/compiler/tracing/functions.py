"""The functions that a compiled aggregate may call, each with what stands in for it on symbols."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from twostack.aggregate import where
from twostack.compiler.tracing.nodes import UncompilableError
from twostack.compiler.tracing.symbols import Symbol, is_number, kind_of

Function = Callable[..., Any]


def _on_symbols(original: Function, traced: Function) -> Function:
    """Known numbers go to the real function, as do arguments that it will reject."""

    def stand_in(*arguments: Any) -> Any:
        symbol = next((argument for argument in arguments if isinstance(argument, Symbol)), None)
        if symbol is None or not all(map(is_number, arguments)):
            return original(*arguments)
        return traced(*map(symbol.like, arguments))

    return stand_in


def _shaped_alike(a: Any, b: Any) -> bool:
    if isinstance(a, tuple):
        return type(a) is type(b) and len(a) == len(b) and all(map(_shaped_alike, a, b))
    return is_number(a) and kind_of(a) is kind_of(b)


def _where(condition: Any, a: Any, b: Any) -> Any:
    if not isinstance(condition, Symbol) or not _shaped_alike(a, b):
        return a if condition else b
    if isinstance(a, tuple):
        return tuple.__new__(type(a), [_where(condition, x, y) for x, y in zip(a, b, strict=True)])
    return condition.as_bool().choose(a, b)


def _extreme(beats: Function) -> Function:
    def stand_in(*arguments: Any, **options: Any) -> Any:
        if options:
            raise UncompilableError(f"it passes {', '.join(options)} to min or max")
        best, *others = arguments[0] if len(arguments) == 1 else arguments
        for other in others:
            best = _where(beats(other, best), other, best)
        return best

    return stand_in


def _isinstance(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        return any(_isinstance(value, each) for each in wanted)
    return issubclass(kind_of(value), next((kind for kind in (float, int, bool) if STAND_INS[kind] is wanted), wanted))


def _from_libm(name: str) -> Function:
    """Python calls the same C function, so the bits agree."""
    return lambda x, *others: x.as_float().checked_call(name, *(other.as_float() for other in others))


def _log(x: Symbol, base: Symbol | None = None) -> Symbol:
    logarithm = x.as_float().checked_call("log")
    return logarithm if base is None else logarithm / _log(base)


def _squared(x: Symbol) -> tuple[Symbol, Symbol]:
    """The square and its rounding error, by Dekker's split into halves."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    low, square = x - high, x * x
    return square, high * high - square + 2.0 * high * low + low * low


def _hypot(*coordinates: Symbol) -> Symbol:
    """Python has an algorithm of its own, which varies with the version but rounds correctly unless a tie is close.

    So this rounds correctly too. It faults near a tie, and where squares would leave the range of floats.
    """
    sizes = [abs(x.as_float()) for x in coordinates]
    zero = total = error = sizes[0].like(0.0)
    for square, lost in map(_squared, sizes):
        both = total + square
        part = both - total
        total, error = both, error + lost + ((total - (both - part)) + (square - part))
    root = total.call("sqrt")
    square, lost = _squared(root)
    correction = (total - square - lost + error) / (root > 0).choose(2.0 * root, 1.0)
    low, high = root + correction * (1 - 2.0**-20), root + correction * (1 + 2.0**-20)
    is_unsure = (low < high) | (high < low) | ((total < 2.0**-800) & (sum(sizes, zero) > 0))
    return low.unless(reduce(operator.or_, [size > 2.0**400 for size in sizes], is_unsure))


def _to_whole(name: str) -> Function:
    return lambda x: (x.call(name) if x.kind is float else x).as_int()


_LIBM = ["exp", "expm1", "log2", "log10", "log1p", "pow", "sin", "cos", "tan", "asin", "acos", "atan", "tanh"]
_TRACED: dict[Function, Function] = {
    float: Symbol.as_float,
    int: Symbol.as_int,
    bool: Symbol.as_bool,
    divmod: lambda a, b: (a // b, a % b),
    math.sqrt: lambda x: x.as_float().call("sqrt").unless(x < 0),
    math.fabs: lambda x: abs(x.as_float()),
    math.copysign: lambda x, sign: x.as_float().call("copysign", sign.as_float()),
    math.isnan: lambda x: x != x,
    math.isinf: lambda x: abs(x.as_float()) == math.inf,
    math.isfinite: Symbol.is_finite,
    math.log: _log,
    math.atan2: lambda y, x: y.as_float().call("atan2", x.as_float()),
    math.hypot: _hypot,
    math.radians: lambda x: x.as_float() * math.radians(1),
    math.degrees: lambda x: x.as_float() * math.degrees(1),
    **{getattr(math, name): _to_whole(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _from_libm(name) for name in _LIBM},
}
_OPERATORS = "add sub mul truediv floordiv mod neg and_ or_ xor lt le gt ge eq ne".split()  # noqa: SIM905
_AS_THEY_ARE = [abs, all, any, enumerate, len, pow, range, reversed, round, tuple, zip]
_AS_THEY_ARE += [getattr(operator, name) for name in _OPERATORS]

STAND_INS: dict[Any, Function] = {
    where: _where,
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    isinstance: _isinstance,
    **{original: _on_symbols(original, traced) for original, traced in _TRACED.items()},
    **{function: function for function in _AS_THEY_ARE},  # type: ignore[misc]
}

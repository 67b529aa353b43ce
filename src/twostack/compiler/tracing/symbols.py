"""Numbers that record what is done to them.

Each operator does what Python's does. Where that would raise, or leave 64 bits, it marks the path as faulted.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

from twostack.compiler.tracing.nodes import UncompilableError
from twostack.compiler.tracing.paths import Path

EXACT = 2**53  # up to here, every integer is a float
LOWEST = -(2**63)

Operator = Callable[["Symbol", "Symbol"], "Symbol"]


def _binary(operate: Operator, *, swapped: bool = False) -> Callable[[Symbol, object], Symbol]:
    def method(self: Symbol, other: object) -> Symbol:
        if not is_number(other):
            return NotImplemented  # type: ignore[no-any-return]
        return operate(self.like(other), self) if swapped else operate(self, self.like(other))

    return method


def _both_ways(operate: Operator) -> tuple[Callable[[Symbol, object], Symbol], Callable[[Symbol, object], Symbol]]:
    return _binary(operate), _binary(operate, swapped=True)


def _refuse(what: str) -> Callable[..., NoReturn]:
    def method(*_: object) -> NoReturn:
        raise UncompilableError(f"it uses a value {what}")

    return method


def is_number(value: object) -> bool:
    return type(value) in (Symbol, float, int, bool)


def kind_of(value: object) -> type:
    return value.kind if isinstance(value, Symbol) else type(value)


def _alike(a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """Both as floats if either is one, otherwise as integers."""
    return (a.as_float(), b.as_float()) if float in (a.kind, b.kind) else (a.as_int(), b.as_int())


def _add(a: Symbol, b: Symbol) -> Symbol:
    a, b = _alike(a, b)
    total = a.apply("add", b)
    return total.unless((a ^ total) & (b ^ total) < 0) if a.kind is int else total


def _subtract(a: Symbol, b: Symbol) -> Symbol:
    a, b = _alike(a, b)
    difference = a.apply("sub", b)
    return difference.unless((a ^ b) & (a ^ difference) < 0) if a.kind is int else difference


def _multiply(a: Symbol, b: Symbol) -> Symbol:
    a, b = _alike(a, b)
    product = a.apply("mul", b)
    return product.unless(a.apply("mul_overflows", b, kind=bool)) if a.kind is int else product


def _divide(a: Symbol, b: Symbol) -> Symbol:
    exactly = float not in (a.kind, b.kind)  # Python divides integers without rounding them first
    return a.as_float(exactly).apply("div", b.as_float(exactly)).unless(b == 0)


def _divmod(a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """Machines round a quotient towards zero; Python rounds it down."""
    a, b = _alike(a, b)
    if a.kind is int:
        traps = (b == 0) | ((a == LOWEST) & (b == -1))
        b = traps.choose(1, b).unless(traps)
        quotient, rest = a.apply("div", b), a.apply("rem", b)
    else:
        rest = a.call("fmod", b).unless(b == 0)
        quotient = (a - rest).apply("div", b)
    too_high = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = too_high.choose(quotient.apply("sub", b.like(b.kind(1))), quotient)
    rest = too_high.choose(rest.apply("add", b), rest)
    if a.kind is int:
        return quotient, rest
    whole, zero = quotient.call("floor"), a.like(0.0)
    whole = (quotient - whole > 0.5).choose(whole + 1.0, whole)
    return (
        (quotient == 0).choose(zero.call("copysign", a.apply("div", b)), whole),
        (rest == 0).choose(zero.call("copysign", b), rest),
    )


def _power(base: Symbol, exponent: Symbol) -> Symbol:
    if float in (base.kind, exponent.kind) or exponent < 0:
        return base.as_float().checked_call("pow", exponent.as_float())
    result = base.like(1)
    for _ in range(exponent.small_constant()):
        result *= base
    return result


def _shift_left(a: Symbol, places: Symbol) -> Symbol:
    return _multiply(a.integer(), a.like(1 << places.small_constant()))


def _shift_right(a: Symbol, places: Symbol) -> Symbol:
    return a.integer().apply("shift_right", a.like(places.small_constant()))


def _bitwise(op: str) -> Operator:
    def operate(a: Symbol, b: Symbol) -> Symbol:
        if not a.kind is b.kind is bool:
            return a.integer().apply(op, b.integer())
        graph = a.path.graph
        if op == "xor":
            return a.choose(b.negated(), b)
        return Symbol(a.path, (graph.both if op == "and" else graph.either)(a.node, b.node))

    return operate


def _compare(op: str) -> Operator:
    def operate(a: Symbol, b: Symbol) -> Symbol:
        if float in (a.kind, b.kind):  # Python compares an integer with a float without rounding it
            a, b = a.as_float(exactly=True), b.as_float(exactly=True)
        a, b = _alike(a, b)
        if a.constant is not None and b.constant is not None:
            return a.like(getattr(a.constant, f"__{op}__")(b.constant))
        if op == "eq" and (a.constant != a.constant or b.constant != b.constant):
            raise UncompilableError("it compares with NaN, which within a tuple can equal itself: use math.isnan")
        return Symbol(a.path, a.path.graph.equal(a.node, b.node)) if op == "eq" else a.apply(op, b, kind=bool)

    return operate


class Symbol:
    """A float, an integer or a bool whose value is not known yet."""

    def __init__(self, path: Path, node: int) -> None:
        self.path = path
        self.node = node

    @property
    def kind(self) -> type:
        return self.path.graph.nodes[self.node].kind

    @property
    def constant(self) -> Any:
        return self.path.graph.value_of(self.node)

    def small_constant(self) -> int:
        if type(self.constant) is not int or not 0 <= self.constant < 63:
            raise UncompilableError("it shifts an integer, or raises one to a power, by other than a small constant")
        return self.constant

    def like(self, value: Any) -> Symbol:
        """The value as a symbol on the same path."""
        return value if isinstance(value, Symbol) else Symbol(self.path, self.path.graph.constant(value))

    def apply(self, op: str, *others: Symbol, kind: type | None = None, detail: object = None) -> Symbol:
        """A bare machine operation."""
        operands = (other.node for other in others)
        return Symbol(self.path, self.path.graph.add(op, kind or self.kind, self.node, *operands, detail=detail))

    def unless(self, fault: Symbol) -> Symbol:
        self.path.fault_if(fault.node)
        return self

    def call(self, name: str, *others: Symbol) -> Symbol:
        """A function of the C library."""
        return self.apply("call", *others, detail=name)

    def checked_call(self, name: str, *others: Symbol) -> Symbol:
        """Python raises if one makes a NaN of numbers, or an infinity of finite ones."""
        result, numbers, finite = self.call(name, *others), self == self, self.is_finite()
        for other in others:
            numbers, finite = numbers & (other == other), finite & other.is_finite()
        return result.unless((numbers & (result != result)) | (finite & result.is_finite().negated()))

    def choose(self, a: Any, b: Any) -> Symbol:
        return Symbol(self.path, self.path.graph.select(self.node, self.like(a).node, self.like(b).node))

    def negated(self) -> Symbol:
        return Symbol(self.path, self.path.graph.negate(self.node))

    def is_finite(self) -> Symbol:
        return abs(self.as_float()) < math.inf

    def integer(self) -> Symbol:
        if self.kind is float:
            raise TypeError("a float has no bits")
        return self.as_int()

    def as_bool(self) -> Symbol:
        return self if self.kind is bool else self != 0

    def as_int(self) -> Symbol:
        if self.kind is int:
            return self
        if self.constant is not None:
            return self.like(int(self.constant))
        if self.kind is bool:
            return self.choose(1, 0)
        fits = (self >= -(2.0**63)) & (self < 2.0**63)
        return fits.choose(self, 0.0).apply("to_int", kind=int).unless(fits.negated())

    def as_float(self, exactly: bool = False) -> Symbol:
        if self.kind is float:
            return self
        if self.kind is bool:
            return self.choose(1.0, 0.0)
        if self.constant is not None:
            return self.like(float(self.constant)).unless(self.like(exactly and float(self.constant) != self.constant))
        rounded = self.apply("to_float", kind=float)
        return rounded.unless((self > EXACT) | (self < -EXACT)) if exactly else rounded

    __add__, __radd__ = _both_ways(_add)
    __sub__, __rsub__ = _both_ways(_subtract)
    __mul__, __rmul__ = _both_ways(_multiply)
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: _divmod(a, b)[0])
    __mod__, __rmod__ = _both_ways(lambda a, b: _divmod(a, b)[1])
    __pow__, __rpow__ = _both_ways(_power)
    __lshift__, __rlshift__ = _both_ways(_shift_left)
    __rshift__, __rrshift__ = _both_ways(_shift_right)
    __and__, __rand__ = _both_ways(_bitwise("and"))
    __or__, __ror__ = _both_ways(_bitwise("or"))
    __xor__, __rxor__ = _both_ways(_bitwise("xor"))
    __lt__, __gt__ = _both_ways(_compare("lt"))
    __le__, __ge__ = _both_ways(_compare("le"))
    __eq__ = _binary(_compare("eq"))  # type: ignore[assignment]
    __ne__ = _binary(lambda a, b: _compare("eq")(a, b).negated())  # type: ignore[assignment]

    def __pos__(self) -> Symbol:
        return self if self.kind is float else self.as_int()

    def __neg__(self) -> Symbol:
        return self.apply("neg") if self.kind is float else 0 - self

    def __abs__(self) -> Symbol:
        return self.call("fabs") if self.kind is float else (self < 0).choose(-self, +self)

    def __invert__(self) -> Symbol:
        return self.integer() ^ -1

    def __round__(self, digits: object = None) -> Symbol:
        if digits is not None:
            raise UncompilableError("it rounds to a number of digits")
        return self.call("rint").as_int() if self.kind is float else self.as_int()

    def __bool__(self) -> bool:
        return self.path.decide(self.as_bool().node)

    __index__ = __int__ = _refuse("as an index or a count")
    __float__ = _refuse("in a function that is not compiled")
    __hash__ = _refuse("as a key")
    __repr__ = __str__ = __format__ = _refuse("as text")
    __getattr__ = _refuse("for its attributes")

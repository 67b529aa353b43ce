"""What an aggregate is, and the ways to build one from others."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from typing import Any, ClassVar, Generic, TypeVar

from twostack.column import plain
from twostack.errors import InvalidTypeError, InvalidValueError

Value = TypeVar("Value")
State = TypeVar("State")
Output = TypeVar("Output")
T = TypeVar("T")

Kinds = tuple[type, ...]
"""The type of each input column: float, int, bool, str, datetime, timedelta or object."""

NUMBERS: Kinds = (float, int, bool)
_KINDS = {bool: bool, int: int, float: float, str: str, date: datetime, timedelta: timedelta}


def where(condition: object, a: T, b: T) -> T:
    """`a` if the condition holds, else `b`, with no branch once compiled. Both are evaluated.

    >>> 6 / where(0 > 0, 0, 1)
    6.0
    """
    return a if condition else b


class Aggregate(Generic[Value, State, Output]):
    """A statistic given as four functions, or as a subclass with methods of those names.

    Args:
        empty: The state of no values.
        unit: The state of one value. An aggregate of several columns gets a tuple.
        combine: The state of two adjacent runs, the older on the left. It must be associative and must not
            change its operands.
        finalize: The result for a state; by default the state itself.
        inverse: `inverse(whole, oldest)` removes the oldest state exactly. Only `SubtractOnEvict` uses it.
        missing: The state of a missing row; by default `empty`.
        returns: The type of the results, for containers that must know it beforehand.

    >>> span = Aggregate(
    ...     empty=lambda: (float("inf"), float("-inf")),
    ...     unit=lambda x: (x, x),
    ...     combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    ...     finalize=lambda s: s[1] - s[0],
    ... )
    >>> span.finalize(span.combine(span.unit(3), span.unit(10)))
    7
    """

    arity: ClassVar[int | None] = None
    """How many columns it reads; None for any number."""
    takes: ClassVar[Kinds | None] = None
    """The kinds of column that it accepts; None for all."""
    picks: ClassVar[bool] = False
    """Whether a result is one of the first column's values, and so has that column's type."""
    returns: type | None = None

    def __init__(
        self,
        empty: Callable[[], State] | None = None,
        unit: Callable[[Value], State] | None = None,
        combine: Callable[[State, State], State] | None = None,
        finalize: Callable[[State], Output] | None = None,
        inverse: Callable[[State, State], State] | None = None,
        *,
        missing: Callable[[], State] | None = None,
        returns: type | None = None,
    ) -> None:
        required = {"empty": empty, "unit": unit, "combine": combine}
        for name, function in (required | {"finalize": finalize, "inverse": inverse, "missing": missing}).items():
            if function is not None or (name in required and getattr(type(self), name) is getattr(Aggregate, name)):
                setattr(self, name, _checked_function(name, function))
        if returns is not None:
            self.returns = _checked_returns(returns)

    def empty(self) -> State:
        raise NotImplementedError

    def unit(self, value: Value, /) -> State:
        raise NotImplementedError

    def combine(self, a: State, b: State, /) -> State:
        raise NotImplementedError

    def finalize(self, state: State, /) -> Output:
        return state  # type: ignore[return-value]

    def missing(self) -> State:
        return self.empty()

    def inverse(self, whole: State, oldest: State, /) -> State:
        raise InvalidTypeError(f"{self!r} has no exact inverse: give it `inverse=`, or use TwoStacks")

    def map(self, function: Callable[[Output], T], *, returns: type | None = None) -> Aggregate[Value, State, T]:
        """The same aggregate, with `function` applied to each result."""
        return Mapped(self, _checked_function("function", function), returns and _checked_returns(returns))

    def premap(self, function: Callable[[T], Value]) -> Aggregate[T, State, Output]:
        """The same aggregate, with `function` applied to each present value first."""
        return Premapped(self, _checked_function("function", function))

    @property
    def numbered(self) -> bool:
        """Whether `unit` gets (value, row number) instead of the value alone."""
        return False

    @property
    def needs_values(self) -> bool:
        """Whether `min_periods` has its usual default, rather than none."""
        return True

    @property
    def slides(self) -> bool:
        """Whether its states are so large that windows use a sliding structure instead of the four functions."""
        return False

    @property
    def roomier(self) -> Aggregate[Any, Any, Any] | None:
        """A slower form with the same results, which a batch of integers tries before Python if they overflow."""
        return None

    def result_type(self, kinds: Kinds) -> type | None:
        """The type of the results for columns of these kinds; None if only the results can tell."""
        return kinds[0] if self.picks else self.returns

    def check(self, kinds: Kinds) -> None:
        """Refuse columns that it cannot aggregate."""
        if self.arity not in (None, len(kinds)):
            raise InvalidValueError(f"{self!r} reads {self.arity} column{'s' * (self.arity != 1)}, not {len(kinds)}")
        for kind in kinds:
            if self.takes is not None and kind not in self.takes:
                wanted = " or ".join(each.__name__ for each in self.takes if each is not bool)
                raise InvalidTypeError(f"{self!r} cannot aggregate {kind.__name__} values: convert them to {wanted}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


def _checked_function(name: str, function: T) -> T:
    if not callable(function):
        raise InvalidTypeError(f"{name}={function!r} is not a function: write {name}=lambda ...: {function!r}")
    return function


def _checked_returns(returns: object) -> type:
    if not isinstance(returns, type):
        raise InvalidTypeError(f"returns={returns!r} is not a type: use float, int, bool or str")
    return returns


class Intake:
    """Checks values that come one at a time, as `Aggregate.check` does columns."""

    def __init__(self, *checks: Callable[[Kinds], None]) -> None:
        self._checks = checks
        self._accepted: set[object] = set()

    def take(self, value: Any, type_of: Callable[[Any], type] = type) -> Any:
        """The value as `unit` should get it."""
        if type_of(value) in self._accepted:
            return value
        value = plain(value)
        types = tuple(map(type_of, value)) if isinstance(value, tuple) else type_of(value)
        if types not in self._accepted:
            for check in self._checks:
                _check_row(check, tuple(map(_kind, types if isinstance(types, tuple) else [types])))
            self._accepted.add(types)
        return value


def _kind(cls: type) -> type:
    return next((kind for base, kind in _KINDS.items() if issubclass(cls, base)), cls)


def _check_row(check: Callable[[Kinds], None], kinds: Kinds) -> None:
    try:
        check(kinds)
    except InvalidValueError as wrong_number_of_columns:
        try:
            check((object,))  # to `collect`, say, a tuple is one value
        except (InvalidValueError, TypeError):
            raise wrong_number_of_columns from None


class Wrapper(Aggregate[Value, State, Output]):
    """An aggregate that behaves as `inner` does, but for what a subclass overrides."""

    inner: Aggregate[Any, State, Any]

    def empty(self) -> State:
        return self.inner.empty()

    def missing(self) -> State:
        return self.inner.missing()

    def combine(self, a: State, b: State, /) -> State:
        return self.inner.combine(a, b)

    def inverse(self, whole: State, oldest: State, /) -> State:
        return self.inner.inverse(whole, oldest)

    @property
    def numbered(self) -> bool:
        return self.inner.numbered

    @property
    def needs_values(self) -> bool:
        return self.inner.needs_values

    @property
    def slides(self) -> bool:
        return self.inner.slides


@dataclass(frozen=True, repr=False)
class Mapped(Wrapper[Value, State, Output]):
    """What `Aggregate.map` returns. A missing result stays missing."""

    inner: Aggregate[Value, State, Any]
    function: Callable[[Any], Output]
    returns: type | None = None

    def unit(self, value: Value, /) -> State:
        return self.inner.unit(value)

    def finalize(self, state: State, /) -> Any:
        result = self.inner.finalize(state)
        return None if result is None else self.function(result)

    def check(self, kinds: Kinds) -> None:
        self.inner.check(kinds)

    def __repr__(self) -> str:
        return f"{self.inner!r}.map(...)"


@dataclass(frozen=True, repr=False)
class Premapped(Wrapper[Value, State, Output]):
    """What `Aggregate.premap` returns."""

    inner: Aggregate[Any, State, Output]
    function: Callable[[Value], Any]

    def unit(self, value: Any, /) -> State:
        if self.inner.numbered:
            return self.inner.unit((self._take(self.function(value[0])), value[1]))
        return self.inner.unit(self._take(self.function(value)))

    @cached_property
    def _take(self) -> Callable[[Any], Any]:
        return (Intake() if self.slides else Intake(self.inner.check)).take  # structures check their own keys

    def finalize(self, state: State, /) -> Output:
        return self.inner.finalize(state)

    def result_type(self, kinds: Kinds) -> type | None:
        return self.inner.returns

    def __repr__(self) -> str:
        return f"{self.inner!r}.premap(...)"


@dataclass(frozen=True)
class Joined(Aggregate[Any, tuple[Any, ...], Any]):
    """What `join` returns."""

    names: tuple[str, ...]
    parts: tuple[Aggregate[Any, Any, Any], ...]

    def empty(self) -> tuple[Any, ...]:
        return tuple([part.empty() for part in self.parts])

    def missing(self) -> tuple[Any, ...]:
        return tuple([part.missing() for part in self.parts])

    def unit(self, value: Any, /) -> tuple[Any, ...]:
        plain = value[0] if self.numbered else value
        return tuple([part.unit(value if part.numbered else plain) for part in self.parts])

    def combine(self, a: tuple[Any, ...], b: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple([part.combine(x, y) for part, x, y in zip(self.parts, a, b, strict=True)])

    def inverse(self, whole: tuple[Any, ...], oldest: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple([part.inverse(x, y) for part, x, y in zip(self.parts, whole, oldest, strict=True)])

    def finalize(self, state: tuple[Any, ...], /) -> Any:
        return self.record(*[part.finalize(each) for part, each in zip(self.parts, state, strict=True)])

    @property
    def record(self) -> Any:
        """The named tuple that holds a result."""
        return _record(self.names)

    @property
    def numbered(self) -> bool:
        return any(part.numbered for part in self.parts)

    @property
    def needs_values(self) -> bool:
        return any(part.needs_values for part in self.parts)

    @property
    def slides(self) -> bool:
        return any(part.slides for part in self.parts)

    def check(self, kinds: Kinds) -> None:
        for part in self.parts:
            part.check(kinds)


def leaves(aggregate: Aggregate[Any, Any, Any]) -> Iterator[Aggregate[Any, Any, Any]]:
    """The aggregates that give a column of results each: the parts of a join, however nested, or else itself."""
    if isinstance(aggregate, Joined):
        for part in aggregate.parts:
            yield from leaves(part)
    else:
        yield aggregate


@cache
def _record(names: tuple[str, ...]) -> Any:
    record: Any = namedtuple("Joined", names)  # type: ignore[misc]
    record.__reduce__ = lambda self: (_rebuild, (names, tuple(self)))  # pickle cannot find the class by its name  # type: ignore[method-assign,arg-type]
    return record


def _rebuild(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _record(names)(*values)

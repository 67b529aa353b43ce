"""What an aggregate is, and the ways to build one from others."""

from __future__ import annotations

import math
import operator
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from enum import Enum, auto
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from twostack.data.column import is_missing, plain
from twostack.data.kinds import Categories, Kinds, kind_of
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import parse_flag

Value = TypeVar("Value")
State = TypeVar("State")
Output = TypeVar("Output")
T = TypeVar("T")

TAGS = TIME, NUMBER = "time", "number"
"""What an aggregate can ask to be told of each row: its time in nanoseconds, and its number in the whole input."""


class Need(Enum):
    """What an aggregate must know of a column's values."""

    PRESENCE = auto()
    EQUALITY = auto()
    HASH = auto()
    ORDER = auto()
    VALUE = auto()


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
        timed: Whether `unit` gets (value, the row's time as integer nanoseconds).

    >>> span = ts.Aggregate(
    ...     empty=lambda: (float("inf"), float("-inf")),
    ...     unit=lambda x: (x, x),
    ...     combine=lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    ...     finalize=lambda s: s[1] - s[0],
    ... )
    >>> ts.rolling([3, 10, 4], 2).agg(span)
    array([nan,  7.,  6.])
    """

    arity: ClassVar[int | None] = None
    """How many columns it reads; None for any number."""
    takes: ClassVar[Kinds | None] = None
    """The kinds of column that it accepts; None for all."""
    needs: ClassVar[tuple[Need, ...]] = ()
    """For each column, if less than its values will do. It is not inherited, as a subclass may look at more."""
    picks: ClassVar[bool] = False
    """Whether a result is one of the first column's values, and so has that column's type."""
    lists_values: ClassVar[bool] = False
    """Whether a result is a tuple of the first column's values, or of those and their counts."""
    lists_counts: ClassVar[bool] = False
    """Whether it is the second of those: a tuple of (value, count)."""
    takes_durations: ClassVar[bool] = False
    """Whether windows give it durations as nanoseconds, and make durations of its results."""
    returns: type | None = None
    timed: bool = False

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
        timed: bool = False,
    ) -> None:
        required = {"empty": empty, "unit": unit, "combine": combine}
        for name, function in (required | {"finalize": finalize, "inverse": inverse, "missing": missing}).items():
            if function is not None:
                setattr(self, name, _checked_function(name, function))
            elif name in required and getattr(type(self), name) is getattr(Aggregate, name):
                raise _lacking(self, name)
        if returns is not None:
            self.returns = _checked_returns(returns)
        if parse_flag("timed", timed):
            self.timed = True

    def empty(self) -> State:
        raise _lacking(self, "empty")

    def unit(self, value: Value, /) -> State:
        raise _lacking(self, "unit")

    def combine(self, a: State, b: State, /) -> State:
        raise _lacking(self, "combine")

    def finalize(self, state: State, /) -> Output:
        return state  # type: ignore[return-value]

    def missing(self) -> State:
        return self.empty()

    def inverse(self, whole: State, oldest: State, /) -> State:
        raise InvalidTypeError(f"{self!r} has no exact inverse: give it `inverse=`, or use TwoStacks")

    def map(self, function: Callable[[Output], T], *, returns: type | None = None) -> Aggregate[Value, State, T]:
        """The same aggregate, with `function` applied to each result."""
        declared = None if returns is None else _checked_returns(returns)
        return Mapped(self, _checked_function("function", function), declared)

    def premap(self, function: Callable[[T], Value | None]) -> Aggregate[T, Any, Output]:
        """The same aggregate, with `function` applied to each present value first. None or NaN is a missing row."""
        return Premapped(self, _checked_function("function", function))

    def finalize_sparing(self, state: State, spare: float, /) -> Any:
        """`finalize`, but None for any part whose `premap`s have made more than `spare` rows missing."""
        return self.finalize(state)

    def for_columns(self, count: int) -> Aggregate[Any, Any, Any]:
        """The form to run on that many columns, in which a built-in with several results is a `Joined` of them."""
        return self

    def need_of(self, place: int) -> Need:
        """What it must know of that column."""
        needs: tuple[Need, ...] = vars(type(self)).get("needs", ())
        return needs[place] if place < len(needs) else Need.VALUE

    @property
    def computes(self) -> bool:
        """Whether all its parts are arithmetic, which takes decimals as floats, as pandas' does."""
        return all(float in (reader.takes or ()) for reader in readers(self))

    @property
    def reads_several(self) -> bool:
        """Whether it is known to read more than one column."""
        return (self.arity or 1) > 1

    @property
    def field_of(self) -> Aggregate[Any, Any, Any] | None:
        """The built-in whose result its `function` picks one field of. The fields of one share a single state."""
        return None

    @property
    def tags(self) -> tuple[str, ...]:
        """Which of `TAGS` it reads. If any, `unit` gets (value, *those of the row) instead of the value alone."""
        return (TIME,) if self.timed else ()

    @property
    def needs_times(self) -> bool:
        return TIME in self.tags

    @property
    def numbered(self) -> bool:
        return NUMBER in self.tags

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

    @property
    def forgets_after(self) -> int:
        """For a left fold: about how many rows, or nanoseconds if `timed`, leave no trace of a state. 0 for never."""
        return 0

    def result_type(self, kinds: Kinds) -> type | None:
        """The type of the results for columns of these kinds; None if only the results can tell."""
        return kinds[0] if self.picks else self.returns

    def check(self, kinds: Kinds) -> None:
        """Refuse columns that it cannot aggregate."""
        if self.arity not in (None, len(kinds)):
            raise InvalidValueError(f"{self!r} reads {self.arity} column{'s' * (self.arity != 1)}, not {len(kinds)}")
        for given in kinds:
            kind = given.label_kind if isinstance(given, Categories) else given
            kind = float if kind is Decimal or (kind is timedelta and self.takes_durations) else kind
            if self.takes is not None and kind not in self.takes:
                wanted = " or ".join(each.__name__ for each in self.takes if each is not bool)
                raise InvalidTypeError(f"{self!r} cannot aggregate {kind.__name__} values: convert them to {wanted}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


def _lacking(aggregate: object, name: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"{type(aggregate).__name__} has no `{name}`: an aggregate needs `empty`, `unit` and `combine`"
    )


def _checked_function(name: str, function: T) -> T:
    if not callable(function):
        raise InvalidTypeError(f"{name}={function!r} is not a function: write {name}=lambda ...: {function!r}")
    return function


def _checked_returns(returns: object) -> type:
    if not isinstance(returns, type):
        raise InvalidTypeError(f"returns={returns!r} is not a type: use float, int, bool or str")
    return returns


class Intake:
    """Hands an aggregate its values one at a time, with `checks` like those of columns. They may be symbols."""

    _takes_durations = False  # for one that was pickled without it

    def __init__(self, aggregate: Aggregate[Any, Any, Any], *checks: Callable[[Kinds], None]) -> None:
        self._checks, self._computes = checks, aggregate.computes
        self._reads_several = any(reader.reads_several for reader in readers(aggregate))
        self._takes_durations = any(reader.takes_durations for reader in readers(aggregate))
        self._accepted: set[object] = set()

    def take(self, value: Any, type_of: Callable[[Any], type] = type) -> Any:
        """The value as `unit` should get it."""
        if type_of(value) in self._accepted:
            return value
        value = plain(value, numbers_only=True)
        value = decimals_as_floats(value) if self._computes else value
        types = tuple(map(type_of, value)) if isinstance(value, tuple) else type_of(value)
        if types not in self._accepted:
            if self._takes_durations and isinstance(value, timedelta | np.timedelta64):
                raise InvalidTypeError("only a window's own values can be timedelta: convert these to float or int")
            for check in self._checks:
                _check_row(check, tuple(map(kind_of, types if isinstance(types, tuple) else [types])))
            self._accepted.add(types)
        return value

    def lacks(self, value: Any, type_of: Callable[[Any], type] = type) -> bool:
        """Whether the value is a missing row."""
        items = value if self._reads_several and isinstance(value, tuple) else [value]
        return any(item != item if type_of(item) is float else is_missing(item) for item in items)


def untimed(aggregate: Aggregate[Any, Any, Any], row: Any) -> tuple[Any, int]:
    """A timed aggregate's row that was written by hand, as its value and its time."""
    if not (isinstance(row, tuple) and len(row) == 2 and kind_of(type(row[1])) is int):
        raise InvalidTypeError(f"{aggregate!r} needs each value's time: give (value, integer nanoseconds), not {row!r}")
    return row[0], int(row[1])


def tagged(aggregate: Aggregate[Any, Any, Any], value: Any, time: int | None, number: int) -> Any:
    """What `unit` gets for the value of such a row."""
    tags = aggregate.tags
    return (value, *[time if tag == TIME else number for tag in tags]) if tags else value


def counts_as_records(results: list[Any]) -> list[Any]:
    """Results that are `lists_counts`, for a library whose lists hold one type, so that a pair must be a struct."""
    return [None if pairs is None else [{"value": x, "count": n} for x, n in pairs] for pairs in results]


def decimals_as_floats(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return tuple(map(decimals_as_floats, value)) if isinstance(value, tuple) else value


def _check_row(check: Callable[[Kinds], None], kinds: Kinds) -> None:
    try:
        check(kinds)
    except InvalidValueError as wrong_number_of_columns:
        try:
            check((object,))  # to `collect`, say, a tuple is one value
        except (InvalidValueError, TypeError):
            raise wrong_number_of_columns from None


class Wrapper(Aggregate[Value, Any, Output]):
    """An aggregate with a `function` before or after `inner`."""

    inner: Aggregate[Any, Any, Any]

    def finalize(self, state: Any, /) -> Any:
        return self.finalize_sparing(state, math.inf)

    @property
    def tags(self) -> tuple[str, ...]:
        return self.inner.tags

    @property
    def needs_values(self) -> bool:
        return self.inner.needs_values

    @property
    def slides(self) -> bool:
        return self.inner.slides


@dataclass(frozen=True, repr=False)
class Mapped(Wrapper[Value, Output]):
    """What `Aggregate.map` returns. A missing result stays missing."""

    inner: Aggregate[Value, Any, Any]
    function: Callable[[Any], Output]
    returns: type | None = None

    def empty(self) -> Any:
        return self.inner.empty()

    def missing(self) -> Any:
        return self.inner.missing()

    def unit(self, value: Value, /) -> Any:
        return self.inner.unit(value)

    def combine(self, a: Any, b: Any, /) -> Any:
        return self.inner.combine(a, b)

    def inverse(self, whole: Any, oldest: Any, /) -> Any:
        return self.inner.inverse(whole, oldest)

    def finalize_sparing(self, state: Any, spare: float, /) -> Any:
        result = self.inner.finalize_sparing(state, spare)
        return None if result is None else self.function(result)

    def check(self, kinds: Kinds) -> None:
        self.inner.check(kinds)

    def for_columns(self, count: int) -> Aggregate[Any, Any, Any]:
        inner = self.inner.for_columns(count)
        return self if inner is self.inner else replace(self, inner=inner)

    def __repr__(self) -> str:
        return f"{self.inner!r}.map(...)"


@dataclass(frozen=True, repr=False)
class Premapped(Wrapper[Value, Output]):
    """What `Aggregate.premap` returns. A state is (how many rows the function made missing, the state of `inner`)."""

    inner: Aggregate[Any, Any, Output]
    function: Callable[[Value], Any]

    def empty(self) -> Any:
        return 0.0, self.inner.empty()

    def missing(self) -> Any:
        return 0.0, self.inner.missing()

    def unit(self, row: Any, /) -> Any:
        tags, (lacks, take) = self.inner.tags, self._intake
        if lacks(value := self.function(row[0] if tags else row)):
            return 1.0, self.inner.missing()
        return 0.0, self.inner.unit((take(value), *row[1:]) if tags else take(value))

    def combine(self, a: Any, b: Any, /) -> Any:
        return a[0] + b[0], self.inner.combine(a[1], b[1])

    def inverse(self, whole: Any, oldest: Any, /) -> Any:
        return whole[0] - oldest[0], self.inner.inverse(whole[1], oldest[1])

    def finalize_sparing(self, state: Any, spare: float, /) -> Any:
        if state[0] > 0 and state[0] > spare:  # the first test compiles away if the function never gives None or NaN
            return None
        return self.inner.finalize_sparing(state[1], spare - state[0])

    @cached_property
    def _intake(self) -> tuple[Callable[[Any], bool], Callable[[Any], Any]]:
        intake = Intake(self.inner, *[self.inner.check] * (not self.slides))  # structures check their own keys
        return intake.lacks, intake.take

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
        return tuple([fold.empty() for fold in self._folds])

    def missing(self) -> tuple[Any, ...]:
        return tuple([fold.missing() for fold in self._folds])

    def unit(self, value: Any, /) -> tuple[Any, ...]:
        tags, states = self.tags, ()
        for fold, take in zip(self._folds, self._takes, strict=True):
            bare = value[0] if tags else value
            bare = take(bare) if take else bare
            own = [value[1 + tags.index(tag)] for tag in fold.tags]
            states += (fold.unit((bare, *own) if own else bare),)  # type: ignore[assignment]
        return states

    @cached_property
    def _folds(self) -> tuple[Aggregate[Any, Any, Any], ...]:
        """What has a state: each part, but one for neighbours that are fields of the same built-in."""
        return tuple([part.field_of or part for part, is_new in zip(self.parts, self._starts, strict=True) if is_new])

    @cached_property
    def _starts(self) -> tuple[bool, ...]:
        wholes = [part.field_of for part in self.parts]
        return tuple([whole is None or whole != before for before, whole in pairwise([None, *wholes])])

    @cached_property
    def _takes(self) -> tuple[Callable[[Any], Any] | None, ...]:
        return tuple([Intake(fold).take if fold.computes else None for fold in self._folds])

    def combine(self, a: tuple[Any, ...], b: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple([fold.combine(x, y) for fold, x, y in zip(self._folds, a, b, strict=True)])

    def inverse(self, whole: tuple[Any, ...], oldest: tuple[Any, ...], /) -> tuple[Any, ...]:
        return tuple([fold.inverse(x, y) for fold, x, y in zip(self._folds, whole, oldest, strict=True)])

    def finalize(self, state: tuple[Any, ...], /) -> Any:
        return self.finalize_sparing(state, math.inf)

    def finalize_sparing(self, state: tuple[Any, ...], spare: float, /) -> Any:
        results, fields, at = [x.finalize_sparing(y, spare) for x, y in zip(self._folds, state, strict=True)], [], -1
        for part, is_new in zip(self.parts, self._starts, strict=True):
            result = results[at := at + is_new]
            fields.append(result if part.field_of is None else part.function(result))  # type: ignore[attr-defined]
        return self.record(*fields)

    def for_columns(self, count: int) -> Joined:
        parts = tuple([part.for_columns(count) for part in self.parts])
        return self if all(map(operator.is_, parts, self.parts)) else Joined(self.names, parts)

    @property
    def record(self) -> Any:
        """The named tuple that holds a result."""
        return record(self.names)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        return tuple([tag for tag in TAGS if any(tag in part.tags for part in self.parts)])

    @property
    def needs_values(self) -> bool:
        return any(part.needs_values for part in self.parts)

    @property
    def slides(self) -> bool:
        return any(part.slides for part in self.parts)

    def check(self, kinds: Kinds) -> None:
        for part in self.parts:
            part.check(kinds)


def together(parts: Sequence[Aggregate[Any, Any, Any]]) -> Joined:
    """A join whose fields are known by their places."""
    return Joined(tuple(f"part{number}" for number in range(len(parts))), tuple(parts))


def leaves(aggregate: Aggregate[Any, Any, Any]) -> Iterator[Aggregate[Any, Any, Any]]:
    """The aggregates that give a column of results each: the parts of a join, however nested, or else itself."""
    if isinstance(aggregate, Joined):
        for part in aggregate.parts:
            yield from leaves(part)
    else:
        yield aggregate


def rejoined(aggregate: Aggregate[Any, Any, Any], results: Iterator[Any]) -> Any:
    """The next results, one for each of its `leaves`, in its named tuples."""
    if isinstance(aggregate, Joined):
        return aggregate.record(*[rejoined(part, results) for part in aggregate.parts])
    return next(results)


def readers(aggregate: Aggregate[Any, Any, Any]) -> Iterator[Aggregate[Any, Any, Any]]:
    """The aggregates within it that get its values as they are: those under its joins and maps."""
    for leaf in leaves(aggregate):
        yield from readers(leaf.inner) if isinstance(leaf, Mapped) else [leaf]


@cache
def record(names: tuple[str, ...]) -> Any:
    """The named tuple with these fields."""
    cls: Any = namedtuple("Joined", names)  # type: ignore[misc]
    cls.__reduce__ = lambda self: (_rebuild, (names, tuple(self)))  # pickle cannot find the class by its name  # type: ignore[method-assign,arg-type]
    return cls


def _rebuild(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return record(names)(*values)

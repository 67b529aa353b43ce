"""The names of the built-in aggregates."""

import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, dataclass_transform

from twostack.aggregate import Aggregate, Joined, Output, State, Value, leaves
from twostack.data.kinds import NUMBERS, Kinds
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError, TwostackError, unknown_name

AnyAggregate = Aggregate[Any, Any, Any]


class Builtin(Aggregate[Value, State, Output]):
    """An aggregate with a name. Unless it says otherwise, it turns one column of numbers into floats."""

    name: ClassVar[str]
    arity: ClassVar[int | None] = 1
    takes: ClassVar[Kinds | None] = NUMBERS
    returns: type | None = float

    if TYPE_CHECKING:  # a type checker gives a dataclass with no fields its base's __init__

        def __init__(self) -> None: ...


BUILTINS: dict[str, type[Builtin[Any, Any, Any]]] = {}
MATRICES: dict[str, type[Builtin[Any, Any, Any]]] = {}
"""They have names too, but give no column of results, so only batch in memory and live windows take them."""
B = TypeVar("B", bound=type[Builtin[Any, Any, Any]])


@dataclass_transform(frozen_default=True)
def builtin(name: str) -> Callable[[B], B]:
    """Register a class under a name, as a frozen dataclass whose fields are its parameters."""

    def register(cls: B) -> B:
        cls.name = name
        BUILTINS[name] = dataclass(frozen=True)(cls)
        return cls

    return register


def resolve(aggregate: object, **parameters: Any) -> AnyAggregate:
    """The aggregate itself, or the built-in of that name."""
    if isinstance(aggregate, Aggregate):
        return aggregate
    if not isinstance(aggregate, str):
        hint = f"call it: {aggregate.__name__}()" if isinstance(aggregate, type) else "give a name or a ts.Aggregate"
        raise InvalidTypeError(f"{aggregate!r} is not an aggregate: {hint}")
    if percentile := re.fullmatch(r"p([0-9]+(?:\.[0-9]+)?)", aggregate):
        aggregate, parameters = "quantile", {"q": float(Decimal(percentile[1]) / 100), **parameters}
    cls: Any = BUILTINS.get(aggregate) or MATRICES.get(aggregate)
    if cls is None:
        raise unknown_name("aggregate", aggregate, BUILTINS | MATRICES)
    try:
        return cls(**parameters)  # type: ignore[no-any-return]
    except InvalidTypeError:
        raise
    except TypeError:
        wanted = ", ".join(f"{field.name}=..." for field in fields(cls))
        raise InvalidTypeError(f"wrong parameters for {aggregate!r}: write ts.{cls.__name__}({wanted})") from None


_remembered = lru_cache(maxsize=256, typed=True)(resolve)


def built_in(name: str, **parameters: Any) -> AnyAggregate:
    try:
        return _remembered(name, **parameters)
    except TypeError:  # a parameter cannot be hashed, or is wrong: the aggregate says which
        return resolve(name, **parameters)


def is_built_in(aggregate: AnyAggregate) -> bool:
    """Whether it is sure to run none of a user's code."""
    return type(aggregate.field_of or aggregate).__module__.startswith("twostack.aggregates.")


def blame_values(error: Exception, aggregates: Iterable[AnyAggregate]) -> None:
    """If built-ins raised one of Python's own errors, the values were at fault: raise ours in its place."""
    if isinstance(error, TwostackError) or not all(is_built_in(x) for each in aggregates for x in leaves(each)):
        return
    if isinstance(error, OverflowError):
        raise IntegerOverflowError(f"a value is beyond the range of floats ({error}): scale the values") from error
    if isinstance(error, TypeError | ValueError | ArithmeticError):
        problem = f"the values cannot be compared or combined ({error}): convert them to one type"
        raise InvalidTypeError(problem) from error


def join(**parts: AnyAggregate | str) -> Joined:
    """Several aggregates of the same values, whose result is a named tuple.

    >>> ts.rolling([3, 10, 4], 2).agg(ts.join(lo="min", hi="max"))
    Joined(lo=array([nan,  3.,  4.]), hi=array([nan, 10., 10.]))
    """
    if not parts:
        raise InvalidValueError("join() needs at least one aggregate, as in join(lo=ts.Min(), hi=ts.Max())")
    for name in parts:
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            raise InvalidValueError(f"{name!r} cannot name a field of a join: use an identifier with no leading '_'")
    return Joined(tuple(parts), tuple(map(resolve, parts.values())))

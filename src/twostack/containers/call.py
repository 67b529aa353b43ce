"""The arguments of `rolling`, as they were given."""

from collections.abc import Sequence
from dataclasses import fields
from datetime import timedelta
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple, TypedDict

from twostack.errors import InvalidValueError
from twostack.query.options import Options
from twostack.window import NANOSECONDS, Bounds, Calendar, Closed, Duration, Expanding, Size, Span, TimeUnit, parse_size


class CommonKeywords(TypedDict, total=False):
    """Those of both `rolling` and `ewm`."""

    on: Any
    by: Any
    tiebreak: Any
    time_unit: TimeUnit | None
    axis: int
    dim: Any
    masked: bool
    threads: int | None
    jit: bool


class Keywords(CommonKeywords, total=False):
    min_periods: float | None
    closed: Closed | None
    center: bool
    shift: Any
    step: Any
    at: Any
    skipna: bool
    resolution: Any


class Call(NamedTuple):
    """Everything but the data: `rolling(data, **call._asdict())` repeats the call."""

    size: Any
    on: Any
    by: Any
    min_periods: float | None
    closed: Closed | None
    center: bool
    shift: Any
    step: Any
    at: Any
    skipna: bool
    time_unit: TimeUnit | None
    axis: int
    dim: Any
    masked: bool
    threads: int | None
    jit: bool
    tiebreak: Any
    resolution: Any = None

    def __str__(self) -> str:
        """The size and the keywords that were given, with any column as just its type."""

        def shown(value: Any) -> str:
            is_column = len(value) > 9 if isinstance(value, list | tuple) else getattr(value, "shape", ()) != ()
            return f"<{type(value).__name__}>" if is_column or isinstance(value, Bounds) else repr(value)

        usual = {"center": False, "skipna": True, "axis": 0, "masked": False, "jit": True}
        given = [(name, value) for name, value in self._asdict().items() if value is not usual.get(name)]
        return ", ".join([f"{name}={shown(value)}" for name, value in given])

    def windows(self) -> dict[str | None, Options]:
        """The checked options for each size, by the label that its results get; None if there is no list of sizes."""
        settings = _SETTINGS(self)
        if not isinstance(self.size, _SEVERAL):
            return {None: _options(self.size, *settings)}
        labelled: dict[str | None, Options] = {
            label_of(size, (options := _options(size, *settings)).size): options for size in self.size
        }
        if not labelled or len(labelled) < len(self.size):
            raise InvalidValueError(f"size={self.size!r} must list at least one size, and none of them twice")
        return labelled


def _checked(size: Any, *settings: Any) -> Options:
    return Options(parse_size(size), *settings)


def _options(*given: Any) -> Options:
    return (_remembered if _SIMPLE.issuperset(map(type, given)) else _checked)(*given)


_remembered = lru_cache(maxsize=256, typed=True)(_checked)
_SETTINGS = attrgetter(*[field.name for field in fields(Options)[1:]])
_SEVERAL = list, tuple
_SIMPLE = {type(None), bool, int, float, str, timedelta, Span, Expanding}
_UNITS: Sequence[tuple[str, str]] = [("D", "d"), ("h", "h"), ("m", "min"), ("s", "s"), ("ms", "ms"), ("us", "us")]


def label_of(given: Any, size: Size) -> str:
    if isinstance(given, str | int) or isinstance(size, int):
        return str(given).strip()
    if isinstance(size, Duration):
        tick, unit = next(((NANOSECONDS[a], b) for a, b in _UNITS if size.nanoseconds % NANOSECONDS[a] == 0), (1, "ns"))
        return f"{size.nanoseconds // tick}{unit}"
    if isinstance(size, Span | Calendar):
        return str(size.length) if isinstance(size, Span) else f"{size.months}mo"
    raise InvalidValueError(f"a list of sizes cannot hold {type(size).__name__}: give it a call of its own")

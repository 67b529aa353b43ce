"""Values as bytes: a tag, then what the tag says. docs/snapshots.md specifies them. They can name no code to run."""

import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address, IPv6Address
from operator import attrgetter
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from twostack.data.column import from_objects
from twostack.data.kinds import Categories
from twostack.errors import InvalidTypeError

MOST_NESTING = 64
LONG = 1024
"""A tuple of this many items of one type is written in bulk, if its type allows."""

_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_ARRAYS = {b"Q": "<i8", b"D": "<f8", b"I": "<i4", b"B": "u1"}
_MICROSECOND = timedelta(microseconds=1)


def _datetime_fields(value: datetime) -> tuple[Any, ...]:
    offset = value.utcoffset()
    zone = getattr(value.tzinfo, "key", None) or (None if offset is None else offset // _MICROSECOND)
    return *value.timetuple()[:6], value.microsecond, value.fold, zone


def _datetime(*fields: Any) -> datetime:
    *clock, fold, zone = fields
    tzinfo = None if zone is None else ZoneInfo(zone) if type(zone) is str else timezone(zone * _MICROSECOND)
    return datetime(*clock, tzinfo=tzinfo, fold=fold)  # type: ignore[misc]


def _numpy_fields(value: Any) -> tuple[Any, ...]:
    return int(value.astype(np.int64)), *np.datetime_data(value.dtype)


def _pandas_time(coarse: datetime | timedelta, nanoseconds: int) -> Any:
    import pandas

    return (pandas.Timestamp if type(coarse) is datetime else pandas.Timedelta)(coarse) + pandas.Timedelta(nanoseconds)


def _in_bulk(items: tuple[Any, ...]) -> tuple[str, Any] | None:
    """The name of the items' form, and all of them as one value."""
    types = set(map(type, items))
    if types == {str} and (text := "\0".join(items)).count("\0") == len(items) - 1:
        return "str", text
    if types == {int} and -(2**63) <= min(items) <= max(items) < 2**63:
        return "int", np.array(items, "<i8").tobytes()
    if types != {datetime} or any(map(attrgetter("fold"), items)):
        return None
    if (zones := set(map(id, map(attrgetter("tzinfo"), items)))) in ({id(None)}, {id(UTC)}):
        return "utc" if id(UTC) in zones else "naive", from_objects(items).values.astype("<M8[us]").tobytes()
    return None


def _from_bulk(form: str, data: Any) -> tuple[Any, ...]:
    if form == "str":
        return tuple(str.split(data, "\0"))
    items = np.frombuffer(data, {"int": "<i8", "naive": "<M8[us]", "utc": "<m8[us]"}[form]).tolist()
    return tuple(map(datetime(1970, 1, 1, tzinfo=UTC).__add__, items) if form == "utc" else items)


# The types that are written as a tuple of others: their tag, their fields, and the way back.
_RECORDS: dict[type, tuple[bytes, Callable[[Any], tuple[Any, ...]], Callable[..., Any]]] = {
    date: (b"d", lambda value: (value.year, value.month, value.day), date),
    datetime: (b"t", _datetime_fields, _datetime),
    timedelta: (b"e", lambda value: (value.days, value.seconds, value.microseconds), timedelta),
    np.datetime64: (b"M", _numpy_fields, lambda ticks, *unit: np.datetime64(int(ticks), unit)),
    np.timedelta64: (b"m", _numpy_fields, lambda ticks, *unit: np.timedelta64(int(ticks), unit)),
    complex: (b"c", lambda value: (value.real, value.imag), complex),
    Decimal: (b"x", lambda value: (str(value),), Decimal),
    Fraction: (b"r", lambda value: (value.numerator, value.denominator), Fraction),
    UUID: (b"u", lambda value: (value.bytes,), lambda data: UUID(bytes=data)),
    Categories: (b"o", lambda value: value.labels, lambda *labels: Categories(labels)),
    list: (b"[", tuple, lambda *items: list(items)),
    set: (b"{", lambda value: tuple(sorted(value, key=encode)), lambda *items: set(items)),
    frozenset: (b"z", lambda value: tuple(sorted(value, key=encode)), lambda *items: frozenset(items)),
    dict: (b"h", lambda value: tuple(value.items()), lambda *items: dict(items)),
    time: (b"k", lambda value: (datetime.combine(date.min, value),), datetime.timetz),
    IPv4Address: (b"4", lambda value: (str(value),), IPv4Address),
    IPv6Address: (b"6", lambda value: (str(value),), IPv6Address),
}
_BUILDERS: dict[bytes, Any] = {tag: build for tag, _, build in _RECORDS.values()} | {
    b"p": _pandas_time,
    b"*": _from_bulk,
}
_SINCE_VERSION_2 = b"[{zhk46*"


def encode(value: Any) -> bytes:
    return Writer().value(value)


class Writer:
    version = 1
    """The lowest that has every tag so far."""

    def value(self, value: Any, depth: int = 0) -> bytes:
        kind = type(value)
        if value is None or kind is bool:
            return b"N" if value is None else b"T" if value else b"F"
        if kind is float:
            return b"f" + struct.pack("<d", value)
        if kind is int:
            return _sized(b"i", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        if kind is str or kind is bytes:
            return _sized(b"s", value.encode(errors="surrogatepass")) if kind is str else _sized(b"b", value)
        if kind is tuple and depth < MOST_NESTING:
            if len(value) >= LONG and (bulk := _in_bulk(value)):
                return self._record(b"*", bulk, depth)
            return b"(" + _count(len(value)) + b"".join([self.value(item, depth + 1) for item in value])
        if kind in _RECORDS:
            return self._record(_RECORDS[kind][0], _RECORDS[kind][1](value), depth)
        if kind is Packed:
            return _sized(value.tag, value.array.astype(_ARRAYS[value.tag], copy=False).tobytes())
        if kind.__module__.startswith("pandas") and isinstance(value, datetime):
            return self._record(b"p", (value.to_pydatetime(warn=False), value.nanosecond), depth)  # type: ignore[attr-defined]
        if kind.__module__.startswith("pandas") and isinstance(value, timedelta):
            coarse = timedelta(value.days, value.seconds, value.microseconds)
            return self._record(b"p", (coarse, value.nanoseconds), depth)  # type: ignore[attr-defined]
        if isinstance(value, np.generic) and value.dtype.kind in "fiubU":  # inside a list, say
            return self.value(value.item(), depth)
        what = f"tuples nested more than {MOST_NESTING} deep" if kind is tuple else f"a value of type {kind.__name__}"
        raise InvalidTypeError(f"a snapshot cannot hold {what}: use numbers, text, dates and tuples, or pickle")

    def _record(self, tag: bytes, fields: tuple[Any, ...], depth: int) -> bytes:
        if tag in _SINCE_VERSION_2:
            self.version = 2
        return tag + self.value(fields, depth)


class Packed:
    """An array to write. It is read back as a plain one."""

    def __init__(self, tag: bytes, array: Any) -> None:
        self.tag, self.array = tag, array


def _count(count: int) -> bytes:
    """LEB128."""
    return bytes([count]) if count < 128 else bytes([count & 127 | 128]) + _count(count >> 7)


def _sized(tag: bytes, payload: bytes) -> bytes:
    return tag + _count(len(payload)) + payload


def decode(data: bytes) -> Any:
    """The one value that the bytes hold. For any others it raises some `Exception`."""
    reader = _Reader(data)
    value = reader.value(0)
    if reader.at != len(data):
        raise ValueError("bytes follow its end")
    return value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.at = data, 0

    def _take(self, count: int) -> bytes:
        if self.at + count > len(self._data):
            raise ValueError("it ends too soon")
        self.at += count
        return self._data[self.at - count : self.at]

    def _count(self) -> int:
        count = 0
        for shift in range(0, 63, 7):
            count |= ((byte := self._take(1)[0]) & 127) << shift
            if byte < 128:
                return count
        raise ValueError("a length is too long")

    def value(self, depth: int) -> Any:
        match tag := self._take(1):
            case b"f":
                return struct.unpack("<d", self._take(8))[0]
            case b"i":
                return int.from_bytes(self._take(self._count()), "little", signed=True)
            case b"s":
                return self._take(self._count()).decode(errors="surrogatepass")
            case b"b":
                return self._take(self._count())
            case b"(" if depth < MOST_NESTING:
                return tuple([self.value(depth + 1) for _ in range(self._count())])
        if tag in _CONSTANTS:
            return _CONSTANTS[tag]
        if tag in _ARRAYS and depth <= 2:  # never inside a user's value
            return np.frombuffer(self._take(self._count()), _ARRAYS[tag]).astype(_ARRAYS[tag].lstrip("<"))
        if tag in _BUILDERS and self._data[self.at : self.at + 1] in ((b"(",) if tag == b"*" else (b"(", b"*")):
            return _BUILDERS[tag](*self.value(depth))
        raise ValueError(f"it has the unknown tag {tag!r}")

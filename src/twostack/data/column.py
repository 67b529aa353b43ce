"""The form that data has between the containers and the engines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import compress
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from twostack.data.kinds import common_kind, kind_of
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError

Array = NDArray[Any]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

_FLOATS = {float, np.float64, type(None)}
_NEVER_MISSING = {int, bool, date, datetime, timedelta, np.int64}
_EPOCH = datetime(1970, 1, 1)
NOT_A_TIME = -(2**63)


@dataclass(slots=True, init=False)
class Column:
    """Values of any shape, and which of them are missing. NaN and NaT are missing too, flagged or not.

    An array of objects always has its missing values flagged. Datetimes with a `zone` are held in UTC.
    """

    values: Array
    missing: Flags | None
    zone: tzinfo | None

    def __init__(self, values: Array, missing: Flags | None = None, zone: tzinfo | None = None) -> None:
        self.values = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))
        self.missing, self.zone = missing, zone

    @property
    def kind(self) -> type:
        """Times and floats are of their kinds only in arrays of their own types."""
        if self.values.dtype.kind != "O":
            return kind_of(self.values.dtype.type)
        present = self.values.ravel() if self.missing is None else self.values[~self.missing]
        kind = common_kind(set(map(type, present.tolist())))
        return kind if kind in (str, int, Decimal) or not len(present) else object

    def absent(self) -> Flags | None:
        """Which values are missing for any reason; None if none is."""
        flags, values = self.missing, self.values
        if (kind := values.dtype.kind) in "fmM":
            own = np.isnan(values) if kind == "f" else values.view(np.int64) == NOT_A_TIME  # which is quicker
            flags = own if flags is None else flags | own
        return flags if flags is not None and np.count_nonzero(flags) else None

    def apply(self, rearrange: Callable[[Array], Array]) -> Column:
        """The column with its values and its flags rearranged alike."""
        return Column(rearrange(self.values), None if self.missing is None else rearrange(self.missing), self.zone)

    def take(self, rows: Indices) -> Column:
        """These rows of a flat column."""
        return Column(self.values.take(rows), None if self.missing is None else self.missing.take(rows), self.zone)

    def to_list(self) -> list[Any]:
        """A flat column's Python values, with None for the missing ones."""
        values = self.values
        items: list[Any]
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
            coarse = values.astype(f"{values.dtype.kind}8[us]")  # Python's times stop at microseconds
            items = coarse.tolist() if np.array_equal(coarse, values, equal_nan=True) else list(values)
        else:
            items = (values.astype(float) if values.dtype == np.longdouble else values).tolist()
        if self.zone is not None:
            items = [t.replace(tzinfo=UTC).astimezone(self.zone) if isinstance(t, datetime) else t for t in items]
        if (absent := self.absent()) is not None:
            for row in np.flatnonzero(absent).tolist():
                items[row] = None
        return items


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, NaT, masked or pandas' NA."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    if isinstance(value, Decimal):
        return value.is_nan()
    return isinstance(value, float | np.floating | np.datetime64 | np.timedelta64) and bool(value != value)


def plain(value: Any, *, numbers_only: bool = False) -> Any:
    """Python's values for NumPy's, which wrap around and round, and None for what is missing; in a tuple too."""
    if type(value) is tuple:
        return tuple([plain(item, numbers_only=numbers_only) for item in value])
    if not numbers_only and is_missing(value):
        return None
    if isinstance(value, np.generic) and value.dtype.kind in "fiub":
        return float(value) if isinstance(value, np.floating) else value.item()
    return Column(np.array([value])).to_list()[0] if isinstance(value, np.generic) and not numbers_only else value


def is_incomplete(row: Any) -> bool:
    """Whether it is a row of several columns that lacks one."""
    return isinstance(row, tuple) and len(row) > 1 and any(map(is_missing, row))


def zone_of(name: str | None) -> tzinfo | None:
    """A time zone from the name that Polars and Arrow give it."""
    if name is None:
        return None
    try:
        return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)
    except (KeyError, ValueError):
        raise InvalidValueError(f"the time zone {name!r} is unknown: check its spelling, or install tzdata") from None


def zone_name(zone: tzinfo) -> str:
    """What Polars and Arrow call a time zone. Neither has offsets with seconds, so UTC stands for those."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise InvalidTypeError(f"the time zone {zone!r} has no name: convert the times to a zoneinfo.ZoneInfo")
    return datetime.min.replace(tzinfo=zone).isoformat()[19:] if offset and not offset.seconds % 60 else "UTC"


def runs(starts: Indices, sizes: Indices) -> Indices:
    """`range(start, start + size)` for each, end to end."""
    if len(sizes) == 1:
        return np.arange(starts[0], starts[0] + sizes[0])
    rows: Indices = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return rows + np.arange(len(rows))


def objects(items: Sequence[Any]) -> Array:
    """A flat array of these very objects, even if they are sequences."""
    return np.fromiter(items, object, len(items))


def from_strings(strings: Array, missing: Flags | None) -> Column:
    """A flat column of strings, even if there is none among them to show it."""
    if not len(strings) or (missing is not None and missing.all()):
        return Column(np.zeros(len(strings), "U1"), missing)
    return Column(strings.astype(object, copy=False), missing)


def from_objects(items: Sequence[Any]) -> Column:
    """A flat column of Python values, in the narrowest array that holds them."""
    types = set(map(type, items))
    if types <= _FLOATS or (float in types and types <= _FLOATS | {int}):
        return Column(_floats(items))
    if types <= {str, type(None)}:
        return Column(values := objects(items), np.equal(values, None) if type(None) in types else None)  # type: ignore[call-overload]
    if types <= _NEVER_MISSING:
        return _narrowest(items)
    only_none = types <= _NEVER_MISSING | {type(None)}
    missing = np.array([item is None for item in items] if only_none else list(map(is_missing, items)))
    dense = _narrowest(list(compress(items, (~missing).tolist())))
    if not missing.any():
        return dense
    values = np.zeros(len(items), dense.values.dtype)
    values[~missing] = dense.values
    return Column(values, missing, dense.zone)


def _narrowest(items: Sequence[Any]) -> Column:
    types = set(map(type, items))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(each, wanted) for each in types)

    if not types:
        return Column(np.empty(0))
    if all_are(bool, np.bool_):
        return Column(np.array(items, bool))
    if types == {int}:
        with suppress(OverflowError):
            return Column(np.array(items, np.int64))
    if types == {date}:
        return Column((np.fromiter(map(date.toordinal, items), np.int64) - _EPOCH.toordinal()).view("M8[D]"))
    if all_are(timedelta, np.timedelta64):
        return Column(np.array([_numpy_time(item, np.timedelta64) for item in items]))
    if all_are(int, np.integer, np.bool_):
        whole = list(map(int, items))
        low, high = min(whole), max(whole)
        fits = (dtype for dtype in (np.int64, np.uint64) if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
        return Column(np.array(whole, next(fits, object)))
    if all_are(int, np.integer, np.bool_, float, np.floating):
        return Column(_floats(items))
    if all_are(date, np.datetime64):
        zones = [zone for item in items if (zone := getattr(item, "tzinfo", None))]
        if 0 < len(zones) < len(items):
            raise InvalidTypeError("some datetimes have a time zone and some have none: give them all one")
        if types == {datetime}:  # several times faster than NumPy's conversion
            epoch, tick = _EPOCH.replace(tzinfo=UTC if zones else None), timedelta(microseconds=1)
            times = np.array([(item - epoch) // tick for item in items], np.int64).view("M8[us]")
        else:
            times = np.array([_numpy_time(item, np.datetime64) for item in items])
        return Column(times, None, zones[0] if zones else None)
    return Column(objects(items))


def _floats(items: Sequence[Any]) -> Array:
    try:
        return np.array(items, float)
    except OverflowError:
        raise IntegerOverflowError("an integer among floats is beyond float64's range: scale the values") from None


def _numpy_time(item: Any, convert: Callable[[Any], Any]) -> Any:
    if hasattr(item, "to_numpy"):  # pandas' times carry nanoseconds
        return item.to_numpy()
    return convert(item.astimezone(UTC).replace(tzinfo=None) if getattr(item, "tzinfo", None) else item)

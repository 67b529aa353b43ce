"""The 64-bit hash behind `approx_nunique`. It is the same in every process, and snapshots depend on it."""

import math
import numbers
import re
import struct
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from hashlib import blake2b
from typing import Any
from uuid import UUID

import numpy as np

from twostack.data.column import Array, Column
from twostack.errors import InvalidTypeError
from twostack.window import NANOSECONDS

_MASK = 2**64 - 1
_EPOCH = datetime(1970, 1, 1)
FRACTIONAL = 0x5555555555555555  # keeps a float's bits apart from the integer that they spell
SPELT = "\uffffword "
"""Text that begins so spells its own word. Unicode keeps U+FFFF for a program's internal use."""


def mix(word: Any) -> Any:
    """The output function of SplitMix64, for a Python integer or an array of uint64."""
    word = (word + 0x9E3779B97F4A7C15) & _MASK
    word = ((word ^ (word >> 30)) * 0xBF58476D1CE4E5B9) & _MASK
    word = ((word ^ (word >> 27)) * 0x94D049BB133111EB) & _MASK
    return word ^ (word >> 31)


def unmix(hashed: Array) -> Array:
    """The inverse of `mix`."""
    word = (hashed ^ (hashed >> 31) ^ (hashed >> 62)) * pow(0x94D049BB133111EB, -1, 2**64)
    word = (word ^ (word >> 27) ^ (word >> 54)) * pow(0xBF58476D1CE4E5B9, -1, 2**64)
    return np.asarray((word ^ (word >> 30) ^ (word >> 60)) - 0x9E3779B97F4A7C15)


def word_of(value: Any) -> int:
    """64 bits that stand for the value. Equal values get the same, whatever their types."""
    if isinstance(value, str):
        if value.startswith(SPELT) and (spelt := re.fullmatch(r"-?[0-9]{1,19}", value[len(SPELT) :])):
            return int(spelt[0]) & _MASK
        return _digest(value.encode(errors="surrogatepass"), b"text")
    if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return _nanoseconds(value) & _MASK
    if isinstance(value, int | float | numbers.Real | Decimal | np.bool_):
        return _number_word(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, bytes | UUID):
        return _digest(value if isinstance(value, bytes) else value.bytes, b"bytes")
    if isinstance(value, tuple):
        return _digest(b"".join(b"-" if x is None else word_of(x).to_bytes(8, "little") for x in value), b"tuple")
    raise InvalidTypeError(f"approx_nunique has no stable hash for {value!r}: convert it to a number, text or bytes")


def words_of(column: Column) -> Array:
    """`word_of` each row of a flat column; anything for a missing one."""
    values = column.values
    if values.dtype.kind in "iub":
        return values.astype(np.uint64)
    if values.dtype.kind in "mM":
        return _time_words(values)
    if values.dtype.kind == "f":
        values = values.astype(float, copy=False)
        words = values.view(np.uint64) ^ np.uint64(FRACTIONAL)
        whole = np.flatnonzero((values == np.floor(values)) & (values >= -(2.0**63)) & (values < 2.0**64))
        magnitudes = np.abs(values[whole]).astype(np.uint64)
        words[whole] = np.where(values[whole] < 0, -magnitudes, magnitudes)
        return words
    items = column.to_list()
    hashed = cache(word_of) if column.kind is str else word_of
    return np.array([0 if value is None else hashed(value) for value in items], np.uint64)


def _number_word(number: Any) -> int:
    is_finite = number == number and abs(number) != math.inf
    if is_finite and -(2**63) <= number < 2**64 and number == int(number):
        return int(number) & _MASK
    if not is_finite or (abs(number) <= sys.float_info.max and float(number) == number):
        return int.from_bytes(struct.pack("<d", number), "little") ^ FRACTIONAL
    return _digest(b"%x/%x" % number.as_integer_ratio(), b"ratio")


def _nanoseconds(value: Any) -> int:
    if hasattr(value, "to_numpy"):  # pandas' times carry nanoseconds
        value = value.to_numpy()
    if isinstance(value, np.generic):
        return int(_time_words(np.array([value]))[0])
    if isinstance(value, datetime):
        value -= _EPOCH if value.utcoffset() is None else _EPOCH.replace(tzinfo=UTC)
    elif isinstance(value, date):
        value = datetime.combine(value, time()) - _EPOCH
    return int(value // timedelta(microseconds=1)) * 1000


def _time_words(times: Array) -> Array:
    """Nanoseconds, modulo 2**64."""
    if (unit := np.datetime_data(times.dtype)[0]) not in NANOSECONDS:
        times = times.astype(f"{times.dtype.kind}8[{'s' if unit in 'YM' else 'ns'}]")
    unit, count = np.datetime_data(times.dtype)
    return times.astype(np.int64).view(np.uint64) * np.uint64(count * NANOSECONDS[unit])


def _digest(data: bytes, kind: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8, person=kind).digest(), "little")

"""Checking the numbers that built-ins are made with."""

import numbers
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.window import is_integer

Number = TypeVar("Number", int, float)


def is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)


def checked(name: str, value: Any, kind: type[Number], is_in_range: Callable[[Any], bool], wanted: str) -> Number:
    """The value as Python's own int or float. `wanted` says in words what it must be."""
    is_of_kind = is_integer(value) if kind is int else is_real(value)
    if not (is_of_kind and is_in_range(value)):
        raise (InvalidValueError if is_of_kind else InvalidTypeError)(f"{name}={value!r} must be {wanted}")
    return kind(value)


def checked_q(q: Any) -> float:
    wanted = "one number between 0 and 1: the 99th percentile is q=0.99. For several quantiles, use ts.join or .agg"
    return checked("q", q, float, lambda x: 0 <= x <= 1, wanted)

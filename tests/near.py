"""Decimal arithmetic so wide that a float's rounding cannot show, and how close a result must come to it."""

import math
from dataclasses import dataclass
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

WIDE = Context(prec=60, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])  # as in floats, 0 / 0 is NaN
NAN = Decimal("nan")


@dataclass
class Near:
    """A value, to within `error` of itself or of `scale`, the size of the terms that cancel in it."""

    value: Decimal
    scale: Decimal | int = 0
    error: float = 1e-12

    def __eq__(self, found):
        value = float(self.value)
        if found is None or not math.isfinite(value):
            return found == value or (value != value and found != found)
        return abs(found - value) <= self.error * max(abs(value), float(self.scale)) + 5e-324


def exact(values):
    return [Decimal(value) for value in values]

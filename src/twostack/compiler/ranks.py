"""Comparing a few values with a few others, all at once."""

from typing import Any

FEW, MORE = 8, 16


def rank_among(values: Any, row: int, keys: Any, i: int, inclusive: bool, found: Any) -> int:
    """Place each of the `FEW` keys from `i` among the `MORE` sorted values from `row`, writing `found[i:i + FEW]`.

    A key's place is `row` plus the values below it, or also equal to it. Return how many are below the last key.
    """
    below = values[row : row + MORE].searchsorted(keys[i : i + FEW], "right" if inclusive else "left")
    found[i : i + FEW] = row + below
    return int(below[-1])

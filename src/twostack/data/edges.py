"""Where a window's edges fall on its axis, and how far back its rows are needed.

Each function takes the window's `Extent`, or anything with those fields. They run as Python, on a position or (by way
of `for_each`) on an array of them, and they are compiled as they stand. Only the last three ask what type they have.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from twostack.data.column import Array
from twostack.data.ticks import MOST_SLACK, slack

Position = Any
"""A place on the axis: nanoseconds since the epoch, a `Span`'s own number, or a row's number within its key."""


class Extent(NamedTuple):
    length: Any
    lag: Any
    """1 for a window of rows that ends before its newest row, and else 0."""
    look_back: Any
    """How far behind a key's newest position a window can end and still find all its rows."""
    rounding: float
    """That of the coarsest time so far: see `ticks.slack`."""
    holds_older: bool
    holds_newer: bool


def past(w: Any, instant: Position, offset: Any, inclusive: bool) -> Position:
    """The first position that is not before the edge at `instant + offset`, nor on it if `inclusive`."""
    if w.rounding:
        near = capped(instant, slack(w.rounding, instant, offset), MOST_SLACK * w.length)
        offset = offset + near if inclusive else offset - near
    edge = instant + offset
    # Among floats that are far apart, an edge on either side of the instant can round to it.
    return following(edge, (edge != instant) | (offset >= 0) if inclusive else (edge == instant) & (offset > 0))


def oldest(w: Any, instant: Position) -> Position:
    """The first position inside the window that ends at `instant`."""
    return past(w, instant, -w.length - w.lag, not w.holds_older)


def line(w: Any, instant: Position) -> Position:
    """Where that window's two stacks meet."""
    return floored(instant - w.lag, w.length)


def beyond(w: Any, instant: Position) -> Position:
    """The first position after that window."""
    return past(w, instant, 0, w.holds_newer)


def back(w: Any, instant: Position, distance: Any) -> Position:
    """The first position that is no more than `distance` behind."""
    return past(w, instant, -distance, False) if distance else instant


def first_kept(w: Any, newest: Position) -> Position:
    """No later result can hold an older row of a key that has reached `newest`."""
    return oldest(w, back(w, newest, w.look_back))


def horizon(w: Any, clock: Position, lateness: Any) -> Position:
    """A key with no row as new as this is in no window that can still be asked for."""
    return back(w, back(w, clock, lateness), w.length)


def for_each(edge: Callable[..., Position], w: Any, instants: Array, *distance: Any) -> Array:
    """One of the edges above for an array. Where int64 could overflow, it is an array of Python's integers."""
    if instants.dtype == float:
        return edge(w, instants, *distance)  # type: ignore[no-any-return]
    farthest = max(-int(instants.min(initial=0)), int(instants.max(initial=0))) + sum(distance, w.length + w.look_back)
    if instants.dtype == object or farthest > 2**62:
        return np.array([edge(w, each, *distance) for each in instants.tolist()], object)
    return edge(w, instants, *distance)  # type: ignore[no-any-return]


def capped(instant: Position, near: Any, most: float) -> Any:
    """The lesser of two distances, as the instant's type holds it."""
    if type(instant) is np.ndarray:
        return np.minimum(near, most).astype(instant.dtype)
    return type(instant)(min(near, most))


def following(edge: Position, moves: Any) -> Position:
    """The next position if it `moves`, and else the same."""
    if type(edge) is np.ndarray and edge.dtype == float:
        return np.nextafter(edge, math.inf, out=edge.copy(), where=moves)
    return math.nextafter(edge, math.inf if moves else edge) if type(edge) is float else edge + moves


def floored(instant: Position, length: Any) -> Position:
    return (floored_whole if type(instant) is int and type(length) is int else floored_float)(instant, length)


def floored_whole(instant: int, length: int) -> int:
    return instant - instant % max(length, 1)


def floored_float(instant: float, length: float) -> float:
    return min(float(np.floor(instant / length)) * length, instant)

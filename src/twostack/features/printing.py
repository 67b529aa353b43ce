"""Nodes as formulas, and errors that point into one."""

import json
import keyword
import math
from collections import ChainMap
from collections.abc import Hashable
from dataclasses import MISSING, fields
from datetime import date, timedelta
from typing import Any, NamedTuple, TypeVar
from uuid import UUID

import numpy as np

from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.aggregates.decay import Decaying, EwmSumNow
from twostack.containers.call import label_of
from twostack.features.nodes import Apply, Constant, Field, Frame, Input, Lag, Name, Node, Window, in_order
from twostack.window import Calendar, Duration, Expanding, Span, parse_duration

E = TypeVar("E", bound=Exception)

MOST_CHARACTERS = 10_000
"""In a formula. A longer one prints cut short: shared nodes can make the text exponentially longer than the graph."""

_LEVELS = "or", "and", "not", "== != < <= > >=", "|", "&", "+ -", "* / // %", "negative ~", "**"
_BINDING = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_PREFIXES = {"negative": "-", "~": "~", "not": "not "}
_SHOWN = 60  # characters on each side of a mistake


class Place(NamedTuple):
    """Some characters of a formula."""

    text: str
    start: int
    stop: int

    def __str__(self) -> str:
        first, last = max(self.start - _SHOWN, 0), min(self.stop, self.start + _SHOWN) + _SHOWN
        line = "..." * (first > 0) + self.text[first:last] + "..." * (last < len(self.text))
        indent, width = self.start - first + 3 * (first > 0), max(min(self.stop, last) - self.start, 1)
        return f"    {''.join(c if c.isprintable() else ' ' for c in line)}\n    {' ' * indent}{'^' * width}"


def pointing(error: E, place: Place | None = None, feature: Hashable = None) -> E:
    """The same error, saying where it is."""
    named = "" if feature is None else f"feature {feature!r}: "
    error.args = (f"{named}{error}" + (f"\n{place}" if place else ""),)
    return error


def printed(root: Node, names: dict[Node, str] | None = None) -> str:
    """Its formula, in which other nodes may go by their `names`.

    A live set's snapshot calls a window's states by this text, so it cannot change from one release to the next.
    """
    known = names or {}
    texts = ChainMap[Node, str]({}, known)

    def operand(node: Node, level: int) -> str:
        own = _BINDING.get(node.operator, math.inf) if isinstance(node, Apply) and node not in known else math.inf
        own = _BINDING["negative"] if isinstance(node, Constant) and texts[node][0] == "-" else own
        return f"({texts[node]})" if own < level else texts[node]

    for node in [*in_order(root.inputs, known), root]:
        if isinstance(node, Apply) and node.operator in _BINDING:
            level, name = _BINDING[node.operator], node.operator
            last = operand(node.inputs[-1], level + (name != "**" and name not in _PREFIXES))
            first = operand(node.inputs[0], level + (name == "**" or level == _BINDING["=="]))
            text = _PREFIXES[name] + last if name in _PREFIXES else f"{first} {name} {last}"
        else:
            text = _call(node, [texts[each] for each in node.inputs])
        texts[node] = text if len(text) <= MOST_CHARACTERS else text[:MOST_CHARACTERS] + "..."
    return texts[root]


def _call(node: Node, arguments: list[str]) -> str:
    match node:
        case Input(name) | Name(name):
            parts = name.split(".") if isinstance(name, str) else [""]
            is_bare = all(part.isidentifier() and not keyword.iskeyword(part) for part in parts)
            return str(name) if is_bare else f"col({literal(name)})"
        case Constant(value):
            return literal(value)
        case Field(name):
            return f"{arguments[0]}[{literal(name)}]"
        case Lag(rows):
            return f"lag({arguments[0]}, {rows})"
        case Window(Decaying() | EwmSumNow() as aggregate, frame):
            return _ewm(aggregate.inner if isinstance(aggregate, EwmSumNow) else aggregate, arguments, frame)
        case Window(aggregate, frame):
            function, parameters = _aggregate(aggregate)
            return f"{function}({', '.join([*arguments, frame_arguments(frame), *parameters])})"
        case Apply("apply", (function, _)):
            return f"apply({', '.join([getattr(function, '__name__', repr(function)), *arguments])})"
        case Apply("is_in", values):
            return f"is_in({arguments[0]}, {literal(values)})"
    assert isinstance(node, Apply)
    return f"{node.operator}({', '.join(arguments)})"


def _ewm(aggregate: Decaying, arguments: list[str], frame: Frame) -> str:
    decay = aggregate.decay
    rate = ("halflife", Duration(decay.halflife)) if decay.halflife else ("alpha", decay.alpha)
    flags = [("adjust", decay.adjust, True), ("ignore_na", decay.ignore_na, False)]
    flags += [("bias", getattr(aggregate, "bias", False), False)]
    settings = [rate, *[(name, value) for name, value, default in flags if value != default]]
    settings += [each for each in frame.settings if each != ("min_periods", 1)]
    _, *keywords = frame_arguments(frame._replace(settings=tuple(settings))).split(", ", 1)
    return f"ewm_{type(aggregate).__name__.removeprefix('Ewm').lower()}({', '.join([*arguments, *keywords])})"


def _aggregate(aggregate: AnyAggregate) -> tuple[str, list[str]]:
    """Its name, and its parameters that are not the defaults."""
    if type(aggregate) not in BUILTINS.values():
        return "agg", [repr(aggregate)]
    known: Any = aggregate
    values = [(each, getattr(known, each.name)) for each in fields(known) if each.init]
    return known.name, [
        f"{x.name}={literal(value)}" for x, value in values if x.default is MISSING or value != x.default
    ]


def frame_arguments(frame: Frame) -> str:
    by = frame.by[0] if frame.by and len(frame.by) == 1 else None if frame.is_across and not frame.by else frame.by
    keywords = [("by", by), *frame.settings, ("step", frame.step)]
    size = literal("across" if frame.is_across else frame.size)
    return ", ".join([size, *[f"{name}={literal(value)}" for name, value in keywords if value is not None]])


def literal(value: Any) -> str:
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False)
        case np.integer() | np.floating() | np.bool_() if not isinstance(value, np.timedelta64):
            return literal(value.item())
        case float():
            return repr(value).replace("inf", "1e999")
        case tuple():
            return f"[{', '.join(map(literal, value))}]"
        case Expanding():
            return '"all"'
        case Calendar(nanoseconds=rest) if rest:
            return literal(label_of(None, value) + label_of(None, Duration(rest)))
        case Duration() | Calendar():
            return literal(label_of(None, value))
        case Span(length):
            return f"Span({length})"
        case timedelta() | np.timedelta64():
            return f"duration({literal(parse_duration(value, 'a constant'))})"
        case date() | np.datetime64():
            return f"datetime({literal(str(value))})"
    return repr(value) if isinstance(value, int | bytes | UUID | None) else f"{type(value).__name__}(...)"

"""The value of --agg, and the list of what it may name."""

import inspect
import re
from contextlib import suppress
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from twostack.aggregates import BUILTINS, AnyAggregate, resolve
from twostack.cli.faults import Refusal, quoted
from twostack.errors import unknown_name

_FLAG = re.compile(r"(?P<name>[^:(]+)(?:\((?P<parameters>.{0,1000}?)\)\s*)?:(?P<columns>.*\S.*)", re.DOTALL)
_PARAMETER = re.compile(r"""\s*(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|\Z)""")


class AggFlag(NamedTuple):
    name: str
    parameters: dict[str, Any]
    aggregate: AnyAggregate
    columns: str


def parse_agg(text: str) -> AggFlag:
    """NAME:COLUMN, or NAME(PARAMETER=VALUE,...):COLUMN,COLUMN.

    >>> parse_agg("var(ddof=0):Speed (km/h)")
    AggFlag(name='var', parameters={'ddof': 0}, aggregate=Var(ddof=0), columns='Speed (km/h)')
    """
    match = _FLAG.fullmatch(text)
    if not match:
        raise Refusal(f"--agg {quoted(text)} is not NAME:COLUMN: write it as in max:db or 'ewma(alpha=0.1):db'")
    name, parameters = match["name"].strip().lower(), _parameters(match["parameters"] or "")
    known = _signature("quantile" if re.fullmatch(r"p[0-9.]+", name) else name)
    if known is not None:
        for given in sorted(parameters.keys() - known.keys()):
            raise unknown_name(f"parameter of {name}", given, known or ["none"])
        if name in BUILTINS and any(known[each] is MISSING for each in known.keys() - parameters.keys()):
            raise Refusal(f"--agg {quoted(text)} lacks a parameter: write '{_usage(name)}'")
    return AggFlag(name, parameters, resolve(name, **parameters if known else {}), match["columns"].strip())


def _parameters(text: str) -> dict[str, Any]:
    parameters, at = {}, 0
    while text[at:].strip():
        if not (match := _PARAMETER.match(text, at)):
            raise Refusal(f"--agg has {quoted(text)} for its parameters: write NAME=VALUE, as in (q=0.9)")
        at, bare = match.end(), match[4]
        parameters[match[1]] = match[2] or match[3] or "" if bare is None else _literal(bare)
    return parameters


def _literal(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _signature(name: str) -> dict[str, Any] | None:
    """A built-in's parameters and their defaults."""
    cls: Any = BUILTINS.get(name)
    return cls and {field.name: field.default for field in fields(cls) if field.init}


def _usage(name: str) -> str:
    known = _signature(name) or {}
    parameters = ", ".join(f"{each}={'...' if value is MISSING else repr(value)}" for each, value in known.items())
    columns = ",".join(["COLUMN"] * arity) if (arity := BUILTINS[name].arity) else "COLUMN,COLUMN..."
    return f"{name}{f'({parameters})' if known else ''}:{columns}"


def catalogue() -> str:
    """Each aggregate's usage, and the first line of its description."""
    summaries = {_usage(name): (inspect.getdoc(BUILTINS[name]) or "").partition("\n")[0] for name in sorted(BUILTINS)}
    return "".join(f"{usage}\n    {summary}\n" for usage, summary in summaries.items())

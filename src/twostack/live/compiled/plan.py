"""Which parts of an aggregate can run compiled in a live window, and how. It loads no compiler."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from twostack.aggregate import Joined, Need, together
from twostack.aggregates import AnyAggregate, resolve
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.fusion import fused
from twostack.compiler.tracing.memo import trace_admitted
from twostack.compiler.tracing.program import Program
from twostack.data.kinds import NUMBERS, Kinds
from twostack.live.compiled.statistics import ESTIMATE, SPLITTER, STATISTIC, reading_of
from twostack.query.lowering import Part, typed

Reading = list[int]


class Plan(NamedTuple):
    program: Program | None
    results: Kinds
    """If the aggregate gives tuples, the first only says whether it gives one."""
    readings: dict[int, Reading]
    """By the result's place. The others are the program's, in order."""
    needs: set[Need]
    """Of the columns of text."""


def as_words(kinds: Kinds) -> Kinds:
    return tuple([int if kind is str else kind for kind in kinds])


def _needs(part: Part, stored: Kinds) -> set[Need]:
    return {part.aggregate.need_of(place) for place, kind in enumerate(stored) if kind is str}


def _way(part: Part, stored: Kinds, in_join: bool) -> Program | Reading | str:
    if not part.kinds or Need.VALUE in _needs(part, stored):
        return part.reason or "it needs the text itself"
    if part.aggregate.slides:
        if as_words(stored) not in [(kind,) for kind in NUMBERS]:
            return "the values are not numbers or text"
        return reading_of(part.aggregate) or "its sliding structure is not compiled"
    if type(part.shape) is tuple and (in_join or tuple in map(type, part.shape)):
        return "its results are tuples of tuples"
    part = typed(part.asked, as_words(stored)) if str in stored else part
    return part.program or part.reason


def ways(parts: Sequence[Part], stored: Kinds, in_join: bool) -> list[Program | Reading | str]:
    """For each part: its program, its reading, or why it has neither."""
    found = [_way(part, stored, in_join) for part in parts]
    sketches = [k for k, way in enumerate(found) if isinstance(way, list) and way[STATISTIC] == ESTIMATE]
    orders_text = any(Need.ORDER in _needs(part, stored) for part in parts)
    for k in [k for k in sketches if orders_text or found[k] != found[sketches[0]]]:
        found[k] = "it is beside another sketch, or a part that orders text"
    return found


def planned(parts: Sequence[Part], stored: Kinds, in_join: bool) -> Plan | str:
    """All the parts as one; or why one of them cannot be compiled."""
    if in_join:  # a count, to say whether the join has a result
        parts = [typed(parts[0].asked._replace(aggregate=resolve("count")), parts[0].kinds), *parts]
    programs, readings = [], {}
    results: list[Any] = []
    for part, way in zip(parts, ways(parts, stored, in_join), strict=True):
        if isinstance(way, str):
            return way
        if isinstance(way, list):
            readings[len(results)] = way
            results += [part.declared]
        else:
            programs.append(way)
            results += [str] if part.aggregate.picks and stored[0] is str else way.results
    needs = {need for part in parts for need in _needs(part, stored)}
    return Plan(fused(tuple(programs)) if programs else None, tuple(results), readings, needs)


def planned_whole(aggregate: AnyAggregate, parts: Sequence[Part], stored: Kinds, skipna: bool) -> Plan | str:
    """The same for a resolution. Its program's fields hold all of a state, so that a snapshot can have that back.

    Beside a lone sketch the program counts the rows, into a record after the sketch's.
    """
    in_join = isinstance(aggregate, Joined)
    if isinstance(plan := planned(parts, stored, in_join), str):
        return plan
    if str in stored:
        return "with a resolution, its states would hold text"
    if len({reading[SPLITTER] for reading in plan.readings.values()} - {0}) > 1:
        return "with a resolution, its sketches must have one accuracy"
    if plan.readings:
        folds = [part.aggregate for part in parts if not part.aggregate.slides]
        aggregate = together(folds) if folds else resolve("count")
    if isinstance(program := trace_admitted(Admission(), aggregate, stored, skipna, None, True).program, str):
        return program
    wanted = [kind for k, kind in enumerate(plan.results) if k not in plan.readings]
    if wanted and list(program.results[in_join:]) != wanted[in_join:]:
        return "its results are not plain numbers"
    return plan._replace(program=program)

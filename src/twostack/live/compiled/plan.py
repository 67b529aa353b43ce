"""Which parts of an aggregate can run compiled in a live window, and how. It loads no compiler.

Compiled code gives a flat run of results, from the aggregate's *pieces*: its parts, but with each `map` of an order
statistic taken apart. Where that run is not the result itself, a Python function *finishes* it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from twostack.aggregate import Joined, Mapped, Need, leaves, together
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.registry import is_built_in
from twostack.compiler.tracing.admission import Admission
from twostack.compiler.tracing.fusion import fused
from twostack.compiler.tracing.memo import trace_admitted
from twostack.compiler.tracing.program import Program
from twostack.data.kinds import NUMBERS, Kinds
from twostack.live.compiled.statistics import ESTIMATE, METHOD, SPLITTER, STATISTIC, Reading, listing_of, reading_of
from twostack.query.lowering import Part, typed

Finish = Callable[[tuple[Any, ...]], Any]


class Plan(NamedTuple):
    program: Program | None
    results: Kinds
    """If the aggregate gives tuples or must be finished, the first only says whether there is a result."""
    readings: dict[int, Reading]
    """By the result's place. The others are the program's, in order."""
    needs: set[Need]
    """Of the columns of text."""
    finish: Finish | None
    """It takes the results after the first."""


def as_words(kinds: Kinds) -> Kinds:
    return tuple([int if kind is str else kind for kind in kinds])


def reads_globals(aggregate: AnyAggregate) -> bool:
    """Whether it is a fold with functions of the user's."""
    return not (aggregate.slides or is_built_in(aggregate))


def _maps_sliding(aggregate: AnyAggregate) -> bool:
    return isinstance(aggregate, Mapped) and aggregate.slides


def _unmapped(aggregate: Any) -> Iterator[AnyAggregate]:
    for leaf in leaves(aggregate):
        yield from _unmapped(leaf.inner) if _maps_sliding(leaf) else [leaf]  # type: ignore[attr-defined]


def _pieces(part: Part) -> list[Part]:
    if not (part.kinds and _maps_sliding(part.aggregate)):
        return [part]
    found = list(_unmapped(part.aggregate))
    if any(map(reads_globals, found)):  # Python would read them afresh
        return [part]
    return [typed(part.asked._replace(aggregate=piece), part.kinds) for piece in found]


def _needs_finishing(aggregate: AnyAggregate) -> bool:
    parts = aggregate.parts if isinstance(aggregate, Joined) else [aggregate]
    return any(isinstance(part, Joined) or _maps_sliding(part) or listing_of(part) for part in parts)


def _is_run(aggregate: AnyAggregate) -> bool:
    return isinstance(aggregate, Joined) or _needs_finishing(aggregate)


def _needs(piece: Part, stored: Kinds) -> set[Need]:
    aggregate, places = piece.aggregate, [place for place, kind in enumerate(stored) if kind is str]
    return {Need.ORDER if listing_of(aggregate) else aggregate.need_of(place) for place in places}


def _way(piece: Part, stored: Kinds, in_run: bool) -> Program | Reading | str:
    if not piece.kinds or Need.VALUE in _needs(piece, stored):
        return piece.reason or "it needs the text itself"
    if piece.aggregate.slides:
        if as_words(stored) not in [(kind,) for kind in NUMBERS]:
            return "the values are not numbers or text"
        return reading_of(piece.aggregate) or listing_of(piece.aggregate) or "its sliding structure is not compiled"
    if type(piece.shape) is tuple and (in_run or tuple in map(type, piece.shape)):
        return "its results are tuples of tuples"
    piece = typed(piece.asked, as_words(stored)) if str in stored else piece
    return piece.program or piece.reason


def _ways(pieces: Sequence[Part], stored: Kinds, in_run: bool) -> list[Program | Reading | str]:
    """For each: its program, its reading, or why it has neither."""
    found = [_way(piece, stored, in_run) for piece in pieces]
    sketches = [k for k, way in enumerate(found) if isinstance(way, list) and way[STATISTIC] == ESTIMATE]
    orders_text = any(Need.ORDER in _needs(piece, stored) for piece in pieces)
    for k in [k for k in sketches if orders_text or found[k] != found[sketches[0]]]:
        found[k] = "it is beside another sketch, or a part that orders text"
    return found


def reasons_of(aggregate: AnyAggregate, parts: Sequence[Part], stored: Kinds) -> list[str]:
    """Why each part cannot be compiled; "" for one that can."""
    pieces = list(map(_pieces, parts))
    ways = iter(_ways([*chain(*pieces)], stored, _is_run(aggregate)))
    return [next((way for way in [next(ways) for _ in own] if isinstance(way, str)), "") for own in pieces]


def _result_kinds(piece: Part, way: Program | Reading, stored: Kinds) -> list[Any]:
    if isinstance(way, Program):
        return [str] if piece.aggregate.picks and stored[0] is str else list(way.results)
    if not listing_of(piece.aggregate):
        return [piece.declared]
    if piece.aggregate.lists_counts:
        return [stored[0], int] * (way[METHOD] // 2)
    return [float if stored[0] is float else int] * way[METHOD]


def _finisher(aggregate: Any, runs: Iterator[slice]) -> Finish:
    """`runs` has the place of each piece's results."""
    if isinstance(aggregate, Joined):
        parts, record = [_finisher(part, runs) for part in aggregate.parts], aggregate.record
        return lambda results: tuple.__new__(record, [part(results) for part in parts])
    if _maps_sliding(aggregate):
        inner, function = _finisher(aggregate.inner, runs), aggregate.function
        return lambda results: None if (result := inner(results)) is None else function(result)
    run = next(runs)
    if not listing_of(aggregate):
        return itemgetter(run.start)

    def listed(results: tuple[Any, ...]) -> tuple[Any, ...]:
        items = results[run]
        return items if items[-1] is not None else items[: items.index(None)]

    def paired(results: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(zip(items := iter(listed(results)), items))  # noqa: B905  (a keyword would double its time)

    return paired if aggregate.lists_counts else listed


def planned(aggregate: AnyAggregate, parts: Sequence[Part], stored: Kinds) -> Plan:
    """All the parts as one. None of them has a reason."""
    pieces = [*chain(*map(_pieces, parts))]
    if is_run := _is_run(aggregate):
        pieces.insert(0, typed(parts[0].asked._replace(aggregate=resolve("count")), as_words(stored)))
    programs, readings, runs = [], dict[int, Reading](), []
    results: list[Any] = []
    for piece, way in zip(pieces, _ways(pieces, stored, is_run), strict=True):
        assert not isinstance(way, str)
        first = len(results)
        results += _result_kinds(piece, way, stored)
        runs.append(slice(first - 1, len(results) - 1))
        if isinstance(way, Program):
            programs.append(way)
        else:
            readings |= dict.fromkeys(range(first, len(results)), way)
    needs = {need for piece in pieces for need in _needs(piece, stored)}
    finish = _finisher(aggregate, iter(runs[1:])) if _needs_finishing(aggregate) else None
    return Plan(fused(tuple(programs)) if programs else None, tuple(results), readings, needs, finish)


def planned_whole(aggregate: AnyAggregate, parts: Sequence[Part], stored: Kinds, skipna: bool) -> Plan | str:
    """The same for a resolution, or why there is none. Its fields hold all of a state, so a snapshot can have that.

    Beside a lone sketch the program counts the rows, into a record after the sketch's.
    """
    plan, is_run = planned(aggregate, parts, stored), _is_run(aggregate)
    if str in stored:
        return "with a resolution, its states would hold text"
    if len({reading[SPLITTER] for reading in plan.readings.values()} - {0}) > 1:
        return "with a resolution, its sketches must have one accuracy"
    if plan.readings:
        folds = [piece for piece in _unmapped(aggregate) if not piece.slides]
        aggregate = together(folds) if folds else resolve("count")
    if isinstance(program := trace_admitted(Admission(), aggregate, stored, skipna, None, True).program, str):
        return program
    wanted = [kind for k, kind in enumerate(plan.results) if k not in plan.readings]
    if wanted and list(program.results[is_run:]) != wanted[is_run:]:
        return "its results are not plain numbers"
    return plan._replace(program=program)

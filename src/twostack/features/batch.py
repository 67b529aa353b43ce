"""A set on data in memory: each stage in turn, a tile of groups at a time, on threads."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from types import NoneType
from typing import Any

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.batch.plan import Rows
from twostack.batch.threads import cores, share
from twostack.compiler import policy
from twostack.containers.source import Source
from twostack.data.column import Array, Column, Indices
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, TwostackError
from twostack.features.arithmetic import Chain
from twostack.features.lowering import Lowered, Typed
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, in_order
from twostack.features.panels import Panel, is_panel
from twostack.features.stages import Stage, Step, stages
from twostack.features.tables import Table
from twostack.features.values import Held, is_blank, kind_of, normal, repeated, taken
from twostack.features.windows import Planner, Tile, aggregated, lagged, planned
from twostack.query.options import Options
from twostack.window import Expanding

TILE_ROWS = 1 << 16


def batch(lowered: Lowered, data: Any, at: Any, threads: int | None) -> Any:
    table = (Panel if is_panel(data) else Table)(lowered, data, at)
    return table.written(Batch(lowered if at is None else lowered.at, table, threads).results())


class Batch:
    """One run. A piece of a longer series has its own `planner`, which puts the grid of N rows where it belongs."""

    def __init__(self, lowered: Lowered, table: Table, threads: int | None, planner: Planner = planned) -> None:
        self._lowered, self._table, self._planner = lowered, table, planner
        self._options = Options(Expanding(), time_unit=lowered.time_unit, threads=threads)
        self._whole: dict[Node, Source] = {}
        """The values that are held for all the rows, in the input's order."""
        self._nullable: set[Node] = set()
        for node in lowered.nodes:
            if isinstance(node, Input):
                with lowered.blaming(node):
                    source = table.at.column(node.name, "at") if node.at and table.at else table.column(node.name)
                    self._whole[node] = normal(source)
                self._nullable.update([node] * source.nullable)
            elif node.inputs and not self._nullable.isdisjoint(node.inputs):
                self._nullable.add(node)
        self._typed = self._type()

    def _type(self) -> Typed:
        try:
            return self._lowered.typed(lambda node: kind_of(self._whole[node]))
        except InvalidTypeError:  # a column with no values at all may be meant as any kind
            return self._lowered.typed(lambda x: NoneType if is_blank(self._whole[x]) else kind_of(self._whole[x]))

    def results(self) -> dict[str, tuple[Source, bool]]:
        """Each output's values, and whether it reads a column whose missing values are flagged."""
        lowered, table, operations = self._lowered, self._table, self._typed.operations
        policy.count(table.rows * len(lowered.nodes) // 4)
        plan = stages(lowered, lambda node: not policy.is_warm() or operations[node].code is not None)
        for number, stage in enumerate(plan):
            self._do(stage)
            read = {each for later in plan[number + 1 :] for node in later.nodes for each in node.inputs}
            self._whole = {x: values for x, values in self._whole.items() if x in read or x in lowered.outputs.values()}
        found: dict[str, tuple[Source, bool]] = {}
        given: set[Node] = set()
        for name, node in lowered.outputs.items():
            values = repeated(node.value, (table.at or table).rows) if isinstance(node, Constant) else self._whole[node]
            is_shared = isinstance(node, Input) or node in given
            found[name] = taken(values, np.arange(values.shape[0])) if is_shared else values, node in self._nullable
            given.add(node)
        return found

    def _do(self, stage: Stage) -> None:
        lowered, kinds, table = self._lowered, self._typed.kinds, self._table
        moved = [node for node in stage.nodes if not isinstance(node, Apply)]
        if moved:
            with lowered.blaming(moved[0]):
                data, at = table.arranged(stage.order, self._options)
        else:
            data, at = Table.arranged(table, None, self._options)
        is_plain = all(kinds[node] in NUMBERS for node in stage.kept) and all(
            isinstance(self._whole[each], Held) for node in stage.nodes for each in node.inputs if each in self._whole
        )
        is_plain &= not any(
            kinds[node] is object or (kinds[node] is int and self._is_wide(node)) for node in stage.nodes
        )
        is_plain &= not (moved and stage.order is None)
        tiles = _tiles(data, at, TILE_ROWS if is_plain else None, by_rows=not moved)
        threads = min(self._options.threads or cores(), len(tiles)) if policy.is_warm() else 1
        if len(tiles) > 1:
            for node in stage.kept:
                count = at.rows if at and node in lowered.theirs else data.rows
                flags = None if kinds[node] is float else np.empty(count, bool)
                self._whole[node] = Held(Column(np.empty(count, kinds[node]), flags))
        chains = {
            id(step): Chain(lowered, self._typed, step.nodes, step.outputs)
            for step in stage.steps
            if isinstance(step.nodes[0], Apply)
        }
        inner = 1 if threads > 1 else self._options.threads
        share(partial(self._do_tile, stage, chains, len(tiles) > 1, inner), tiles, threads)

    def _is_wide(self, node: Node) -> bool:
        """Whether it may hold integers beyond int64."""
        inputs = [self._whole[each] for each in in_order([node]) if isinstance(each, Input) and each in self._whole]
        return any(isinstance(each, Held) and each.column.values.dtype.kind in "uO" for each in inputs)

    def _do_tile(self, stage: Stage, chains: dict[int, Chain], is_part: bool, threads: int | None, tile: Tile) -> None:
        values: dict[Node, Source] = {}
        kept, theirs = set(stage.kept), self._lowered.theirs

        def rows_of(node: Node) -> Rows:
            return tile.at_rows if node in theirs else tile.rows

        def room(node: Node) -> Array | None:
            is_direct = is_part and node in kept and isinstance(rows_of(node), slice)
            return self._whole[node].column.values[rows_of(node)] if is_direct else None

        for step in stage.steps:
            chain = chains.get(id(step))
            for node in chain.inputs if chain else [each for x in step.nodes for each in x.inputs]:
                if node not in values:
                    is_constant = isinstance(node, Constant)
                    values[node] = (
                        repeated(node.value, tile.data.rows) if is_constant else taken(self._whole[node], rows_of(node))
                    )  # type: ignore[attr-defined]
            found = chain(values, room) if chain else self._moved(step, tile, values, threads)
            for node, source in zip(step.outputs, found, strict=True):
                values[node] = source
                if node in kept and is_part:
                    _put(self._whole[node].column, rows_of(node), source.column)
                elif node in kept:
                    self._whole[node] = _restored(source, rows_of(node))
            for node in step.spent:
                values.pop(node, None)

    def _moved(self, step: Step, tile: Tile, values: dict[Node, Source], threads: int | None) -> list[Source]:
        lowered, first = self._lowered, step.nodes[0]
        if isinstance(first, Lag):
            with lowered.blaming(first):
                return [lagged(tile, first, values[first.inputs[0]], self._options)]

        def numbers() -> Indices:
            own = self._table.numbers
            return (np.arange(self._table.rows) if own is None else own)[tile.rows]

        def of(windows: Sequence[Any]) -> list[Source]:
            inputs, kinds = (
                [[values[x] for x in each.inputs] for each in windows],
                [self._typed.kinds[x] for x in windows],
            )
            return aggregated(
                tile, windows, inputs, kinds, lowered.options(windows[0], threads), self._planner, numbers
            )

        try:
            return of(step.outputs)
        except TwostackError:
            for window in step.outputs:  # to find whose it is
                with lowered.blaming(window):
                    of([window])
            raise


def _put(whole: Column, rows: Rows, part: Column) -> None:
    if part.values.base is not whole.values:
        whole.values[rows] = part.values
    if whole.missing is not None:
        whole.missing[rows] = False if part.missing is None else part.missing


def _restored(source: Source, rows: Rows) -> Source:
    """All the rows, in the input's order again."""
    if isinstance(rows, slice):
        return source
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    return taken(source, places)


def _tiles(data: Arrangement, at: Arrangement | None, size: int | None, by_rows: bool) -> list[Tile]:
    """Of about so many rows. Where nothing reads a neighbour, they may be cut anywhere."""
    if by_rows and size:
        counts = np.linspace(0, 1, -(-(at or data).rows // size) + 1 or 2)
        data, at = (each and each._replace(offsets=np.rint(counts * each.rows).astype(np.int64)) for each in (data, at))  # type: ignore[assignment]
    totals = data.offsets if at is None else data.offsets + at.offsets
    inner = totals.searchsorted(np.arange(size, totals[-1] - size // 2, size)).tolist() if size else []
    cuts = list(pairwise([0, *sorted(set(inner) - {0, len(totals) - 1}), len(totals) - 1]))
    if at is None:
        return [Tile(*part) for part in _parts(data, cuts)]
    return [Tile(*ours, *theirs) for ours, theirs in zip(_parts(data, cuts), _parts(at, cuts), strict=True)]


def _parts(whole: Arrangement, cuts: Sequence[tuple[int, int]]) -> Iterator[tuple[Arrangement, Rows]]:
    for first, stop in cuts:
        offsets = whole.offsets[first : stop + 1]
        own = slice(int(offsets[0]), int(offsets[-1]))
        rows: Rows = own if whole.order is None else whole.order[own]
        count, order = own.stop - own.start, None
        if (first, stop) == cuts[-1] and whole.order is not None and len(whole.order) < whole.rows:
            is_untimed = np.ones(whole.rows, bool)
            is_untimed[whole.order] = False
            rows, order = np.append(whole.order[own], np.flatnonzero(is_untimed)), np.arange(count)
            count = len(rows)
        times = whole.times and whole.times.apply(lambda array: array[own])  # noqa: B023
        yield Arrangement(count, order, offsets - offsets[0], times), rows

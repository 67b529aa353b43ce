"""A set on data in memory: each stage in turn, a tile of groups at a time, on threads."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from types import NoneType
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from twostack.aggregates.registry import is_built_in
from twostack.batch.plan import Rows
from twostack.batch.threads import cores, share, threads_for
from twostack.compiler import policy
from twostack.containers.source import Source, is_lazy
from twostack.data.column import Array, Column, Indices
from twostack.data.kinds import NUMBERS
from twostack.errors import InvalidTypeError, TwostackError
from twostack.features.arithmetic import Chain
from twostack.features.frames import of_dataset, of_lazy_frame
from twostack.features.lowering import Lowered
from twostack.features.nodes import Apply, Constant, Input, Lag, Node, Window
from twostack.features.panels import Panel, is_panel
from twostack.features.stages import Stage, Step, stages
from twostack.features.tables import Table
from twostack.features.tiles import Tile, in_slices, tiles
from twostack.features.values import (
    Held,
    Lists,
    conformed,
    is_blank,
    kind_of,
    normal,
    refuse_long_decimals,
    repeated,
    taken,
    unfilled,
)
from twostack.features.walks import Walks, walked_rows
from twostack.features.windows import Planner, aggregated, lagged, planned
from twostack.query.options import Options
from twostack.window import Expanding

TILE_ROWS = 1 << 17
_READ_PER_THREAD = 2_000_000  # values; reading a panel transposes it
_NODES_PER_ROW = 4  # so many steps of Python cost about what a row of one window does


def batch(lowered: Lowered, data: Any, at: Any, threads: int | None) -> Any:
    if is_lazy(data) or hasattr(type(data), "data_vars"):
        return (of_lazy_frame if is_lazy(data) else of_dataset)(lowered, data, at, partial(batch, threads=threads))
    table = (Panel if is_panel(data) else Table)(lowered, data, at)
    return table.written(Batch(lowered if at is None else lowered.at, table, threads).results(), threads)


class _Prepared:
    """All that depends only on a set and the kinds of its columns."""

    def __init__(self, lowered: Lowered, kinds: Mapping[Node, type], is_warm: bool) -> None:
        typed = lowered.typed(kinds.__getitem__)
        self.kinds = typed.kinds
        self.stages = stages(lowered, lambda node: typed.operations[node].code is not None)
        self.chains: dict[Step, Chain] = {}
        self.walks: dict[Step, Walks] = {}
        self.has_run: set[Stage] = set()
        for step in [step for stage in self.stages for step in stage.steps]:
            if isinstance(first := step.nodes[0], Apply):
                self.chains[step] = Chain(lowered.origins, typed, step.nodes, step.outputs)
            elif isinstance(first, Window) and is_warm and (length := walked_rows(first, self.kinds)):
                self.walks[step] = Walks(cast(list[Window], step.nodes), length, self.kinds, lowered.options(first))


_kept: WeakKeyDictionary[Lowered, tuple[Hashable, _Prepared]] = WeakKeyDictionary()


def _prepared(lowered: Lowered, kinds: Mapping[Node, type]) -> _Prepared:
    """The last is kept, unless the set has functions of the user's, whose globals may change between calls."""
    key = policy.is_warm(), *kinds.values()
    if (known := _kept.get(lowered)) and known[0] == key:
        return known[1]
    made = _Prepared(lowered, kinds, policy.is_warm())
    is_applied = any(isinstance(node, Apply) and node.operator == "apply" for node in lowered.nodes)
    if not is_applied and all(is_built_in(node.aggregate) for node in lowered.nodes if isinstance(node, Window)):
        _kept[lowered] = key, made
    return made


class Batch:
    """One run. A piece of a longer series has its own `planner`, which puts the grid of N rows where it belongs."""

    def __init__(self, lowered: Lowered, table: Table, threads: int | None, planner: Planner = planned) -> None:
        self._lowered, self._table, self._planner = lowered, table, planner
        self._options = Options(Expanding(), time_unit=lowered.time_unit, threads=threads)
        self._whole: dict[Node, Source] = {}
        """The values that are held for all the rows, in the input's order."""
        self._nullable: set[Node] = set()
        share(self._read, lowered.inputs, threads_for(table.rows * len(lowered.inputs), _READ_PER_THREAD, threads))
        self._nullable = lowered.reading(self._nullable)
        table.check_times()
        policy.count(max(table.rows, (table.at or table).rows) * max(len(lowered.nodes) // _NODES_PER_ROW, 1))
        kinds: dict[Node, type] = {node: kind_of(self._whole[node]) for node in lowered.inputs}
        self._is_wide = any(kinds[x] is int and self._whole[x].column.values.dtype.kind != "i" for x in kinds)
        try:
            self._prepared = _prepared(lowered, kinds)
        except InvalidTypeError:  # a column with no values at all may be meant as any kind
            self._prepared = _prepared(lowered, {x: NoneType if is_blank(self._whole[x]) else kinds[x] for x in kinds})

    def _read(self, node: Input) -> None:
        table = self._table
        with self._lowered.blaming(node):
            source = table.at.column(node.name, "at") if node.at and table.at else table.column(node.name)
            self._whole[node] = normal(source)
            if node.name in self._lowered.told_apart:
                refuse_long_decimals(node.name, source)
        if source.nullable:
            self._nullable.add(node)

    def results(self) -> dict[str, tuple[Source, bool]]:
        """Each output's values, and whether it reads a column whose missing values are flagged."""
        outputs, table, kinds = self._lowered.outputs, self._table, self._prepared.kinds
        for stage in self._prepared.stages:
            self._do(stage)
            for node in stage.spent:
                del self._whole[node]
        found: dict[str, tuple[Source, bool]] = {}
        given: set[Node] = set()
        for name, node in outputs.items():
            values = repeated(node.value, (table.at or table).rows) if isinstance(node, Constant) else self._whole[node]
            is_shared = isinstance(node, Input) or node in given
            values = taken(values, np.arange(values.shape[0])) if is_shared else values
            if isinstance(node, Window) and node.aggregate.lists_values:
                values = Lists(values.column, kinds[node.inputs[0]])
            elif kinds[node] is str and isinstance(values, Held):
                values = Held(conformed(values.column, str))
            found[name] = values, node in self._nullable
            given.add(node)
        return found

    def _tiles(self, stage: Stage) -> list[Tile]:
        """Results can be put together from pieces if they are machine numbers."""
        kinds, table = self._prepared.kinds, self._table
        is_plain = all(kinds[node] in NUMBERS for node in stage.kept) and object not in map(kinds.get, stage.nodes)
        size = TILE_ROWS if is_plain and not self._is_wide else None
        if moved := [node for node in stage.nodes if not isinstance(node, Apply)]:
            with self._lowered.blaming(moved[0]):
                with_at = not self._lowered.theirs.isdisjoint(stage.nodes)
                return tiles(*table.arranged(stage.order, self._options, with_at), size)
        data, at = Table.arranged(table, None, self._options, with_at=True)
        count = (at or data).rows // TILE_ROWS + 1
        return tiles(in_slices(data, count), at and in_slices(at, count), size)

    def _do(self, stage: Stage) -> None:
        table, kinds, cut = self._table, self._prepared.kinds, self._tiles(stage)
        if len(cut) == 1:
            self._do_tile(stage, self._options.threads, cut[0], is_whole=True)
            return
        for node in stage.kept:
            count = table.at.rows if table.at and node in self._lowered.theirs else table.rows
            self._whole[node] = Held(unfilled(count, kinds[node]))
        if stage not in self._prepared.has_run:  # or each thread would compile the same loops
            self._do_tile(stage, self._options.threads, cut.pop())
            self._prepared.has_run.add(stage)
        threads = min(self._options.threads or cores(), len(cut)) if policy.is_warm() else 1
        apart = -(-len(cut) // threads)  # threads on neighbouring tiles would wait for each other to fault in pages
        work = partial(self._do_tile, stage, 1 if threads > 1 else self._options.threads)
        share(work, [tile for k in range(apart) for tile in cut[k::apart]], threads)

    def _do_tile(self, stage: Stage, threads: int | None, tile: Tile, is_whole: bool = False) -> None:
        values: dict[Node, Source] = {}
        kept, theirs, prepared = set(stage.kept), self._lowered.theirs, self._prepared
        may_walk = self._planner is planned and tile.data.order is None and (threads == 1 or tile.data.rows < TILE_ROWS)

        def rows_of(node: Node) -> Rows:
            return tile.at_rows if node in theirs else tile.rows

        def room(node: Node) -> Array | None:
            is_direct = not is_whole and node in kept and isinstance(rows_of(node), slice)
            return self._whole[node].column.values[rows_of(node)] if is_direct else None

        for step in stage.steps:
            for node in step.inputs:
                if isinstance(node, Constant):
                    values[node] = repeated(node.value, tile.data.rows)
                elif node not in values:
                    values[node] = taken(self._whole[node], rows_of(node))
            if chain := prepared.chains.get(step):
                values.update(zip(step.outputs, chain(values, room, threads), strict=True))
            elif may_walk and (walks := prepared.walks.get(step)):
                values |= walks(values, tile.data.offsets, room)
            if rest := [node for node in step.outputs if node not in values]:
                values.update(zip(rest, self._moved(rest, tile, values, threads), strict=True))
            for node in kept.intersection(step.outputs):
                if is_whole:
                    self._whole[node] = _restored(values[node], rows_of(node))
                else:
                    _put(self._whole[node].column, rows_of(node), values[node].column)
            for node in step.spent:
                del values[node]

    def _moved(self, nodes: list[Any], tile: Tile, values: Mapping[Node, Source], threads: int | None) -> list[Source]:
        """A lag, or windows of one frame."""
        lowered, first = self._lowered, nodes[0]
        if isinstance(first, Lag):
            with lowered.blaming(first):
                return [lagged(tile, first, values[first.inputs[0]], self._options)]

        def numbers() -> Indices:
            own = self._table.numbers
            return (np.arange(self._table.rows) if own is None else own)[tile.rows]

        def of(windows: Sequence[Window]) -> list[Source]:
            inputs = [[values[node] for node in window.inputs] for window in windows]
            kinds = [self._prepared.kinds[window] for window in windows]
            return aggregated(tile, windows, inputs, kinds, lowered.options(first, threads), self._planner, numbers)

        try:
            return of(nodes)
        except TwostackError:
            for window in nodes:  # to find whose it is
                with lowered.blaming(window):
                    of([window])
            raise


def _put(whole: Column, rows: Rows, part: Column) -> None:
    """The whole's flags start clear."""
    if not np.may_share_memory(part.values, whole.values):
        whole.values[rows] = part.values
    if whole.missing is not None and part.missing is not None and part.missing.any():
        whole.missing[rows] = part.missing


def _restored(source: Source, rows: Rows) -> Source:
    """All the rows, in the input's order again."""
    if isinstance(rows, slice):
        return source
    if not isinstance(source, Held):
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows))
        return taken(source, places)
    values, missing = source.column.values, source.column.missing
    whole = Column(np.empty_like(values), None if missing is None else np.zeros_like(missing), source.column.zone)
    _put(whole, rows, source.column)
    return Held(whole, source.categories)

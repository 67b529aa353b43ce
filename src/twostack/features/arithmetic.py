"""The operators of a tile: a chain of them as one compiled loop, or else each in Python."""

from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from functools import cached_property, reduce
from typing import Any

import numpy as np

from twostack.batch.fold import FaultError, kernel_outputs
from twostack.batch.grid import scaled
from twostack.batch.keys import members
from twostack.batch.threads import share, threads_for
from twostack.compiler import policy
from twostack.compiler.tracing.nodes import Code, Graph
from twostack.containers.source import Source
from twostack.data.column import NOT_A_TIME, Array, Column, objects
from twostack.data.kinds import NUMBERS
from twostack.data.ticks import to_ticks
from twostack.errors import IntegerOverflowError, InvalidTypeError
from twostack.features.lowering import Origin, Typed
from twostack.features.nodes import Constant, Node
from twostack.features.operators import TIMES, Operation
from twostack.features.text import coded, compared
from twostack.features.values import Held, Room, from_scalars, no_room, taken

_ROWS_PER_THREAD = 200_000


def _varying(node: Node) -> list[Node]:
    return [each for each in node.inputs if not isinstance(each, Constant)]


def fused(operations: Sequence[Operation], inputs: Sequence[Node], outputs: Sequence[Node]) -> Code:
    """Operations that have code, in order, as one.

    (Each input's value and whether it is present) -> (fault, then each output's value and whether it is present).
    """
    graph, faults = Graph(), []
    kinds = {node: kind for each in operations for node, kind in zip(each.node.inputs, each.kinds, strict=True)}
    made = {
        node: [graph.input(2 * k, int if kinds[node] in TIMES else kinds[node]), graph.input(2 * k + 1, bool)]
        for k, node in enumerate(inputs)
    }
    for operation in operations:
        assert operation.code
        operands = [number for each in _varying(operation.node) for number in made[each]]
        fault, *made[operation.node] = graph.inline(operation.code, operands)
        faults.append(fault)
    given, found = ([number for node in nodes for number in made[node]] for nodes in (inputs, outputs))
    return graph.extract(given, [reduce(graph.either, faults), *found])


class Chain:
    """Some operations in order, of which only the `outputs` are read by anything else."""

    def __init__(
        self, origins: Mapping[Node, Origin], typed: Typed, nodes: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self._origins, self._operations = origins, [typed.operations[node] for node in nodes]
        self._kinds, self.outputs, self._loops = typed.kinds, outputs, dict[Any, Any]()
        own = set(nodes)
        self.inputs = list(dict.fromkeys(each for node in nodes for each in _varying(node) if each not in own))
        self._timed = [operation for operation in self._operations if datetime in operation.kinds]

    @cached_property
    def _code(self) -> Code | None:
        is_traced = all(operation.code for operation in self._operations)
        return fused(self._operations, self.inputs, self.outputs) if is_traced else None

    def __call__(self, values: Mapping[Node, Source], room: Room = no_room, threads: int | None = 1) -> list[Source]:
        """The values of its outputs."""
        if policy.is_warm() and self._code:
            try:
                return self._compiled(self._code, values, room, threads)
            except (FaultError, IntegerOverflowError, InvalidTypeError):  # Python knows whose fault it is
                pass
        found = {node: values[node] for node in self.inputs}
        for operation in self._operations:
            with self._origins[operation.node].blaming(operation.node):
                found[operation.node] = self._alone(operation, found)
        return [found[node] for node in self.outputs]

    def _alone(self, operation: Operation, values: Mapping[Node, Source]) -> Source:
        if not (same := coded(operation, values)):
            return compared(operation, values) or _in_python(operation, values)
        node, kinds = same.operation.node, [*same.operation.kinds, same.operation.kind]
        typed = Typed(dict(zip([*node.inputs, node], kinds, strict=True)), {node: same.operation})
        (found,) = Chain({node: self._origins[operation.node]}, typed, [node], [node])(same.values)
        return same.decoded(found.column) if operation.kind is str else found

    def _compiled(self, code: Code, values: Mapping[Node, Source], room: Room, threads: int | None) -> list[Source]:
        from twostack.compiler.llvm.rows import rows_loop

        columns, zones = [], dict[Node, tzinfo | None]()
        for node in self.inputs:
            zones[node] = (column := values[node].column).zone
            columns.append(column := in_nanoseconds(column) if self._kinds[node] in TIMES else column)
            if column.values.dtype.kind not in "fib":  # integers that may be beyond int64
                raise FaultError
        for operation in self._timed:
            zones[operation.node] = _zone(operation, zones)
        arrays, count = list(map(np.ascontiguousarray, kernel_outputs(columns))), len(columns[0].values)
        storage = "".join([array.dtype.char for array in arrays]), tuple([x.missing is not None for x in columns])
        if (loop := self._loops.get(storage)) is None:
            loop = self._loops[storage] = rows_loop(code, *storage)
        results = []
        for node, number in zip(self.outputs, code.outputs[1::2], strict=True):
            kind, spot = code.nodes[number].kind, room(node)
            flags = None if kind is float else np.empty(count, bool)
            results.append(Column(np.empty(count, kind) if spot is None else spot, flags))
        _run(loop, (*arrays, *kernel_outputs(results)), threads_for(count, _ROWS_PER_THREAD, threads))
        pairs = zip(self.outputs, results, strict=True)
        return [Held(_as_kind(column, self._kinds[node], zones.get(node))) for node, column in pairs]


def _run(loop: Any, arrays: tuple[Array, ...], threads: int) -> None:
    def run(frame: tuple[Array, ...]) -> None:
        if loop.call(frame, len(frame[0])):
            raise FaultError

    if threads == 1:
        return run(arrays)
    return share(run, zip(*[np.array_split(array, threads) for array in arrays], strict=True), threads)


def _zone(operation: Operation, zones: Mapping[Node, tzinfo | None]) -> tzinfo | None:
    """That of any times that it gives, from those of its inputs: the first column's, or else the first constant's."""
    times = [node for node, kind in zip(operation.node.inputs, operation.kinds, strict=True) if kind is datetime]
    found = [zones[node] for node in times if not isinstance(node, Constant)]
    found += [getattr(node.value, "tzinfo", None) for node in times if isinstance(node, Constant)]
    if len({zone is None for zone in found}) > 1:
        raise InvalidTypeError("one of the times has a time zone and another has none: give both one")
    return found[0] if found else None


def in_nanoseconds(times: Column) -> Column:
    """Times or durations, as integers."""
    if times.values.dtype.kind not in "mM":  # a function that should give times gave none at all
        return from_scalars([None] * len(times.values), int)
    ticks, tick = to_ticks(times, None, "a column")
    missing = times.absent()
    return Column(scaled(ticks if missing is None else np.where(missing, 0, ticks), tick), missing)


def _as_kind(results: Column, kind: type, zone: tzinfo | None) -> Column:
    """Nanoseconds become times."""
    if kind not in TIMES:
        return results
    ticks = results.values if results.missing is None else np.where(results.missing, NOT_A_TIME, results.values)
    if kind is datetime:
        return Column(ticks.view("M8[ns]"), None, zone)
    return Column(ticks.view("m8[ns]"))


def _in_python(operation: Operation, values: Mapping[Node, Source]) -> Source:
    sources = {node: values[node] for node in _varying(operation.node)}
    (node, first), kinds = next(iter(sources.items())), dict(zip(operation.node.inputs, operation.kinds, strict=True))
    if operation.node.operator == "is_missing":
        return Held(Column(np.zeros(first.shape, bool) if (absent := first.absent()) is None else absent.copy()))
    if len(sources) == 1 and kinds[node] not in (*NUMBERS, *TIMES, object) and first.shape[0]:
        groups = first.groups(True)  # text has few distinct values, and is slow to read
        distinct = _row_by_row(operation, {node: taken(first, np.maximum(members(groups), 0))}, kinds)
        return taken(distinct, groups.codes)
    return _row_by_row(operation, sources, kinds)


def _row_by_row(operation: Operation, sources: Mapping[Node, Source], kinds: Mapping[Node, type]) -> Source:
    columns, zone = {node: source.column for node, source in sources.items()}, None
    if operation.counts_ticks:
        zone = _zone(operation, {node: column.zone for node, column in columns.items()})
        columns |= {node: in_nanoseconds(column) for node, column in columns.items() if kinds[node] in TIMES}
    gaps = [flags for x in columns.values() if operation.needs_every_value and (flags := x.absent()) is not None]
    if gaps:
        is_complete = ~np.logical_or.reduce(gaps)
        columns = {node: column.apply(lambda array: array[is_complete]) for node, column in columns.items()}
    results = operation.of_rows({node: column.to_list() for node, column in columns.items()})
    if gaps:
        spread = np.full(len(is_complete), None)
        spread[is_complete] = objects(results)
        results = spread.tolist()
    if operation.counts_ticks and operation.kind in TIMES:
        return Held(_as_kind(from_scalars(results, int), operation.kind, zone))
    return Held(from_scalars(results, operation.kind), operation.kind)

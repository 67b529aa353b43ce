"""The steps of a live set of features, which work on one row of *cells*.

A cell is a word for a float, and for any other number that and a word that says whether it is present. Each step is
told where its cells are by a table of words, so one compiled step serves every size of window.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate

from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, WORD, Function, Memory, Value, Word
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.operations import SCALARS, Lanes
from twostack.compiler.tracing.nodes import Code
from twostack.compiler.tracing.program import Program

NAN = float("nan")


def _load(lanes: Lanes, row: Memory, cell: Word | int, kind: type) -> list[Value]:
    """A value, and whether it is present."""
    if kind is float:
        return [value := row.load(cell, DOUBLE), lanes.logic("not_", *lanes.nans([value]))]
    return [lanes.as_bool(row[cell].differs(0)) if kind is bool else row.load(cell), lanes.as_bool(row[cell + 1] > 0)]


def _store(lanes: Lanes, row: Memory, cell: Word | int, kind: type, value: Value, present: Value) -> None:
    if kind is float:  # a NaN's sign depends on the order of operands, so all become one
        lacks = lanes.any_of([lanes.logic("not_", present), *lanes.nans([value])])
        row.store(cell, lanes.select(lacks, lanes.constant(NAN), value))
        return
    value = lanes.select(present, value, lanes.constant(0))
    row.store(cell, lanes.bits(value).value if kind is bool else value)
    row.store(cell + 1, lanes.bits(present).value)


def operators_loop(operations: Sequence[tuple[Code, Sequence[int], int]]) -> Loop:
    """`step(row)` does each code, from some cells into another. It returns whether any faulted."""
    return _operators_loop(repr(operations), tuple(operations))


@lru_cache(KEPT)
def _operators_loop(text: str, operations: tuple[tuple[Code, Sequence[int], int], ...]) -> Loop:
    """The text tells 0.0 from -0.0."""
    return Loop("step", _emit_operators, operations)


def _emit_operators(module: ir.Module, operations: Sequence[tuple[Code, Sequence[int], int]]) -> None:
    f = Function(module, "step", 1)
    row, faulted = Memory(f, f.arguments[0], None, WORD), f.word(0)
    lanes = Lanes(f, 1, row)
    for code, cells, target in operations:
        kinds = {node.detail: node.kind for node in code.nodes if node.op == "input"}
        inputs = [x for k, cell in enumerate(cells) for x in _load(lanes, row, cell, kinds.get(2 * k, int))]
        fault, value, present = lanes.run(code, inputs)
        _store(lanes, row, target, code.nodes[code.outputs[1]].kind, value, present)
        faulted |= lanes.bits(fault)
    f.finish(faulted)


@lru_cache(KEPT)
def folds_loop(programs: tuple[Program, ...]) -> Loop:
    """`step(row, table, entries, stack, start, first, stop, end, fresh)` folds a window's rows with every program.

    For each program, the table has its `min_periods`, the cell of each column and tag, and that of each result. Entry
    i is the address of a row, then a word that is not read. `stack[i]` is the fold from row i to the line, and
    `stack[i + 1]` that from the line up to row i; those of rows `first:stop` are filled in. A `fresh` row that has yet
    to enter the window is tried, so that a bad one is refused now. It returns whether anything faulted.
    """
    return Loop("step", _emit_folds, programs)


@cache
def prefetch_loop() -> Loop:
    """`step(address, count)` asks for so many words to be brought into the cache. Any address is harmless."""
    return Loop("step", _emit_prefetch)


def _emit_prefetch(module: ir.Module) -> None:
    f = Function(module, "step", 2)
    with f.count(0, f.arguments[1] + 7, 8) as word:
        Memory(f, f.arguments[0], None, WORD).prefetch(word)
    f.finish()


class _Fold:
    """One of the programs."""

    def __init__(self, f: Function, program: Program, table: Word, offset: int, width: int) -> None:
        self._f, self.program, self._offset, self._width = f, program, offset, width
        self.lanes, self._table = Lanes(f, 1, Memory(f, table, None, DOUBLE)), Memory(f, table, None, WORD)
        self._entries, self._stack = (Memory(f, address, None, WORD) for address in f.arguments[2:4])

    def unit(self, place: Word) -> list[Value]:
        row, program, lanes = Memory(self._f, self._entries[place * 2], None, WORD), self.program, self.lanes
        width = len(program.kinds) - len(program.tags)
        pairs = [_load(lanes, row, self._table[1 + k], kind) for k, kind in enumerate(program.kinds[:width])]
        tags = [row.load(self._table[1 + k]) for k in range(width, len(program.kinds))]
        lacks = lanes.any_of([lanes.logic("not_", present) for _, present in pairs])
        return lanes.run(program.unit, [*[value for value, _ in pairs], *tags, lanes.logic("not_", lacks)])

    def _places(self, slot: Word) -> Iterator[Word]:
        first = slot * self._width
        return (first + (self._offset + k) for k in range(len(self.program.fields)))

    def state(self, slot: Word) -> list[Value]:
        places = zip(self._places(slot), self.program.fields, strict=True)
        return [self._stack.load(place, SCALARS[kind]) for place, kind in places]

    def put(self, slot: Word, older: list[Value], newer: list[Value]) -> None:
        for place, value in zip(self._places(slot), self.lanes.run(self.program.combine, older + newer), strict=True):
            self._stack.store(place, value)

    def finish(self, row: Memory, start: Word, end: Word) -> Word:
        program, lanes = self.program, self.lanes
        fault, *found = lanes.run(program.finalize, lanes.run(program.combine, self.state(start) + self.state(end + 1)))
        for k, kind in enumerate(program.results):
            _store(lanes, row, self._table[1 + len(program.kinds) + k], kind, *found[2 * k : 2 * k + 2])
        return lanes.bits(fault)


def _emit_folds(module: ir.Module, programs: Sequence[Program]) -> None:
    f = Function(module, "step", 9)
    row, table, _, _, start, first, stop, end, fresh = f.arguments
    offsets = [0, *accumulate([len(program.fields) for program in programs])]
    places = [0, *accumulate([1 + len(program.kinds) + len(program.results) for program in programs])]
    with f.at_start():
        folds = [_Fold(f, each, table + 8 * places[k], offsets[k], offsets[-1]) for k, each in enumerate(programs)]
    with f.count(0, first - start) as k:
        place = first - k - 1
        for fold in folds:
            fold.put(place, fold.unit(place), fold.state(place + 1))
    with f.count(stop, end) as place:
        for fold in folds:
            fold.put(place + 2, fold.state(place + 1), fold.unit(place))
    faulted = f.variable(0)
    for fold in folds:
        faulted.word |= fold.finish(Memory(f, row, None, WORD), start, end)
    with f.when(fresh >= end, likely=False):
        for fold in folds:
            faulted.word |= fold.lanes.bits(*fold.lanes.run(fold.program.faulted, fold.unit(fresh)))
    f.finish(faulted.word)

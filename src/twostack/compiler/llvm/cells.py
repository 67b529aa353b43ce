"""The steps of a live set of features, which work on a row of *cells*, or on one in each lane.

A cell is a word for a float, and for any other number that and a word that says whether it is present. Each step is
told where its cells are by a table of words, so one compiled step serves every size of window.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate

from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, WORD, Function, Memory, Type, Value, Word
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.operations import SCALARS, Lanes
from twostack.compiler.tracing.nodes import Code
from twostack.compiler.tracing.program import Program

NAN = float("nan")

PUSH, PUSH_GAP, COMBINE, FINALIZE = range(4)
"""What `states_loop` can do."""
LEAVING, ENTERING, NEWEST, LESS, EQUAL, SORTING_WORDS = range(0, 6 * LANES, LANES)
"""The words that `sorting_loop` works on."""


class _Words:
    """Words with an item for each lane: a hand, or a state. With a `mask`, the other lanes keep what they have."""

    def __init__(self, lanes: Lanes, address: Word, mask: Value = None) -> None:
        self.lanes, self._memory, self._mask = lanes, Memory(lanes.function, address, None, WORD), mask

    def load(self, word: Word | int, scalar: Type) -> Value:
        return self._memory.load(word * self.lanes.width, self.lanes.wide(scalar))

    def store(self, word: Word | int, value: Value) -> None:
        if self._mask is not None:
            value = self.lanes.select(self._mask, value, self._memory.load(word * self.lanes.width, value.type))
        self._memory.store(word * self.lanes.width, value)


class _Rows:
    """A row of the pool for each lane."""

    def __init__(self, lanes: Lanes, addresses: Sequence[Word]) -> None:
        self.lanes, self._rows = lanes, [Memory(lanes.function, address, None, WORD) for address in addresses]

    def load(self, word: Word | int, scalar: Type) -> Value:
        return self.lanes.from_lanes([row.load(word, scalar) for row in self._rows])


def _load(row: _Words | _Rows, cell: Word | int, kind: type) -> list[Value]:
    """A value, and whether it is present."""
    lanes = row.lanes

    def is_set(word: Word | int) -> Value:
        return lanes.as_bool(lanes.builder.icmp_signed(">", row.load(word, WORD), lanes.constant(0)))

    if kind is float:
        return [value := row.load(cell, DOUBLE), lanes.logic("not_", *lanes.nans([value]))]
    return [is_set(cell) if kind is bool else row.load(cell, WORD), is_set(cell + 1)]


def _store(row: _Words, cell: Word | int, kind: type, value: Value, present: Value) -> None:
    lanes = row.lanes
    if kind is float:  # a NaN's sign depends on the order of operands, so all become one
        lacks = lanes.any_of([lanes.logic("not_", present), *lanes.nans([value])])
        row.store(cell, lanes.select(lacks, lanes.constant(NAN), value))
        return
    value = lanes.select(present, value, lanes.constant(0))
    row.store(cell, lanes.builder.neg(value) if kind is bool else value)
    row.store(cell + 1, lanes.builder.neg(present))


Operations = Sequence[tuple[Code, Sequence[int], int]]


def operators_loop(operations: Operations, width: int) -> Loop:
    """`step(hand)` does each code, from some cells into another. It returns a bit for each lane's fault."""
    return _operators_loop(repr(operations), tuple(operations), width)


@lru_cache(KEPT)
def _operators_loop(text: str, operations: Operations, width: int) -> Loop:
    """The text tells 0.0 from -0.0."""
    return Loop("step", _emit_operators, operations, width)


def _emit_operators(module: ir.Module, operations: Operations, width: int) -> None:
    f = Function(module, "step", 1)
    lanes = Lanes(f, width)
    hand, faults = _Words(lanes, f.arguments[0]), list[Value]()
    for code, cells, target in operations:
        kinds = {node.detail: node.kind for node in code.nodes if node.op == "input"}
        inputs = [x for k, cell in enumerate(cells) for x in _load(hand, cell, kinds.get(2 * k, int))]
        fault, value, present = lanes.run(code, inputs)
        _store(hand, target, code.nodes[code.outputs[1]].kind, value, present)
        faults = [lanes.any_of([*faults, fault])]
    f.finish(lanes.bits(*faults))


class _Fold:
    """A program, and its part of a step's table: `min_periods`, 1.0, and the cell of each column, tag and result.

    Its fields begin at some `offset` in a state. If it `fades`, it has two columns of one cell: see `EwmSumNow`.
    """

    def __init__(self, f: Function, program: Program, width: int, table: Word, offset: int = 0, fades: bool = False):
        self.program, self._offset, self._fades = program, offset, fades
        self.lanes, self._cells = Lanes(f, width, Memory(f, table, None, DOUBLE)), Memory(f, table + 16, None, WORD)

    def unit(self, addresses: Sequence[Word], is_gap: Value = None) -> list[Value]:
        row, program, lanes = _Rows(self.lanes, addresses), self.program, self.lanes
        width = len(program.kinds) - len(program.tags)
        pairs = [_load(row, self._cells[k], kind) for k, kind in enumerate(program.kinds[:width])]
        tags = [row.load(self._cells[k], WORD) for k in range(width, len(program.kinds))]
        present = lanes.logic("not_", lanes.any_of([lanes.logic("not_", present) for _, present in pairs]))
        values = [value for value, _ in pairs]
        if self._fades:
            present, kind = lanes.logic("and_", present, lanes.logic("not_", is_gap)), program.kinds[0]
            values = [lanes.select(present, x, lanes.constant(kind(0))) for x in (values[0], lanes.constant(kind(1)))]
            present = lanes.constant(True)
        return lanes.run(program.unit, [*values, *tags, present])

    def load(self, address: Word) -> list[Value]:
        state = _Words(self.lanes, address)
        return [state.load(self._offset + k, SCALARS[kind]) for k, kind in enumerate(self.program.fields)]

    def store(self, address: Word, fields: Sequence[Value], mask: Value = None) -> None:
        state = _Words(self.lanes, address, mask)
        for k, value in enumerate(fields):
            state.store(self._offset + k, value)

    def combine(self, older: list[Value], newer: list[Value]) -> list[Value]:
        return self.lanes.run(self.program.combine, older + newer)

    def faulted(self, fields: Sequence[Value]) -> Word:
        return self.lanes.bits(*self.lanes.run(self.program.faulted, fields))

    def finalize(self, hand: Word, fields: Sequence[Value], mask: Value = None) -> Word:
        program, results = self.program, _Words(self.lanes, hand, mask)
        fault, *found = self.lanes.run(program.finalize, fields)
        for k, kind in enumerate(program.results):
            _store(results, self._cells[len(program.kinds) + k], kind, *found[2 * k : 2 * k + 2])
        return self.lanes.bits(fault)


@lru_cache(KEPT)
def folds_loop(programs: tuple[Program, ...], width: int) -> Loop:
    """`step(hand, table, entries, stack, start, first, stop, end, fresh)` folds a window's rows with every program.

    Entry i is the address of a row, then a word that is not read. `stack[i]` is the fold from row i to the line, and
    `stack[i + 1]` that from the line up to row i; those of rows `first:stop` are filled in. A `fresh` row that has yet
    to enter the window is tried, so that a bad one is refused now. It returns whether anything faulted.

    In lanes, `entries` has the address of each lane's. Three more arguments follow: the one state of the back that is
    kept, a bit for each lane to work on, and whether the back begins again.
    """
    return Loop("step", _emit_folds, programs, width)


def _emit_folds(module: ir.Module, programs: Sequence[Program], width: int) -> None:
    f = Function(module, "step", 9 if width == 1 else 12)
    hand, table, entries, stack, start, first, stop, end, fresh, *wide = f.arguments
    offsets = [0, *accumulate([len(program.fields) for program in programs])]
    places = [0, *accumulate([2 + len(program.kinds) + len(program.results) for program in programs])]
    with f.at_start():
        folds = [_Fold(f, each, width, table + 8 * places[k], offsets[k]) for k, each in enumerate(programs)]
    tracks = [Memory(f, entries, None, WORD)[lane] for lane in range(width)] if wide else [entries]
    mask = folds[0].lanes.from_bits(wide[1]) if wide else None

    def rows(place: Word) -> list[Word]:
        return [Memory(f, track, None, WORD)[place * 2] for track in tracks]

    def front(place: Word) -> Word:
        return stack + place * (8 * width * offsets[-1])

    def back(end: Word) -> Word:
        return wide[0] if wide else front(end + 1)

    if wide:
        with f.when(wide[2].differs(0), likely=False):
            for fold in folds:
                fold.store(back(end), list(map(fold.lanes.constant, _typed(fold.program))), mask)
    with f.count(0, first - start) as k:
        row = rows(place := first - k - 1)
        if wide:  # a step is too long for the processor to see the next ones' states coming
            for word in range(0, width * offsets[-1], 8):
                Memory(f, front(place - 2), None, WORD).prefetch(f.word(word))
        for fold in folds:
            fold.store(front(place), fold.combine(fold.unit(row), fold.load(front(place + 1))), mask)
    with f.count(stop, end) as place:
        row = rows(place)
        for fold in folds:
            fold.store(back(place + 1), fold.combine(fold.load(back(place)), fold.unit(row)), mask)
    faulted = f.variable(0)
    for fold in folds:
        faulted.word |= fold.finalize(hand, fold.combine(fold.load(front(start)), fold.load(back(end))), mask)
    with f.when(fresh >= end, likely=False):
        for fold in folds:
            faulted.word |= fold.faulted(fold.unit(rows(fresh)))
    f.finish(faulted.word & wide[1] if wide else faulted.word)


def _typed(program: Program) -> Iterator[float]:
    return (kind(value) for kind, value in zip(program.fields, program.empty, strict=True))


@lru_cache(KEPT)
def states_loop(program: Program, fades: bool) -> Loop:
    """`step(operation, table, to, a, b)` makes the state at `to` from that at `a` and the row or the state at `b`.

    To finalize, `to` is the hand. It returns whether that faulted; or, for a row, whether the new state has.
    """
    return Loop("step", _emit_states, program, fades)


def _emit_states(module: ir.Module, program: Program, fades: bool) -> None:
    f = Function(module, "step", 5)
    operation, table, to, a, b = f.arguments
    with f.at_start():
        fold = _Fold(f, program, 1, table, 0, fades)
    faulted, state = f.variable(0), fold.load(a)
    with f.when(operation <= PUSH_GAP):
        fold.store(to, pushed := fold.combine(state, fold.unit([b], fold.lanes.as_bool(operation.equals(PUSH_GAP)))))
        faulted.word = fold.faulted(pushed)
    with f.when(operation.equals(COMBINE)):
        fold.store(to, fold.combine(state, fold.load(b)))
    with f.when(operation.equals(FINALIZE)):
        faulted.word = fold.finalize(to, state)
    f.finish(faulted.word)


@cache
def sorting_loop() -> Loop:
    """`step(keys, count, words)` takes a key out of each lane's sorted keys and puts one in, with no branch.

    The highest word stands for no key, and one more of those follows the `count`. It also counts the keys that are
    then less than the newest, and those that are equal to it.
    """
    return Loop("step", _emit_sorting)


def _emit_sorting(module: ir.Module) -> None:
    f = Function(module, "step", 3)
    lanes, builder = Lanes(f, LANES), f.builder
    keys, words = (_Words(lanes, address) for address in f.arguments[::2])
    leaving, entering, newest = (words.load(word // LANES, WORD) for word in (LEAVING, ENTERING, NEWEST))
    carried = f.variable(keys.load(0, WORD), entering, lanes.constant(0), lanes.constant(0))
    with f.count(0, f.arguments[1]) as index:
        (old, displaced, less, equal), following = carried.get(), keys.load(index + 1, WORD)
        left = builder.select(builder.icmp_signed("<", old, leaving), old, following)
        stays = builder.icmp_signed("<", left, entering)
        keys.store(index, key := builder.select(stays, left, displaced))
        less = builder.sub(less, lanes.as_bool(builder.icmp_signed("<", key, newest)))
        equal = builder.sub(equal, lanes.as_bool(builder.icmp_signed("==", key, newest)))
        carried.set([following, builder.select(stays, entering, left), less, equal])
    for word, value in zip((LESS, EQUAL), carried.get()[2:], strict=True):
        words.store(word // LANES, value)
    f.finish()

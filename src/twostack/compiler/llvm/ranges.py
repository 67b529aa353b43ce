"""Windows between any rows: many for a batch, or one for a live event. Both emit what `stacks.py` does in Python."""

from llvmlite import ir

from twostack.compiler.llvm.builder import Function, Value, Word
from twostack.compiler.llvm.frame import Frame, Records, Storage
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.tracing.program import Program

HELD = 128
"""The stacks move a row at a time, but this many results at once are put together from their tops, in lanes."""


class Fold:
    """A program on one state at a time. The first of the frame's own arrays is the stack."""

    def __init__(self, f: Function, program: Program, storage: Storage) -> None:
        self._program, self.frame = program, Frame(f, program, storage)
        self.scalars = self.frame.lanes(1)
        self.stack = Records(self.frame.array("d"), self.scalars, program.fields)
        self.empty = list(map(self.scalars.constant, program.empty))

    def read(self, index: Word) -> list[Value]:
        row = self.frame.values(self.scalars, [column.load(index) for column in self.frame.columns])
        return self.scalars.run(self._program.unit, self.frame.with_presence(self.scalars, row))

    def combine(self, older: list[Value], newer: list[Value]) -> list[Value]:
        return self.scalars.run(self._program.combine, older + newer)


def emit_sweep(module: ir.Module, program: Program, storage: Storage) -> None:
    """`sweep(frame, count)` gives so many results, and may write up to a vector's worth beyond them.

    Its own arrays are the stack, zeros for the tops, each result's start, line and end, and flags for those that fault.
    `stack[k]` is the fold of the k rows before the line, and `back` that of the rows from the line to `pushed`.
    """
    f = Function(module, "sweep", 2)
    fold, count = Fold(f, program, storage), f.arguments[1]
    frame, stack, lanes = fold.frame, fold.stack, fold.frame.lanes(LANES)
    tops = Records(frame.array("d"), lanes, program.fields * 2)
    starts, lines, ends, faults = map(frame.array, "qqq?")
    flipped, depth, pushed, back = f.variable(-1), f.variable(0), f.variable(0), f.variable(*fold.empty)
    stack.store(0, fold.empty)
    with f.count(0, count, HELD) as first:
        held = (count - first).at_most(HELD)
        with f.count(0, held) as k:
            start, line, end = starts[first + k], lines[first + k], ends[first + k]
            with f.when(f.builder.or_(line.differs(flipped.word), end < pushed.word), likely=False):
                depth.word = depth.word.where(line.equals(flipped.word), 0)
                flipped.word = pushed.word = line
                back.set(fold.empty)
            with f.when(depth.word < line - start, likely=False):
                front = f.variable(*stack.load(depth.word))
                with f.count(depth.word, line - start) as deeper:
                    front.set(fold.combine(fold.read(line - deeper - 1), front.get()))
                    stack.store(deeper + 1, front.get())
                depth.word = line - start
            with f.count(pushed.word, end) as row:
                back.set(fold.combine(back.get(), fold.read(row)))
            pushed.word = end
            tops.store(k // LANES, stack.load(line - start) + back.get(), lane=k % LANES)
        with f.count(0, held, LANES) as k:
            state = lanes.run(program.combine, tops.load(k // LANES))
            fault, *finalized = lanes.run(program.finalize, state)
            for array, vector in [*frame.outputs(lanes, finalized), (faults, faults.narrowed(lanes, fault))]:
                array.store(first + k, vector)
    f.finish()


def emit_answer(module: ir.Module, program: Program, storage: Storage) -> None:
    """`answer(frame, start, first, line, stop, end, fresh)` writes the result of rows `start:end`, as item 0.

    The stack has a state beside each row, and those of rows `first:stop` are filled in. A `fresh` row that has yet to
    enter the window is tried, so that a bad one is refused now. It returns whether anything faulted.
    """
    f = Function(module, "answer", 7)
    fold, (_, start, first, line, stop, end, fresh) = Fold(f, program, storage), f.arguments
    front, back, stack, scalars = f.variable(*fold.empty), f.variable(*fold.empty), fold.stack, fold.scalars
    with f.when(first < line):
        front.set(stack.load(first))
    with f.count(0, first - start) as k:
        front.set(fold.combine(fold.read(first - k - 1), front.get()))
        stack.store(first - k - 1, front.get())
    with f.when(stop > line):
        back.set(stack.load(stop - 1))
    with f.count(stop, end) as row:
        back.set(fold.combine(back.get(), fold.read(row)))
        stack.store(row, back.get())
    fault, *finalized = scalars.run(program.finalize, fold.combine(front.get(), back.get()))
    for array, value in fold.frame.outputs(scalars, finalized):
        array.store(0, value)
    faulted = f.variable(scalars.bits(fault))
    with f.when(fresh >= end, likely=False):
        faulted.word |= scalars.bits(*scalars.run(program.faulted, fold.read(fresh)))
    f.finish(faulted.word)

"""Windows with a resolution: two stacks of whole intervals, and the newest interval a row at a time."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from twostack.compiler.llvm.builder import Function, Word
from twostack.compiler.llvm.frame import Records, Storage
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.ranges import Fold
from twostack.compiler.tracing.program import Program
from twostack.data.column import Array


@lru_cache(KEPT)
def intervals_loop(program: Program, storage: Storage) -> Loop:
    return Loop("intervals", _emit, program, storage)


def _layout(program: Program) -> str:
    return "".join(["d" if kind is float else "q" for kind in program.fields])


def to_records(program: Program, *states: Sequence[Any]) -> Array:
    """The fields of some states as a loop holds them, in which true is all ones."""
    words = [-field if type(field) is bool else field for state in states for field in state]
    return np.frombuffer(bytearray(struct.pack(_layout(program) * len(states), *words)))


def last_record(program: Program, records: Array) -> list[Any]:
    words = struct.unpack(_layout(program), records[len(records) - len(program.fields) :].tobytes())
    return [kind(word) for kind, word in zip(program.fields, words, strict=True)]


def _emit(module: ir.Module, program: Program, storage: Storage) -> None:
    """`intervals(frame, count)` gives so many results, in the order of operations of `window.py`.

    Its own arrays are the stack; room for each interval's state; the states `past` and `newest` to begin with, of which
    it stores the second back; the `Coarse` cuts; each result's start, line and end; and flags for those that fault.
    """
    f = Function(module, "intervals", 2)
    fold = Fold(f, program, storage)
    frame, stack, scalars = fold.frame, fold.stack, fold.scalars
    wholes, carried = (Records(frame.array("d"), scalars, program.fields) for _ in range(2))
    cuts, starts, lines, ends, faults = map(frame.array, "qqqq?")
    past, newest, back = f.variable(*carried.load(0)), f.variable(*carried.load(1)), f.variable(*fold.empty)
    first, after_line, last, flipped, depth, stacked, pushed = (f.variable(0) for _ in range(7))

    def push(end: Word) -> None:
        with f.count(pushed.word, end) as row:
            newest.set(fold.combine(newest.get(), fold.read(row)))
        pushed.word = end

    def fold_past() -> None:
        line = after_line.word.at_most(last.word)
        with f.when(line.differs(flipped.word)):
            flipped.word, stacked.word, depth.word = line, line, f.word(0)
            back.set(fold.empty)
        with f.count(depth.word, line - first.word) as deeper:
            stack.store(deeper + 1, fold.combine(wholes.load(line - deeper - 1), stack.load(deeper)))
            depth.word = deeper + 1
        with f.count(stacked.word, last.word) as whole:
            back.set(fold.combine(back.get(), wholes.load(whole)))
        stacked.word = last.word
        past.set(fold.empty)
        with f.when(first.word < last.word):
            past.set(fold.combine(stack.load(line - first.word), back.get()))

    stack.store(0, fold.empty)
    with f.count(0, f.arguments[1]) as k:
        start, line, end, either = starts[k], lines[k], ends[k], f.builder.or_
        has_moved = either(either(cuts[first.word] < start, cuts[after_line.word] < line), cuts[last.word + 1] < end)
        with f.when(has_moved, likely=False):
            with f.repeat(lambda: cuts[first.word] < start):
                first.word += 1
            with f.repeat(lambda: cuts[after_line.word] < line):
                after_line.word += 1
            with f.repeat(lambda: either(cuts[last.word + 1] < end, last.word < first.word)):
                push(cuts[last.word + 1])
                wholes.store(last.word, newest.get())
                newest.set(fold.empty)
                last.word += 1
            fold_past()
        push(end)
        fault, *finalized = scalars.run(program.finalize, fold.combine(past.get(), newest.get()))
        for array, value in [*frame.outputs(scalars, finalized), (faults, faults.narrowed(scalars, fault))]:
            array.store(k, value)
    carried.store(1, newest.get())
    f.finish()

"""One operation on the states beside some rows, for a caller that keeps its own order of operations."""

from functools import lru_cache

from llvmlite import ir

from twostack.compiler.llvm.builder import Function
from twostack.compiler.llvm.frame import Storage
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.ranges import Fold
from twostack.compiler.tracing.program import Program

EMPTY, UNIT, COMBINE, FINALIZE = range(4)


def _emit(module: ir.Module, program: Program, storage: Storage) -> None:
    """`operate(frame, operation, to, a, b)` makes the state at `to` the empty one, that of row `a`, or the combination
    of those at `a` and `b`; or it writes the results of the state at `a`, as item 0. It returns whether that faulted.
    """
    f = Function(module, "operate", 5)
    fold, (_, operation, to, a, b) = Fold(f, program, storage), f.arguments
    stack, scalars, faulted = fold.stack, fold.scalars, f.variable(0)
    with f.when(operation.equals(EMPTY)):
        stack.store(to, fold.empty)
    with f.when(operation.equals(UNIT)):
        stack.store(to, state := fold.read(a))
        faulted.word |= scalars.bits(*scalars.run(program.faulted, state))
    with f.when(operation.equals(COMBINE)):
        stack.store(to, fold.combine(stack.load(a), stack.load(b)))
    with f.when(operation.equals(FINALIZE)):
        fault, *finalized = scalars.run(program.finalize, stack.load(a))
        for array, value in fold.frame.outputs(scalars, finalized):
            array.store(0, value)
        faulted.word |= scalars.bits(fault)
    f.finish(faulted.word)


@lru_cache(KEPT)
def operation_loop(program: Program, storage: Storage) -> Loop:
    return Loop("operate", _emit, program, storage)

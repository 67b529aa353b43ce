"""Arithmetic on each row of some columns, with no window."""

from collections.abc import Sequence
from functools import lru_cache

from llvmlite import ir

from twostack.compiler.llvm.builder import Function, Word
from twostack.compiler.llvm.frame import Arrays, Stored, outputs
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.operations import Lanes
from twostack.compiler.tracing.nodes import Code

_CHARACTERS = {float: "d", int: "q", bool: "?"}


def rows_loop(code: Code, columns: str, flagged: tuple[bool, ...]) -> Loop:
    """The code is (each value and its presence) -> (fault, each result and its presence). It returns if any faults.

    The frame holds each column, followed by its flags if it is `flagged`; then each result, with flags unless a float.
    """
    return _rows_loop(repr(code), code, columns, flagged)


@lru_cache(4 * KEPT)
def _rows_loop(text: str, *arguments: object) -> Loop:
    """The text tells 0.0 from -0.0."""
    return Loop("rows", _emit, *arguments)


def _emit(module: ir.Module, code: Code, characters: str, flagged: Sequence[bool]) -> None:
    function = Function(module, "rows", 2)
    arrays, rows = Arrays(function), function.arguments[1]
    kinds = [code.nodes[number].kind for number in code.outputs[1::2]]
    given = map(arrays.array, characters)
    columns = [(next(given), next(given) if has_flags else None) for has_flags in flagged]
    results = arrays.flagged([_CHARACTERS[kind] for kind in kinds], [kind is not float for kind in kinds])

    def do(lanes: Lanes, first: Word | int, stop: Word) -> Word:
        def load(column: Stored) -> object:
            return column.widened(lanes, column.load(row, lanes.wide(column.item)))

        faults = function.variable(lanes.constant(False))
        with function.count(first, stop, lanes.width) as row:
            inputs = []
            for values, flags in columns:
                inputs += [load(values), lanes.logic("not_", load(flags)) if flags else lanes.constant(True)]
            fault, *found = lanes.run(code, inputs)
            faults.set([lanes.builder.or_(*faults.get(), fault)])
            for array, value in outputs(lanes, results, found):
                array.store(row, value)
        return lanes.bits(*faults.get())

    whole = rows & -LANES
    function.finish(do(Lanes(function, LANES), 0, whole) | do(Lanes(function, 1), whole, rows))

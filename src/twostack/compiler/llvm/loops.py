"""The compiled loops, as their callers see them. Each is compiled when it is first asked for, and a few are kept."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from twostack.compiler.llvm.blocks import emit_blocks
from twostack.compiler.llvm.frame import Storage
from twostack.compiler.llvm.machine import LANES as LANES
from twostack.compiler.llvm.machine import MachineCode
from twostack.compiler.llvm.ranges import HELD as HELD
from twostack.compiler.llvm.ranges import emit_answer, emit_sweep
from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.steps import Steps, steps_of
from twostack.data.column import Array, Column

KEPT = 128
"""How many loops of each kind. Whoever is running one holds it too."""


@cache
def _of_words(count: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * count)


def parameters_of(program: Program, least: float) -> Array:
    """The first array of every frame."""
    return np.array([least, 1.0, *program.parameters])


def storage_of(arrays: Sequence[Array], results: Sequence[Column]) -> Storage:
    return Storage(
        "".join([array.dtype.char for array in arrays]),
        "".join([each.values.dtype.char for each in results]),
        tuple([each.missing is not None for each in results]),
    )


class Loop:
    def __init__(self, name: str, emit: Callable[..., None], *arguments: Any) -> None:
        emit(module := ir.Module(), *arguments)
        self._code = MachineCode(module)
        self.address = self._code.address(name)

    def call(self, frame: tuple[Array, ...], *words: int, name: str | None = None) -> int:
        """Run it, or another function of its module, without the GIL."""
        return int(_of_words(1 + len(words))(self._code.address(name) if name else self.address)(id(frame), *words))


@lru_cache(KEPT)
def sweep_loop(program: Program, storage: Storage) -> Loop:
    return Loop("sweep", emit_sweep, program, storage)


@lru_cache(KEPT)
def answer_loop(program: Program, storage: Storage) -> Loop:
    return Loop("answer", emit_answer, program, storage)


@lru_cache(KEPT)
class BlockLoops:
    """The two for windows of N rows. Data with no gaps may never need the plain one."""

    def __init__(self, program: Program, storage: Storage, width: int, is_panel: bool, has_front: bool) -> None:
        self._program, self._layout = program, (storage, width, is_panel, has_front)
        self._loops: dict[bool, Loop] = {}

    @cached_property
    def dense_steps(self) -> Steps:
        return steps_of(self._program, dense=True)

    def of(self, *, dense: bool) -> Loop:
        if dense not in self._loops:  # if two threads compile it, both go on with the one that is kept
            steps = self.dense_steps if dense else steps_of(self._program, dense=False)
            self._loops.setdefault(dense, Loop("walk", emit_blocks, steps, *self._layout))
        return self._loops[dense]

    def address_if_ready(self, *, dense: bool) -> int:
        return self._loops[dense].address if dense in self._loops else 0

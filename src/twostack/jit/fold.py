"""A counted aggregate as kernels see it. A kernel takes a fold as its first argument, and runs the same with either.

| Method | In Python | Compiled |
|---|---|---|
| `empty()`, `combine(a, b)` | the aggregate's own | its program |
| `read(rows, i)` | `rows` is a list | a tuple of arrays: the columns, then any flags of missing rows |
| `write(out, i, state, least)` | `out` is a list | `(results,)` or `(results, missing)`; returns a status |
| `load(stack, i)`, `store(stack, i, state)` | `stack` is a list | float64, `words` for each state |
| `hold(tops, k, a, b)` | `tops` is a list | float64, `2 * words` for each k, up to a multiple of `LANES` |
| `write_held(out, first, stop, tops, least)` | writes each `combine(a, b)` | in lanes; returns whether any faulted |
| `faulted(state)` | never | whether Python must redo the work |
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from twostack.aggregate import NUMBERS, Aggregate, Kinds
from twostack.counted import Counted
from twostack.jit.admit import Admission
from twostack.jit.graph import UncompilableError
from twostack.jit.program import Program, trace
from twostack.jit.steps import Steps, steps_of

FAULTED, MISSING = 1, 2
"""The bits of the status that `write` returns."""

LANES = 8


class PythonFold:
    def __init__(self, aggregate: Aggregate[Any, Any, Any], skipna: bool) -> None:
        self._counted = counted = Counted(aggregate, skipna)
        self.empty, self.combine = counted.empty, counted.combine

    def read(self, rows: list[Any], i: int) -> Any:
        return self._counted.unit(rows[i])

    def write(self, out: list[Any], i: int, state: Any, least: float) -> int:
        out[i] = self._counted.finalize(state, least)
        return MISSING if out[i] is None else 0

    def load(self, stack: list[Any], i: int) -> Any:
        return stack[i]

    def store(self, stack: list[Any], i: int, state: Any) -> None:
        stack[i] = state

    def hold(self, tops: list[Any], k: int, older: Any, newer: Any) -> None:
        tops[k] = older, newer

    def write_held(self, out: list[Any], first: int, stop: int, tops: list[Any], least: float) -> bool:
        for i, (older, newer) in zip(range(first, stop), tops, strict=False):
            out[i] = self._counted.finalize(self.combine(older, newer), least)
        return False

    def faulted(self, state: Any) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class NativeFold:
    """To Numba this is a type with no data, so each program gets its own copy of a kernel, with the steps inlined."""

    program: Program

    @cached_property
    def words(self) -> int:
        return len(self.program.fields)

    @cached_property
    def in_lanes(self) -> "LaneFold":
        return LaneFold(steps_of(self.program, dense=False))

    @cached_property
    def in_dense_lanes(self) -> "LaneFold":
        return LaneFold(steps_of(self.program, dense=True))

    @cached_property
    def _numba_type_(self) -> Any:
        from twostack.jit.native.fold import FoldType

        return FoldType(self.program, 1)


@dataclass(frozen=True, eq=False)
class LaneFold:
    """The same for `LANES` states at once. Its methods are in `native.lanes` and `native.steps`."""

    steps: Steps

    @cached_property
    def words(self) -> int:
        return len(self.steps.fields) * LANES

    @cached_property
    def _numba_type_(self) -> Any:
        from twostack.jit.native.fold import FoldType

        return FoldType(self.steps, LANES)


def native_fold(
    aggregate: Aggregate[Any, Any, Any], kinds: Kinds, skipna: bool, result: type | None = None
) -> NativeFold | str:
    """The aggregate as its globals now stand, for columns of these kinds; or else why it cannot be compiled.

    A `numbered` aggregate reads one more column, of row numbers. `result` overrides the type of the results.
    """
    return traced(aggregate, kinds, skipna, result)[1]


def traced_result(aggregate: Aggregate[Any, Any, Any], kinds: Kinds) -> type | None:
    """The type of the compiled results; None if it cannot be compiled. Finding out loads no compiler."""
    fold = native_fold(aggregate, kinds, skipna=True)
    return None if isinstance(fold, str) else fold.program.result


def traced(
    aggregate: Aggregate[Any, Any, Any], kinds: Kinds, skipna: bool, result: type | None = None
) -> tuple[Admission, NativeFold | str]:
    """`native_fold`, after the admission that holds what it read."""
    try:
        memo = _memo(aggregate, kinds, skipna, result)
    except TypeError:  # it cannot be hashed
        memo = []
    admission, fold, source = memo or (None, "", None)
    if not admission or not admission.is_current() or (admission.saw_users_class and source is not aggregate):
        admission = Admission()
        fold = trace_admitted(admission, aggregate, kinds, skipna, result)
        memo[:] = admission, fold, aggregate
    return admission, fold


@lru_cache(maxsize=1024)
def _memo(*key: object) -> list[Any]:
    return []


def trace_admitted(
    admission: Admission, aggregate: Aggregate[Any, Any, Any], kinds: Kinds, skipna: bool, result: type | None = None
) -> NativeFold | str:
    if other := next((kind for kind in kinds if kind not in NUMBERS), None):
        return f"the values are of type {other.__name__}, not numbers"
    counted, numbered = admission.admit(Counted(aggregate, skipna), "the aggregate"), aggregate.numbered
    try:
        return NativeFold(trace(counted, kinds + (int,) * numbered, numbered, result or aggregate.result_type(kinds)))
    except UncompilableError as reason:
        return str(reason)

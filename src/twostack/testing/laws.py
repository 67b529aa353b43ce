"""Checking that an aggregate obeys the laws that every window relies on."""

import contextlib
import copy
import math
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from twostack.aggregate import Intake, tagged, untimed
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.parameters import checked
from twostack.errors import BrokenLawError, InvalidValueError
from twostack.testing.oracle import listed

Run = list[Any]
_EXHAUSTIVE = 5  # every triple of this many values is tried before any random one
_SAMPLES = 100  # for each length of run


def check_laws(aggregate: AnyAggregate | str, values: Iterable[Any], *, tolerance: float = 1e-9) -> None:
    """Raise `BrokenLawError`, with a small counter-example, unless these values show the aggregate to be lawful.

    `empty()` must be an identity on both sides, and `combine` must be associative and leave its operands as they
    were. Two states agree if they, or their results, are equal; floats may differ by the relative `tolerance`.
    The same values always give the same verdict. For a timed aggregate, give (value, integer nanoseconds).

    >>> check_laws(ts.Mean(), [0.1, 0.2, -0.3])
    >>> check_laws(ts.Aggregate(lambda: 0, lambda x: x, max), [2, -1])
    Traceback (most recent call last):
    twostack.errors.BrokenLawError: empty() is no identity: for a = [-1], combine(empty(), a) gives 0 but a gives -1
    """
    tolerance = checked("tolerance", tolerance, float, lambda x: 0 <= x <= 1, "a number from 0 to 1, such as 1e-9")
    laws, values = _Laws(resolve(aggregate), tolerance), listed("values", values)
    take, is_timed = Intake(laws.aggregate, laws.aggregate.check).take, laws.aggregate.needs_times
    if is_timed:
        pool = [(take(value), time) for value, time in (untimed(laws.aggregate, row) for row in values)]
    else:
        pool = list(map(take, values))
    if not pool:
        raise InvalidValueError("check_laws got no values: give it a few of the kind that the aggregate will see")
    for value in pool:
        laws.identity([value])
    for a, b, c in map(_in_time_order, _triples(pool)) if is_timed else _triples(pool):
        laws.purity(a, b)
        laws.associativity(a, b, c)
        laws.identity(a + b)


def _triples(pool: Run) -> Iterator[tuple[Run, ...]]:
    """Three runs of values at a time, the shortest first."""
    yield from product([[value] for value in pool[:_EXHAUSTIVE]], repeat=3)
    chance = random.Random(0)
    for longest, _ in product((1, 2, 4), range(_SAMPLES)):
        yield tuple(chance.choices(pool, k=chance.randint(1, longest)) for _ in range(3))


def _in_time_order(runs: tuple[Run, ...]) -> tuple[Run, ...]:
    rows = iter(sorted((row for run in runs for row in run), key=lambda row: row[1]))
    return tuple([next(rows) for _ in run] for run in runs)


@dataclass(frozen=True)
class _Laws:
    aggregate: AnyAggregate
    tolerance: float

    def identity(self, run: Run) -> None:
        empty, combine = self.aggregate.empty, self.aggregate.combine
        for written, state in [
            ("combine(empty(), a)", combine(empty(), self._state(run))),
            ("combine(a, empty())", combine(self._state(run), empty())),
        ]:
            self._expect(f"empty() is no identity: for a = {run}", run, {written: state, "a": self._state(run)})

    def associativity(self, a: Run, b: Run, c: Run) -> None:
        combine = self.aggregate.combine
        x, y, z = self._state(a), self._state(b, len(a)), self._state(c, len(a + b))
        ways = {
            "combine(combine(a, b), c)": combine(combine(x, y), z),
            "combine(a, combine(b, c))": combine(x, combine(y, z)),
        }
        self._expect(f"combine is not associative: for a = {a}, b = {b} and c = {c}", a + b + c, ways)

    def purity(self, a: Run, b: Run) -> None:
        operands = self._state(a), self._state(b, len(a))
        before = [self._observe(operand) for operand in operands]
        self.aggregate.combine(*operands)
        for name, old, operand in zip("ab", before, operands, strict=True):
            if not _close(old, self._observe(operand), 0.0, 0.0):
                raise BrokenLawError(
                    f"combine mutates an operand: for a = {a} and b = {b}, combine(a, b) changes {name} "
                    f"to {operand!r}; return a new state instead"
                )

    def _state(self, run: Run, first_row: int = 0) -> Any:
        timed = run if self.aggregate.needs_times else [(value, None) for value in run]
        rows = [tagged(self.aggregate, value, time, row) for row, (value, time) in enumerate(timed, first_row)]
        return reduce(self.aggregate.combine, map(self.aggregate.unit, rows))

    def _observe(self, state: Any) -> Any:
        """A record of a state as it is now. An outside library's object may only show itself through its result."""
        with contextlib.suppress(TypeError):
            if _close(twin := copy.deepcopy(state), state, 0.0, 0.0):
                return twin
        return copy.deepcopy(self.aggregate.finalize(state))

    def _expect(self, context: str, run: Run, states: dict[str, Any]) -> None:
        # Where values cancel, the rounding error is relative to them and not to what is left.
        slack = self.tolerance * 1e-4 * _magnitude([row[0] for row in run] if self.aggregate.needs_times else run)
        one, other = states.values()
        if not _close(one, other, self.tolerance, slack):
            one, other = self.aggregate.finalize(one), self.aggregate.finalize(other)
            if not _close(one, other, self.tolerance, slack):
                first, second = states
                raise BrokenLawError(f"{context}, {first} gives {one!r} but {second} gives {other!r}")


def _magnitude(value: Any) -> float:
    if isinstance(value, list | tuple):
        return max(map(_magnitude, value), default=0.0)
    return abs(value) if isinstance(value, int | float) and abs(value) <= sys.float_info.max else 0.0


def _close(a: Any, b: Any, relative: float, absolute: float) -> bool:
    """Equality that looks inside containers and plain objects, allows for rounding, and takes NaN to equal NaN."""
    if isinstance(a, np.ndarray | np.generic) and isinstance(b, np.ndarray | np.generic):
        a, b = a.tolist(), b.tolist()
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(_close(x, y, relative, absolute) for x, y in zip(a, b, strict=True))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_close(a[key], b[key], relative, absolute) for key in a)
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=relative, abs_tol=absolute) or (a != a and b != b)
    if a is not b and type(a) is type(b) and getattr(a, "__dict__", None):
        return _close(vars(a), vars(b), relative, absolute)
    return bool(a == b)

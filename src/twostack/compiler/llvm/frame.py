"""The arrays that a loop is given, and reading and writing rows, states and results in them.

A *frame* is a Python tuple of flat arrays, in this order: the program's parameters; the columns, then any flags of
missing rows; each result, followed by its flags if it has them; and the loop's own. A loop gets the tuple's address
and finds the arrays as NumPy's C macros do, since asking each for its address would be most of a small call's time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, WORD, Function, Memory, Value, Word
from twostack.compiler.llvm.operations import SCALARS, Lanes
from twostack.compiler.tracing.program import Program

_ITEMS, _DATA = tuple.__basicsize__ // 8, object.__basicsize__ // 8  # an array goes on: data, ndim, shape


class Storage(NamedTuple):
    """NumPy's character for the type of each array."""

    columns: str
    """With any flags."""
    results: str
    flagged: tuple[bool, ...]


class Stored(Memory):
    """An array in its own type, which the program sees as float64, int64 or bool."""

    def __init__(self, function: Function, address: Word, length: Word, character: str) -> None:
        self._dtype = dtype = np.dtype(character)
        item = {"d": DOUBLE, "f": ir.FloatType()}.get(character) or ir.IntType(8 * dtype.itemsize)
        super().__init__(function, address, length, item)

    def widened(self, lanes: Lanes, value: Value) -> Value:
        builder = lanes.builder
        if self._dtype.kind == "b":
            return lanes.as_bool(builder.icmp_unsigned("!=", value, ir.Constant(value.type, None)))
        extend = {"f": builder.fpext, "i": builder.sext, "u": builder.zext}[self._dtype.kind]
        return extend(value, lanes.wide(DOUBLE if self._dtype.kind == "f" else WORD))

    def narrowed(self, lanes: Lanes, value: Value) -> Value:
        if self._dtype.kind == "b":
            return lanes.builder.zext(lanes.as_flag(value), lanes.wide(self.item))
        return lanes.builder.fptrunc(value, lanes.wide(self.item))


Flagged = tuple[Stored, Stored | None]
"""Values, and which of them are missing, if that is flagged."""


class Arrays:
    """Those of a frame, taken in turn. Its address is the function's first argument."""

    def __init__(self, function: Function) -> None:
        self._function, self._places = function, count(_ITEMS)

    def _next(self) -> tuple[Word, Word]:
        """The address and the length of the next array."""

        def words(address: Word) -> Memory:
            return Memory(self._function, address, None, WORD)

        array = words(words(self._function.arguments[0])[next(self._places)])
        return array[_DATA], words(array[_DATA + 2])[0]

    def parameters(self) -> Memory:
        with self._function.at_start():
            return Memory(self._function, self._next()[0], None, DOUBLE)

    def array(self, character: str) -> Stored:
        return Stored(self._function, *self._next(), character)

    def flagged(self, characters: Iterable[str], has_flags: Iterable[bool]) -> list[Flagged]:
        pairs = zip(characters, has_flags, strict=True)
        return [(self.array(character), self.array("?") if flags else None) for character, flags in pairs]


def outputs(lanes: Lanes, results: Sequence[Flagged], found: Sequence[Value]) -> Iterator[tuple[Stored, Value]]:
    """From each result and whether it is present, what goes in each array."""
    for (values, flags), result, present in zip(results, found[::2], found[1::2], strict=True):
        missing = lanes.logic("not_", present)
        if result.type == lanes.wide(DOUBLE):  # a NaN's sign depends on the order of operands, so all become one
            result = lanes.select(lanes.any_of([missing, *lanes.nans([result])]), lanes.constant(math.nan), result)
        yield values, values.narrowed(lanes, result)
        if flags:
            yield flags, flags.narrowed(lanes, missing)


class Frame(Arrays):
    def __init__(self, function: Function, program: Program, storage: Storage) -> None:
        super().__init__(function)
        self._kinds, self._parameters = program.kinds, self.parameters()
        self.columns = list(map(self.array, storage.columns))
        self.results = self.flagged(storage.results, storage.flagged)

    def lanes(self, width: int) -> Lanes:
        return Lanes(self._function, width, self._parameters)

    def values(self, lanes: Lanes, loaded: Sequence[Value]) -> list[Value]:
        """From what each column holds, a row's values and then its flags."""
        return [column.widened(lanes, value) for column, value in zip(self.columns, loaded, strict=True)]

    def lacks(self, lanes: Lanes, *rows: Sequence[Value]) -> Value:
        """Whether any of these rows is missing."""
        width = len(self._kinds)
        floats = [value for row in rows for value, kind in zip(row, self._kinds, strict=False) if kind is float]
        flags = [flag for row in rows for flag in row[width:]]
        return lanes.any_of(flags + lanes.nans(floats))

    def with_presence(self, lanes: Lanes, row: Sequence[Value]) -> list[Value]:
        """A row as `Program.unit` takes it."""
        return [*row[: len(self._kinds)], lanes.logic("not_", self.lacks(lanes, row))]

    def outputs(self, lanes: Lanes, finalized: Sequence[Value]) -> Iterator[tuple[Stored, Value]]:
        return outputs(lanes, self.results, finalized)


class Records:
    """Scratch memory for states, with a word for each lane of each field."""

    def __init__(self, memory: Memory, lanes: Lanes, kinds: Sequence[type], origin: Word | None = None) -> None:
        self._memory, self._lanes, self._kinds, self._origin = memory, lanes, kinds, origin or lanes.function.word(0)

    def _places(self, slot: Word | int) -> list[Word]:
        first = self._origin + slot * (len(self._kinds) * self._lanes.width)
        return [first + k * self._lanes.width for k in range(len(self._kinds))]

    def load(self, slot: Word | int) -> list[Value]:
        places = zip(self._places(slot), self._kinds, strict=True)
        return [self._memory.load(place, self._lanes.wide(SCALARS[kind])) for place, kind in places]

    def store(self, slot: Word | int, values: Sequence[Value], lane: Word | int = 0) -> None:
        """Scalars go in the given `lane`."""
        for place, value in zip(self._places(slot), values, strict=True):
            self._memory.store(place + lane, value)

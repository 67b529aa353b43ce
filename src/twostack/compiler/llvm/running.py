"""Sums of N rows that add the newest and subtract the oldest, with no rounding. `batch.running` says why that may be.

Each value is split into a multiple of some power of two and the rest, as in Rump, Ogita and Oishi, "Accurate
Floating-Point Summation", 2008, and each part has a sum of its own. Being exact, those may be added up in any order.
"""

from collections.abc import Callable
from functools import lru_cache

from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, I32, WORD, Function, Value, Variable, Word
from twostack.compiler.llvm.frame import Arrays, Storage, outputs
from twostack.compiler.llvm.loops import KEPT, Loop
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.operations import Lanes
from twostack.compiler.tracing.program import FIRST_OWN, LEAST

_TILE = 1024  # rows between two looks at the magnitudes


@lru_cache(KEPT)
def running_loop(storage: Storage, divides: bool) -> Loop:
    """`running(frame, groups, first, length, low, high)` writes the results from row `first`, which is on a line.

    The frame has the parameters, of which its own is a float whose last bit is that power of two; the column; the
    result; and the groups' offsets. It stops before any value but 0 that is not between 2**low and 2**high in
    magnitude, and returns how far it got.
    """
    return Loop("running", lambda module: _Running(module, storage, divides).emit())


class _Magnitudes:
    """The exponents of the largest value so far, and of the smallest that is not 0."""

    def __init__(self, lanes: Lanes, low: Word, high: Word) -> None:
        self._lanes, self._limits = lanes, [lanes.splat(((x + 1023) * 2**53).value) for x in (low, high)]
        self._seen = lanes.function.variable(lanes.constant(-1), lanes.constant(0))

    def add(self, values: Value) -> None:
        """Without its sign, a float's bits begin with its exponent. Less 1, those of 0 wrap round to be the largest."""
        lanes, builder = self._lanes, self._lanes.builder
        bits = builder.shl(builder.bitcast(values, lanes.wide(WORD)), lanes.constant(1))
        least, most = self._seen.get()
        self._seen.set([self._keep("<", least, builder.sub(bits, lanes.constant(1))), self._keep(">", most, bits)])

    def _keep(self, comparison: str, *words: Value) -> Value:
        """By halves of words, which AVX2 has an instruction for."""
        builder = self._lanes.builder
        a, b = (builder.bitcast(each, ir.VectorType(I32, 2 * LANES)) for each in words)
        return builder.bitcast(builder.select(builder.icmp_unsigned(comparison, a, b), a, b), words[0].type)

    def have_strayed(self) -> Value:
        lanes, (least, most), (low, high) = self._lanes, self._seen.get(), self._limits
        flags = lanes.builder.icmp_unsigned("<", least, low), lanes.builder.icmp_unsigned(">=", most, high)
        return lanes.bits(lanes.any_of(list(map(lanes.as_bool, flags)))).differs(0)


class _Running:
    def __init__(self, module: ir.Module, storage: Storage, divides: bool) -> None:
        self._f = f = Function(module, "running", 6)
        _, self._groups, self._first, self._length, low, high = f.arguments
        arrays = Arrays(f)
        parameters, self._column = arrays.parameters(), arrays.array(storage.columns)
        self._results, self._offsets = arrays.flagged(storage.results, storage.flagged), arrays.array("q")
        self._scalars, self._vectors = Lanes(f, 1, parameters), Lanes(f, LANES, parameters)
        self._divides, self._magnitudes = divides, _Magnitudes(self._vectors, low, high)

    def emit(self) -> None:
        f, first, length = self._f, self._first, self._length
        with f.count(0, self._groups) as group, f.when((end := self._offsets[group + 1]) > first):
            begin = self._offsets[group].at_least(first - length)
            sums, full = f.variable(DOUBLE(0.0), DOUBLE(0.0)), end.at_most(begin + length)

            def write_partial(lanes: Lanes, row: Word, total: Value) -> None:
                places = lanes.from_lanes([DOUBLE(lane + 1.0) for lane in range(lanes.width)])
                count = f.builder.fadd(self._as_floats(lanes, row - begin), places)
                is_enough = lanes.as_bool(f.builder.fcmp_ordered(">=", count, lanes.parameter(LEAST)))
                with f.when(begin >= first):
                    for array, value in outputs(lanes, self._results, [self._result(total, count), is_enough]):
                        array.store(row, value)

            self._slide(sums, begin, full, write_partial, evicts=False)
            with f.count(full, end, _TILE) as top:
                self._slide(sums, top, end.at_most(top + _TILE), self._write_full, evicts=True)
        f.finish(self._offsets[self._groups])

    def _as_floats(self, lanes: Lanes, word: Word) -> Value:
        return lanes.splat(lanes.builder.sitofp(word.value, DOUBLE))

    def _result(self, total: Value, count: Value) -> Value:
        return self._f.builder.fdiv(total, count) if self._divides else total

    def _write_full(self, lanes: Lanes, row: Word, total: Value) -> None:
        ((array, _),) = self._results
        array.store(row, array.narrowed(lanes, self._result(total, self._as_floats(lanes, self._length))))

    def _parts(self, lanes: Lanes, row: Word, evicts: bool) -> list[Value]:
        """What the rows from this one on add to the two sums."""
        builder, column, bias = lanes.builder, self._column, lanes.parameter(FIRST_OWN)
        new = column.widened(lanes, column.load(row, lanes.wide(column.item)))
        old = column.widened(lanes, column.load(row - self._length, lanes.wide(column.item))) if evicts else None
        self._magnitudes.add(new if lanes is self._vectors else self._vectors.splat(new))
        rounded = lanes.add_aside(new, bias)
        rest = builder.fsub(new, whole := builder.fsub(rounded, bias))
        if old is None:
            return [whole, rest]
        gone = builder.fadd(old, bias)
        return [builder.fsub(rounded, gone), builder.fsub(rest, builder.fsub(old, builder.fsub(gone, bias)))]

    def _slide(
        self, sums: Variable, start: Word, stop: Word, write: Callable[[Lanes, Word, Value], None], *, evicts: bool
    ) -> None:
        """A vector holds the two sums of every other row. Each is that of a vector's rows earlier, plus those rows."""
        f, lanes, builder = self._f, self._vectors, self._f.builder
        whole, shifts = stop - (stop - start) % LANES, [2**k for k in range(1, LANES.bit_length() - 1)]
        pairs = f.variable(lanes.from_lanes(sums.get() * (LANES // 2)))
        earlier = [f.variable(lanes.constant(0.0)) for _ in shifts]
        with f.count(start, whole, LANES) as row:
            evens, odds = lanes.transposed(*self._parts(lanes, row, evicts))
            added = lanes.add_aside(evens, odds)
            for shift, kept in zip(shifts, earlier, strict=True):
                shifted = lanes.shuffle(kept.get()[0], added, range(LANES - shift, 2 * LANES - shift))
                kept.set([added])
                added = builder.fadd(added, shifted)
            pairs.set([after_odds := builder.fadd(*pairs.get(), added)])
            write(lanes, row, lanes.add_aside(*lanes.transposed(builder.fsub(after_odds, odds), after_odds)))
        sums.set([lanes.lane(pairs.get()[0], lane) for lane in (LANES - 2, LANES - 1)])
        with f.count(whole, stop) as row:
            sums.set(list(map(builder.fadd, sums.get(), self._parts(self._scalars, row, evicts))))
            write(self._scalars, row, builder.fadd(*sums.get()))
        with f.when(self._magnitudes.have_strayed(), likely=False):
            f.finish(start.at_least(self._first))

"""Windows of N rows, a block of the grid in each lane.

A block is done in two passes. The *flip* folds the block before it backwards, onto a stack. The *scan* folds the block
itself forwards, and combines each state with one from the stack into a result. So a block needs nothing of the work
on any other, and lanes and threads can take them in any order.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import takewhile

from llvmlite import ir

from twostack.compiler.llvm.builder import DOUBLE, FLAG, Function, Value, Word
from twostack.compiler.llvm.frame import Frame, Records, Storage, Stored
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.operations import Lanes
from twostack.compiler.tracing.steps import Step, Steps

PLACES, BEHIND, COUNTS = range(3)
"""The rows of the array that describes the lanes: the index of each one's first row, that of the block before it, and
how many rows it has. Only the last block may be short in some."""

OUTCOMES = 2**LANES
_AHEAD = 16  # columns between a prefetch and its use


class _Strips:
    """Each lane has a strip of a column of its own. Two rows move at a time, which takes the fewest shuffles."""

    together = 2

    def __init__(self, lanes: Lanes, places: list[Word], stride: Word) -> None:
        self._lanes, self._places = lanes, places

    def load(self, array: Stored, row: Word, rows: int) -> list[Value]:
        lanes = self._lanes
        if rows == 1:
            return [lanes.from_lanes([array.load(place + row) for place in self._places])]
        pairs = [array.load(place + row, ir.VectorType(array.item, 2)) for place in self._places]
        return self._swapped(self._joined(pairs[::2]), self._joined(pairs[1::2]))

    def store(self, array: Stored, row: Word, vectors: Sequence[Value]) -> None:
        halves = self._swapped(*vectors)
        for lane, place in enumerate(self._places):
            half = halves[lane % 2]
            array.store(place + row, self._lanes.shuffle(half, half, [lane & -2, lane | 1]))

    def load_ragged(self, array: Stored, row: Word, counts: list[Word]) -> Value:
        """A lane that has run out repeats its last row."""
        places = zip(self._places, counts, strict=True)
        return self._lanes.from_lanes([array.load(place + row.at_most(count - 1)) for place, count in places])

    def store_ragged(self, array: Stored, row: Word, vector: Value, counts: list[Word]) -> None:
        for lane, (place, count) in enumerate(zip(self._places, counts, strict=True)):
            with self._lanes.function.when(row < count, likely=True):
                array.store(place + row, self._lanes.lane(vector, lane))

    def prefetch(self, array: Stored, row: Word) -> None:
        """The processor foresees a walk along them."""

    def _joined(self, parts: list[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        low, high = self._joined(parts[: len(parts) // 2]), self._joined(parts[len(parts) // 2 :])
        return self._lanes.shuffle(low, high, range(2 * low.type.count))

    def _swapped(self, a: Value, b: Value) -> list[Value]:
        """Each square of two by two, transposed."""
        width = self._lanes.width
        return [self._lanes.shuffle(a, b, [k + width * (i % 2) + (i & -2) for i in range(width)]) for k in (0, 1)]


class _Columns:
    """The lanes are neighbouring columns of a panel, so that a row of them is a vector already."""

    together = 1

    def __init__(self, lanes: Lanes, places: list[Word], stride: Word) -> None:
        self._lanes, self._place, self._stride = lanes, places[0], stride

    def load(self, array: Stored, row: Word, rows: int) -> list[Value]:
        return [array.load(self._place + row * self._stride, self._lanes.wide(array.item))]

    def store(self, array: Stored, row: Word, vectors: Sequence[Value]) -> None:
        array.store(self._place + row * self._stride, *vectors)

    def prefetch(self, array: Stored, row: Word) -> None:
        """The columns that come next. A processor does not foresee a walk down the rows."""
        array.prefetch(self._place + row * self._stride + _AHEAD)


class _Table:
    """What dense steps look up: the entries of each step in turn, for each row of a block."""

    def __init__(self, frame: Frame, steps: Steps, length: Word) -> None:
        self._scalars, self._memory, self._steps, self._length = frame.lanes(1), frame.array("d"), steps, length

    def records(self, step: Step | None) -> Records:
        """With no step, the last part, in which `tabulate` keeps the fronts."""
        earlier = takewhile(lambda other: other is not step, self._steps.each)
        before = self._length * sum(len(other.entries) for other in earlier)
        return Records(self._memory, self._scalars, step.entries if step else self._steps.shared_fields, before)


class _Walk:
    def __init__(self, module: ir.Module, steps: Steps, storage: Storage, width: int, is_panel: bool) -> None:
        self._f = f = Function(module, "walk", 5)
        _, self._rows, self._length, self._stride, self._continuing = f.arguments
        self._steps, self._frame = steps, Frame(f, steps.program, storage)
        self._lanes = lanes = self._frame.lanes(width)
        self._table = _Table(self._frame, steps, self._length)
        self._stack = Records(self._frame.array("d"), lanes, steps.fields)
        self._described = self._frame.array("q")
        self._layout = _Columns if is_panel or width == 1 else _Strips
        self._empty = list(map(lanes.constant, steps.empty))
        self._troubled = f.variable(lanes.constant(False))

    def emit(self) -> None:
        f, lanes, length, stride = self._f, self._lanes, self._length, self._stride
        places, before, counts = (
            [self._described[k * LANES + x] for x in range(lanes.width)] for k in (PLACES, BEHIND, COUNTS)
        )
        whole, block, behind = reduce(Word.at_most, counts, self._rows), f.variable(0), f.variable(*before)
        self._stack.store(0, self._empty)
        with f.repeat(lambda: f.builder.and_(block.word < self._rows, lanes.bits(*self._troubled.get()).equals(0))):
            done = block.word
            has_front = FLAG(1) if self._steps.is_dense else (done | self._continuing).differs(0)
            with f.when(has_front, likely=True):
                self._flip(self._layout(lanes, list(map(f.word, behind.get())), stride), done)
            here = [place + done * stride for place in places]
            rows = (whole - done).at_most(length), (self._rows - done).at_most(length)
            self._scan(
                self._layout(lanes, here, stride), *rows, [x - done for x in counts], f.word(1).where(has_front, 0)
            )
            behind.set([place.value for place in here])
            block.word = done + length
        troubled = lanes.bits(*self._troubled.get())
        done = (block.word - length).where(troubled.differs(0), self._rows)
        if self._steps.is_dense:
            self._blank_starts(done.at_most(length - 1))
        f.finish(done * OUTCOMES + troubled)

    def _take(self, step: Step, inputs: list[Value], row: Word) -> list[Value]:
        return self._lanes.run(step.varying, [*inputs, *map(self._lanes.splat, self._table.records(step).load(row))])

    def _trouble(self, condition: Value) -> None:
        self._troubled.set([self._f.builder.or_(*self._troubled.get(), condition)])

    def _read(self, loaded: Iterable[Sequence[Value]]) -> list[list[Value]]:
        """Some rows, from each column's vectors."""
        rows = [self._frame.values(self._lanes, each) for each in zip(*loaded, strict=True)]
        if self._steps.is_dense:
            self._trouble(self._frame.lacks(self._lanes, *rows))
        return [self._frame.with_presence(self._lanes, row) for row in rows]

    def _each_way(self, read: list[list[Value]]) -> Iterator[list[list[Value]]]:
        """One lane branches on a gap, which keeps the choice off the path from one state to the next."""
        if self._lanes.width > 1 or self._steps.is_dense:
            yield read
            return
        ((*row, is_present),) = read
        with self._f.builder.if_else(self._lanes.as_flag(is_present), likely=True) as ways:
            for way, known in zip(ways, (True, False), strict=True):
                with way:
                    yield [[*row, self._lanes.constant(known)]]

    def _flip(self, behind: _Strips | _Columns, done: Word) -> None:
        """`stack[k]` becomes the fold of the k rows before the block."""
        f, lanes, depth, front = self._f, self._lanes, self._length - 1, self._f.variable(*self._empty)

        def grow(k: Word, rows: int) -> None:
            read = self._read(behind.load(column, self._length - k - rows, rows) for column in self._frame.columns)
            for later, row in enumerate(reversed(read)):
                front.set(self._take(self._steps.front, front.get() + row, k + later))
                self._stack.store(k + later + 1, front.get())

        with f.count(0, depth & -behind.together, behind.together) as k:
            grow(k, behind.together)
        if behind.together > 1:
            with f.when((depth & 1).differs(0)):
                grow(depth - 1, 1)
        if not self._steps.is_dense:  # a lane that begins a series has an empty front, whatever it has just folded
            is_mixed = f.builder.and_(done.equals(0), self._continuing.differs(2**lanes.width - 1))
            with f.when(is_mixed, likely=False), f.count(1, self._length) as k:
                keep = partial(lanes.select, lanes.from_bits(self._continuing))
                self._stack.store(k, list(map(keep, self._stack.load(k), self._empty)))

    def _scan(self, here: _Strips | _Columns, whole: Word, rows: Word, counts: list[Word], has_front: Word) -> None:
        """Every lane has `whole` rows in the block, and the longest has `rows`."""
        f, lanes, frame, back = self._f, self._lanes, self._frame, self._f.variable(*self._empty)

        def advance(first: Word, read: list[list[Value]], counted: Value) -> Iterator[tuple[Stored, list[Value]]]:
            """Each array of results, and what these rows put in it."""
            found: list[list[Value]] = []
            for k, row in enumerate(read):
                back.set(self._take(self._steps.back, back.get() + row, i := first + k))
                front = self._stack.load((self._length - 1 - i) * has_front)
                fault, *results = self._take(self._steps.result, front + back.get(), i)
                self._trouble(f.builder.and_(fault, counted))
                found.append(results if self._steps.is_dense else list(frame.outputs(lanes, results)))
            if not self._steps.is_dense:
                return ((each[0][0], [vector for _, vector in each]) for each in zip(*found, strict=True))
            self._trouble(lanes.any_of(lanes.nans([x for each in found for x in each if x.type == lanes.wide(DOUBLE)])))
            arrays = zip(frame.results, *found, strict=True)
            return ((array, [array.narrowed(lanes, x) for x in vectors]) for (array, _), *vectors in arrays)

        whole &= -here.together
        with f.count(0, whole, here.together) as i:
            for array in [*frame.columns, *(values for values, _ in frame.results)]:
                here.prefetch(array, i)
            for read in self._each_way(self._read(here.load(column, i, here.together) for column in frame.columns)):
                for array, vectors in advance(i, read, lanes.constant(True)):
                    here.store(array, i, vectors)
        if isinstance(here, _Strips):
            with f.count(whole, rows) as i:
                read = self._read([here.load_ragged(column, i, counts)] for column in frame.columns)
                for array, (vector,) in advance(i, read, lanes.as_bool(lanes.from_lanes([i < x for x in counts]))):
                    here.store_ragged(array, i, vector, counts)

    def _blank_starts(self, rows: Word) -> None:
        """Dense steps know only full windows, so those that begin a series must be ones that have no result."""
        f, width, scalars = self._f, self._lanes.width, self._frame.lanes(1)
        nothing = [scalars.constant(x) for kind in self._steps.program.results for x in (kind(), False)]
        with f.count(0, width) as lane, f.when(((self._continuing >> lane) & 1).equals(0)):
            place = self._described[lane + PLACES * LANES]
            with f.count(0, rows.at_most(self._described[lane + COUNTS * LANES])) as row:
                for array, value in self._frame.outputs(scalars, nothing):
                    array.store(place + row * self._stride, value)


def _tabulate(module: ir.Module, steps: Steps) -> None:
    """`tabulate(frame, length)` takes the part of each step that all lanes share. Its frame has only the table.

    It returns whether some full window can have no result, in which case dense steps are of no use.
    """
    f = Function(module, "tabulate", 2)
    frame, length = Frame(f, steps.program, Storage("", "", ())), f.arguments[1]
    scalars, table = frame.lanes(1), _Table(frame, steps, length)

    def take(step: Step, inputs: list[Value], row: Word) -> list[Value]:
        outputs = scalars.run(step.shared, inputs)
        kept = len(outputs) - len(step.entries)
        table.records(step).store(row, outputs[kept:])
        return outputs[:kept]

    front, back = (f.variable(*map(scalars.constant, steps.shared_empty)) for _ in range(2))
    with f.count(0, length) as k:
        table.records(None).store(k, front.get())
        front.set(take(steps.front, front.get(), k))
    refuses = f.variable(0)
    with f.count(0, length) as i:
        back.set(take(steps.back, back.get(), i))
        refuses.word |= f.word(*take(steps.result, table.records(None).load(length - 1 - i) + back.get(), i))
    f.finish(refuses.word)


def emit_blocks(module: ir.Module, steps: Steps, storage: Storage, width: int, is_panel: bool) -> None:
    """`walk(frame, rows, length, stride, continuing)` does so many rows of each lane, in blocks of `length`.

    Its own arrays are the table, the stack and the lanes' description. `continuing` has a bit for each lane whose
    series began in an earlier block. It stops at a block in which a result faults or, if dense, a row is missing, and
    returns `OUTCOMES` times the rows before that block, plus a bit for each lane that was the cause.
    """
    _Walk(module, steps, storage, width, is_panel).emit()
    if steps.is_dense:
        _tabulate(module, steps)

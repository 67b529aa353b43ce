"""Windows of N rows, a block of the grid in each lane.

A block is done in two passes. The *flip* folds the block before it backwards, onto a stack. The *scan* folds the block
itself forwards, and combines each state with one from the stack into a result. So a block needs nothing of the work
on any other, and lanes and threads can take them in any order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import takewhile

from llvmlite import ir

from twostack.compiler.llvm.builder import FLAG, Function, Value, Variable, Word
from twostack.compiler.llvm.frame import Frame, Records, Storage, Stored
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.llvm.operations import Lanes
from twostack.compiler.llvm.watch import Watch
from twostack.compiler.tracing.steps import Step, Steps, at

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
        return lanes.transposed(self._joined(pairs[::2]), self._joined(pairs[1::2]))

    def store(self, array: Stored, row: Word, vectors: Sequence[Value]) -> None:
        halves = self._lanes.transposed(*vectors)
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
        shared = at(self._steps.program.fields, self._steps.common)
        return Records(self._memory, self._scalars, step.entries if step else shared, before)


class _Walk:
    def __init__(self, module: ir.Module, steps: Steps, storage: Storage, width: int, is_panel: bool) -> None:
        self._f = f = Function(module, "walk", 5)
        _, self._rows, self._length, self._stride, self._continuing = f.arguments
        self._steps, self._frame = steps, Frame(f, steps.program, storage)
        self._lanes = lanes = self._frame.lanes(width)
        self._table, self._scratch = _Table(self._frame, steps, self._length), self._frame.array("d")
        self._stack = Records(self._scratch, lanes, at(steps.program.fields, steps.own))
        self._described = self._frame.array("q")
        self._places, self._before, self._counts = (
            [self._described[k * LANES + x] for x in range(width)] for k in (PLACES, BEHIND, COUNTS)
        )
        self._whole = reduce(Word.at_most, self._counts, self._rows)
        self._layout = _Columns if is_panel or width == 1 else _Strips
        self._empty = list(map(lanes.constant, at(steps.program.empty, steps.own)))
        self._troubled, self._watch = f.variable(lanes.constant(False)), Watch(lanes)

    def emit(self) -> None:
        f, lanes, length, stride = self._f, self._lanes, self._length, self._stride
        block, behind = f.variable(0), f.variable(*self._before)
        self._stack.store(0, self._empty)
        with f.repeat(lambda: f.builder.and_(block.word < self._rows, self._troubled_lanes().equals(0))):
            done = block.word
            has_front = FLAG(1) if self._steps.is_dense else (done | self._continuing).differs(0)
            with f.when(has_front, likely=True):
                self._flip(self._layout(lanes, list(map(f.word, behind.get())), stride), done)
            here, depth = [place + done * stride for place in self._places], f.word(1).where(has_front, 0)
            self._scan(here, done, self._empty, lambda i: self._stack.load((length - 1 - i) * depth))
            behind.set([place.value for place in here])
            block.word = done + length
        troubled = self._troubled_lanes()
        done = (block.word - length).where(troubled.differs(0), self._rows)
        if self._steps.is_dense:
            self._blank_starts(done.at_most(length - 1))
        f.finish(done * OUTCOMES + troubled)

    def _troubled_lanes(self) -> Word:
        return self._lanes.bits(*self._troubled.get())

    def _entries(self, step: Step, row: Word) -> list[Value]:
        return list(map(self._lanes.splat, self._table.records(step).load(row)))

    def _take(self, step: Step, inputs: list[Value], row: Word) -> list[Value]:
        outputs = self._lanes.run(step.varying, inputs + self._entries(step, row))
        kept = len(outputs) - step.watched
        self._watch.add(outputs[kept:])
        return outputs[:kept]

    def _end(self, step: Step, state: Variable) -> None:
        self._watch.add(state.get()[field] for field in step.lasting)
        self._watch.settle()

    def _trouble(self, condition: Value) -> None:
        self._troubled.set([self._f.builder.or_(*self._troubled.get(), condition)])

    def _read(self, loaded: Iterable[Sequence[Value]]) -> list[list[Value]]:
        """Some rows, from each column's vectors."""
        rows = [self._frame.values(self._lanes, each) for each in zip(*loaded, strict=True)]
        if self._steps.is_dense:
            self._trouble(self._lanes.any_of([flag for row in rows for flag in row[len(self._steps.program.kinds) :]]))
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
            self._watch.settle()

        with f.count(0, depth & -behind.together, behind.together) as k:
            grow(k, behind.together)
        if behind.together > 1:
            with f.when((depth & 1).differs(0)):
                grow(depth - 1, 1)
        self._end(self._steps.front, front)
        if not self._steps.is_dense:  # a lane that begins a series has an empty front, whatever it has just folded
            is_mixed = f.builder.and_(done.equals(0), self._continuing.differs(2**lanes.width - 1))
            with f.when(is_mixed, likely=False), f.count(1, self._length) as k:
                self._stack.store(k, self._if_continuing(self._stack.load(k), self._empty))

    def _if_continuing(self, state: list[Value], empty: list[Value]) -> list[Value]:
        return list(map(partial(self._lanes.select, self._lanes.from_bits(self._continuing)), state, empty))

    def _scan(
        self, places: list[Word], done: Word, state: list[Value], front: Callable[[Word], list[Value]]
    ) -> list[Value]:
        """The block after `done` rows of each lane. It returns what the state of the back becomes."""
        f, lanes, frame, back = self._f, self._lanes, self._frame, self._f.variable(*state)
        here, counts = self._layout(lanes, places, self._stride), [count - done for count in self._counts]
        whole, rows = ((count - done).at_most(self._length) for count in (self._whole, self._rows))

        def advance(first: Word, read: list[list[Value]], counted: Value) -> Iterator[tuple[Stored, list[Value]]]:
            """Each array of results, and what these rows put in it."""
            found: list[list[Value]] = []
            for k, row in enumerate(read):
                back.set(self._take(self._steps.back, back.get() + row, i := first + k))
                fault, *results = self._take(self._steps.result, front(i) + back.get(), i)
                self._trouble(f.builder.and_(fault, counted))
                found.append(results if self._steps.is_dense else list(frame.outputs(lanes, results)))
            if not self._steps.is_dense:
                return ((each[0][0], [vector for _, vector in each]) for each in zip(*found, strict=True))
            self._watch.settle()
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
        self._end(self._steps.back, back)
        if self._steps.is_dense:
            self._trouble(self._watch.alarm())
        return back.get()

    def _blank_starts(self, rows: Word) -> None:
        """Dense steps know only full windows, so those that begin a series must be ones that have no result."""
        f, width, scalars = self._f, self._lanes.width, self._frame.lanes(1)
        nothing = [scalars.constant(x) for kind in self._steps.program.results for x in (kind(), False)]
        with f.count(0, width) as lane, f.when(((self._continuing >> lane) & 1).equals(0)):
            place = self._described[lane + PLACES * LANES]
            with f.count(0, rows.at_most(self._described[lane + COUNTS * LANES])) as row:
                for array, value in self._frame.outputs(scalars, nothing):
                    array.store(place + row * self._stride, value)


class _Expanding(_Walk):
    """All the rows are within one block, so there is no front, and the stack is one whole state."""

    def emit(self) -> None:
        f, lanes, steps, program = self._f, self._lanes, self._steps, self._steps.program
        stack, empty = Records(self._scratch, lanes, program.fields), list(map(lanes.constant, program.empty))
        state, common = self._if_continuing(stack.load(0), empty), steps.common
        after = lanes.run(steps.back.shared, at(state, common))
        refuses, *self._of_result = lanes.run(steps.result.shared, at(empty, common) + after[: len(common)])
        self._of_back = after[len(common) :]
        changes = [lanes.differ(state[i], new) for i, new in zip(common, after, strict=False) if i != program.count]
        self._trouble(lanes.any_of([refuses, *changes]))
        with f.when(self._troubled_lanes().equals(0)):
            last = self._scan(self._places, f.word(0), at(state, steps.own), lambda _: self._empty)
            stack.store(0, [last[steps.own.index(i)] if i in steps.own else old for i, old in enumerate(state)])
        troubled = self._troubled_lanes()
        f.finish((self._rows * OUTCOMES).where(troubled.equals(0), troubled))

    def _entries(self, step: Step, row: Word) -> list[Value]:
        return self._of_back if step is self._steps.back else self._of_result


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

    front, back = (f.variable(*map(scalars.constant, at(steps.program.empty, steps.common))) for _ in range(2))
    with f.count(0, length) as k:
        table.records(None).store(k, front.get())
        front.set(take(steps.front, front.get(), k))
    refuses = f.variable(0)
    with f.count(0, length) as i:
        back.set(take(steps.back, back.get(), i))
        refuses.word |= f.word(*take(steps.result, table.records(None).load(length - 1 - i) + back.get(), i))
    f.finish(refuses.word)


def emit_blocks(module: ir.Module, steps: Steps, storage: Storage, width: int, is_panel: bool, has_front: bool) -> None:
    """`walk(frame, rows, length, stride, continuing)` does so many rows of each lane, in blocks of `length`.

    Its own arrays are the table, the stack and the lanes' description. `continuing` has a bit for each lane whose
    series began in an earlier block. It stops at a block in which a result faults or, if dense, a row is missing, and
    returns `OUTCOMES` times the rows before that block, plus a bit for each lane that was the cause.

    Without `has_front`, the rows are within one block, and the stack is one state. A lane that is `continuing` goes on
    from that, and every lane leaves its last state there. Dense steps then have no table: a row must leave the shared
    fields as they are, as it soon does the weights of `ewm`. The count must be enough already, and is not added to.
    """
    (_Walk if has_front else _Expanding)(module, steps, storage, width, is_panel).emit()
    if steps.is_dense and has_front:
        _tabulate(module, steps)

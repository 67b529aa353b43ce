"""`queues.Daba` on a track, with the same operations in the same order. Its five runs are stretches of the stack.

The stack goes on past the rows, with a spare state and then two for each track: `pending`, and the total of the back.
"""

from typing import Any

from twostack.compiler.kernel import jitable
from twostack.compiler.llvm.states import COMBINE, EMPTY, FINALIZE, UNIT
from twostack.compiler.numba.words import allocate, call, move, release, words
from twostack.live.compiled import layout as at
from twostack.live.compiled.driver import stack_of


@jitable
def _state(h: Any, place: int) -> tuple[int, int]:
    """Its address and its size."""
    address, size = stack_of(h)
    return address + place * size, size


@jitable
def _changing(h: Any, place: int) -> None:
    if h[at.UNDO]:
        address, size = _state(h, place)
        move(h[at.UNDO], address, size)
        words(h[at.UNDO] + size)[0] = address
        h[at.UNDO] += size + 8


@jitable
def _set(h: Any, t: Any, operation: int, to: int, a: int, b: int) -> Any:
    _changing(h, to)
    if t[at.MOVING] and to < t[at.UNMOVED] and not h[at.UNDO]:
        call(h[at.LOOP], (h[at.FRAME], operation, to - t[at.MOVING], a, b))
    return call(h[at.LOOP], (h[at.FRAME], operation, to, a, b))


@jitable
def _advance(h: Any, t: Any) -> None:
    """Finish one more state."""
    pending, back = t[at.TOTALS], t[at.TOTALS] + 1
    if t[at.LEFT] == t[at.RIGHT] and t[at.READY] == t[at.BACK]:  # the last flip is over, so start the next
        t[at.LEFT] = t[at.DONE]
        t[at.READY] = t[at.BACK] = t[at.STOP]
        _changing(h, pending)
        move(_state(h, pending)[0], *_state(h, back))
        _set(h, t, EMPTY, back, 0, 0)
    left, ready = t[at.LEFT], t[at.READY]
    if left < t[at.RIGHT]:
        _set(h, t, COMBINE, left, left, pending)
        if ready < t[at.BACK]:
            _set(h, t, COMBINE, ready - 1, ready - 1, ready)
        t[at.LEFT], t[at.READY] = left + 1, ready - 1
    elif ready < t[at.BACK]:
        t[at.LEFT] = t[at.RIGHT] = t[at.READY] = ready + 1


@jitable
def _slide(h: Any, t: Any, start: int, end: int) -> Any:
    """Pop and push until it holds the rows `start:end`, and leave the results. It returns whether that faulted."""
    spare, back = h[at.CAPACITY], t[at.TOTALS] + 1
    while t[at.DONE] < min(start, t[at.STOP]):
        t[at.DONE] += 1
        _advance(h, t)
    for row in range(max(start, t[at.STOP]), end):
        _set(h, t, UNIT, row, row, 0)
        if t[at.DONE] == t[at.STOP]:
            t[at.DONE] = row
            t[at.LEFT] = t[at.RIGHT] = t[at.READY] = t[at.BACK] = t[at.STOP] = row + 1
            _set(h, t, EMPTY, back, 0, 0)
        else:
            t[at.STOP] = row + 1
            _set(h, t, COMBINE, back, back, row)
            _advance(h, t)
    call(h[at.LOOP], (h[at.FRAME], COMBINE if t[at.DONE] < t[at.STOP] else EMPTY, spare, t[at.DONE], back))
    return call(h[at.LOOP], (h[at.FRAME], FINALIZE, 0, spare, 0))


def answer(header: int, track: int, start: int, end: int, fresh: int) -> int:
    """As the two stacks' loop. A queue cannot move back, so for a `PEEK` it notes each change, and undoes it."""
    h, t = words(header), words(track)
    marks, size, undo = 8 * (at.TOTALS - at.DONE), _state(h, 0)[1], 0
    if fresh == at.PEEK:
        rows = max(min(start, t[at.STOP]) - t[at.DONE], 0) + max(end - max(start, t[at.STOP]), 0)
        undo = allocate(marks + 6 * rows * (size + 8))
        if not undo:
            return 1
        move(undo, track + 8 * at.DONE, marks)
        h[at.UNDO] = undo + marks
    fault = _slide(h, t, start, end)
    if undo:
        for saved in range(h[at.UNDO] - size - 8, undo + marks - 1, -size - 8):
            move(words(saved + size)[0], saved, size)
        move(track + 8 * at.DONE, undo, marks)
        h[at.UNDO] = 0
        release(undo)
    elif fresh >= end:  # refuse a bad row now, not when it enters
        fault |= call(h[at.LOOP], (h[at.FRAME], UNIT, h[at.CAPACITY], fresh, 0))
    return fault  # type: ignore[no-any-return]

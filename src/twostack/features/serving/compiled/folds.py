"""A step with two stacks of rows."""

from twostack import stacks
from twostack.compiler.numba.words import call, move, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled.tracks import allocate, grouping_at


def answer(header: int, step: int, track: int, start: int, line: int, end: int) -> int:
    """Put the results for these rows of a track in the hand."""
    h, s = words(header), words(step)
    cache, size = track + 8 * s[at.CACHE], 8 * s[at.FIELDS]
    c, marks = words(cache), words(cache + 8 * at.MARKS)
    if marks[stacks.LINE] != line or start < c[at.ORIGIN] or end + 2 > c[at.ORIGIN] + c[at.CAPACITY]:
        needed = end + 2 - start
        if needed > c[at.CAPACITY] or marks[stacks.LINE] == line:
            needed = max(2 * needed, c[at.CAPACITY])
        if needed > c[at.CAPACITY]:
            array = allocate(h, needed * s[at.FIELDS] + 1)
            if not array:
                return at.NEEDS_MEMORY
            c[at.ARRAY], c[at.CAPACITY] = array, needed
        c[at.ORIGIN], marks[stacks.LINE] = start, stacks.NO_LINE
        for slot in range(line - start, line - start + 2):
            move(c[at.ARRAY] + size * slot, s[at.EMPTY], size)
    first, stop = stacks.cover(marks, start, line, end)
    stack, fresh = c[at.ARRAY] - size * c[at.ORIGIN], grouping_at(h, s[at.GROUPING])[at.PLACE]
    arguments = h[at.IN_HAND], s[at.TABLE], words(track)[at.ENTRIES], stack, start, first, stop, end, fresh
    return at.NEEDS_PYTHON if call(s[at.FUNCTION], arguments) else at.DONE

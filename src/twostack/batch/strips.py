"""One long series of an aggregate that forgets, as `ewm` does, cut into strips for lanes and threads.

Each step of such a fold waits for the last. But if it is begun afresh far enough before a strip, it nearly always gets
there with the very bits that it would have had. So each strip starts from that guess, and is done again if the strip
before it ends with other bits. The results are always those of one fold from the first row.
"""

from collections.abc import Sequence

import numpy as np

from twostack.batch.fold import CompiledFold, kernel_outputs
from twostack.batch.threads import share
from twostack.compiler.llvm.blocks import COUNTS, OUTCOMES, PLACES
from twostack.compiler.llvm.loops import BlockLoops, parameters_of, storage_of
from twostack.compiler.llvm.machine import LANES
from twostack.data.column import Array, Column

FEWEST_ROWS = 4096
"""In a strip. It also has at least as many as the run-up to it."""


def in_strips(fold: CompiledFold, columns: Sequence[Column], out: Sequence[Column], threads: int) -> bool:
    """Write the results of an expanding window. It returns False if the series is too short, or if any faulted."""
    program, rows, strips = fold.program, len(out[0].values), threads * LANES
    if rows < strips * FEWEST_ROWS:
        return False
    size = (rows - _run_up(fold, columns, strips)) // strips // 16 * 16 - 8  # an odd number of cache lines
    if (run_up := rows - strips * size) > size:
        return False
    arrays = fold.arrays(columns)
    starts, storage = range(run_up, rows, size), storage_of(arrays, out)
    frame = parameters_of(program, fold.least), *arrays, *kernel_outputs(out), np.empty(0)

    def fold_on(states: Array, places: Sequence[int], count: int, *, dense: bool = False, fresh: bool = False) -> bool:
        """Take a state for each lane, a column of `states`, over the rows from its place. False if in trouble."""
        width, described = len(places), np.zeros((COUNTS + 1, LANES), np.int64)
        described[PLACES, :width], described[COUNTS, :width] = places, count
        loop = BlockLoops(program.general, storage, width, False, False).of(dense=dense)
        own = states.ravel(), described.ravel()
        return not loop.call((*frame, *own), count, rows, 1, 0 if fresh else -1) % OUTCOMES

    guesses, outcomes = np.empty((threads, len(program.fields), LANES)), []
    places = [starts[task * LANES :][:LANES] for task in range(threads)]
    for task in range(threads):  # the strips overwrite these results, but for the first run-up's, which are true
        outcomes.append(fold_on(guesses[task], [place - run_up for place in places[task]], run_up, fresh=True))
    for flags in (each.missing for each in out if each.missing is not None):
        flags[run_up:] = False  # dense steps write none
    states = guesses.copy()

    def work(task: int) -> None:
        if not fold_on(states[task], places[task], size, dense=True):
            states[task] = guesses[task]
            outcomes.append(fold_on(states[task], places[task], size))

    share(work, range(threads), threads)
    guessed, ends = (each.transpose(0, 2, 1).reshape(strips, -1).copy() for each in (guesses, states))
    for strip in range(1, strips):
        guess, known = guessed[strip], ends[strip - 1]
        if guess[program.count] >= fold.least:  # then no result can tell that it has counted too few
            guess[program.count] = known[program.count]
        if guess.tobytes() != known.tobytes():
            ends[strip] = known
            outcomes.append(fold_on(ends[strip], [starts[strip]], size))
    return all(outcomes)


def _run_up(fold: CompiledFold, columns: Sequence[Column], strips: int) -> int:
    """How many rows a guess takes."""
    rows = fold.program.forgets_after
    if fold.program.tags:  # that is a time, and the rows' times are the last column
        times = columns[-1].values
        ends = np.arange(1, strips) * (len(times) // strips)
        earlier = [max(time - rows, int(times[0])) for time in times[ends].tolist()]
        rows = 2 * int((ends - times.searchsorted(earlier)).max())  # the strips will not begin just there
    return rows + int(fold.least)

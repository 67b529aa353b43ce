"""The memory and the threads of `abreast`. They outlast a store, so that a sweep gives no pages back to take again."""

from collections.abc import Callable

import numpy as np

from twostack.batch.threads import share, threads_for
from twostack.compiler.llvm.machine import LANES
from twostack.compiler.numba.words import from_python
from twostack.data.column import Array
from twostack.features.serving.arena import Arena, aligned
from twostack.features.serving.compiled import abreast
from twostack.features.serving.compiled import layout as at
from twostack.live.compiled.events import address

WORDS_PER_THREAD = 50_000
"""Of bundles, over all the turns. Fewer would not repay waking it."""


class _Worker:
    """What one thread writes: the words of its lanes, which end with its hand."""

    def __init__(self, hand_width: int) -> None:
        self.array = aligned(abreast.HAND + LANES * hand_width)
        self.array[:] = 0
        self.address, self.words = address(self.array), self.array.data
        self.arena = Arena(self.words)


class Bundles:
    def __init__(self, words: list[int], hand_width: int, threads: int | None) -> None:
        """Each has so many `words` for each step."""
        self._words, self._hand_width, self._threads = words, hand_width, threads
        self._schedule, self._run = from_python(abreast.schedule), from_python(abreast.run)
        self._addresses = np.zeros(0, np.int64)
        self._workers: list[_Worker] = []
        self._unclaimed = aligned(1)
        self._unclaimed_address = address(self._unclaimed)
        self._hand: Array | None = None
        self._era = 0
        """It goes up when another store takes over, whose hand that is. A bundle of an earlier era is stale."""

    def turns(self, header: int, first: int, stop: int, mode: int, keys: int) -> Array | None:
        """A store's rows `first:stop` as `abreast` takes them, if they fill half of its lanes."""
        rows, bundles = stop - first, -(-keys // LANES)
        if not 1 < keys <= 8 * rows or mode == at.PEEK:
            return None
        room = 2 * rows // LANES
        turns = np.zeros((room + bundles // abreast.TURN_WORDS + 1, abreast.TURN_WORDS), np.int64)
        start = address(turns)
        if not (count := self._schedule(header, first, stop, mode, start, room)):
            return None
        if bundles > len(self._addresses):
            self._addresses = np.append(self._addresses, np.zeros(bundles, np.int64))
            self._hand = None
        return turns[turns[:count, abreast.BUNDLE].argsort(kind="stable")] if count > bundles else turns[:count]

    def run(
        self,
        header: int,
        hand: Array,
        turns: Array,
        keys: int,
        steps: slice,
        singly: Callable[[Array], None],
        find_memory: Callable[[], None],
    ) -> None:
        """Do the steps that the header says, which are these. `singly` takes the rows of a turn that lanes cannot."""
        bundles, words_to_do = -(-keys // LANES), len(turns) * sum(self._words[steps])
        threads = threads_for(words_to_do, WORDS_PER_THREAD, self._threads)
        workers, start = self._ready(hand, threads), address(turns)
        # Each starts on a part of its own. The caller takes the very last, as to wait for a thread is to be woken late.
        part, portion = bundles * 3 // (4 * threads) if threads > 1 else bundles, bundles // (16 * threads) + 1
        self._unclaimed[0] = part * threads
        for k, worker in enumerate(workers):
            words = worker.words
            words[abreast.TURN], words[abreast.LOW], words[abreast.HIGH] = 0, k * part, (k + 1) * part
            words[abreast.LAST] = bundles - 3 * portion * (k > 0)
        arguments = start, len(turns), self._unclaimed_address, portion
        reasons: dict[_Worker, int] = {}

        def work(worker: _Worker) -> None:
            while (reason := self._run(header, worker.address, *arguments)) == abreast.NEEDS_ROOM:
                worker.arena.grow()
            reasons[worker] = reason

        share(work, workers, threads)
        for worker in workers:
            while reason := reasons[worker]:
                if reason == at.NEEDS_PYTHON:
                    turn = turns[worker.words[abreast.TURN], :LANES]
                    singly(turn[turn != 0])
                    worker.words[abreast.TURN] += 1
                else:
                    find_memory()
                work(worker)

    def _ready(self, hand: Array, count: int) -> list[_Worker]:
        if hand is not self._hand or count > len(self._workers):
            self._workers += [_Worker(self._hand_width) for _ in range(len(self._workers), count)]
            self._era += 1
            size = abreast.FIRST_CACHE + sum(self._words)
            for worker in self._workers:
                worker.array[abreast.HAND :] = hand.repeat(LANES)
                worker.array[abreast.BUNDLES : abreast.TURN] = address(self._addresses), size, self._era
            self._hand = hand
        return self._workers[:count]

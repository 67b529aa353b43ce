"""Memory for compiled code. It takes an arena's a piece at a time, and that is given back all at once."""

from typing import Any

import numpy as np

from twostack.data.column import Array
from twostack.features.serving.compiled import layout as at
from twostack.live.compiled.events import address

_FIRST = 1 << 13  # words


def aligned(words: int) -> Array:
    """Unfilled ones, which share no line of the processor's cache with anything else."""
    room = np.empty(words + 2 * at.LINE_WORDS, np.int64)
    return room[-address(room) // 8 % at.LINE_WORDS :][:words]


class Arena:
    def __init__(self, words: Any) -> None:
        """The `words` begin with those that `tracks.allocate` works on."""
        self._words, self._blocks = words, list[Array]()

    def grow(self) -> None:
        words = self._words
        self._blocks.append(
            block := np.zeros(max(words[at.WANTED], _FIRST, sum(map(len, self._blocks)) // 2), np.int64)
        )
        words[at.TOP], words[at.LIMIT] = address(block), address(block) + block.nbytes

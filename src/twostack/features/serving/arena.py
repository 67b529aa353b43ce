"""Memory that compiled code takes a piece at a time, and that is given back all at once."""

from typing import Any

import numpy as np

from twostack.data.column import Array
from twostack.features.serving.compiled import layout as at
from twostack.live.compiled.events import address

_FIRST = 1 << 13  # words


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

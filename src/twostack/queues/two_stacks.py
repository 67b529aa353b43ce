"""A queue made of two stacks.

Needs: an associative `combine`. Time: amortized O(1), at most two combines for each value. Space: a state per value.
Tangwongsan, Hirzel and Schneider, "Low-Latency Sliding-Window Aggregation in Worst-Case Constant Time", DEBS 2017.
"""

from itertools import accumulate
from typing import Any

from twostack.aggregate import Output, Value
from twostack.queues.base import Queue


class TwoStacks(Queue[Value, Output]):
    """A queue in amortized O(1). Nothing is ever subtracted, so a value that has left leaves no trace.

    >>> queue = ts.TwoStacks(ts.Sum())
    >>> queue.push(1e20); queue.push(1.0); queue.pop()
    >>> queue.eval()
    1.0
    """

    def _start(self) -> None:
        self._front: list[Any] = []  # the oldest on top, each combined with all the newer ones below it
        self._back: list[Any] = []  # the newest on top, each alone
        self._back_total = self.aggregate.empty()

    def _push(self, state: Any) -> None:
        self._back_total = self.aggregate.combine(self._back_total, state)
        self._back.append(state)

    def _pop(self) -> None:
        if not self._front:
            flipped = accumulate(reversed(self._back), lambda newer, older: self.aggregate.combine(older, newer))
            self._front, self._back, self._back_total = list(flipped), [], self.aggregate.empty()
        self._front.pop()

    def _total(self) -> Any:
        return self.aggregate.combine(self._front[-1], self._back_total) if self._front else self._back_total

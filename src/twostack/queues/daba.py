"""DABA Lite: two stacks, with the flip spread over the calls that follow it.

Needs: an associative `combine`. Time: worst-case O(1). Space: a state per value, and two more.
Tangwongsan, Hirzel and Schneider, "In-Order Sliding-Window Aggregation in Worst-Case Constant Time", VLDB Journal 2021.
"""

from collections import deque
from typing import Any

from twostack.aggregate import Output, Value
from twostack.queues.base import Queue


class Daba(Queue[Value, Output]):
    """A queue in worst-case O(1): at most three combines in a push, two in a pop and one in an eval.

    >>> queue = ts.Daba(ts.Max())
    >>> queue.push(5); queue.push(2); queue.push(3); queue.pop()
    >>> queue.eval()
    3
    """

    # The paper's pointers divide one list into five runs. Here each run is a deque; from the oldest to the newest:
    #
    #   done    each state is combined with all the newer ones up to the end of `ready`
    #   left    each is combined with all the newer ones in `left`, and still lacks `pending`
    #   right   each is alone; `pending` is the aggregate of `right` and `ready` at the last flip
    #   ready   as `done`
    #   back    each is alone; `back_total` is their aggregate
    #
    # Unless the queue is empty, len(left) == len(right) and len(done) == len(back) + 1.

    def _start(self) -> None:
        self._done: deque[Any] = deque()
        self._left: deque[Any] = deque()
        self._right: deque[Any] = deque()
        self._ready: deque[Any] = deque()
        self._back: deque[Any] = deque()
        self._pending = self._back_total = self.aggregate.empty()

    def _push(self, state: Any) -> None:
        if not self._done:
            self._done.append(state)
            return
        self._back.append(state)
        try:
            self._advance(self.aggregate.combine(self._back_total, state))
        except BaseException:
            self._back.pop()
            raise

    def _pop(self) -> None:
        oldest = self._done.popleft()
        try:
            self._advance(self._back_total)
        except BaseException:
            self._done.appendleft(oldest)
            raise

    def _advance(self, back_total: Any) -> None:
        """Finish one more state. Nothing changes until the last call that can raise has returned."""
        done, left, right, ready, back = self._done, self._left, self._right, self._ready, self._back
        pending, combine = self._pending, self.aggregate.combine
        if not left and not ready:  # the last flip is over, so start the next
            done, left, right, back = left, done, back, right
            pending, back_total = back_total, self.aggregate.empty()
        if left:
            older = combine(left[0], pending)
            ready.appendleft(combine(right[-1], ready[0]) if ready else right[-1])
            done.append(older)
            left.popleft()
            right.pop()
        elif ready:
            done.append(ready.popleft())
        self._done, self._left, self._right, self._back = done, left, right, back
        self._pending, self._back_total = pending, back_total

    def _total(self) -> Any:
        return self.aggregate.combine(self._done[0], self._back_total) if self._done else self._back_total

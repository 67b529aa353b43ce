"""A running total from which each value is taken out as it leaves.

Needs: an exact `inverse`. Time: worst-case O(1), one call for each push or pop. Space: a state per value.
"""

from collections import deque
from typing import Any

from twostack.aggregate import Intake, Output, Value
from twostack.data.kinds import Kinds
from twostack.errors import InvalidTypeError
from twostack.queues.base import Queue


def _refuse_floats(kinds: Kinds) -> None:
    if float in kinds:
        raise InvalidTypeError("SubtractOnEvict cannot subtract a float exactly: push integers, or use TwoStacks")


class SubtractOnEvict(Queue[Value, Output]):
    """A queue for aggregates with an exact inverse. It refuses floats: their rounding errors would stay for ever.

    >>> queue = ts.SubtractOnEvict(ts.Sum())
    >>> queue.push(10**20); queue.push(1); queue.pop()
    >>> queue.eval()
    1
    """

    def _start(self) -> None:
        self._intake = Intake(self.aggregate, _refuse_floats, self.aggregate.check)
        self._states: deque[Any] = deque()
        self._running = self.aggregate.empty()
        self.aggregate.inverse(self._running, self._running)  # if there is none, say so now and not at the first pop

    def _push(self, state: Any) -> None:
        self._running = self.aggregate.combine(self._running, state)
        self._states.append(state)

    def _pop(self) -> None:
        self._running = self.aggregate.inverse(self._running, self._states[0])
        self._states.popleft()

    def _total(self) -> Any:
        return self._running

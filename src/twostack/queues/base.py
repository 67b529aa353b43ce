"""What the queues share: everything but the algorithm."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any, Generic, Self

from twostack.aggregate import Aggregate, Intake, Output, Value, tagged, untimed
from twostack.aggregates import resolve
from twostack.aggregates.registry import blame_values
from twostack.errors import EmptyQueueError, InvalidValueError


class Queue(ABC, Generic[Value, Output]):
    """A first-in, first-out queue of values, and their aggregate. A call that raises leaves it as it was."""

    _newest: int | None = None
    """The time of the last push, if the aggregate is timed."""

    def __init__(self, aggregate: Aggregate[Value, Any, Output] | str) -> None:
        self.aggregate: Aggregate[Any, Any, Output] = resolve(aggregate)
        self._intake = Intake(self.aggregate, self.aggregate.check)
        self._pushes = self._pops = 0
        self._start()

    def push(self, value: Value) -> None:
        """Add a value at the new end. An aggregate of several columns takes a tuple, and a timed one (value, ns)."""
        aggregate, time = self.aggregate, None
        if (tags := aggregate.tags) and aggregate.needs_times:
            value, time = untimed(aggregate, value)
            if len(self) and self._newest is not None and time < self._newest:
                raise InvalidValueError(f"the time {time} is before the last one, {self._newest}: push in time order")
        row = self._intake.take(value)
        try:
            self._push(aggregate.unit(tagged(aggregate, row, time, self._pushes) if tags else row))
        except Exception as error:
            blame_values(error, [aggregate])
            raise
        self._pushes, self._newest = self._pushes + 1, time

    def pop(self) -> None:
        """Remove the oldest value."""
        if self._pops == self._pushes:
            raise EmptyQueueError("pop from an empty queue: check len(queue) first")
        try:
            self._pop()
        except Exception as error:
            blame_values(error, [self.aggregate])
            raise
        self._pops += 1

    def eval(self) -> Output:
        """The aggregate of the values inside, from the oldest to the newest."""
        try:
            return self.aggregate.finalize(self._total())
        except Exception as error:
            blame_values(error, [self.aggregate])
            raise

    def __len__(self) -> int:
        return self._pushes - self._pops

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.aggregate!r}, length {len(self)}>"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        # States never change, so only the containers need copying.
        vars(twin).update({name: x.copy() if type(x) in (list, deque) else x for name, x in vars(self).items()})
        return twin

    def __getstate__(self) -> tuple[list[Any], dict[str, Any]]:
        # States can nest as deep as the queue is long. Pickle never recurses into what it has already written.
        return _innermost_first(list(vars(self).values())), vars(self)

    def __setstate__(self, state: tuple[list[Any], dict[str, Any]]) -> None:
        vars(self).update(state[1])

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _push(self, state: Any) -> None: ...

    @abstractmethod
    def _pop(self) -> None: ...

    @abstractmethod
    def _total(self) -> Any: ...


def _innermost_first(root: Any) -> list[Any]:
    """Every list, tuple and deque within `root`, each after those that it holds."""
    ordered, seen, path = [], set(), [(root, iter(root))]
    while path:
        for item in path[-1][1]:
            if type(item) in (list, tuple, deque) and id(item) not in seen:
                seen.add(id(item))
                path.append((item, iter(item)))
                break
        else:
            ordered.append(path.pop()[0])
    return ordered

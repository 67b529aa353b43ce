"""Tasks as they are added, and the memory that they run in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from dask.task_spec import Task, TaskRef

Node = Any
"""A task, a reference to one's result, or a constant."""

_BLOCK_BYTES, _BLOCKS = 120 << 10, 64


def with_room(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it while the heap has a few free megabytes that cannot be given back to the system.

    Dask starts its workers with `MALLOC_TRIM_THRESHOLD_`. Then glibc maps fresh pages for each scratch array above
    128 kB, which can triple the time of a window, unless the heap has a gap that fits. So make one of smaller blocks.
    """
    blocks = [np.empty(_BLOCK_BYTES, np.uint8) for _ in range(_BLOCKS)]
    del blocks[:-1]
    return function(*arguments)


@dataclass(frozen=True)
class Graph:
    name: str
    shuffle_method: str | None = None
    tasks: dict[Any, Node] = field(default_factory=dict)

    def add(self, step: str, i: int, function: Callable[..., Any], *arguments: Node) -> TaskRef:
        key = f"{step}-{self.name}", i
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def part(self, number: int) -> "Graph":
        """The same graph, in which steps can have the same names again."""
        return replace(self, name=f"{self.name}{number:04x}")

"""Tasks as they are added."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from dask.task_spec import Task, TaskRef

Node = Any
"""A task, a reference to one's result, or a constant."""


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

"""What the user asked for."""

from dataclasses import dataclass
from typing import Any

from twostack import Span
from twostack.aggregates import AnyAggregate


@dataclass(frozen=True)
class Request:
    """One --agg."""

    name: str
    parameters: dict[str, Any]
    aggregate: AnyAggregate
    columns: str


@dataclass(frozen=True)
class Size:
    """One --window or --span. Its `value` is None for every row so far."""

    text: str
    value: int | str | Span | None
    by_calendar: bool = False

    @property
    def is_duration(self) -> bool:
        return isinstance(self.value, str)

    @property
    def needs_time(self) -> bool:
        return isinstance(self.value, str | Span)


@dataclass(frozen=True)
class Dialect:
    """How the input is written, where it does not show that itself."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    time_format: str | None
    sheet: str | None
    missing: list[str]
    text: list[str]


@dataclass(frozen=True)
class Options:
    """`shared`, `batch` and `live` are the keywords given for both `rolling` and `Window`, or for just one."""

    input: str
    requests: list[Request]
    sizes: list[Size]
    on: str | None
    by: list[str]
    at: str | None
    shared: dict[str, Any]
    batch: dict[str, Any]
    live: dict[str, Any]
    dialect: Dialect
    output: str | None
    plot: str | None
    state: str | None
    above: float | None
    below: float | None
    verbatim: bool

    @property
    def looks_around(self) -> str | None:
        """The flag, if any, that needs all the rows at once."""
        flags = [f"--{name}" for name in self.batch if name != "threads"] + ["--at"] * (self.at is not None)
        flags += [f"--window {size.text}" for size in self.sizes if size.by_calendar or size.value is None]
        return next(iter(flags), None)

    @property
    def needs_duration(self) -> bool:
        """Whether numbers as times would need a unit."""
        lengths = [self.batch.get("step"), self.batch.get("shift")]
        return any(size.is_duration for size in self.sizes) or any(isinstance(each, str) for each in lengths)

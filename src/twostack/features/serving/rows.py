"""Rows in columns: on their way in from a table, or between stores and snapshots."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from twostack.batch.keys import group_together, members
from twostack.batch.plan import Rows as Chosen
from twostack.containers.schedule import sortable
from twostack.containers.source import Source
from twostack.data.column import Array, Indices
from twostack.data.kinds import NUMBERS, Categories, wider
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from twostack.features.values import Held, is_blank, kind_of, taken

By = tuple[Hashable, ...]


class Form(NamedTuple):
    """What the values of a column have been so far."""

    kind: Any = NoneType
    is_wide: bool = False
    """Whether some integer was beyond int64."""
    dtype: str | None = None
    zone: tzinfo | None = None
    """These two are of times, as they first came."""

    def widened(self, source: Source, name: Hashable) -> "Form":
        """The form that holds these values too."""
        if self.kind is float and source.is_number and source.column.values.dtype != object:
            return self
        if is_blank(source):  # floats and objects may be a library's guess at a column with no values
            is_declared = source.is_time or (source.shape[0] and kind_of(source) in (int, bool))
            if self.kind is not NoneType or not is_declared:
                return self
        kind, column = kind_of(source), source.column if isinstance(source, Held) else None
        is_wide = self.is_wide or (kind is int and column is not None and column.values.dtype.kind in "uO")
        if self.kind is NoneType:
            is_time = column is not None and column.values.dtype.kind in "mM"
            return Form(kind, is_wide, *((column.values.dtype.str, column.zone) if column and is_time else ()))
        both = wider(self.kind, kind)
        if both is object and object not in (self.kind, kind) and {self.kind, kind} & {*NUMBERS}:
            raise InvalidTypeError(f"column {name!r} had {self.kind.__name__} values, and now has {kind.__name__}")
        if isinstance(both, Categories) and not isinstance(kind, Categories):
            for label in {*source.column.to_list()} - {None, *both.labels}:
                raise InvalidValueError(f"column {name!r} had ordered categories, and {label!r} is not one of them")
        if both is float and is_wide and column and max(abs(x or 0) for x in column.to_list()) > sys.float_info.max:
            raise IntegerOverflowError(f"column {name!r} had floats, and now has an integer too large for one")
        if column and self.dtype and both is self.kind:
            return self._replace(dtype=np.result_type(self.dtype, column.values.dtype).str)
        return self._replace(kind=both, is_wide=is_wide and both is int)


class Settled(NamedTuple):
    """What stands for the rows that a window has given up."""

    notes: Array
    """Which of the rows that are held are in the states already. For a sketch, how many more each stands for."""
    states: Mapping[Any, Mapping[int, Any]]
    """For each key, the state of each interval. An expanding window has the one interval 0."""
    witness: bytes | None = None
    """See `restoring.witnesses`."""


@dataclass
class Rows:
    times: Array
    """As the pool holds them."""
    numbers: Indices
    values: dict[Hashable, Source]
    keys: dict[Hashable, Source]
    skipped: dict[By, Indices] = field(default_factory=dict)
    """For each grouping that has a grid of N rows."""
    settled: dict[str, Settled] = field(default_factory=dict)
    whole_from: int | None = None
    """The time from which no row has been let go; None if none has."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Chosen) -> "Rows":
        """Of rows that have just come."""
        values, keys = ({name: taken(x, rows) for name, x in each.items()} for each in (self.values, self.keys))
        return replace(self, times=self.times[rows], numbers=self.numbers[rows], values=values, keys=keys)


def in_time_order(times: Array, tiebreak: Source | None) -> Indices:
    return times.argsort(kind="stable") if tiebreak is None else np.lexsort((sortable(tiebreak, True), times))


def distinct(sources: Sequence[Source], count: int) -> tuple[list[Any], Indices]:
    """The distinct keys in some columns, as tuples unless there is just one; and each row's place among them."""
    if not sources or not count:
        return [()][:count], np.zeros(count, np.int64)
    groups = group_together([source.groups(True) for source in sources], True)
    rows = members(groups)
    columns = [source.values_at(rows[rows >= 0]).to_list() for source in sources]
    places = np.cumsum(rows >= 0) - 1
    return columns[0] if len(sources) == 1 else list(zip(*columns, strict=True)), places.take(groups.codes)

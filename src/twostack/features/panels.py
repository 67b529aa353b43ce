"""2-D arrays with time down and keys across, as a table that holds each key's rows in turn."""

from collections.abc import Hashable, Iterator, Mapping, Sized
from functools import cached_property
from typing import Any, Literal

import numpy as np

from twostack.batch.arrange import Arrangement
from twostack.containers.eager import Eager
from twostack.containers.source import Source, column_names, source_of
from twostack.data.column import Array, Indices
from twostack.errors import InvalidValueError
from twostack.features.lowering import Lowered
from twostack.features.stages import Order
from twostack.features.tables import PLAIN, Table, as_rows, refuse_misaligned
from twostack.features.values import Held
from twostack.query.options import Options

KEY, _ROW = " key", " row"
"""The columns that a panel gains, of each value's place across and down."""


def is_panel(data: Any) -> bool:
    return isinstance(data, Mapping) and any(getattr(column, "ndim", 1) > 1 for column in data.values())


class _Flattened(Mapping[Hashable, Source]):
    """A flat array is one value a time if it is as long as a column, and one a key if it is as long as a row."""

    def __init__(
        self,
        arrays: Mapping[Any, Any],
        shape: tuple[int, int],
        on: Hashable,
        keys: set[Hashable],
        order: Literal["C", "F"],
    ) -> None:
        """`on` and `keys` name those that are known to be the one and the other."""
        self._arrays, self._shape, self._on, self._keys, self._order = arrays, shape, on, keys, order

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __getitem__(self, name: Hashable) -> Source:
        given, (times, keys) = self._arrays[name], self._shape
        given = np.asarray(given) if hasattr(given, "columns") else given
        column = source_of(given, f"column {name!r}").column
        if (shape := column.values.shape) == (keys,) == (times,) != (1,) and name not in (self._on, *self._keys):
            raise InvalidValueError(
                f"the panel is square, so column {name!r} may have a value for each time or for each key: "
                f"give it the shape {times, 1} or {1, keys}"
            )
        if shape == (keys,) and name != self._on and (name in self._keys or keys != times):
            column = column.apply(lambda array: array[None])
        elif shape == (times,):
            column = column.apply(lambda array: array[:, None])
        elif shape not in ((times, keys), (1, keys), (times, 1)):
            raise InvalidValueError(f"column {name!r} has the shape {shape}, but the panel has {self._shape}")
        return Held(column.apply(lambda array: np.broadcast_to(array, self._shape).ravel(self._order)))


def _refuse_unsorted(arrays: Mapping[Hashable, Any], on: Hashable) -> None:
    """With no column of times, the rows are taken as they come. If pandas knows better, windows would look ahead."""
    for name, array in arrays.items():
        if hasattr(array, "iloc") and array.index.dtype.kind in "mM" and not array.index.is_monotonic_increasing:
            raise InvalidValueError(f"{name!r} is not in order of time: sort it, or pass its index as {on!r}")


class Panel(Table):
    order: Literal["C", "F"] = "F"

    def __init__(self, lowered: Lowered, data: Mapping[Any, Any], at: Any = None, keys: int | None = None) -> None:
        """`keys` is their number, if it is known: all the arrays may then be flat."""
        wide = {name: np.shape(array) for name, array in data.items() if getattr(array, "ndim", 1) > 1}
        shapes = [wide[name] for name in lowered.columns if name in wide] or list(wide.values())
        if any(len(shape) > 2 for shape in shapes):
            raise InvalidValueError(f"a panel has time down and keys across, and no more dimensions: not {shapes}")
        refuse_misaligned(data, [name for name in lowered.columns if name in data and name != lowered.on])
        if lowered.on is not None and lowered.on not in data:
            _refuse_unsorted({name: data[name] for name in lowered.columns if name in wide}, lowered.on)
        dates = data.get(lowered.on)
        times = len(dates) if isinstance(dates, Sized) else max([shape[0] for shape in shapes], default=0)
        self.shape = times, max(shape[1] for shape in shapes) if keys is None else keys
        own = {KEY: np.arange(self.shape[1])[None], _ROW: np.arange(times)[:, None]}
        placing = {name for node in lowered.nodes for name in lowered.keys_of(node)}
        self.lowered, self.data = lowered, _Flattened({**data, **own}, self.shape, lowered.on, placing, self.order)
        self.on, self.by, self.rows = lowered.on if lowered.on in data else _ROW, (KEY,), times * self.shape[1]
        self.container, self.at = Eager(self.data, None, self.rows, PLAIN), None
        if at is not None:
            names = column_names(at := as_rows(at))
            at = {self.on: at} if names is None else {name: at[name] for name in names}
            if self.on == _ROW or self.on not in at:
                raise InvalidValueError("at needs times: give the set on=, and both the panel and at that column")
            self.at = Panel(lowered, at, keys=self.shape[1])

    @cached_property
    def numbers(self) -> Indices:  # type: ignore[override]
        return self.column(_ROW).column.values

    @property
    def names(self) -> list[Hashable]:
        return [name for name in self.data if name not in (KEY, _ROW)]

    @property
    def has_times(self) -> bool:
        return self.on != _ROW

    def arranged(self, order: Order | None, options: Options, with_at: bool) -> tuple[Arrangement, Arrangement | None]:
        times, keys = self.shape
        if order is None:
            raise InvalidValueError("a panel has no one order of rows for Bounds to count in")
        if self.on == _ROW and self.lowered.tiebreak is None and order == Order(None):
            return Arrangement(self.rows, None, np.arange(keys + 1) * times, None), None
        if self.on == _ROW and self.lowered.tiebreak is None and order == Order((), is_across=True):
            rows = np.arange(self.rows).reshape(keys, times).T.ravel()
            return Arrangement(self.rows, rows, np.arange(times + 1) * keys, None), None
        return super().arranged(order, options, with_at)

    def written(self, results: Mapping[str, tuple[Source, bool]], threads: int | None = 1) -> dict[str, Array]:
        shape = self.at.shape if isinstance(self.at, Panel) else self.shape
        return {name: array.reshape(shape, order="F") for name, array in super().written(results, threads).items()}

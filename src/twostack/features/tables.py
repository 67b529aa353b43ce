"""The columns of any table, the orders of its rows, and results as one of its kind."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from twostack.aggregate import counts_as_records
from twostack.aggregates.sequences import Concat
from twostack.batch.arrange import Arrangement, arrange
from twostack.batch.keys import group_together
from twostack.batch.threads import share, threads_for
from twostack.containers.call import Call
from twostack.containers.eager import Eager
from twostack.containers.libraries import handler
from twostack.containers.numpy import ArraySource
from twostack.containers.schedule import arranged, groups_of, sortable
from twostack.containers.source import Source, column_names, is_lazy, level_names, source_of
from twostack.data.column import Array, Column, Indices, objects
from twostack.data.kinds import NUMBERS
from twostack.errors import IntegerOverflowError, InvalidTypeError, InvalidValueError, UnknownNameError, unknown_name
from twostack.features.lowering import Lowered
from twostack.features.nodes import Input, Window
from twostack.features.stages import Order
from twostack.features.values import Held, Lists, from_scalars, kind_of
from twostack.query.options import Options
from twostack.window import Duration, Span

PLAIN = Call._make([None] * len(Call._fields))._replace(
    size=1, center=False, skipna=True, axis=0, masked=False, jit=True
)
_ARRAYS = ArraySource(None, "a feature")
_writers: dict[type, Source] = {Eager: _ARRAYS}
_VALUES_PER_THREAD = 5_000_000


class Table:
    """Data in memory. Its `at` is the rows to answer instead, if there are any."""

    numbers: Indices | None = None
    """What `argmin` and `argmax` call each row, if not its place."""

    def __init__(self, lowered: Lowered, data: Any, at: Any = None) -> None:
        if column_names(data) is None:
            raise InvalidTypeError(f"data must be a table or a dict of arrays, not a {type(data).__name__}")
        self.lowered, self.data, self.on, self.by = lowered, data, lowered.on, lowered.by
        self.container: Eager[Any, Any]
        if isinstance(data, Mapping):
            sources, rows = _sources(data, lowered.columns)
            self.data = {**data, **sources}
            self.container = Eager(self.data, None, rows, PLAIN)
        else:
            self.container = handler(data).rolling(data, PLAIN)
        self.rows: int = self.container._rows
        self.at = None if at is None else Table(lowered, self._as_table(as_rows(at)))

    def _as_table(self, at: Any) -> Any:
        """`at` may be just times, or (times, keys), as for `rolling`."""
        if column_names(at) is not None:
            return at
        names = [self.on if self.on is not None else self._index_name, *self.by]
        if self.by and not (isinstance(at, tuple) and len(at) == len(names)):
            raise InvalidValueError(f"at needs each time's key too: pass a table of {names}, or (times, keys)")
        if not self.by and hasattr(self.data, "iloc") and handler(at) is handler(self.data) and hasattr(at, "to_frame"):
            return at.to_frame(name=names[0])  # which keeps its index
        return dict(zip(names, at if self.by else [at], strict=True))

    @property
    def _index_name(self) -> Hashable:
        return getattr(self.container.index_of(), "name", None) or "on"

    def has(self, name: Hashable) -> bool:
        return self.container.has(name)

    def column(self, name: Hashable, argument: str = "data") -> Source:
        if self.has(name):
            return self.container.lookup(name, argument)
        if name in self.lowered.names:
            raise UnknownNameError(
                f"{name!r} is not a column but a feature. It cannot be a key, and only later features can read it: "
                f"by its Expr, or as ts.formula({name!r})"
            )
        raise unknown_name(f"column for {argument},", name, [*self.names, *self.lowered.names * (argument == "data")])

    @property
    def names(self) -> list[Hashable]:
        return [*(column_names(self.data) or ()), *level_names(self.data)]

    @property
    def has_times(self) -> bool:
        return self.on is not None or self.container.index_of() is not None

    def check_times(self) -> None:
        """Refuse a window that needs times, if there are none."""
        for window in () if self.has_times else self.lowered.timed:
            with self.lowered.blaming(window):
                raise InvalidValueError("this needs each row's time: give the set on=, and the data that column")

    def arranged(self, order: Order | None, options: Options, with_at: bool) -> tuple[Arrangement, Arrangement | None]:
        """Its rows in that order, and those of `at`, which need not have the keys of an inner window."""
        if order is None:
            return arrange(options, self.rows), arrange(options, self.at.rows) if self.at else None
        by = self.by if order.by is None else order.by
        keys = {name: self.column(name, "by") for name in by}
        theirs = self.at.data if self.at and with_at else None
        call = PLAIN._replace(on=self.on, by=list(keys) or None, tiebreak=self.lowered.tiebreak, at=theirs)
        if not order.is_across:
            made, data, at = arranged(self.container, self.rows, call, options, self._lengths)
            if made.on_index and self.at is None and self._counts_rows:
                as_given: Any = data.order, arranged(self.container, self.rows, call, options, [])[1].order
                if not np.array_equal(*as_given):
                    raise InvalidValueError(
                        "the index is not in order of time, and only some features would follow it: give it as on="
                    )
            return data, at
        times = self.container.index_of() if self.on is None else self.column(self.on, "on")
        if times is None or (self.on is None and not times.is_time):
            raise InvalidValueError("across needs each row's time: give the set on=, or pass a panel")
        groups = group_together([groups_of(key, True) for key in (times, *keys.values())], True)
        tiebreak = None if call.tiebreak is None else sortable(self.column(call.tiebreak, "tiebreak"), True)
        return arrange(options, self.rows, times.column, groups, tiebreak), None

    @property
    def _counts_rows(self) -> bool:
        """Whether it has a window or a lag that, with no `on`, takes the rows as they come."""
        lowered = self.lowered
        return any(lowered.own_reach(node).keys and node not in lowered.timed for node in lowered.nodes)

    @property
    def _lengths(self) -> list[object]:
        """What makes a pandas index serve as `on`."""
        timed = self.lowered.timed if self.on is None else ()
        return [window.frame.size if isinstance(window.frame.size, Span) else Duration(1) for window in timed]

    def written(self, results: Mapping[str, tuple[Source, bool]], threads: int | None = 1) -> Any:
        """A table of each feature's values, given whether it reads a column whose missing values are flagged."""
        container, like = self.container, _writer(self.container)
        columns: dict[str, Any] = dict.fromkeys(results)

        def write(name: str) -> None:
            node, (values, is_nullable) = self.lowered.outputs.get(name), results[name]
            if like.nullable and isinstance(node, Window) and node.aggregate.lists_values:
                columns[name] = self._lists(name, node, like, values)
            else:
                columns[name] = _written(name, like, values, is_nullable)

        share(write, results, threads_for((self.at or self).rows * len(results), _VALUES_PER_THREAD, threads))
        if self.at and type(self.at.container) is type(container):
            container = self.at.container
        elif self.at and hasattr(self.data, "iloc"):  # the data's index is not theirs
            return type(self.data)(columns, copy=False)
        return container._as_table(list(columns.items()))

    def _lists(self, name: str, window: Window, like: Source, values: Source) -> Any:
        """Written by a column of their items' type, since there may be no items to tell it by."""
        column, (read,) = values.column, window.inputs
        if isinstance(read, Input) and kind_of(items := self.column(read.name)) is not Decimal:
            return items.write(Column(objects(column.to_list()), column.absent()), window.aggregate)
        if isinstance(values, Lists) and values.items in (*NUMBERS, str):
            items = source_of(_written(name, like, Held(from_scalars([], values.items)), True), name)
            return items.write(Column(objects(column.to_list()), column.absent()), window.aggregate)
        if window.aggregate.lists_counts:
            values = Held(Column(objects(counts_as_records(column.to_list()))))
        return _written(name, like, values, True)


def _writer(container: Eager[Any, Any]) -> Source:
    """An empty column of its library, which takes as long to make as a small result does."""
    if type(container) not in _writers:
        _writers[type(container)] = container._own(Held(Column(np.empty(0))))
    return _writers[type(container)]


def _written(name: str, like: Source, values: Source, is_nullable: bool) -> Any:
    """As a column of the same library as `like`."""
    if type(values) is type(like):
        return values.take(np.arange(values.shape[0]))
    column = values.column
    if column.values.dtype.kind in "OUT":
        text = Concat() if column.values.dtype.kind == "U" else None  # it says their type, if all are missing
        return like.write(Column(objects(column.to_list()), column.missing), text)
    if like.nullable or (is_nullable and like is not _ARRAYS):
        missing = column.absent()
        if missing is None and not like.nullable:  # pandas' type goes by the flags, and must not depend on the values
            missing = np.zeros(len(column.values), bool)
        return like.write(Column(column.values, missing, column.zone))
    return like.write(Column(_as_floats(name, column)) if column.values.dtype.kind in "iub" else column)


def _as_floats(name: str, column: Column) -> Array:
    """Where NaN is the only missing value, numbers are floats, as `rolling`'s are; unless that would round them."""
    values = column.values if column.missing is None else np.where(column.missing, False, column.values)
    if values.size and max(int(values.max()), -int(values.min())) > 2**53:
        if column.absent() is None:
            return values
        raise IntegerOverflowError(
            f"feature {name!r} has missing values, and integers that a float64 cannot hold: "
            "use a table with nulls, such as Polars' or pandas' Int64"
        )
    return values.astype(float) if column.missing is None else np.where(column.missing, np.nan, values)


def as_rows(at: Any) -> Any:
    """`at` in memory. It may be one row, as `peek` takes it, or one time."""

    def is_single(value: Any) -> bool:
        return isinstance(value, str | bytes) or not isinstance(value, Iterable)

    if is_lazy(at):
        return at.collect()
    if isinstance(at, Mapping):
        return {name: [value] for name, value in at.items()} if any(map(is_single, at.values())) else at
    return [at] if is_single(at) and column_names(at) is None else at


def refuse_misaligned(data: Mapping[Any, Any], names: Sequence[Hashable]) -> None:
    """A dict's values are matched by position, which is wrong if pandas has one label in two places."""
    labelled = {name: data[name].axes for name in names if hasattr(data[name], "iloc")}
    first: dict[tuple[int, int], tuple[Hashable, Any]] = {}
    for name, axes in sorted(labelled.items(), key=lambda item: -len(item[1])):
        for axis, labels in enumerate(axes):
            across = first.get((1, len(labels))) if len(axes) == 1 else None
            is_of_keys = across and not set(labels).isdisjoint(across[1])  # a flat column of a panel may be
            other, theirs = first.setdefault((1 if is_of_keys else axis, len(labels)), (name, labels))
            if not labels.equals(theirs) and not set(labels).isdisjoint(theirs):
                raise InvalidValueError(
                    f"{other!r} and {name!r} have different labels: reindex one, or match by position with .to_numpy()"
                )


def _sources(data: Mapping[Any, Any], read: Sequence[Hashable]) -> tuple[dict[Hashable, Source], int]:
    """The columns that are read, each converted once, and their length."""
    names = [name for name in read if name in data] or list(data)
    refuse_misaligned(data, names)
    sources = {name: source_of(data[name], f"column {name!r}") for name in names}
    shapes = {name: source.shape for name, source in sources.items()}
    if len(set(shapes.values())) != 1 or len(shape := next(iter(shapes.values()))) != 1:
        raise InvalidValueError(f"the columns must be flat and have one length, not the shapes {shapes}")
    return sources, shape[0]

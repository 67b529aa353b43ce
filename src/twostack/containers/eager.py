"""Naming, running and delivering the aggregates of data in memory."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from twostack.aggregate import Joined, Mapped, leaves, rejoined
from twostack.aggregates import AnyAggregate, resolve
from twostack.aggregates.adapting import ranking
from twostack.aggregates.matrices import Matrix, masked_if
from twostack.aggregates.registry import Builtin, built_in
from twostack.batch.matrices import matrices
from twostack.batch.plan import Plan
from twostack.batch.run import explain, run
from twostack.containers.call import Call
from twostack.containers.codes import StandIn, stand_ins, written
from twostack.containers.methods import Result, Rolling, Table
from twostack.containers.schedule import Schedule, schedule
from twostack.containers.source import (
    Source,
    column_names,
    column_of,
    columns_of,
    is_name,
    level_names,
    name_counts,
    source_of,
)
from twostack.data.column import Array, Column
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.query.graph import Aggregation
from twostack.query.options import Options
from twostack.window import Bounds


class Entry(NamedTuple):
    """An aggregate that was asked for."""

    name: Hashable
    aggregate: AnyAggregate
    sources: Sequence[Source]
    namesakes: int = 0
    """How many of the table's earlier columns have the name of its own."""


def is_simple(aggregate: Any) -> bool:
    """Whether it is a built-in that needs no times, and has one result for a window."""
    if not isinstance(aggregate, Builtin) or isinstance(aggregate, Matrix):
        return False
    return not aggregate.timed and aggregate.for_columns(1) is aggregate


def _resolved(aggregate: Any) -> AnyAggregate:
    return built_in(aggregate) if type(aggregate) is str else resolve(aggregate)


def joined(*parts: Hashable) -> Hashable:
    """A result's name, from those of its column, its field and its size. A name that stands alone stays as it is."""
    given = [part for part in parts if part is not None]
    return given[0] if len(given) == 1 else "_".join(map(str, given))


def flattened(name: Hashable, results: Any) -> Iterator[tuple[Hashable, Any]]:
    """The columns of a result, of which a join has several."""
    if isinstance(results, tuple):
        for field, part in zip(results._fields, results, strict=True):  # type: ignore[attr-defined]
            yield from flattened(joined(name, field), part)
    else:
        yield name, results


Named = Sequence[tuple[Hashable, Any]]
"""A table's columns. A name is repeated only if the data's is."""


class Eager(Rolling[Result, Table]):
    """Windows over a column or a table in memory. A library's subclass says how its results are put together."""

    __slots__ = ("_call", "_columns", "_counts", "_data", "_named", "_only", "_rows", "_schedule", "_stand_ins")
    _has_axes = False
    _has_tables = False
    """Whether the fields of a join become a table's columns, rather than staying a named tuple."""

    def __init__(self, data: Any, only: Source | None, rows: int, call: Call, made: Schedule | None = None) -> None:
        """`only` is the data as a column; None if it is a table."""
        self._data, self._only, self._rows, self._call = data, only, rows, call
        self._named: dict[Hashable, Source] = {}
        self._columns: list[tuple[Hashable, int, Source]] = []
        self._counts: dict[Hashable, int] | None = None
        self._stand_ins: dict[Any, StandIn] = {}
        if call.dim is not None:
            raise InvalidValueError(f"dim={call.dim!r} is for xarray objects: for an array, use axis=")
        if call.axis != 0 and not self._has_axes:
            raise InvalidValueError(f"axis={call.axis!r} is for arrays: a column or a table is rolled down its rows")
        self._schedule = made or schedule(self, rows, call)

    def _as_column(self, results: Any) -> Any:
        return results

    def _as_table(self, columns: Named) -> Any:
        return dict(columns)

    def table_of_floats(self, names: Sequence[str], block: Array, is_nullable: bool) -> Any:
        """From a row of the block for each column; None unless the library has a quicker way than one at a time."""
        return None

    def _is_flat(self, source: Source) -> bool:
        """Whether it reads as a flat column of numbers."""
        return source.is_number

    def _along_axis(self, plan: Plan) -> Plan:
        return plan

    def _shaped(self, results: Any) -> Any:
        """A flat column of results in the data's shape."""
        return results

    def _aligned(self, given: Any, argument: str) -> Any:
        """A column that was passed beside the data, with its rows in the data's order."""
        return given

    def _other(self, given: Any) -> Source:
        return self.lookup(given, "the other column")

    def _values(self, given: Any, argument: str) -> Source:
        return self.lookup(given, argument)

    @property
    def is_table(self) -> bool:
        return self._only is None

    @property
    def _name_counts(self) -> dict[Hashable, int]:
        if self._counts is None:
            self._counts = name_counts(self._data)
        return self._counts

    def has(self, name: Any) -> bool:
        return is_name(name) and (name in self._name_counts or name in level_names(self._data))

    def index_of(self, data: Any = None) -> Source | None:
        return None

    def lookup(self, given: Any, argument: str) -> Source:
        if isinstance(given, str) and self._only is not None and not level_names(self._data):
            raise InvalidTypeError(f"{argument} is the name {given!r}, but the data is not a table: pass the values")
        if isinstance(given, str) or self.has(given):
            if given not in self._named:
                self._named[given] = column_of(self._data, given, argument, self._name_counts)
            return self._named[given]
        source = source_of(self._aligned(given, argument), argument)
        if source.shape != (self._rows,):
            raise InvalidValueError(f"{argument} has shape {source.shape} but the data has {self._rows} rows")
        return source

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        plans, only = self._schedule.plans, self._only
        aggregate = built_in(aggregate) if type(aggregate) is str else aggregate
        if isinstance(aggregate, Matrix) and not (others or named):
            columns = self._side_by_side()
            each = {x: masked_if(self._call.masked, matrices(aggregate, columns, *plans[x])) for x in plans}
            return each.get(None, each)
        if only and not (others or named) and is_simple(aggregate) and None in plans and self._is_flat(only):
            return self._as_column(self._of_numbers([(aggregate, only)])[0])
        entries = self._entries(aggregate, others, named)
        if named and None in plans and self._schedule.grid is None and all(map(self._is_of_numbers, entries)):
            found = self._of_numbers([(entry.aggregate, entry.sources[0]) for entry in entries])
            return self._as_table(list(zip(named, found, strict=True)))
        return self._with_times(entries)._answer(entries)

    def _is_of_numbers(self, entry: Entry) -> bool:
        return is_simple(entry.aggregate) and len(entry.sources) == 1 and self._is_flat(entry.sources[0])

    def _of_numbers(self, asked: Sequence[tuple[AnyAggregate, Source]]) -> list[Any]:
        """Simple aggregates of numbers. Most calls are so, and a small one cannot afford the long way."""
        (options, plan), masked = self._schedule.plans[None], self._call.masked
        query = [Aggregation(each, [source.column], options, source.nullable or masked) for each, source in asked]
        found = run(self._along_axis(plan), query)
        return [self._shaped(source.write(found[k], each)) for k, (each, source) in enumerate(asked)]

    def _with_times(self, entries: Sequence[Entry]) -> Self:
        """These windows, with their index as `on` if an aggregate needs times that the windows themselves did not."""
        if self._schedule.on is not None or not any(entry.aggregate.needs_times for entry in entries):
            return self
        if (index := self.index_of()) is None or not index.is_time or isinstance(self._call.size, Bounds):
            return self
        timed = copy.copy(self)
        timed._schedule = schedule(self, self._rows, self._call._replace(on=index.native))
        orders: list[Any] = [next(iter(each._schedule.plans.values()))[1].order for each in (self, timed)]
        if not (all(x.needs_times for entry in entries for x in leaves(entry.aggregate)) or np.array_equal(*orders)):
            raise InvalidValueError(
                "the index is not in order of time, and only some of these aggregates would follow it: pass it as on="
            )
        return timed

    def _answer(self, entries: Sequence[Entry]) -> Any:
        plans = self._schedule.plans
        results = {label: self._results(entries, label) for label in plans}
        is_single = self._only is not None and entries[0].name is None and None in plans
        if is_single and not (self._has_tables and isinstance(entries[0].aggregate, Joined)):
            return self._as_column(results[None][0])
        return self._tabulated(entries, results)

    def _side_by_side(self) -> list[Column]:
        """The columns of a matrix; none if the data is a single one."""
        return [source.for_arithmetic() for _, _, source in self._numeric_columns([])] if self.is_table else []

    def _tabulated(self, entries: Sequence[Entry], results: Mapping[str | None, Sequence[Any]]) -> Any:
        """A table of the grid, if there is one, and then of each entry's results for each size."""
        own = None if self._only is None or self._only.name == "" else self._only.name
        columns = [(name, 0, column) for name, column in self._grid_columns()]
        for k, entry in enumerate(entries):
            name = own if entry.name is None and not isinstance(entry.aggregate, Joined) else entry.name
            for label, found in results.items():
                columns += [(joined(part, label), entry.namesakes, each) for part, each in flattened(name, found[k])]
        if len(set(names := [column[:2] for column in columns])) < len(names):
            name = Counter(names).most_common(1)[0][0][0]
            raise InvalidValueError(
                f"two columns of the result would be named {name!r}: rename one, as in agg(name=...)"
            )
        return self._as_table([(name, column) for name, _, column in columns])

    def explain(self, aggregate: Any = None, /, *others: Any, **named: Any) -> str:
        entries = self._entries("mean" if aggregate is None and not named else aggregate, others, named)
        paths = {label: iter(self._explained(entries, label)) for label in self._schedule.plans}
        lines = [
            ("" if (name := joined(entry.name, label)) == "" else f"{name} = ") + next(found)
            for entry in entries
            for label, found in paths.items()
            for _ in leaves(entry.aggregate)
        ]
        return "\n".join(lines)

    def grid(self) -> Table:
        if self._schedule.grid is None:
            raise InvalidValueError("only a step of a duration or a Span makes a grid: pass one, as in step='1min'")
        return self._tabulated([], {})  # type: ignore[no-any-return]

    def _grid_columns(self) -> Iterator[tuple[Hashable, Any]]:
        made = self._schedule
        if made.grid is not None and made.on is not None:
            yield made.on[0], self._own(made.on[1]).write(made.grid.times)
            for name, key in made.by:
                yield name, self._own(key).take(made.grid.members)

    def _own(self, source: Source) -> Source:
        """The column as one of the data's library."""
        raise NotImplementedError

    def _query(self, entries: Sequence[Entry], window: Options) -> Iterator[tuple[Aggregation, Source, StandIn]]:
        """Each field on columns of its own, so that no part of a join depends on what another needs."""
        for _, aggregate, sources, _ in entries:
            for field in Aggregation(aggregate, sources, window).fields():
                leaf = field.aggregate
                inputs = stand_ins(leaf, sources, window.jit, self._stand_ins)
                leaf = ranking(leaf, [source.categories for source in sources]) if isinstance(leaf, Mapped) else leaf
                nullable = sources[0].nullable or self._call.masked or inputs[0].times is not None
                yield Aggregation(leaf, [each.column for each in inputs], field.window, nullable), sources[0], inputs[0]

    def _results(self, entries: Sequence[Entry], label: str | None) -> list[Any]:
        """Each entry's results for one of the sizes, as the library holds them."""
        options, plan = self._schedule.plans[label]
        query, sources, inputs = zip(*self._query(entries, options), strict=True)
        flat = map(written, run(self._along_axis(plan), query), [x.aggregate for x in query], sources, inputs)
        found = map(self._shaped, flat)
        return [rejoined(entry.aggregate, found) for entry in entries]

    def _explained(self, entries: Sequence[Entry], label: str | None) -> list[str]:
        """A line for each field of each."""
        options, plan = self._schedule.plans[label]
        return explain(self._along_axis(plan), [field for field, _, _ in self._query(entries, options)])

    def _entries(self, aggregate: Any, others: Sequence[Any], named: Mapping[str, Any]) -> list[Entry]:
        entries = self._asked(aggregate, others, named)
        for k, entry in enumerate(entries):
            if (whole := entry.aggregate.for_columns(len(entry.sources))) is not entry.aggregate:
                entries[k] = entry._replace(aggregate=whole)
        return entries

    def _asked(self, aggregate: Any, others: Sequence[Any], named: Mapping[str, Any]) -> list[Entry]:
        if (aggregate is None) == (not named):
            raise InvalidTypeError(
                "agg() takes either an aggregate, as in agg('max') or agg(ts.Std(ddof=0)), "
                "or named ones, as in agg(high=('price', 'max'))"
            )
        if named:
            return [self._named_entry(name, wanted) for name, wanted in named.items()]
        if isinstance(aggregate, list) and aggregate and all(isinstance(each, str) for each in aggregate):
            each_one = [(name, entry) for name in aggregate for entry in self._asked(name, others, {})]
            return [entry._replace(name=joined(entry.name, name)) for name, entry in each_one]
        if isinstance(aggregate, dict) and aggregate and self.is_table and not others:  # as pandas writes it
            return [
                self._named_entry(joined(name, each) if isinstance(wanted, list) else name, (name, each))
                for name, wanted in aggregate.items()
                for each in (wanted if isinstance(wanted, list) and wanted else [wanted])
            ]
        aggregate = _resolved(aggregate)
        if self._only is not None:
            return [Entry(None, aggregate, [self._only, *map(self._other, others)])]
        columns = self._numeric_columns([other for other in others if is_name(other)])
        paired = [self._partners(other, columns) for other in others]
        return [
            Entry(name, aggregate, [source, *rest], namesakes)
            for (name, namesakes, source), *rest in zip(columns, *paired, strict=True)
        ]

    def _partners(self, other: Any, columns: Sequence[tuple[Hashable, int, Source]]) -> list[Source]:
        """What each of these columns is paired with: one other column, or its namesake in another table."""
        if column_names(other) is None:
            return [self._other(other)] * len(columns)
        table = self._aligned(other, "the other table")
        ours, counts = self._name_counts, name_counts(table)
        theirs = {(name, k): source for name, k, source in columns_of(table) if counts[name] == ours.get(name)}
        found = [theirs.get((name, k)) or column_of(table, name, "the pairs", counts) for name, k, _ in columns]
        return [self._other(source.native) for source in found]

    def _placing_columns(self) -> list[Hashable]:
        """The names of the columns that say where a row is, and so are not aggregated with the rest."""
        call, made = self._call, self._schedule
        keys = call.by if isinstance(call.by, list | tuple) and len(call.by) == len(made.by) else ()
        names = list(filter(self.has, [call.on, call.tiebreak, call.by, *keys]))
        return names if made.grid is None else names + [name for name, _ in made.labels]  # a grid takes these names

    def _numeric_columns(self, taken: Sequence[Hashable]) -> list[tuple[Hashable, int, Source]]:
        spared = {*taken, *self._placing_columns()}
        self._columns = self._columns or [(x, k, self._named.get(x, new)) for x, k, new in columns_of(self._data)]
        numeric = [(name, k, source) for name, k, source in self._columns if name not in spared and source.is_numeric]
        if not numeric:
            raise InvalidValueError(
                "the table has no numeric column but on and by: name one, as in agg(n=('id', 'count'))"
            )
        return numeric

    def _named_entry(self, name: Hashable, wanted: Any) -> Entry:
        is_pair = isinstance(wanted, tuple) and len(wanted) == 2
        if self._only is not None:
            is_own = not is_pair or (isinstance(wanted[0], str) and wanted[0] == self._only.name)
            sources = [self._only] if is_own else [self._only, self._other(wanted[0])]
            return Entry(name, _resolved(wanted[1] if is_pair else wanted), sources)
        if not is_pair:
            raise InvalidTypeError(f"{name}={wanted!r} must say which column: write {name}=(column, aggregate)")
        several = isinstance(wanted[0], (list, tuple)) and len(wanted[0]) and not self.has(wanted[0])
        sources = [self._values(column, str(name)) for column in (wanted[0] if several else wanted[:1])]
        sources[0] = self._own(sources[0])
        return Entry(name, _resolved(wanted[1]), sources)

"""The columns of a table or a panel that a live set reads, and its results as one of the same kind."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from twostack.aggregates.picks import Last
from twostack.containers.libraries import engine
from twostack.containers.source import Source, is_lazy, source_of
from twostack.data.column import Column
from twostack.errors import InvalidTypeError, InvalidValueError
from twostack.features.nodes import Input, Lag, Node, Window
from twostack.features.panels import KEY, Panel, is_panel
from twostack.features.serving.results import Results
from twostack.features.serving.timing import Timing
from twostack.features.tables import Table
from twostack.features.values import Held, conformed, normal, refuse_long_decimals


class _ByTime(Panel):
    """One that holds each time's rows in turn."""

    order = "C"


class Intake:
    """A panel's keys are the numbers of its columns, unless it has labels."""

    def __init__(self, timing: Timing, data: Any, held: Collection[Any] | None, to_peek: bool = False) -> None:
        """The set has `held` rows of those keys; None if it has had no rows."""
        if is_lazy(data) or engine(data):
            raise InvalidTypeError("a live set takes rows that are in memory: collect or compute them first")
        self.is_panel, lowered = is_panel(data), timing.lowered
        if self.is_panel and held is None and (len(lowered.by) != 1 or _has_groups(data, *lowered.by)):
            timing = replace(timing, lowered=(lowered := replace(lowered, by=(KEY,))))
        self.timing, self._table = timing, (_ByTime if self.is_panel else Table)(timing.outline, data)
        self.length = self._table.rows
        self.counts = np.arange(self.length)
        """Each row's number in the table; in a panel, that of its time."""
        if isinstance(self._table, Panel):
            self.length, keys = self._table.shape
            self.counts = np.arange(self.length).repeat(keys)
        self.values: dict[Hashable, Source] = {}
        self._given: dict[Hashable, Source] = {}
        self._nullable = set[Node]()
        for node in timing.outer_inputs if to_peek else lowered.inputs:
            with lowered.blaming(node):
                source = self._table.column(node.name, "data")
                if node.name in lowered.told_apart:
                    refuse_long_decimals(node.name, source)
            self.values[node.name], self._given[node.name] = normal(source), source
            self._nullable.update([node] * source.nullable)
        if lowered.tiebreak is not None and not to_peek:
            self.values[lowered.tiebreak] = normal(self._table.column(lowered.tiebreak, "tiebreak"))
        self.keys = {name: self._key(name, data, held or ()) for name in timing.key_columns}
        self.times = self._times(data)

    def _key(self, name: Hashable, data: Mapping[Hashable, Any], held: Collection[Any]) -> Source:
        table = self._table
        if isinstance(table, Panel) and (name,) == self.timing.lowered.by:
            if _has_groups(data, name):
                raise InvalidValueError(
                    f"column {name!r} must have one label for each of the panel's keys, all distinct"
                )
            if name not in data and not {*range(table.shape[1])}.issuperset(held):
                raise InvalidValueError(
                    f"the panel's {table.shape[1]} columns are not the keys that the set has had: "
                    f"give it the same ones, or label every panel's in the column that is the set's by"
                )
            name = name if name in data else KEY
        return table.column(name, "by")

    def _times(self, data: Any) -> Column | None:
        on, timing = self.timing.lowered.on, self.timing
        if on is not None and (not self.is_panel or on in data):
            return self._table.column(on, "on").column
        is_across = not self.is_panel and any(reach.is_across for reach in timing.lowered.reaches.values())
        if not (timing.needed_axis or is_across):
            return None
        if self.is_panel or (index := self._table.container.index_of()) is None:
            raise InvalidValueError("these features need each row's time: give the set on=, and the data that column")
        return index.column

    def written(self, results: Results) -> Any:
        outputs, table = self.timing.lowered.outputs, self._table
        if isinstance(table, Panel):
            found: dict[str, Any] = dict(zip(outputs, results.columns(table.shape), strict=True))
            if results.flagged:
                others = {name: (Held(x), False) for name, x in found.items() if type(x) is Column}
                found |= {name: array.reshape(table.shape) for name, array in Table.written(table, others).items()}
            return found
        if not results.flagged:
            made = table.container.table_of_floats([*outputs], results.words.view(float), bool(self._nullable))
            if made is not None:
                return made
        columns, nullable = results.columns((table.rows,)), self.timing.lowered.reading(self._nullable)
        sources = {
            name: self._as_given(name, x, cell.kind is str) if isinstance(x, Column) else Held(Column(x))
            for name, x, cell in zip(outputs, columns, results.cells, strict=True)
        }
        return table.written({name: (source, outputs[name] in nullable) for name, source in sources.items()})

    def _as_given(self, name: str, results: Column, is_text: bool) -> Source:
        """Those that are picked from ordered categories keep their type, unless it has since lost their labels."""
        node = self.timing.lowered.outputs[name]
        while results.values.dtype == object and (isinstance(node, Lag) or _picks(node)):
            node = node.inputs[0]
        source = self._given.get(node.name) if isinstance(node, Input) else None
        if source and (orders := source.orders()) and {*results.to_list()} <= {None, *orders[0]}:
            return source_of(source.write(results, Last()), name)
        return Held(conformed(results, str) if is_text else results)


def _picks(node: Node) -> bool:
    return isinstance(node, Window) and node.aggregate.picks


def _has_groups(panel: Mapping[Hashable, Any], name: Hashable) -> bool:
    """Whether it has such a column, which does not tell each key from the others."""
    if name not in panel:
        return False
    keys = max(np.shape(array)[1] for array in panel.values() if getattr(array, "ndim", 1) > 1)
    return bool(np.size(panel[name]) != keys or len(set(np.ravel(panel[name]).tolist())) != keys)

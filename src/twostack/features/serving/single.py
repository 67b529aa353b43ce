"""One row from a mapping into a store, and its results out as a dict."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from decimal import Decimal
from types import NoneType
from typing import TYPE_CHECKING, Any

from twostack.data.column import plain
from twostack.data.kinds import NUMBERS, kind_of
from twostack.features.operators import TIMES
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.rows import Form
from twostack.features.values import refuse_long_decimal

if TYPE_CHECKING:
    from twostack.features.serving.store import Store


class UnlikeError(Exception):
    """A row is unlike those before, so its columns and their types must be checked."""


class Single:
    def __init__(self, store: Store) -> None:
        plan = store.plan
        self.on, self.row_bytes = plan.lowered.on, 8 * plan.width
        self.time_type: type = NoneType
        self._inputs = [
            (name, plan.cells[node], plan.forms.get(name, Form()).kind) for name, node in plan.inputs.items()
        ]
        self._optional = {name for name, node in plan.inputs.items() if node not in plan.outer}
        floats = {plan.cells[node].word for node in plan.kept if plan.cells[node].kind is float}
        layout = struct.Struct("".join("d" if word in floats else "q" for word in range(plan.width)))
        self.pack, self._blank = layout.pack_into, list(layout.unpack(store.blank.tobytes()))
        self._names = list(plan.lowered.outputs)
        cells = store.assembly.output_cells
        codes = [{float: "d", bool: "?7x"}.get(cell.kind, "q") for cell in cells]
        self._unpack, self._one = struct.Struct("<" + "".join(codes) + "q").unpack_from, store.one.data
        self._others = [
            (x, cell) for x, cell in zip(self._names, cells, strict=True) if cell.is_boxed or cell.kind in TIMES
        ]
        self._template: dict[str, Any] = dict.fromkeys(self._names)

    def words(self, row: Mapping[Any, Any], store: Store, mode: int, is_checked: bool) -> list[Any]:
        words = self._blank.copy()
        for name, cell, kind in self._inputs:
            value = row.get(name) if mode == at.PEEK and name in self._optional else row[name]
            if type(value) is float and kind is float:
                words[cell.word] = value
            elif (value := plain(value)) is not None:
                own = kind_of(type(value))
                fits = own is kind or (own in NUMBERS and kind in NUMBERS and NUMBERS.index(own) > NUMBERS.index(kind))
                fits = fits and not (own is int and not -(2**63) <= value < 2**63 and not cell.is_boxed)
                if not (fits or is_checked or kind is object or value in getattr(kind, "ranks", ())):
                    raise UnlikeError
                if type(value) is Decimal and name in (lowered := store.plan.lowered).told_apart:
                    with lowered.blaming(store.plan.inputs[name]):
                        refuse_long_decimal(name, value)
                if kind is float:
                    words[cell.word] = float(value)
                else:
                    words[cell.word], words[cell.word + 1] = cell.packed(value, store.vocabulary), 1
        return words

    def results(self, store: Store) -> dict[str, Any]:
        names, values, results = self._names, self._unpack(self._one), self._template.copy()
        results.update(zip(names, values))  # noqa: B905  (a keyword would double the cost of the call)
        for name, cell in self._others:
            results[name] = cell.value(results[name], store.vocabulary)
        if missing := values[-1]:
            for k in self._one[len(values) : len(values) + missing]:
                results[names[k]] = None
        return results

"""One time of a panel, when only its floats and its time differ from those of the last. Nothing is left to look up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from twostack.data.column import Array
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.intake import Intake

if TYPE_CHECKING:
    from twostack.features.serving.store import Store


class Bars:
    def __init__(self, intake: Intake, data: dict[Any, Array], store: Store) -> None:
        """Those of the `intake`, which are the store's last rows."""
        self.intake, self.on = intake, None if intake.times is None else intake.timing.lowered.on
        self._rows = store.pool[store.size - len(intake.counts) : store.size].copy()
        self._words = {name: store.plan.cells[store.plan.inputs[name]].word for name in intake.values}
        self._labels = {name: data[name].copy() for name in intake.keys if name in data}
        self._names, self._types = list(data), [(array.shape, array.dtype) for array in data.values()]

    @staticmethod
    def suit(intake: Intake, data: Any, store: Store) -> bool:
        if not (intake.is_panel and intake.length == 1 and _is_plain(data)) or store.plan.lowered.tiebreak is not None:
            return False
        time = data.get(intake.timing.lowered.on)
        if time is not None and not (time.size == 1 and time.dtype.kind in "Mif"):
            return False
        return all(data[name].dtype.kind == "f" and store.plan.forms[name].kind is float for name in intake.values)

    def are_like(self, data: Any) -> bool:
        return (
            _is_plain(data)
            and list(data) == self._names
            and [(array.shape, array.dtype) for array in data.values()] == self._types
            and all(data[name].tobytes() == labels.tobytes() for name, labels in self._labels.items())
        )

    def __len__(self) -> int:
        return len(self._rows)

    def write(self, data: dict[Any, Array], store: Store, time: int, number: int) -> None:
        """As `Store.write`."""
        room = store.pool[store.size : store.size + len(self._rows)]
        room[:], room[:, at.TIME], room[:, at.NUMBER] = self._rows, time, number
        floats = room.view(float)
        for name, word in self._words.items():
            floats[:, word] = data[name]


def _is_plain(data: Any) -> bool:
    """With no mask, and no text that lies outside its array."""
    return type(data) is dict and all(type(x) is np.ndarray and x.dtype.kind != "T" for x in data.values())

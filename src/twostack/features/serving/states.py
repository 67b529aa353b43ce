"""What a window has given up its older rows for: each key's state of each interval."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import from_fields, to_fields
from twostack.data.column import Array, Indices
from twostack.features.serving.compiled.settling import IN_PYTHON
from twostack.live.compiled.events import address

words_at: Any = (ctypes.c_int64 * 2**40).from_address


def bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


def as_words(kinds: Sequence[type], values: Sequence[Any]) -> list[int]:
    """The fields of a state, in which a true bool has all its bits set."""
    pairs = zip(kinds, values, strict=True)
    return [bits(x) if kind is float else -int(x) if kind is bool else int(x) for kind, x in pairs]


class States:
    """They are words if the program can hold them, so that keys cost Python nothing; or else the aggregate's own."""

    def __init__(self, program: Program | None, keys: int) -> None:
        self.program = program
        self.spans = np.zeros((keys, 2), np.int64)
        """For each slot: the address of its states, each after its interval's number, and how many there are."""
        self._tables: list[Array] = []
        self._in_python: dict[int, Mapping[int, Any]] = {}

    def __len__(self) -> int:
        return int(self.spans[:, 1].clip(0).sum()) + sum(map(len, self._in_python.values()))

    def of(self, slot: int) -> Mapping[int, Any]:
        start, count = self.spans[slot].tolist() if 0 <= slot < len(self.spans) else (0, 0)
        if count <= 0 or not self.program:
            return self._in_python.get(slot, {})
        kinds = self.program.fields
        words = np.frombuffer(words_at(start), np.int64, count * (1 + len(kinds))).reshape(count, -1).T
        columns = [x.view(float) if kind is float else x.astype(kind) for kind, x in zip(kinds, words[1:], strict=True)]
        rows = zip(words[0].tolist(), *[column.tolist() for column in columns], strict=True)
        return {interval: from_fields(self.program, fields) for interval, *fields in rows}

    def put(self, slot: int, states: Mapping[int, Any]) -> None:
        program = self.program
        fields: Any = [program and to_fields(program, state) for state in states.values()]
        if program and None not in fields:
            rows = [[number, *as_words(program.fields, own)] for number, own in zip(states, fields, strict=True)]
            self._tables.append(np.array(rows, np.int64))
            self.spans[slot] = address(self._tables[-1]), len(rows)
        else:
            self.spans[slot], self._in_python[slot] = (0, IN_PYTHON), states

    def room_for(self, count: int) -> int:
        """The address of a new table, for so many states."""
        assert self.program
        self._tables.append(np.empty((count, 1 + len(self.program.fields)), np.int64))
        return address(self._tables[-1])

    def keep(self, slots: Indices) -> None:
        """Only these, which become the slots from 0 on."""
        self.spans = self.spans[slots]
        own = np.flatnonzero(self.spans[:, 1] == IN_PYTHON).tolist()
        self._in_python = {slot: self._in_python[int(slots[slot])] for slot in own}

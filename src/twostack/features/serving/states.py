"""What a window has given up its older rows for: each key's state of each interval."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from twostack.compiler.tracing.program import Program
from twostack.compiler.tracing.states import from_words, to_fields, to_words
from twostack.data.column import Array, Indices
from twostack.features.serving.compiled.settling import IN_PYTHON
from twostack.live.compiled.events import address

words_at: Any = (ctypes.c_int64 * 2**40).from_address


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
        words = np.frombuffer(words_at(start), np.int64, count * (1 + len(self.program.fields))).reshape(count, -1)
        return dict(zip(words[:, 0].tolist(), from_words(self.program, words[:, 1:]), strict=True))

    def put(self, slot: int, states: Mapping[int, Any]) -> None:
        program = self.program
        fields: Any = [program and to_fields(program, state) for state in states.values()]
        if program and None not in fields:
            self._tables.append(np.column_stack([np.array([*states], np.int64), to_words(program, fields)]))
            self.spans[slot] = address(self._tables[-1]), len(states)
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

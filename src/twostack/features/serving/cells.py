"""A node's value as words: a float alone, or an integer and whether it is present.

A time is its nanoseconds. Any other value that no word can hold is *boxed*: its integer is its place in a vocabulary.
"""

from array import array
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from twostack.containers.source import Source
from twostack.data.column import Array, Column, objects
from twostack.data.kinds import NUMBERS
from twostack.errors import IntegerOverflowError
from twostack.features.arithmetic import in_nanoseconds
from twostack.features.operators import TIMES, nanoseconds
from twostack.features.serving.compiled.layout import NAN, NO_TIME
from twostack.features.serving.rows import Form, distinct
from twostack.features.values import Held, from_scalars, is_blank
from twostack.structures.hashing import word_of


class Vocabulary(list[Any]):
    """Equal texts have one place, so that compiled code can compare them. Place 0 is for the missing."""

    def __init__(self, items: Iterable[Any]) -> None:
        super().__init__(items)
        self.texts = {item: place for place, item in enumerate(self) if isinstance(item, str)}
        self._hashes = array("Q")

    def place(self, item: Any) -> int:
        if isinstance(item, str) and (place := self.texts.get(item)) is not None:
            return place
        self.append(item)
        if isinstance(item, str):
            self.texts[item] = len(self) - 1
        return len(self) - 1

    def cut(self, size: int) -> None:
        while len(self) > size:
            if isinstance(item := self.pop(), str):
                del self.texts[item]
        del self._hashes[size:]

    def hashes(self) -> int:
        """The address of each text's `word_of`, which holds until the next call."""
        if len(self._hashes) < len(self):
            self._hashes.extend([word_of(item) if isinstance(item, str) else 0 for item in self[len(self._hashes) :]])
        return self._hashes.buffer_info()[0]


class Cell(NamedTuple):
    word: int
    form: Form

    @property
    def kind(self) -> Any:
        return self.form.kind

    @property
    def width(self) -> int:
        return 1 if self.form.kind is float else 2

    @property
    def is_boxed(self) -> bool:
        return self.form.is_wide or self.kind not in (*NUMBERS, *TIMES)

    def get(self, words: Any, floats: Any, row: int, vocabulary: Vocabulary) -> Any:
        """From the row that starts at that word of some memory. None is missing."""
        if self.form.kind is float:
            return x if (x := floats[row + self.word]) == x else None
        return self.value(words[row + self.word], vocabulary) if words[row + self.word + 1] else None

    def value(self, word: int, vocabulary: Vocabulary) -> Any:
        if self.is_boxed:
            return vocabulary[word]
        return self._times(np.array([word])).to_list()[0] if self.kind in TIMES else self.kind(word)

    def put(self, words: Any, floats: Any, value: Any, vocabulary: Vocabulary) -> None:
        if self.form.kind is not float:
            is_missing = value is None or (type(value) is float and value != value)
            words[self.word], words[self.word + 1] = (0, 0) if is_missing else (self.packed(value, vocabulary), 1)
        elif value is None or value != value:
            words[self.word] = NAN
        else:
            floats[self.word] = float(value)

    def packed(self, value: Any, vocabulary: Vocabulary) -> int:
        if self.is_boxed:
            return vocabulary.place(value)
        word = nanoseconds(getattr(value, "in_nanoseconds", value)) if self.kind in TIMES else int(value)
        if word is None or not -(2**63) <= word < 2**63:
            raise IntegerOverflowError(f"the result {value} does not fit an int64: convert the values to float")
        return word

    def write(self, rows: Array, source: Source, vocabulary: Vocabulary) -> None:
        """Into some rows of a pool."""
        if self.kind is float and source.is_number and (column := source.column).missing is None:
            rows.view(float)[:, self.word] = column.values
            return
        absent, words = source.absent(), np.zeros(len(rows), np.int64)
        if is_blank(source):
            pass
        elif self.kind is str:
            texts, places = distinct([source], len(rows))
            words = np.array([0 if text is None else vocabulary.place(text) for text in texts]).take(places)
        elif self.is_boxed:
            words = np.array([0 if item is None else vocabulary.place(item) for item in source.column.to_list()])
        else:
            column = in_nanoseconds(source.column) if self.kind in TIMES else source.column
            words = column.values if absent is None else np.where(absent, 0, column.values)
            words = words.astype(float).view(np.int64) if self.kind is float else words
        if self.kind is float:
            rows[:, self.word] = words if absent is None else np.where(absent, NAN, words)
        else:
            rows[:, self.word], rows[:, self.word + 1] = words, 1 if absent is None else ~absent

    def read(self, rows: Array, vocabulary: Vocabulary) -> Held:
        words, present = rows[:, self.word].copy(), rows[:, self.word + self.width - 1]
        return Held(self.column(words, present, vocabulary), self.kind)

    def column(self, words: Array, present: Array, vocabulary: list[Any]) -> Column:
        if self.kind is float:
            return Column(words.view(float))
        missing = present == 0
        if self.is_boxed:
            items = list(map(vocabulary.__getitem__, np.where(missing, 0, words).tolist()))
            return Column(objects(items), missing) if self.kind is str else from_scalars(items, object)
        if self.kind in TIMES:
            return self._times(np.where(missing, NO_TIME, words))
        return Column(words.astype(self.kind, copy=False), missing if missing.any() else None)

    def _times(self, words: Array) -> Column:
        times = words.view("M8[ns]" if self.kind is datetime else "m8[ns]")
        is_exact = self.form.dtype and np.array_equal(times.astype(self.form.dtype), times, equal_nan=True)
        return Column(times.astype(self.form.dtype) if is_exact else times, None, self.form.zone)

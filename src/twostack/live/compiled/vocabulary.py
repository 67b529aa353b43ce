"""Text as integers, for aggregates that only compare it or count it."""

from itertools import chain, count

import numpy as np

from twostack.aggregate import Need
from twostack.batch.fold import FaultError
from twostack.data.column import Array, Column, objects
from twostack.live.locks import new_lock
from twostack.structures.hashing import word_of
from twostack.structures.ordered import Ordered

CACHED_HASHES = 1 << 14
_END = 2**62


def _hashed(text: str) -> int:
    return (word_of(text) ^ 2**63) - 2**63


def _present(column: Column) -> list[str]:
    texts: list[str] = (column.values if column.missing is None else column.values[~column.missing]).tolist()
    if not set(map(type, texts)) <= {str}:  # a subclass may compare in its own way, and must come back as it is
        raise FaultError
    return texts


class Vocabulary:
    """A word for each text. Words are in the order of their texts, or are their hashes, if that is needed."""

    def __init__(self, needs: set[Need], columns: list[Column]) -> None:
        self._hashes, self._lock, self._last, self._is_sound = Need.HASH in needs, new_lock(), "", True
        texts = list(dict.fromkeys(chain.from_iterable(map(_present, columns))))
        self._order = None
        if Need.ORDER in needs:
            texts.sort()
            self._order, gap = Ordered(texts), 2 * _END // (len(texts) + 1)
        words = map(_hashed, texts) if self._hashes else count(gap - _END, gap) if Need.ORDER in needs else count()
        self.word_of = dict(zip(texts, words, strict=False))
        self.text_of = dict(zip(self.word_of.values(), texts, strict=True))
        if len(self.text_of) < len(texts):
            raise FaultError

    def learn(self, text: str) -> bool:
        """Whether it has a word for it now. Compiled code calls this, outside the window's lock."""
        with self._lock:
            if text not in self.word_of and self._is_sound and (word := self._new_word(text)) not in self.text_of:
                self._is_sound = False  # and so it stays, if Ctrl-C strikes here
                if self._order is not None:
                    self._order.push(text)
                self.text_of[word], self.word_of[text], self._last, self._is_sound = text, word, text, True
            return text in self.word_of

    def _new_word(self, text: str) -> int:
        """One that is taken, if there is no room between its neighbours."""
        if self._order is None:
            return _hashed(text) if self._hashes else len(self.word_of)
        place, size = self._order.count_below(text), self._order.size
        below, above = self._order[place - 1] if place else None, self._order[place] if place < size else None
        low, high = -_END if below is None else self.word_of[below], _END if above is None else self.word_of[above]
        if high - low < 2:
            return high if below is None else low
        if size > 64 and self._last in (below, above):  # texts that come in order would soon use up a gap by halves
            step = (high - low >> 16) + 1
            return low + step if self._last == below else high - step
        return low + high >> 1

    def word(self, text: str) -> int:
        if type(text) is not str or not (text in self.word_of or self.learn(text)):
            raise FaultError
        return self.word_of[text]

    def words(self, column: Column) -> Column:
        texts = _present(column)
        words = np.zeros(len(column.values), np.int64)
        present = slice(None) if column.missing is None else ~column.missing
        try:
            words[present] = np.fromiter(map(self.word_of.__getitem__, texts), np.int64, len(texts))
        except KeyError:
            words[present] = np.fromiter(map(self.word, texts), np.int64, len(texts))
        return Column(words, column.missing)

    def texts(self, words: Array) -> Array:
        """Anything for those of missing rows."""
        return objects(list(map(self.text_of.get, words.tolist())))


class Hashes:
    """In place of a vocabulary, for a window that keeps no text: the hashes of some recent texts."""

    def __init__(self) -> None:
        self.word_of: dict[str, int] = {}
        self.text_of: dict[int, str] = {}

    def learn(self, text: str) -> bool:
        if len(self.word_of) >= CACHED_HASHES:
            self.word_of.clear()
        self.word_of[text] = _hashed(text)
        return True

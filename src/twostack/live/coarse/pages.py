"""States in little memory. One of a few numbers takes 300 bytes as tuples, and a tenth of that in a packed page."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

PAGE, OPEN_PAGES = 32, 4


class Pages:
    """States by index, for a reader that stays near a few places. Only those made of plain numbers may be `packed`."""

    __slots__ = ("_open", "_pages", "packed")

    def __init__(self, packed: bool) -> None:
        self.packed = packed
        self._pages: dict[int, Any] = {}
        self._open: tuple[int, ...] = ()

    def _page(self, index: int) -> Any:
        if type(page := self._pages.get(number := index // PAGE)) is not dict:
            page = self._pages[number] = pickle.loads(zlib.decompress(page)) if page else {}
            if self.packed:
                self._open = (*self._open, number)
            if len(self._open) > OPEN_PAGES:
                oldest, self._open = self._open[0], self._open[1:]
                if type(states := self._pages.get(oldest)) is dict:
                    with suppress(pickle.PicklingError, AttributeError):  # a named tuple that has no global name
                        self._pages[oldest] = zlib.compress(pickle.dumps(states), 1)
        return page

    def __getitem__(self, index: int) -> Any:
        return self._page(index)[index]

    def __setitem__(self, index: int, state: Any) -> None:
        self._page(index)[index] = state

    def drop_before(self, index: int) -> None:
        self._pages = {number: page for number, page in self._pages.items() if number >= index // PAGE}

    def __copy__(self) -> "Pages":
        twin = Pages(self.packed)
        twin._open = self._open
        twin._pages = {number: page.copy() if type(page) is dict else page for number, page in self._pages.items()}
        return twin

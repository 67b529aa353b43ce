"""The public live windows."""

from typing import TYPE_CHECKING, Any, ClassVar

from twostack.aggregates import AnyAggregate
from twostack.live.clock import shown
from twostack.live.rules import Arguments, Rules
from twostack.live.snapshot import Saved, read, write
from twostack.live.stream import Stream

_State = tuple[Arguments, Saved, dict[str, Any]]
"""The last holds a subclass's own attributes."""

_UPDATE = """update({}x, t=None)
--

Add the value `x` at the time `t`, and return the result. A window of rows takes no time, and one of a duration
uses the wall clock if it gets none. For a late event, the result is that at the newest time of its key."""


class LiveWindow:
    """What `Window` and `KeyedWindow` share."""

    __slots__ = ("__weakref__", "_stream", "_switch", "update")  # each window has its own `update`: see `Switch`

    _keyed: ClassVar[bool]

    def __init__(
        self,
        agg: AnyAggregate | str,
        size: Any,
        *,
        min_periods: int | None = None,
        closed: str | None = None,
        skipna: bool = True,
        time_unit: str | None = None,
        lateness: Any = ...,
        on_late: str = "raise",
        max_ahead: Any = None,
        dtype: Any = None,
        algorithm: str = "two-stacks",
        jit: bool = True,
    ) -> None:
        self._start(
            Arguments(
                agg, size, min_periods, closed, skipna, time_unit, lateness, on_late, max_ahead, dtype, algorithm, jit
            )
        )

    def _start(self, given: Arguments) -> None:
        self._stream = Stream(Rules(given, self._keyed))
        self._switch = self._stream.connect()
        update = self._switch.builtin("update", _UPDATE.format("key, " * self._keyed))
        vars(LiveWindow)["update"].__set__(self, update)  # past any subclass's method, which can then call it

    @property
    def dropped(self) -> int:
        """How many events `on_late="drop"` has left out."""
        return self._stream.do(lambda: self._stream.clock.dropped)

    @property
    def clock(self) -> Any:
        """The newest time given to any call, or None: a number if times are numbers, else a `datetime64` in UTC."""
        now = self._stream.do(lambda: self._stream.clock.now)
        return None if now is None else shown(self._stream.rules, now)

    def snapshot(self) -> bytes:
        """All that the window holds, in a format that later versions will read."""
        return write(self._stream.rules, self._stream.do(self._stream.save))

    def restore(self, data: bytes, /) -> None:
        """Become the window that the snapshot was taken of, which must have had the same arguments."""
        self._stream.do(self._stream.load, read(self._stream.rules, data))

    def explain(self) -> str:
        """Whether `update` runs compiled or in Python, and why."""
        return self._stream.do(self._stream.explain)

    def __getstate__(self) -> _State:
        return self._stream.rules.given, self._stream.do(self._stream.save), getattr(self, "__dict__", {})

    def __setstate__(self, state: _State) -> None:
        self._start(state[0])
        self._stream.do(self._stream.load, state[1])
        getattr(self, "__dict__", {}).update(state[2])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._stream.rules.aggregate!r} over {self._stream.rules.given.size!r}>"


class Window(LiveWindow):
    """The aggregate of the last N events, or of those within a duration or a `Span`."""

    __slots__ = ()
    _keyed = False

    if TYPE_CHECKING:

        def update(self, x: Any, t: Any = None) -> Any:
            """Add `x` at the time `t`, and return the result."""

    def eval(self, t: Any = None) -> Any:
        """The result at the clock, which `t` first moves on."""
        return self._stream.do(self._stream.eval, None, t)

    def extend(self, values: Any, times: Any = None, *, masked: bool = False) -> Any:
        """`update` with each value in turn, all or nothing. The results come as `rolling` gives them."""
        return self._stream.do(self._stream.extend, None, values, times, masked)


class KeyedWindow(LiveWindow):
    """A `Window` for each key, on one clock."""

    __slots__ = ()
    _keyed = True

    if TYPE_CHECKING:

        def update(self, key: Any, x: Any, t: Any = None) -> Any:
            """Add `x` to the key's window at the time `t`, and return its result."""

    def eval(self, key: Any, t: Any = None) -> Any:
        """The key's result at the clock, which `t` first moves on. An unknown key is an empty window."""
        return self._stream.do(self._stream.eval, key, t)

    def extend(self, keys: Any, values: Any, times: Any = None, *, masked: bool = False) -> Any:
        """`update` with each event in turn, all or nothing. The results come as `rolling` gives them."""
        return self._stream.do(self._stream.extend, keys, values, times, masked)

    def __len__(self) -> int:
        """How many keys it has not forgotten."""
        return self._stream.do(self._stream.count_keys)

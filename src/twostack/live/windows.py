"""The public live windows."""

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from twostack.aggregates import AnyAggregate
from twostack.live.clock import shown
from twostack.live.rules import Arguments, Rules
from twostack.live.snapshot import Saved, read, write
from twostack.live.stream import Stream

_UPDATE = """update({}x, t=None)
--

Add the value `x` at the time `t`, and return the result. A window of rows takes no time, and one of a duration
uses the wall clock if it gets none. For a late event, the result is that at the newest time of its key."""


class _Core:
    """What a window and its `update` share. It is what gets copied, so the two still share it when copied together."""

    def __init__(self, given: Arguments, keyed: bool, saved: Saved | None = None) -> None:
        self.stream = Stream(Rules(given, keyed))
        self.switch = self.stream.connect()
        self.builtin = self.switch.builtin("update", _UPDATE.format("key, " * keyed))
        if saved is not None:
            self.stream.do(self.stream.load, saved)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Core, (self.stream.rules.given, self.stream.rules.keyed, self.stream.do(self.stream.save))


def _update_of(core: _Core) -> Any:
    """`deepcopy` never copies a builtin. A partial adds no Python frame to a call, unless it is of a subclass."""
    update = partial(core.builtin)
    vars(update).update(__name__="update", __doc__=core.builtin.__doc__, __reduce_ex__=lambda _: (_update_of, (core,)))
    return update


class LiveWindow:
    """What `Window` and `KeyedWindow` share."""

    __slots__ = ("__weakref__", "_core", "_stream", "update")  # each window has its own `update`: see `Switch`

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
        max_ahead: Any = ...,
        dtype: Any = None,
        algorithm: str = "two-stacks",
        jit: bool = True,
    ) -> None:
        given = Arguments(
            agg, size, min_periods, closed, skipna, time_unit, lateness, on_late, max_ahead, dtype, algorithm, jit
        )
        self._start(_Core(given, self._keyed))

    def _start(self, core: _Core) -> None:
        self._core, self._stream = core, core.stream
        vars(LiveWindow)["update"].__set__(self, _update_of(core))  # past any subclass's method, which can then call it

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

    def __getstate__(self) -> tuple[_Core, dict[str, Any]]:
        return self._core, getattr(self, "__dict__", {})  # a subclass may have attributes

    def __setstate__(self, state: tuple[_Core, dict[str, Any]]) -> None:
        self._start(state[0])
        getattr(self, "__dict__", {}).update(state[1])

    def __copy__(self) -> Self:
        twin, (core, attributes) = object.__new__(type(self)), LiveWindow.__getstate__(self)
        LiveWindow.__setstate__(twin, (copy(core), attributes))
        return twin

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
        """The result at `t`, which moves the clock on if it is later. With none: at the clock, or now on the wall."""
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
        """The key's result, as `Window.eval` gives it. An unknown key is an empty window."""
        return self._stream.do(self._stream.eval, key, t)

    def extend(self, keys: Any, values: Any, times: Any = None, *, masked: bool = False) -> Any:
        """`update` with each event in turn, all or nothing. The results come as `rolling` gives them."""
        return self._stream.do(self._stream.extend, keys, values, times, masked)

    def __len__(self) -> int:
        """How many keys it has not forgotten."""
        return self._stream.do(self._stream.count_keys)

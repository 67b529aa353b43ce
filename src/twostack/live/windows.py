"""The public live windows."""

from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self

from twostack.aggregates import AnyAggregate
from twostack.live.clock import shown
from twostack.live.coarse.stream import CoarseStream
from twostack.live.rules import Arguments, Rules
from twostack.live.snapshot import Saved, read, write
from twostack.live.stream import Stream

_DOCS = {
    "update": """Add the value `x` at the time `t`, and return the result. A window of rows takes no time, and one of a
duration uses the wall clock if it gets none. For a late event, the result is that at the newest time of its key.""",
    "peek": "The result that `eval` would give, but the clock stays where it is, and nothing else changes.",
}


class _Core:
    """What a window and its functions share. It is what gets copied, so they still share it when copied together."""

    def __init__(self, given: Arguments, keyed: bool, saved: Saved | None = None) -> None:
        rules = Rules(given, keyed)
        self.stream = (CoarseStream if rules.resolution else Stream)(rules)
        if saved is not None:
            self.stream.do(self.stream.load, saved)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Core, (self.stream.rules.given, self.stream.rules.keyed, self.stream.do(self.stream.save))


def _function_of(core: _Core, name: str) -> Any:
    """It is copied and pickled as a bound method is."""
    function = core.stream.function(name)
    vars(function).update(__name__=name, __doc__=_DOCS[name], __reduce_ex__=lambda _: (_function_of, (core, name)))
    return function


class LiveWindow:
    """What `Window` and `KeyedWindow` share."""

    __slots__ = ("__weakref__", "_core", "_extend", "_stream", "peek", "update")  # its own functions: see `Switch`

    _keyed: ClassVar[bool]

    def __init__(
        self,
        agg: AnyAggregate | str,
        size: Any,
        *,
        min_periods: float | None = None,
        closed: str | None = None,
        skipna: bool = True,
        time_unit: str | None = None,
        lateness: Any = ...,
        on_late: str = "raise",
        max_ahead: Any = ...,
        dtype: Any = None,
        algorithm: str = "two-stacks",
        jit: bool = True,
        resolution: Any = None,
    ) -> None:
        limits = lateness, on_late, max_ahead
        given = Arguments(agg, size, min_periods, closed, skipna, time_unit, *limits, dtype, algorithm, jit, resolution)
        self._start(_Core(given, self._keyed))

    def _start(self, core: _Core) -> None:
        self._core, self._stream, self._extend = core, core.stream, core.stream.function("extend")
        for name in _DOCS:  # past any subclass's method, which can then call it
            vars(LiveWindow)[name].__set__(self, _function_of(core, name))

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
        """Become the window that the snapshot was taken of, which had the same arguments but for its limits on time."""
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
    """The aggregate of the last N events, or of those within a duration or a `Span`.

    With a `resolution`, a duration's older edge moves back to a multiple of it, and each interval is held as one state.
    """

    __slots__ = ()
    _keyed = False

    if TYPE_CHECKING:

        def update(self, x: Any, t: Any = None) -> Any:
            """Add `x` at the time `t`, and return the result."""

        def peek(self, t: Any = None) -> Any:
            """The result at `t`. Nothing changes."""

    def eval(self, t: Any = None) -> Any:
        """The result at `t`, which moves the clock on if it is later.

        With no `t`, it is at the clock, or as of now if the last event took its time from the wall clock.
        """
        return self._stream.do(self._stream.eval, None, t)

    def extend(self, values: Any, times: Any = None, *, masked: bool = False) -> Any:
        """`update` with each value in turn, all or nothing. The results come as `rolling` gives them."""
        return self._extend(None, values, times, masked)


class KeyedWindow(LiveWindow):
    """A `Window` for each key, on one clock."""

    __slots__ = ()
    _keyed = True

    if TYPE_CHECKING:

        def update(self, key: Any, x: Any, t: Any = None) -> Any:
            """Add `x` to the key's window at the time `t`, and return its result."""

        def peek(self, key: Any, t: Any = None) -> Any:
            """The key's result at `t`. Nothing changes."""

    def eval(self, key: Any, t: Any = None) -> Any:
        """The key's result, as `Window.eval` gives it. An unknown key is an empty window."""
        return self._stream.do(self._stream.eval, key, t)

    def extend(self, keys: Any, values: Any, times: Any = None, *, masked: bool = False) -> Any:
        """`update` with each event in turn, all or nothing. The results come as `rolling` gives them."""
        return self._extend(keys, values, times, masked)

    def keys(self) -> list[Any]:
        """The keys that it has not forgotten."""
        return self._stream.do(self._stream.keys)

    def items(self, t: Any = None) -> list[tuple[Any, Any]]:
        """Each key, with what `peek` gives for it."""
        return self._stream.do(self._stream.items, t)

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __contains__(self, key: Any) -> bool:
        return self._stream.do(self._stream.holds, key)

    def __delitem__(self, key: Any) -> None:
        """Forget the key's rows. If it comes again, it starts afresh."""
        self._stream.do(self._stream.delete, key)

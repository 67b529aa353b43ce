"""`LiveFeatures`: the calls on a live set."""

from collections.abc import Mapping
from typing import Any, TypeVar, overload

from twostack.data.column import Array, Flags
from twostack.features.lowering import Lowered
from twostack.features.serving import extending, snapshot, updating
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.service import Service
from twostack.features.serving.snapshot import Saved
from twostack.features.serving.timing import ARRIVAL
from twostack.live.clock import shown

T = TypeVar("T")


class LiveFeatures:
    """A set of features that takes rows as they come, and gives the bits that `batch` would. See `Features.live`."""

    def __init__(
        self,
        lowered: Lowered,
        history: Any = None,
        *,
        lateness: Any = ...,
        on_late: str = "raise",
        max_ahead: Any = ...,
        threads: int | None = None,
    ) -> None:
        self._service = Service(lowered, lateness, on_late, max_ahead, threads)
        if history is not None:
            self._service.do(extending.on_table, extending.warm, history)

    def update(self, row: Mapping[Any, Any], /) -> dict[str, Any]:
        """Add a row, and give each feature's value for it; None where that is missing, or the row is dropped."""
        return self._service.do(updating.take, row, at.ADD)

    def peek(self, row: Mapping[Any, Any], /) -> dict[str, Any]:
        """The features of a row that joins no window, as `batch(at=)` gives them. Nothing changes."""
        return self._service.do(Service.peeking, updating.take, row, at.PEEK)

    @overload
    def peek_all(self, data: dict[str, Any], /) -> dict[str, Array]: ...
    @overload
    def peek_all(self, data: T, /) -> T: ...
    def peek_all(self, data: Any, /) -> Any:
        """`peek` for each row of a table, as a table of the same kind."""
        return self._service.do(Service.peeking, extending.on_table, extending.peek_all, data)

    @overload
    def extend(self, data: dict[str, Any], /) -> dict[str, Array]: ...
    @overload
    def extend(self, data: T, /) -> T: ...
    def extend(self, data: Any, /) -> Any:
        """Add the rows of a table or a panel, and give their features as `batch` does."""
        return self._service.do(extending.on_table, extending.extend, data)

    def snapshot(self) -> bytes:
        """All that the set holds, in a format that later versions will read."""
        return snapshot.write(self._service.do(Service.saved))

    def restore(self, data: bytes, /) -> None:
        """Go on from a snapshot: of this set, or of another that held the columns and the rows that this one needs."""
        self._service.do(Service.load, snapshot.read(data))

    @property
    def dropped(self) -> int:
        """How many rows `on_late="drop"` has left out."""
        return int(self._service.do(lambda service: service.clock.dropped))

    @property
    def last_dropped(self) -> Flags | None:
        """Which rows of the last `extend` were left out; None if none was."""
        return self._service.last_dropped

    @property
    def clock(self) -> Any:
        """The newest time so far, or None: a number if times are numbers, else a `datetime64` in UTC."""
        now = self._service.do(lambda service: service.clock.now)
        return None if now is None or self._service.timing.axis == ARRIVAL else shown(self._service.timing.rules, now)

    def keys(self) -> list[Any]:
        """The values of the set's `by` that it still holds a row of: tuples, unless that is one column."""
        return self._service.do(Service.keys)

    def __repr__(self) -> str:
        names, counts = self._service.names, self._service.clock
        listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
        clock = "" if (now := self.clock) is None else f", clock at {now}"
        dropped = f", {counts.dropped:,} dropped" if counts.dropped else ""
        return f"<LiveFeatures of {listed}: {counts.events:,} rows so far{clock}{dropped}>"

    def __reduce__(self) -> tuple[Any, ...]:
        service, timing = self._service, self._service.timing
        settings = {"lateness": timing.lateness, "on_late": timing.on_late, "max_ahead": timing.max_ahead}
        return _revived, (service.given, settings | {"threads": service.threads}, service.do(Service.saved))


def _revived(lowered: Lowered, settings: dict[str, Any], saved: Saved) -> LiveFeatures:
    live = LiveFeatures(lowered, **settings)
    live._service.do(Service.load, saved)
    return live

"""`Features`: a set of named expressions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar, overload

from twostack.containers.ewm import Ewm
from twostack.containers.libraries import engine
from twostack.containers.methods import Rolling
from twostack.data.column import Array
from twostack.errors import InvalidTypeError
from twostack.features.batch import batch
from twostack.features.expressions import Expr, names_of
from twostack.features.lowering import lower
from twostack.features.serving.live import LiveFeatures
from twostack.features.stages import explained
from twostack.query.options import Options
from twostack.window import Expanding, TimeUnit

ATable = TypeVar("ATable")


def _one_name(given: Any, argument: str) -> Hashable:
    names = names_of([given] if isinstance(given, tuple) and len(given) > 1 else given, argument) or (None,)
    if len(names) > 1:
        raise InvalidTypeError(f"{argument} must name one column, not {given!r}")
    return names[0]


class Features:
    """Features written once, for training and for serving. Whatever they share is computed once.

    Args:
        features: An `Expr` or a formula for each name. One whose name starts with "_" is not returned.
        on: The name of the column of times.
        by: The name of the column of keys, or a list of names.
        tiebreak: The name of a column that orders rows of the same time, in place of the input's order.
        time_unit: The unit of times that are plain numbers: "s", "ms", "us" or "ns".

    >>> ts.Features({"rise": "x - min(x, 2)"}).batch({"x": [3, 1, 4]})
    {'rise': array([nan,  0.,  3.])}
    """

    def __init__(
        self,
        features: Mapping[str, Expr | str],
        *,
        on: Any = None,
        by: Any = None,
        tiebreak: Any = None,
        time_unit: TimeUnit | None = None,
    ) -> None:
        if not isinstance(features, Mapping) or not all(isinstance(name, str) for name in features):
            raise InvalidTypeError("features must be a dict from names to expressions or formulas")
        for name, given in features.items():
            if not isinstance(given, Expr | str):
                hint = ": choose an aggregate, such as .mean()" if isinstance(given, Rolling | Ewm) else ""
                raise InvalidTypeError(f"feature {name!r} must be a ts.Expr or a formula, not {given!r}{hint}")
        Options(Expanding(), time_unit=time_unit)  # which refuses a bad one
        self._features = dict(features)
        placing = _one_name(on, "on"), names_of(by) or (), _one_name(tiebreak, "tiebreak")
        self.lowered = lower(features, *placing, time_unit)
        """The graph that batch, live and the clusters run. Its form may change in any release."""

    @property
    def _keywords(self) -> dict[str, Any]:
        lowered = self.lowered
        by = (
            lowered.by[0] if len(lowered.by) == 1 and not isinstance(lowered.by[0], tuple) else list(lowered.by) or None
        )
        keywords = {"on": lowered.on, "by": by, "tiebreak": lowered.tiebreak, "time_unit": lowered.time_unit}
        return {name: value for name, value in keywords.items() if value is not None}

    def __getstate__(self) -> dict[str, Any]:
        return {"features": self._features, **self._keywords}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Features.__init__(self, **state)

    def __repr__(self) -> str:
        lines = [f"    {name!r}: {str(given)!r},\n" for name, given in self._features.items()]
        keywords = [f", {name}={value!r}" for name, value in self._keywords.items()]
        return f"Features({{\n{''.join(lines)}}}{''.join(keywords)})"

    @property
    def names(self) -> list[str]:
        """The names of the columns that `batch` gives."""
        return list(self.lowered.outputs)

    def explain(self) -> str:
        """The plan: each sort of the rows, and each step that is done in that order."""
        return explained(self.lowered)

    @overload
    def batch(self, data: dict[str, Any], *, at: Any = None, threads: int | None = None) -> dict[str, Array]: ...
    @overload
    def batch(self, data: ATable, *, at: Any = None, threads: int | None = None) -> ATable: ...
    def batch(self, data: Any, *, at: Any = None, threads: int | None = None) -> Any:
        """Every feature for each row, as a table of the data's kind.

        Args:
            data: A table that `rolling` takes, or a dict of arrays. 2-D arrays are a panel: time down, keys across.
            at: A table of rows to answer instead, each from the data up to its time. They join no window.
            threads: The most threads to use; by default one for each core.
        """
        Options(Expanding(), threads=threads)  # which refuses a bad one
        if cluster := engine(data):
            return cluster.features(self.lowered, data, at, threads)
        return batch(self.lowered, data, at, threads)

    def live(
        self,
        history: Any = None,
        *,
        lateness: Any = ...,
        on_late: str = "raise",
        max_ahead: Any = ...,
        threads: int | None = None,
    ) -> LiveFeatures:
        """The same features for rows as they come, with the bits that `batch` gives.

        Args:
            history: Earlier rows, in any order, as `batch` takes them in memory.
            lateness: How far behind the newest time a row may be; by default the longest duration, or else 0.
                None is no limit.
            on_late: For a row that is later than that: "raise" or "drop".
            max_ahead: How far past the newest time a row may be, as for a `Window`.
            threads: The most threads that `extend` uses; by default one for each core.
        """
        return LiveFeatures(
            self.lowered, history, lateness=lateness, on_late=on_late, max_ahead=max_ahead, threads=threads
        )

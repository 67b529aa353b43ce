"""pandas' columns of Arrow's types."""

from typing import Any

import pandas as pd

from twostack.aggregates import AnyAggregate
from twostack.containers.arrow import ArrowSource
from twostack.data.column import Column, Flags, Indices


class ArrowBackedSource(ArrowSource):
    __slots__ = ()

    def __init__(self, native: Any, argument: str) -> None:
        super().__init__(native.array.__arrow_array__(), argument)
        self.native = native

    def take(self, rows: Indices, missing: Flags | None = None) -> Any:
        return pd.arrays.ArrowExtensionArray(super().take(rows, missing))

    def write(self, results: Column, aggregate: AnyAggregate | None = None) -> Any:
        if results.values.dtype == object and not (aggregate is not None and aggregate.picks):
            return results.values
        return pd.arrays.ArrowExtensionArray(super().write(results, aggregate))

"""The built-in aggregates, a file per family. Importing a file registers its names."""

from twostack.aggregates import (
    decay,
    directions,
    levels,
    logic,
    moments,
    order,
    pairs,
    picks,
    positions,
    products,
    regression,
    sequences,
    series,
    sketches,
    sums,
    timed,
)
from twostack.aggregates.registry import BUILTINS, AnyAggregate, join, resolve

__all__ = [
    "BUILTINS",
    "AnyAggregate",
    "decay",
    "directions",
    "join",
    "levels",
    "logic",
    "moments",
    "order",
    "pairs",
    "picks",
    "positions",
    "products",
    "regression",
    "resolve",
    "sequences",
    "series",
    "sketches",
    "sums",
    "timed",
]

"""The built-in aggregates, a file per family. Importing a file registers its names."""

from twostack.aggregates import (
    levels,
    logic,
    moments,
    order,
    pairs,
    picks,
    positions,
    products,
    sequences,
    series,
    sketches,
    sums,
)
from twostack.aggregates.registry import BUILTINS, AnyAggregate, join, resolve

__all__ = [
    "BUILTINS",
    "AnyAggregate",
    "join",
    "levels",
    "logic",
    "moments",
    "order",
    "pairs",
    "picks",
    "positions",
    "products",
    "resolve",
    "sequences",
    "series",
    "sketches",
    "sums",
]

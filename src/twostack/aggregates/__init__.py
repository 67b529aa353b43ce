"""The built-in aggregates, a file per family. Importing a file registers its names."""

from twostack.aggregates import moments, order, picks, sequences, sketches, sums
from twostack.aggregates.registry import BUILTINS, AnyAggregate, join, resolve

__all__ = ["BUILTINS", "AnyAggregate", "join", "moments", "order", "picks", "resolve", "sequences", "sketches", "sums"]

"""Tools for testing aggregates and windows. They use none of the engines, so they can judge them."""

from twostack.testing.laws import check_laws
from twostack.testing.oracle import recompute, window_rows

__all__ = ["check_laws", "recompute", "window_rows"]

"""Loops that are written once, and run either in Python or compiled."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar

from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
A = TypeVar("A", bound=NDArray[Any])

UNREGISTERED: list[Callable[..., Any]] = []


def jitable(function: F) -> F:
    """Let kernels call this plain function."""
    UNREGISTERED.append(function)
    return function


class Kernel(Generic[P, R]):
    """A loop over arrays: `python` is the function as written, and `native` is it compiled, without the GIL.

    Unless it `allocates`, it is compiled without reference counting, which makes passing arrays around free.
    """

    def __init__(self, function: Callable[P, R], *, allocates: bool = False) -> None:
        self.python = function
        self._allocates = allocates

    @cached_property
    def native(self) -> Callable[P, R]:
        from twostack.compiler.numba.compile import compile_lazily

        return compile_lazily(self.python, allocates=self._allocates)


def read_only(array: A) -> A:
    """A view that cannot be written. Numba would compile a kernel again for each mix of such arrays and others."""
    view = array.view()
    view.setflags(write=False)
    return view

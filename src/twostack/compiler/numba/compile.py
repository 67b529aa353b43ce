"""Handing a function to Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite.binding import ffi
from numba import njit
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from twostack.compiler.kernel import UNREGISTERED
from twostack.compiler.numba import bit_instructions  # noqa: F401  (importing it registers what it compiles)
from twostack.compiler.numba.cache import DiskCache

F = TypeVar("F", bound=Callable[..., Any])

LOCKS = global_compiler_lock._lock, ffi.lib._lock._lock
"""Numba's and LLVM's. A fork takes them together with the windows' own: see `live.locks`."""


def register_helpers() -> None:
    """Tell Numba of the `jitable` functions that it has not met yet."""
    while UNREGISTERED:
        register_jitable(error_model="numpy", forceinline=True)(UNREGISTERED[-1])
        UNREGISTERED.pop()


def compile_lazily(function: F, *, allocates: bool) -> F:
    """The function, compiled or loaded from disk at its first call with each set of argument types."""
    with global_compiler_lock:  # Numba imports more of itself here, which a fork must wait for
        dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates)(function)
    dispatcher._cache = DiskCache(f"{function.__module__}.{function.__qualname__}", on_miss=register_helpers)
    return cast(F, dispatcher)

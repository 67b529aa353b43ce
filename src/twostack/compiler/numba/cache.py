"""Compiled kernels on disk.

A file's name is a digest of all that the kernel was made from, so none is ever stale. Numba's own cache does not
see edits to a callee, and its shared index can be torn by two processes.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, serialize
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_PACKAGE = Path(__file__).parents[2]
_NEVER_IN_KERNELS = {"aggregates", "cli", "cluster", "containers", "query", "queues", "testing"}
_CHECKSUM = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if folder := os.environ.get("TWOSTACK_CACHE_DIR"):
        return Path(folder)
    if folder := numba.config.CACHE_DIR:
        return Path(folder, "twostack")
    return user_cache_path("twostack", appauthor=False)


@cache
def _build() -> str:
    """A digest of our source and of the tools that compile it."""
    tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr((tools, numba.config.BOUNDSCHECK, numba.config.OPT)).encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        if path.relative_to(_PACKAGE).parts[0] not in _NEVER_IN_KERNELS:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_build()  # now, while the files are still the ones that were imported


class DiskCache:
    """The part of Numba's cache interface that a dispatcher calls. A file that cannot be used is a miss."""

    cache_path = None

    def __init__(self, name: str, on_miss: Callable[[], None]) -> None:
        self._name = name
        self._on_miss = on_miss

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((self._name, signature, codegen.magic_tuple()))
        return cache_folder() / _build() / hashlib.sha256(key.encode()).hexdigest()[:32]

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs: the rest of Numba takes a third of a second to import
        with contextlib.suppress(OSError):
            stored = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(stored[_CHECKSUM:]).digest() == stored[:_CHECKSUM]:
                return compiler.CompileResult._rebuild(context, *pickle.loads(stored[_CHECKSUM:]))
        context.refresh()
        self._on_miss()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds this process's addresses
            return
        payload = serialize.dumps(result._reduce())
        path = self._path(signature, result.codegen)
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # Windows will not replace a file being read
                (draft := Path(folder, path.name)).write_bytes(hashlib.sha256(payload).digest() + payload)
                draft.replace(path)

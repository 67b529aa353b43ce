"""Fixtures for the tests and for the examples in docstrings."""

from pathlib import Path

import numpy as np
import pytest

import twostack as ts
from twostack.batch.fold import PythonFold
from twostack.compiler import policy

collect_ignore = ["src/twostack/cluster"]  # it has no examples, and importing it needs the extras


@pytest.fixture(autouse=True)
def _docstring_names(doctest_namespace):
    doctest_namespace.update(ts=ts, np=np)


@pytest.fixture(autouse=True)
def _cold_start(monkeypatch):
    """Which path a test takes must not depend on the tests before it."""
    monkeypatch.setattr(policy, "_rows_done", 0)


@pytest.fixture
def compiled(monkeypatch):
    """Compile even for small inputs, which otherwise run in Python."""
    monkeypatch.setattr(policy, "WARM_UP_ROWS", 0)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to ship."""
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture
def no_python(monkeypatch):
    """Fail if a batch falls back to Python."""
    monkeypatch.setattr(PythonFold, "__call__", lambda *_: pytest.fail("the work was done in Python"))

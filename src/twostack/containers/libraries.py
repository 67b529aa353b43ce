"""Which of our modules handles some data. The name of its type tells, so no library is imported to ask."""

from functools import lru_cache
from importlib import import_module
from typing import Any

CONTAINERS = {
    "pandas": "twostack.containers.pandas",
    "polars": "twostack.containers.polars",
    "pyarrow": "twostack.containers.arrow",
    "xarray": "twostack.containers.xarray",
}
"""Each has `rolling(data, call)` and `source(column, argument)`."""

ENGINES = {
    "dask": "twostack.cluster.dask",
    "dask_expr": "twostack.cluster.dask",
    "pyspark": "twostack.cluster.spark",
}
"""Each has `rolling(data, call)`, which returns a subclass of `Rolling`, and `features(lowered, data, at, threads)`."""

_OURS = {"twostack": "twostack.features.expressions"}
"""It has `rolling(expression, call)`, and `source` for the columns that a set makes."""


def handler(data: Any, *, engines: bool = False) -> Any:
    """The module for some data, whose type may be a subclass from elsewhere."""
    kind: Any = type(data)
    return _handler(kind, engines)


def engine(data: Any) -> Any:
    """The module of the cluster that holds some data; None if it is in memory."""
    module = handler(data, engines=True)
    return module if module.__name__ in ENGINES.values() else None


@lru_cache(maxsize=256)
def _handler(kind: type, engines: bool) -> Any:
    modules = CONTAINERS | _OURS | (ENGINES if engines else {})
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return import_module(next((modules[name] for name in libraries if name in modules), "twostack.containers.numpy"))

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
"""Each has `rolling(data, call)`, which returns a subclass of `Rolling`."""


def handler(data: Any, *, engines: bool = False) -> Any:
    """The module for some data, whose type may be a subclass from elsewhere."""
    kind: Any = type(data)
    return _handler(kind, engines)


@lru_cache(maxsize=256)
def _handler(kind: type, engines: bool) -> Any:
    modules = CONTAINERS | ENGINES if engines else CONTAINERS
    libraries = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return import_module(next((modules[name] for name in libraries if name in modules), "twostack.containers.numpy"))

"""Dask's collections.

graph        tasks as they are added, and the memory that they run in
handover     which partitions hand which rows to which
frames       DataFrames and Series
sets         a set of features on a DataFrame
routed       an itinerary on DataFrames
shuffle      and its rounds as tasks
partitions   reading them, and typing their results
expressions  those tasks as a step of a query, safe from the optimizer
arrays       arrays, and so chunked xarray objects too
"""

from typing import Any

from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.errors import InvalidTypeError


def rolling(data: Any, call: Call) -> Rolling[Any, Any]:
    if hasattr(type(data), "divisions") and hasattr(type(data), "ndim"):
        from twostack.cluster.dask.frames import FrameRolling

        return FrameRolling(data, call)
    if hasattr(type(data), "chunks"):
        from twostack.cluster.dask import arrays

        return arrays.rolling(data, call)
    raise InvalidTypeError(f"data is a Dask {type(data).__name__}: make it a Dask DataFrame, Series or array")


def features(lowered: Any, data: Any, at: Any, threads: int | None) -> Any:
    from twostack.cluster.dask import sets

    return sets.features(lowered, data, at, threads)

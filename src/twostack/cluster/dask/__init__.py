"""Dask's collections.

handover    which partitions hand which rows to which
frames      DataFrames and Series
optimizer   what keeps Dask from changing their rows and partitions
arrays      arrays, and so chunked xarray objects too
"""

from typing import Any

from twostack.cluster.job import check
from twostack.containers.call import Call
from twostack.containers.methods import Rolling
from twostack.errors import InvalidTypeError


def rolling(data: Any, call: Call) -> Rolling[Any, Any]:
    check(call, "Dask")
    if hasattr(type(data), "divisions"):
        from twostack.cluster.dask.frames import FrameRolling

        return FrameRolling(data, call)
    if hasattr(type(data), "chunks"):
        from twostack.cluster.dask.arrays import ChunkedRolling

        return ChunkedRolling(data, call)
    raise InvalidTypeError(f"data is a Dask {type(data).__name__}: make it a Dask DataFrame, Series or array")

"""Data that is turned into a table or a panel first: Polars' lazy frames, and xarray's datasets."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from twostack.containers.source import is_lazy
from twostack.errors import InvalidTypeError, InvalidValueError, unknown_name
from twostack.features.lowering import Lowered
from twostack.features.tables import PLAIN

Compute = Callable[[Lowered, Any, Any], Any]
"""From a set, data in memory and `at`, the results."""


def of_lazy_frame(lowered: Lowered, frame: Any, at: Any, compute: Compute) -> Any:
    """It is run on no rows first, to learn the types of the results."""
    import polars as pl

    from twostack.containers.lazy import mapped

    at, given = at.collect() if is_lazy(at) else at, frame.collect_schema()
    schema = compute(lowered, pl.DataFrame(schema=given), at).schema
    read = frame.select([name for name in given if name in lowered.columns] or pl.all())
    return mapped(read, lambda table: compute(lowered, table, at), schema)


def of_dataset(lowered: Lowered, data: Any, at: Any, compute: Compute) -> Any:
    """Each series along the dimension of time is a key of a panel."""
    import pandas as pd
    import xarray as xr

    from twostack.containers.xarray import dimension

    on = lowered.on if lowered.on in data.variables else None
    try:
        dim = lowered.on if lowered.on in data.dims else dimension(data, PLAIN._replace(on=on))
    except InvalidValueError:
        raise InvalidValueError(f"say which dimension is time: give the set on=, one of {list(data.sizes)}") from None
    if on is None:
        on = dim if dim in data.coords and data[dim].dtype.kind in "mM" else None
        lowered = replace(lowered, on=on)
    for node in lowered.inputs:
        if node.name not in data.variables:
            with lowered.blaming(node):
                raise unknown_name("variable", node.name, data.variables)
    read = [data[name] for name in lowered.columns if name in data.variables]
    dims = max([each.dims for each in read], key=len, default=(dim,))
    dims = tuple(dict.fromkeys([*dims, dim, *[other for each in read for other in each.dims]]))
    keys = {other: data.sizes[other] for other in dims if other != dim}

    def arrays(dataset: Any) -> dict[Hashable, Any]:
        if keys and dim not in dataset.sizes:
            raise InvalidTypeError(f"at must have the data's dimension {dim!r}")
        found = {}
        for name in [name for name in lowered.columns if name in dataset.variables]:
            variable = dataset[name].variable
            if not keys or name == on:
                found[name] = variable.to_index() if variable.ndim == 1 else variable.values
            else:
                shape = {dim: dataset.sizes[dim], **keys}
                found[name] = variable.set_dims(shape).values.reshape(shape[dim], math.prod(keys.values()))
        return found

    is_dataset = isinstance(at, xr.Dataset)
    results = compute(lowered, arrays(data), arrays(at) if is_dataset else at)
    coords = (at if is_dataset else data).coords
    if at is not None and not is_dataset:
        coords = {name: each.variable for name, each in coords.items() if dim not in each.dims}
        coords |= {on or dim: (dim, pd.Index(at[on] if hasattr(at, "keys") and on in at.keys() else at))}  # noqa: SIM118
    variables = {
        name: xr.Variable((dim, *keys), values.reshape(len(values), *keys.values())).transpose(*dims)
        for name, values in results.items()
    }
    return xr.Dataset(variables, coords, data.attrs)

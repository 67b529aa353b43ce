"""Reading a library's columns with nulls, zones and strings. Narwhals makes one reader do for all three."""

from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np

from twostack.data.column import Column, Flags, from_objects


def nulls(native: Any) -> Flags | None:
    series = nw.from_native(native, series_only=True)
    return series.is_null().to_numpy().astype(bool, copy=False) if series.null_count() else None


def read(native: Any) -> Column:
    series, missing = nw.from_native(native, series_only=True), nulls(native)
    dtype = series.dtype
    if dtype.is_float() or dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        if missing is not None:  # or integers would come back as floats
            series = series.fill_null(False if dtype == nw.Boolean else 0)
        return Column(series.to_numpy(), missing)
    if dtype != nw.String:
        return from_objects(series.to_list())
    if len(series) == series.null_count():  # an array of objects would have no string to show that it is of strings
        return Column(np.zeros(len(series), "U1"), missing)
    return Column(series.to_numpy().astype(object, copy=False), missing)


def zone_of(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)

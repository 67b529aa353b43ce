"""xarray's arrays and datasets. Each variable is rolled as an N-d array, with the one schedule."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from twostack.aggregate import leaves, rejoined
from twostack.aggregates import BUILTINS, AnyAggregate
from twostack.aggregates.adapting import ranking
from twostack.aggregates.decay import EwmMean, EwmStd, EwmSum, EwmSumNow
from twostack.aggregates.fields import Field
from twostack.containers.call import Call
from twostack.containers.eager import Eager, Entry, Named, flattened, is_simple
from twostack.containers.libraries import handler
from twostack.containers.methods import Rolling
from twostack.containers.numpy import ArrayRolling, ArraySource
from twostack.containers.pandas import to_array
from twostack.containers.source import Source, is_name, not_a_column, source_of
from twostack.data.column import Column
from twostack.errors import InvalidValueError, unknown_name

_UNITS = {"units", "unit", "units_metadata", "standard_name", "scale_factor", "add_offset"}
_RANGES = {"valid_range", "valid_min", "valid_max"}
_CODES = {"flag_values", "flag_masks", "flag_meanings"}
_AVERAGES = {"mean", "median", "quantile", "approx_quantile", "weighted_mean", "time_weighted_mean", "geomean", "leq"}
_AVERAGES |= {"ewma", "wma"}
_IN_THE_SAME_UNITS = {"sum", "std", "sem", "mad", "rms", "circmean", "increase"}
_IN_THE_SAME_UNITS |= {"intercept", "residual", "sigma"}  # the fields of a regression
_FADING: dict[Any, str] = {EwmMean: "mean", EwmSum: "sum", EwmSumNow: "sum", EwmStd: "std"}


def _attributes(variable: xr.DataArray, aggregate: AnyAggregate) -> dict[Any, Any]:
    """A variable's attributes, less those of the CF conventions that would not be true of the aggregate's results."""
    if not variable.attrs:
        return {}
    names = {cls: name for name, cls in BUILTINS.items()} | _FADING
    name = getattr(aggregate.function, "name", None) if isinstance(aggregate, Field) else names.get(type(aggregate))
    untrue = {"actual_range"}
    if not (aggregate.picks or aggregate.lists_values) or aggregate.lists_counts:
        untrue |= _CODES
        if name not in _AVERAGES:
            untrue |= _RANGES if name in _IN_THE_SAME_UNITS else _RANGES | _UNITS
    return {key: value for key, value in variable.attrs.items() if key not in untrue}


class XarraySource(ArraySource):
    __slots__ = ()

    @property
    def is_number(self) -> bool:
        return self.native.dtype.kind in "fiub"

    @property
    def is_numeric(self) -> bool:
        if isinstance(self.native.dtype, np.dtype) and (self.native.dtype != object or self.native.chunks):
            return self.native.dtype.kind in "fiubc"
        return source_of(self.native.data.ravel(), self.argument).is_numeric

    def orders(self) -> Sequence[Sequence[Any]]:
        is_ordered = getattr(getattr(self.native, "dtype", None), "ordered", False)
        return [self.native.dtype.categories] if is_ordered else ()


source = XarraySource


def dimension(data: Any, call: Call) -> Hashable:
    """The one that was asked for, or else that of `on`, or the only one, or the only one of times."""
    if call.dim is not None:
        if not is_name(call.dim) or call.dim not in data.sizes:
            raise unknown_name("dim", call.dim, data.sizes)
        return call.dim  # type: ignore[no-any-return]
    if call.axis and isinstance(data, xr.DataArray) and call.axis in range(-data.ndim, data.ndim):
        return list(data.sizes)[call.axis]
    dims: list[Hashable] = list(data.dims)
    if len(dims) == 1:
        return dims[0]
    on = data[call.on] if isinstance(call.on, str) and call.on in _names(data) else call.on
    variables = data.coords.variables
    timed = [dim for dim in dims if dim in variables and variables[dim].dtype.kind in "mM"]
    for candidates in [dim for dim in getattr(on, "dims", ()) if dim in dims], timed:
        if len(candidates) == 1:
            return candidates[0]
    raise InvalidValueError(f"say which dimension to roll along, as dim= one of {dims}")


def _names(data: Any) -> list[Hashable]:
    return [*data.coords, *getattr(data, "data_vars", ())]


class XarrayRolling(Eager[Any, xr.Dataset]):
    __slots__ = ("_dim",)
    _has_tables = True

    def __init__(self, data: Any, call: Call) -> None:
        if not isinstance(data, xr.DataArray | xr.Dataset):
            raise not_a_column(data, "data")
        if call.masked:
            raise InvalidValueError("xarray has no masks, so leave out masked=True, or roll the array's .values")
        self._dim = dimension(data, call)
        only = source(data, "data") if isinstance(data, xr.DataArray) else None
        super().__init__(data, only, data.sizes[self._dim], call._replace(dim=None, axis=0))

    def agg(self, aggregate: Any = None, /, *others: Any, **named: Any) -> Any:
        only = self._only
        if only and not (others or named) and is_simple(aggregate) and only.is_number and None in self._schedule.plans:
            windows, _ = self._windows(Entry(None, aggregate, [only]), None)  # the short way, as for other columns
            return self._labelled(windows.agg(aggregate), self._data, _attributes(self._data, aggregate))
        results = super().agg(aggregate, *others, **named)
        if not (self.is_table and isinstance(results, xr.Dataset)) or named or isinstance(aggregate, dict):
            return results
        rolled = [name for name, _, _ in self._numeric_columns(list(filter(is_name, others)))]
        whole = self._carried(self._data.drop_vars(rolled)).drop_vars(list(results.variables), errors="ignore")
        whole = whole.assign_coords(results.coords).assign(results.data_vars.variables)
        return whole[[*dict.fromkeys([name for name in [*self._data.variables, *whole] if name in whole.variables])]]

    def _carried(self, others: xr.Dataset) -> xr.Dataset:
        """Those of the variables that were not rolled which still line up with the results."""
        made, along = self._schedule, {self._dim: self._schedule.kept}
        if made.kept is not None:
            return others.isel(along, missing_dims="ignore")
        if made.at or made.grid or made.outputs != self._rows:
            return others.drop_dims(list(along), errors="ignore")
        return others

    def _is_flat(self, source: Source) -> bool:
        return False

    def has(self, name: Any) -> bool:
        return isinstance(name, str) and name in (self._data.variables if self.is_table else self._data.coords)

    def index_of(self, data: Any = None) -> Source | None:
        coords = getattr(self._data if data is None else data, "coords", {})
        return self._along(coords[self._dim], "the index") if self._dim in coords else None

    def _along(self, variable: Any, argument: str) -> Source:
        """A coordinate's pandas index is what knows its time zone."""
        return source_of(variable.to_index(), argument) if variable.ndim == 1 else source(variable, argument)

    def _variable(self, name: str, argument: str) -> Any:
        if not self.has(name):
            raise unknown_name(f"variable for {argument},", name, _names(self._data))
        return self._data[name]

    def lookup(self, given: Any, argument: str) -> Source:
        if not isinstance(given, str):
            return super().lookup(given, argument)
        if (variable := self._variable(given, argument)).dims != (self._dim,):
            raise InvalidValueError(f"{argument}={given!r} has dimensions {variable.dims}, not just {self._dim!r}")
        return self._along(variable, argument)

    def _other(self, given: Any) -> Source:
        return source(self._variable(given, "agg") if isinstance(given, str) else given, "the other column")

    def _values(self, given: Any, argument: str) -> Source:
        return self._other(given)

    def _numeric_columns(self, taken: Sequence[Hashable]) -> list[tuple[Hashable, int, Source]]:
        return [each for each in super()._numeric_columns(taken) if self._dim in each[2].native.dims]

    def _side_by_side(self) -> list[Column]:
        if self.is_table:
            return super()._side_by_side()
        call = self._call._replace(axis=self._data.get_axis_num(self._dim))
        return ArrayRolling(self._data.values, call, self._schedule)._side_by_side()

    def _windows(self, entry: Entry, label: str | None) -> tuple[Rolling[Any, Any], list[Any]]:
        """The windows over an entry's first variable as a bare array, and its other variables to match."""
        first, *rest = [each.native for each in entry.sources]
        if not isinstance(first, xr.DataArray) or self._dim not in first.dims:
            raise InvalidValueError(f"{entry.name!r} needs a variable with the dimension {self._dim!r}")
        others = [_matched(other, first) for other in rest]
        made, call = self._schedule, self._call._replace(axis=first.get_axis_num(self._dim))
        if isinstance(first.data, np.ndarray) or first.chunks is None:
            one = made if label is None else replace(made, plans={None: made.plans[label]})
            return ArrayRolling(first.values, call, one), others
        sizes = call.size if label is not None else [call.size]
        on, by = made.on and made.on[1].native, [key.native for _, key in made.by] or None
        call = call._replace(size=sizes[list(made.plans).index(label)], on=on, by=by)
        return handler(first.data, engines=True).rolling(first.data, call), others

    def _results(self, entries: Sequence[Entry], label: str | None) -> list[Any]:
        results = []
        for entry in entries:
            windows, others = self._windows(entry, label)
            aggregate = ranking(entry.aggregate, [each.categories for each in entry.sources])
            found, like = windows.agg(aggregate, *others), entry.sources[0].native
            fields = zip(flattened(None, found), leaves(entry.aggregate), strict=True)
            labelled = (self._labelled(each, like, _attributes(like, leaf)) for (_, each), leaf in fields)
            results.append(rejoined(entry.aggregate, labelled))
        return results

    def _explained(self, entries: Sequence[Entry], label: str | None) -> list[str]:
        lines = []
        for entry in entries:
            windows, others = self._windows(entry, label)
            lines += windows.explain(entry.aggregate, *others).splitlines()[-len(list(leaves(entry.aggregate))) :]
        return lines

    def _labelled(self, results: Any, like: xr.DataArray, attrs: dict[Any, Any]) -> xr.DataArray:
        made, dim = self._schedule, self._dim
        if made.kept is not None:
            like = like.isel({dim: made.kept})
        if not (made.at or made.grid) and results.shape == like.shape:
            labelled = like.copy(deep=False, data=results)
            labelled.attrs, labelled.encoding = attrs, {}
            return labelled
        labels = [(made.on[0], to_array(made.at.column))] if made.at and made.on else self._grid_columns()
        coords: Any = {name: each.variable for name, each in like.coords.items() if dim not in each.dims}
        coords |= {name: (dim, pd.Index(values)) for name, values in labels}
        return xr.DataArray(results, coords, like.dims, like.name, attrs)

    def _own(self, source: Source) -> Source:
        return source

    def _as_table(self, columns: Named) -> xr.Dataset:
        variables = {name: column for name, column in columns if isinstance(column, xr.DataArray)}
        labels = {name: (self._dim, pd.Index(column)) for name, column in columns if name not in variables}
        return xr.Dataset(variables, None if variables else labels, self._data.attrs if self.is_table else None)


def _matched(other: Any, first: xr.DataArray) -> Any:
    """Another variable's values, in the first one's shape."""
    if not isinstance(other, xr.DataArray):
        return other
    try:
        variable: Any = xr.align(other, first, join="exact")[0].variable
        return variable.set_dims(dict(first.sizes)).data
    except ValueError as error:
        raise InvalidValueError(f"the other variable does not line up with the data: {error}") from None


rolling = XarrayRolling

"""`rolling`: every window of some data at once."""

from typing import Any

import numpy as np

from twostack.aggregates import AnyAggregate, resolve
from twostack.batch.options import Options
from twostack.batch.plan import Plan, make_plan
from twostack.batch.run import Request, explain, run
from twostack.batch.stacked import StackedPlan
from twostack.column import Column
from twostack.errors import InvalidValueError
from twostack.frames.numpy import from_column, to_column
from twostack.window import is_integer, parse_size


class Rolling:
    """Windows over some data, waiting for an aggregate."""

    def __init__(self, data: Any, on: Any, axis: int, options: Options) -> None:
        self._column = to_column(data, "data")
        self._options = options
        shape = self._column.values.shape
        if not (axis == 0 or (is_integer(axis) and -len(shape) <= axis < len(shape))):
            raise InvalidValueError(f"axis={axis!r} is not an axis of data with {len(shape)} dimensions")
        axis %= len(shape)
        times = None if on is None else to_column(on, "on")
        if times is not None and times.values.shape != (shape[axis],):
            raise InvalidValueError(f"on has shape {times.values.shape} but the data has {shape[axis]} rows")
        self._plan: Plan = make_plan(options, shape[axis], times)
        self._order: Any = "C"
        if len(shape) > 1:
            if self._column.values.flags.f_contiguous:  # its transpose is in C order, so nothing is copied
                self._order, shape, axis = "F", shape[::-1], len(shape) - 1 - axis
            self._plan = StackedPlan(self._plan, shape, axis)

    def _request(self, aggregate: AnyAggregate | str, others: tuple[Any, ...]) -> Request:
        columns = [self._column]
        for other in others:
            columns.append(to_column(other, "the other column"))
            if (shape := columns[-1].values.shape) != self._column.values.shape:
                raise InvalidValueError(
                    f"the other column has shape {shape} but the data has {self._column.values.shape}"
                )
        if isinstance(self._plan, StackedPlan):
            columns = [column.apply(lambda array: array.ravel(self._order)) for column in columns]
        return Request(resolve(aggregate), columns)

    def _delivered(self, results: Any) -> Any:
        if not isinstance(results, Column):
            return type(results)(*map(self._delivered, results))
        array = from_column(results, self._options.nullable)
        if isinstance(self._plan, StackedPlan):
            array = array.reshape(self._plan.shape)
        return array.T if self._order == "F" else array

    def agg(self, aggregate: AnyAggregate | str, /, *others: Any) -> Any:
        """The aggregate of each window. One of several columns takes the `others` too."""
        return self._delivered(run(self._plan, [self._request(aggregate, others)], self._options)[0])

    def explain(self, aggregate: AnyAggregate | str = "mean", /, *others: Any) -> str:
        """Which path `agg` would take with these arguments, and why."""
        return explain(self._plan, [self._request(aggregate, others)], self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *others, **parameters: self.agg(resolve(name, **parameters), *others)


def rolling(
    data: Any,
    size: Any,
    *,
    on: Any = None,
    min_periods: int | None = None,
    closed: str | None = None,
    center: bool = False,
    shift: Any = None,
    skipna: bool = True,
    time_unit: str | None = None,
    axis: int = 0,
    masked: bool = False,
    threads: int | None = None,
    jit: bool = True,
) -> Rolling:
    """Windows of `size` over `data`."""
    nullable = masked or (type(data) is not np.ndarray and isinstance(data, np.ma.MaskedArray))
    options = Options(parse_size(size), min_periods, closed, center, shift, skipna, time_unit, threads, jit, nullable)
    return Rolling(data, on, axis, options)

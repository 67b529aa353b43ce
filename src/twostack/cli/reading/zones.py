"""Times in the zone of --tz."""

from collections import deque
from dataclasses import replace
from typing import Any

import polars as pl

from twostack.cli.faults import Refusal, quoted
from twostack.cli.reading.cells import Cells, only
from twostack.window import NANOSECONDS

_JITTER = NANOSECONDS["m"]
"""A row that is this little out of order is just that."""


class Zone:
    """Reads one column, block after block: it is the order of the rows that settles an hour that comes twice."""

    def __init__(self, name: str, time_unit: str | None) -> None:
        try:
            pl.Series(dtype=pl.Datetime).dt.convert_time_zone(name)
        except pl.exceptions.PolarsError:
            raise Refusal(f"--tz {quoted(name)} is not a zone such as Europe/Berlin or UTC") from None
        self._name, self._time_unit = name, time_unit
        self._recent: deque[list[int]] = deque(maxlen=2)
        """The last two distinct times, each with how many rows had it."""
        self._direction = 0
        """Within a repeated hour, 1 if the rows run forwards and -1 if backwards."""

    @property
    def memory(self) -> Any:
        """What the next rows depend on, in a form that JSON can hold."""
        return [list(map(list, self._recent)), self._direction]

    @memory.setter
    def memory(self, saved: Any) -> None:
        self._recent, self._direction = deque(saved[0], maxlen=2), saved[1]

    def read(self, times: pl.Series, cells: Cells) -> pl.Series:
        if times.dtype.is_numeric():
            if self._time_unit is None:
                raise Refusal(f"--tz needs times, and {quoted(cells.name)} holds plain numbers: give --time-unit")
            dates = since_epoch(times, self._time_unit).dt.replace_time_zone("UTC")
            cells.require(dates, "is not a time from 1678 to 2261: correct it, or --time-unit")
            return dates.dt.convert_time_zone(self._name)
        if not isinstance(times.dtype, pl.Datetime):
            return times
        if times.dtype.time_zone:
            return times.dt.convert_time_zone(self._name)
        times = times.dt.cast_time_unit("ns")
        early = times.dt.replace_time_zone(self._name, ambiguous="earliest", non_existent="null")
        replace(cells, text=times).require(early, f"never came in {self._name}: correct it, or --tz")
        late = times.dt.replace_time_zone(self._name, ambiguous="latest")
        return self._settled(early.to_physical(), late.to_physical(), cells).cast(early.dtype)

    def _settled(self, early: pl.Series, late: pl.Series, cells: Cells) -> pl.Series:
        runs = pl.DataFrame({"early": early, "late": late}).with_row_index().drop_nulls()
        run, is_twice = pl.col("early").rle_id().cast(pl.Int64), pl.col("early") != pl.col("late")
        follows = run.max() - run < 2
        if runs.select(is_twice.any()).item():  # look at each such row, and at the times around it
            near = run.filter(is_twice).unique()
            follows |= run.is_in(pl.concat([near + step for step in (-2, -1, 0, 1)]).implode())
        recent, direction = deque(map(list, self._recent), maxlen=2), self._direction
        rows, times = [], list[Any]()
        for row, first, second in runs.filter(follows).iter_rows():
            time = first
            if first == second:
                direction = 0
            elif recent:
                direction = direction or (1 if recent[-1][0] <= second else -1)
                if (time := _next_reading(recent, first, second, direction)) is None:
                    raise cells.fault(
                        row, f"came twice in {self._name}, and the rows' order does not tell which this is"
                    )
                rows.append(row)
                times.append(time)
            if recent and recent[-1][0] == time:
                recent[-1][1] += 1
            else:
                recent.append([time, 1])
        self._recent, self._direction = recent, direction
        return early.clone().scatter(rows, times) if rows else early


def _next_reading(recent: deque[list[int]], first: int, second: int, direction: int) -> int | None:
    """The nearer of two readings that does not turn back. Hourly rows move on once the hour has had its share."""
    (before, share), (last, count) = recent[0], recent[-1]
    is_spent = count >= share and (len(recent) == 1 or abs(last - before) >= second - first)
    readings = [time for time in (first, second)[::direction] if (time - last) * direction >= -_JITTER]
    return readings[-1] if is_spent and readings[:1] == [last] else next(iter(readings), None)


def since_epoch(numbers: pl.Series, unit: str) -> pl.Series:
    """Numbers as times, or null beyond their range. Floats of seconds hold no more than microseconds."""
    tick = NANOSECONDS[unit]
    numbers = only(numbers, numbers.cast(pl.Float64).abs() < 2**63 / tick)
    if numbers.dtype.is_float() and tick > 1000:
        numbers, tick = (numbers * (tick // 1000)).round(), 1000
    return (numbers.cast(pl.Int64) * tick).cast(pl.Datetime("ns"))

"""Whole calls, drawn across all the options at once, against a recomputation that shares no code with the library.

A test's number is its seed. `TWOSTACK_DRAWS=5000 pytest tests/test_crossing.py` makes a longer run.
"""

import os
import warnings
from bisect import insort
from collections import defaultdict
from importlib.util import find_spec
from random import Random
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import twostack as ts

pytestmark = pytest.mark.usefixtures("compiled", "no_python")

DRAWS = int(os.environ.get("TWOSTACK_DRAWS", 600))
PRIME = 1_000_003
DIGITS = ts.Aggregate(  # the values as the digits of a number, so that any row out of place shows
    empty=lambda: (0, 1),
    unit=lambda x: (int(x), 31),
    combine=lambda a, b: ((a[0] * b[1] + b[0]) % PRIME, a[1] * b[1] % PRIME),
    finalize=lambda s: s[0],
)
# Aggregate, type and skipna. Each costs several kernels, so they are not crossed with one another.
KINDS = [(DIGITS, "f8", True), (DIGITS, "f8", False), (DIGITS, "i8", True), ("median", "f4", True)]
KINDS += [("argmax", "f8", True)]
ARRAYS = ["numpy array", "xarray", "dask array", "dask xarray"]
TABLES = ["pandas", "polars", "lazy polars", "polars expression", "arrow table", "dask frame"]
EDGES = {"right": (False, True), "left": (True, False), "both": (True, True), "neither": (False, False)}


# The oracle. Times are whole ticks of an axis, and a missing time or value is NaN.


def aggregated(case, members):
    """A result for each series and each row of `members`, which lists a window's rows and is padded with -1."""
    cells = np.where(members[..., None] < 0, np.nan, case.values[members])
    present = ~np.isnan(cells)
    if case.aggregate is DIGITS:
        results = np.zeros((len(cells), cells.shape[2]))
        for digit in cells.swapaxes(0, 1):
            results = np.where(np.isnan(digit), results, (results * 31 + digit) % PRIME)
    elif case.aggregate == "median":
        with warnings.catch_warnings(action="ignore"):  # of empty windows
            results = np.nanmedian(cells, axis=1)
    else:
        highest = np.take_along_axis(members, np.nan_to_num(cells, nan=-1).argmax(axis=1), axis=1)
        results = np.where(present.any(axis=1), highest, np.nan)
    counts, least = present.sum(axis=1), case.min_periods
    if least is None:
        least = case.length - (case.closed == "neither") if case.sized_by == "rows" else 1
    spoiled = (counts < (members >= 0).sum(axis=1)[:, None]) & (not case.skipna)
    return np.where((counts < least) | spoiled, np.nan, results)


def padded(rows, start, stop):
    places = start[:, None] + np.arange(max((stop - start).max(initial=0), 1))
    return np.where(places < stop[:, None], np.append(rows, -1).take(places, mode="clip"), -1)


def in_utc(hours):
    """Through NumPy, as pandas 2 reads unset memory for a NaN."""
    return pd.DatetimeIndex((hours * 3600.0).astype("M8[s]"), tz="UTC")


def to_clock(hours, zone):
    return in_utc(hours).tz_convert(zone).tz_localize(None)


def from_clock(clock, zone):
    return ((clock.tz_localize(zone or "UTC") - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1h")).to_numpy()


def steps_over(case, times):
    if case.where in ("D", "W-MON"):
        first, last = to_clock(times[[0, -1]] + [0, 200], case.zone)
        steps = from_clock(pd.date_range(first, last, freq=case.where, normalize=True), case.zone)
    else:
        steps = np.arange(times[0] // case.stride, times[-1] // case.stride + 2) * case.stride
    first, last = steps.searchsorted(times[[0, -1]], "left" if EDGES[case.closed][1] else "right")
    return steps[first : last + 1]


def spans(case, times, own, places):
    """The windows among a group's `times` of the results at the times `own`, which may be those of its `places`."""
    older, newer = EDGES[case.closed]
    if case.sized_by in ("rows", "expanding"):
        stop = times.searchsorted(own, "right" if newer else "left") if places is None else places + newer
        stop = stop + case.shift + case.center * ((case.length - 1) // 2)
        start = stop - (case.length - 1 + older + newer) if case.sized_by == "rows" else 0 * stop
        return start.clip(0, len(times)), stop.clip(0, len(times))
    lead = case.shift + case.center * case.length / 2
    if case.sized_by == "month":
        edge = from_clock(to_clock(own + lead, None) - pd.DateOffset(months=1), None)
    elif case.sized_by == "days" and case.where in ("D", "W-MON"):
        edge = from_clock(to_clock(own, case.zone) - pd.Timedelta(hours=case.length), case.zone) + lead
    else:
        edge = own + lead - case.length
    stop = times.searchsorted(own + lead, "right" if newer else "left")
    if places is not None and not lead:
        stop = np.minimum(stop, places + 1)
    return times.searchsorted(edge, "left" if older else "right"), stop


def recomputed(case):
    rows, series = case.values.shape
    if case.sized_by == "bounds":
        return aggregated(case, padded(np.arange(rows), *case.bounds))
    timed, pieces = np.flatnonzero(~np.isnan(case.times)), []
    is_asked = case.where == "at"
    results = np.full((len(case.at_times) if is_asked else rows, series), np.nan)
    answered = np.zeros(len(results), bool)
    for key in pd.unique(case.at_keys if is_asked else case.keys[timed]):
        group = timed[case.keys[timed] == key]
        group = group[case.times[group].argsort(kind="stable")]
        times, places, targets = case.times[group], None, None
        if is_asked:
            targets = np.flatnonzero((case.at_keys == key) & ~np.isnan(case.at_times))
            own = case.at_times[targets]
        elif case.where in ("rows", "kth"):
            places = np.arange(0, len(group), case.stride if case.where == "kth" else 1)
            own, targets = times[places], group[places]
        else:
            own = steps_over(case, times)
        found = aggregated(case, padded(group, *spans(case, times, own, places)))
        if targets is None:
            pieces.append(found)
        else:
            results[targets], answered[targets] = found, True
    if case.where in ("rows", "at"):
        return results
    return results[answered] if case.where == "kth" else np.concatenate([results[:0], *pieces])


# Drawing a call


def is_fancy(random, case):
    """Whether to draw an option. The fastest routes need most at their defaults, so some calls have very few."""
    return random.random() < case.fanciness


def draw_window(random, kinds):
    """What batch and live have in common."""
    case = SimpleNamespace(fanciness=random.choice([0.1, 0.5, 0.9]), length=random.choice([1, 2, 3, 5, 8, 13, 40]))
    case.closed = random.choice(list(EDGES)) if is_fancy(random, case) else "right"
    case.aggregate, case.dtype, case.skipna = random.choice(kinds)
    case.min_periods = random.choice([None, 0, 1, random.randint(0, case.length)])
    case.shift, case.center, case.where, case.zone = 0, False, "rows", None
    return case


def draw_values(random, numbers, shape, may_be_missing=True):
    share = random.choice([0, 0.002, 0.05, 0.5]) * may_be_missing
    return np.where(numbers.random(shape) < share, np.nan, numbers.integers(31, size=shape))


def draw_call(seed):
    random, numbers = Random(seed), np.random.default_rng(seed)
    case = draw_window(random, KINDS)
    case.container = random.choice(random.choice([ARRAYS, TABLES]))
    is_chunked, is_array = "dask" in case.container, case.container in ARRAYS
    rows = random.choices([1, 7, 60, 400, 2500, 70_000], [1, 2, 6, 8, 6, 1])[0] + random.randrange(3)
    case.others = random.choice([(), (2,), (3,), (9,), (2, 3)] if is_array else [(), (2,)])
    if rows > 10_000:  # enough for several threads, and not too much for the oracle
        case.length, case.others, case.min_periods = min(case.length, 5), case.others[:1] and (2,), None
    has_nulls = case.dtype != "i8" or not is_array or case.container == "numpy array"
    case.values = draw_values(random, numbers, (rows, int(np.prod(case.others))), has_nulls)

    sizes = ["ticks"] * 3 + ["days", "month", "expanding", "bounds"] * (rows < 1000 and not is_chunked)
    case.sized_by = random.choice(["rows", *sizes]) if is_fancy(random, case) else "rows"
    if not is_chunked and case.sized_by != "bounds" and is_fancy(random, case):
        case.where = random.choice(["kth", "at", "step"] * 2 + ["D", "W-MON"] * (4 if case.sized_by == "days" else 1))
    case.stride = random.choice([2, 3, 10])
    needs_dates = case.sized_by in ("days", "month") or case.where in ("D", "W-MON")
    case.axis = "hours" if needs_dates else random.choice(["hours", "hours", "seconds", "depth"])
    if case.axis == "hours" and case.sized_by != "month" and not is_chunked:
        case.zone = random.choice([None, ZoneInfo("Europe/Berlin")])  # by name, pandas 2 has no summer time after 2037
    case.unit = random.choice(["ms", "us", "ns"])
    if case.sized_by == "days":
        case.length = 24 * random.choice([1, 2, 7])
    if case.sized_by == "bounds":
        case.closed, case.bounds = "right", np.sort(numbers.integers(rows + 1, size=(2, rows)), axis=0)
        case.bounds.sort(axis=random.choice([0, 1]))
    else:
        case.shift = random.choice([0, random.randint(-20, 20)]) * is_fancy(random, case)
        case.center = case.sized_by in ("rows", "ticks", "days") and is_fancy(random, case) and random.random() < 0.4

    is_counted = case.sized_by in ("rows", "expanding") and case.where in ("rows", "kth")
    case.has_on = case.sized_by != "bounds" and (not is_counted or is_fancy(random, case))
    case.times = np.arange(rows, dtype=float)
    if case.has_on:
        origin = {"hours": 480_540, "seconds": 17_000_000_000, "depth": -50}[case.axis]  # Berlin's clocks soon change
        case.times = origin + numbers.choice([0.0, 1, 1, 2, 9], rows).cumsum()
        case.at_times = numbers.choice(case.times, 50) + numbers.integers(-3, 4, 50)
        if not is_chunked and random.random() < 0.4:
            numbers.shuffle(case.times)
        if random.random() < 0.2:
            case.times[numbers.random(rows) < 0.05] = case.at_times[3] = np.nan
    groups = 1 if case.sized_by == "bounds" else random.choice([1, 1, 2, 3, 3 if rows > 1000 else 30])
    case.has_by, case.text_keys = groups > 1, random.random() < 0.3
    case.keys, case.at_keys = numbers.integers(groups, size=rows), numbers.integers(groups + case.has_by, size=50)
    if random.random() < 0.5:
        case.keys.sort()
    case.threads = random.choice([None, 1, 3])
    return case, random


def spelt(case, ticks):
    """A length, as it is written for the case's axis."""
    return {"hours": f"{ticks}h", "seconds": f"{ticks}00ms"}.get(case.axis) or ts.Span(ticks / 10)


def labels(case, times, keys):
    """The `on` and `by` columns."""
    table = pd.DataFrame({"on": times / 10, "by": np.char.add("k", keys.astype(str)) if case.text_keys else keys})
    if case.axis == "hours":
        table["on"] = in_utc(times).as_unit(case.unit).tz_convert(case.zone)
    return table[["on"] * case.has_on + ["by"] * case.has_by]


def roll(case, data, **options):
    is_counted = case.sized_by in ("rows", "expanding", "bounds")
    options |= {"min_periods": case.min_periods, "skipna": case.skipna, "threads": case.threads, "center": case.center}
    options["closed"] = None if case.closed == "right" else case.closed
    options["time_unit"] = "s" if case.axis == "seconds" else None
    options["step"] = {"kth": case.stride, "step": spelt(case, case.stride), "D": "1d", "W-MON": "1w"}.get(case.where)
    if case.shift:
        options["shift"] = (
            case.shift if is_counted else case.shift / 10 if case.axis == "depth" else spelt(case, case.shift)
        )
    if case.sized_by == "expanding":
        windows = ts.expanding(data, **options)
    elif case.sized_by == "bounds":
        windows = ts.rolling(data, ts.Bounds(*case.bounds), **options)
    else:
        sizes = {
            "rows": case.length,
            "ticks": spelt(case, case.length),
            "days": f"{case.length // 24}d",
            "month": "1mo",
        }
        windows = ts.rolling(data, sizes[case.sized_by], **options)
    if "dask" not in case.container and "lazy" not in case.container:  # these have no path until they run
        assert "runs in Python" not in windows.explain(case.aggregate)
    return windows.agg(case.aggregate)


# The containers. Each makes the call, and gives its results with a column for each series.


def cuts(random, length):
    """The lengths of some chunks."""
    return tuple(
        np.diff(sorted({0, length, *(random.randint(0, length) for _ in range(random.randrange(5)))})).tolist()
    )


def through_array(case, random):
    axis = random.randint(0, len(case.others))
    data = np.moveaxis(case.values.reshape(-1, *case.others), 0, axis)
    missing = np.isnan(data)
    data = np.asarray(np.nan_to_num(data) if case.dtype == "i8" else data, case.dtype, order=random.choice("CF"))
    if random.random() < 0.2:
        data = np.flip(np.flip(data).repeat(2, axis=-1))[..., ::2]  # strided, and backwards in memory
    if case.dtype == "i8" and missing.any():
        data = np.ma.masked_array(data, missing)
    if "dask" in case.container:
        import dask.array as da

        data = da.from_array(data, tuple(cuts(random, length) for length in data.shape))

    options = {name: pd.Index(column) for name, column in labels(case, case.times, case.keys).items()}
    if case.where == "at":
        at = labels(case, case.at_times, case.at_keys)
        options["at"] = (at["on"], at["by"]) if case.has_by else at["on"]
    if "xarray" in case.container:
        dims = list("abc"[: data.ndim])
        coords = {name: (dims[axis], options[name]) for name in ("on", "by") if name in options}
        data = xr.DataArray(data, coords, dims)
        found = roll(case, data, dim=dims[axis], **options | {name: name for name in coords}).data
    else:
        found = roll(case, data, axis=axis, **options)
    found = found.compute(scheduler="sync") if "dask" in case.container else found
    found = np.ma.filled(found.astype(float), np.nan)
    return np.moveaxis(found, axis, 0).reshape(-1, case.values.shape[1])


def through_table(case, random):
    def converted(table):
        if "polars" in case.container:
            return pl.from_pandas(table)
        return pa.Table.from_pandas(table) if case.container == "arrow table" else table

    data = labels(case, case.times, case.keys)
    options = {name: name for name in data}
    if case.where == "at":
        options["at"] = converted(labels(case, case.at_times, case.at_keys))
    names = [f"x{k}" for k in range(case.values.shape[1])]
    values = pd.DataFrame(case.values, columns=names).astype("Int64" if case.dtype == "i8" else case.dtype)
    data = converted(data.join(values))
    if case.container == "arrow table":
        data = pa.Table.from_batches(data.to_batches(max(cuts(random, len(data)))))
    if case.container == "dask frame":
        import dask.dataframe as dd

        found = roll(case, dd.from_pandas(data, npartitions=random.randint(1, 6)), **options).compute(scheduler="sync")
    elif case.container == "lazy polars":
        found = roll(case, data.lazy(), **options).collect()
    elif case.container == "polars expression" and case.where == "rows":
        case.container = "lazy polars"
        found = data.select(roll(case, pl.col(name), **options).alias(name) for name in names)
    else:
        found = roll(case, data, **options)
    found = found if isinstance(found, pd.DataFrame) else found.to_pandas()
    return found[names].astype(float).to_numpy()


def described(case):
    return ", ".join(f"{name}={getattr(value, 'shape', None) or value}" for name, value in vars(case).items())


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_batch_call(seed):
    case, random = draw_call(seed)
    if "dask" in case.container and not find_spec("dask"):
        pytest.skip("Dask is not installed")
    print(described(case))
    through = through_array if case.container in ARRAYS else through_table
    np.testing.assert_array_equal(through(case, random), recomputed(case))


# Live


class Ledger:
    """Every event that a keyed window has accepted, by key and in order of time."""

    def __init__(self, case):
        self.case, self.events, self.clock, self.accepted, self.dropped = case, defaultdict(list), case.origin, 0, 0

    def add(self, key, value, time):
        """Whether the event was in time."""
        if self.case.sized_by == "ticks" and time < self.clock - self.case.lateness:
            self.dropped += 1
            return False
        self.clock, self.accepted = max(self.clock, time), self.accepted + 1
        insort(self.events[key], (time if self.case.sized_by == "ticks" else 0, self.accepted, value))
        return True

    def window(self, key, time=None):
        """The values in a key's window that ends at a time, or at its newest."""
        events, (older, newer), length = self.events[key], EDGES[self.case.closed], self.case.length
        if self.case.sized_by == "rows":
            return [value for *_, value in events[-(length + older) : None if newer else -1]]
        end = events[-1][0] if time is None else time
        return [value for t, _, value in events if end - length + (not older) <= t <= end - (not newer)]

    def results(self, windows):
        stop = np.cumsum([0, *map(len, windows)])
        values = np.array([*(value for window in windows for value in window), np.nan])[:, None]
        case = SimpleNamespace(**vars(self.case), values=values)
        return aggregated(case, padded(np.arange(stop[-1]), stop[:-1], stop[1:]))[:, 0]


@pytest.mark.parametrize("seed", range(DRAWS // 12))
def test_a_live_sequence(seed):
    random, numbers = Random(seed), np.random.default_rng(seed)
    case = draw_window(random, KINDS[:3])
    case.sized_by, case.axis = random.choice(["rows", "ticks", "ticks"]), random.choice(["hours", "seconds", "depth"])
    case.origin = {"hours": 400_000, "seconds": 17_000_000_000, "depth": -50}[case.axis]
    case.lateness, keys = random.choice([1, case.length, 50]), random.choice([1, 5, 150, 700])
    is_timed, as_key = case.sized_by == "ticks", random.choice([int, str])
    options = {"closed": case.closed, "min_periods": case.min_periods, "skipna": case.skipna}
    options["dtype"] = int if case.dtype == "i8" else float
    if is_timed:
        options["lateness"] = case.lateness / 10 if case.axis == "depth" else spelt(case, case.lateness)
        options |= {"on_late": "drop", "time_unit": "s" if case.axis == "seconds" else None}
    print(described(case), f"{keys} keys")

    def new_window():
        return ts.KeyedWindow(DIGITS, spelt(case, case.length) if is_timed else case.length, **options)

    def when(ticks):
        """The arguments that give these times, if the window takes any."""
        return [
            np.asarray(ticks).astype("M8[h]").astype("M8[s]")[()] if case.axis == "hours" else ticks / 10
        ] * is_timed

    window, ledger = new_window(), Ledger(case)
    window.eval(as_key(0), *when(ledger.clock))
    for action in random.choices(["update", "extend", "each key once", "eval", "restore"], [3, 3, 1, 2, 1], k=20):
        if action == "restore":
            snapshot, window = window.snapshot(), new_window()
            window.restore(snapshot)
            continue
        count = keys if action == "each key once" else random.choice([1, 20, 2000 if action == "extend" else 100])
        chosen = numbers.permutation(keys) if action == "each key once" else numbers.integers(keys, size=count)
        chosen = list(map(as_key, chosen))
        if action == "eval":
            ledger.clock += random.choice([0, 1, 10, 100])
            window.eval(chosen[0], *when(ledger.clock))
            time = ledger.clock - random.choice([0, random.randint(0, case.lateness)])
            found = [window.eval(key, *when(time)) for key in chosen]
            checked = {k: ledger.window(key, time) for k, key in enumerate(chosen)}
        else:
            values = draw_values(random, numbers, count)
            times = ledger.clock + (numbers.random(count) < random.choice([0.01, 0.5])).cumsum()
            times -= numbers.integers(2 * case.lateness, size=count) * (numbers.random(count) < random.choice([0, 0.2]))
            plain = [None if np.isnan(value) else options["dtype"](value) for value in values]
            if action == "update":
                found = [window.update(key, x, *when(t)) for key, x, t in zip(chosen, plain, times, strict=True)]
            else:
                found = window.extend(chosen, plain if case.dtype == "i8" else values, *when(times))
            events = enumerate(zip(chosen, values.tolist(), times.tolist(), strict=True))
            checked = {k: ledger.window(event[0]) for k, event in events if ledger.add(*event)}
        np.testing.assert_array_equal(np.array(found, float)[list(checked)], ledger.results(checked.values()), action)
        assert window.dropped == ledger.dropped
        assert window.explain().endswith(": compiled")

"""The tasks of an itinerary. Rows travel pickled through Dask's own shuffle, which keeps them on disk and so changes
no type. Each task puts what it gets back in the input's order, as that settles ties."""

import pickle
import zlib
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from dask.task_spec import List, Task, TaskRef

from twostack.cluster.dask.expressions import TARGET, shuffled
from twostack.cluster.dask.graph import Graph, Node, with_room
from twostack.cluster.dask.handover import Handover
from twostack.cluster.job import LazyJob
from twostack.cluster.parcel import Parcel, concatenated, series
from twostack.cluster.piece import Piece
from twostack.cluster.rounds import HOME, OWN, PIECE, Itinerary, Round, Rows
from twostack.containers.schedule import distinct_keys, groups_of
from twostack.data.column import Array, Indices
from twostack.data.ticks import to_ticks

HOME_BITS = 40
"""Above these, a row's `HOME` is the number of its partition."""

_SAMPLES = 64

Router = Callable[..., Indices]
"""What gives the partition that each row of a parcel goes to."""


def journey(whole: Graph, itinerary: Itinerary, parts: Sequence[Node], previews: Sequence[Node]) -> Sequence[Node]:
    """From each partition's `Rows`, and another reading of its data, to those with results. All but the rows of a
    grid end in the partition that they came from."""
    count, on = len(parts), itinerary.call.on
    cuts, is_home = None, True
    for k, each in enumerate(itinerary.rounds):
        graph, job = whole.part(k), itinerary.job(each.window)
        if not (each.window or each.stays):
            by_keys = partial(_by_keys, each.keys, count)
            routers = by_keys, by_keys if each.answers else _homewards
            parts, is_home = _shuffled(graph, parts, routers), False
        elif each.window and on is not None:
            cuts = cuts or _sampled_cuts(graph, previews, on, count)
            parts, is_home = _shuffled(graph, parts, [partial(_by_range, on)] * 2, cuts), False
        elif each.window and not is_home:
            parts, is_home = _shuffled(graph, parts, [_homewards] * 2), True
        before, after = Handover(graph, job).carries(_data_of(parts)) if each.window else ({}, {})
        ending = itinerary.needed_from(k + 1) | {HOME}, k + 1 == len(itinerary.rounds)
        parts = [
            graph.add("round", i, with_room, _run, job, each, before.get(i, ()), part, after.get(i, ()), *ending)
            for i, part in enumerate(parts)
        ]
    if not itinerary.makes_grid:
        return parts if is_home else _shuffled(whole, parts, [_homewards] * 2)
    if not itinerary.call.by:
        return parts
    cuts = _sampled_cuts(whole, _data_of(parts), HOME, count)
    return _shuffled(whole, parts, [partial(_by_range, HOME)] * 2, cuts)


def _sampled_cuts(graph: Graph, parcels: Sequence[Node], name: Hashable, count: int) -> TaskRef:
    samples = [graph.add("sample", i, _sample, parcel, name) for i, parcel in enumerate(parcels)]
    return graph.add("cuts", 0, _cuts, List(*samples), count)


def _shuffled(graph: Graph, parts: Sequence[Node], routers: Sequence[Router], *more: Node) -> Sequence[Node]:
    if (count := len(parts)) == 1:
        return parts
    packs = [graph.add("pack", i, _packed, part, i, count, routers, *more) for i, part in enumerate(parts)]
    return [graph.add("unpack", i, _unpacked, x) for i, x in enumerate(shuffled(graph, packs, _frame([], 0, [])))]


def _data_of(parts: Sequence[Node]) -> list[Node]:
    return [Task(None, getattr, part, "data") for part in parts]


def _run(
    job: LazyJob, work: Round, before: Sequence[Parcel], rows: Rows, after: Sequence[Parcel], kept: Any, is_last: bool
) -> Rows:
    """After the last round, the `data` is whichever rows have the results."""
    (data, labels), skipped = rows, 0
    if work.window:
        piece, low = Piece.in_order(job, [*before, data, *after]), sum(map(len, before))
        is_own = np.zeros(len(piece.rows), bool)
        is_own[low : low + len(data)] = True
        data = piece.rows.with_columns({PIECE: np.zeros(len(is_own), np.int8), OWN: is_own})
        labels = None if labels is None else labels.with_columns({PIECE: np.zeros(len(labels), np.int8)})
        skipped = int(piece.skipped().sum())
    sides = [each for each in work.run(Rows(data, labels), skipped) if each is not None]
    return Rows(*[each.without(*each.columns.keys() - kept) for each in sides[-1 if is_last else 0 :]])


def _homewards(rows: Parcel) -> Indices:
    return rows.columns[HOME] >> HOME_BITS  # type: ignore[no-any-return]


def _by_keys(keys: Sequence[Hashable], count: int, rows: Parcel) -> Indices:
    """Keys that are equal go together, whatever their types: the labels' need not be the data's."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in keys:
        groups = groups_of(source := rows.source(name), True)
        hashes += np.array(list(map(_hash, distinct_keys(source, groups))), np.int64).view(np.uint64).take(groups.codes)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return ((hashes >> np.uint64(32)) % np.uint64(count)).astype(np.int64)


def _hash(key: Any) -> int:
    """Only for numbers is Python's own the same in every process."""
    if isinstance(key, str):
        return zlib.crc32(key.encode(errors="surrogatepass"))
    if isinstance(key, int | Number):  # the first is only quicker
        return hash(key)
    return hash(tuple(map(_hash, key))) if isinstance(key, tuple) else _hash(str(key))


def _positions(rows: Parcel, name: Hashable) -> Array:
    """Floats in the order of a column's values; NaN for the missing."""
    column = rows.source(name).column
    values, unit = to_ticks(column, None, "on") if column.values.dtype.kind in "mM" else (column.values, 1)
    return np.where(False if (absent := column.absent()) is None else absent, np.nan, values * float(unit))


def _sample(rows: Parcel, name: Hashable) -> tuple[Array, int]:
    """Some of a column's values, and how many rows each stands for."""
    step = len(rows) // _SAMPLES + 1
    found = _positions(rows.select([name]).take(np.arange(0, len(rows), step)), name)
    return found[~np.isnan(found)], step


def _cuts(samples: Sequence[tuple[Array, int]], count: int) -> Array:
    """The values that part the rows into even shares."""
    values = np.concatenate([found for found, _ in samples])
    weights = np.concatenate([np.full(len(found), step) for found, step in samples])
    shares = np.arange(1, count) / count
    return np.quantile(values, shares, method="inverted_cdf", weights=weights) if len(values) else values


def _by_range(name: Hashable, rows: Parcel, cuts: Array) -> Indices:
    return cuts.searchsorted(_positions(rows, name))


def _frame(targets: Sequence[int], source: int, packs: Sequence[bytes]) -> pd.DataFrame:
    columns = {TARGET: np.array(targets, np.int64), "source": np.full(len(packs), source)}
    return pd.DataFrame(columns | {"rows": pd.Series(packs, dtype=object)})


def _packed(rows: Rows, source: int, count: int, routers: Sequence[Router], *more: Any) -> pd.DataFrame:
    """A row for each partition that gets any of these. The first sends to all, so that each learns the columns."""
    sides, shares = [each for each in rows if each is not None], []
    for side, router in zip(sides, routers, strict=False):
        targets = router(side, *more).astype(np.min_scalar_type(count))
        shares.append(np.split(targets.argsort(kind="stable"), np.bincount(targets, minlength=count).cumsum()[:-1]))
    # There are as many packs as pairs of partitions, and a bare array is several times quicker to send than a Series.
    bare = [Parcel({name: getattr(x, "array", x) for name, x in side.columns.items()}) for side in sides]
    sent = {i: own for i, own in enumerate(zip(*shares, strict=True)) if source == 0 or any(map(len, own))}
    return _frame(list(sent), source, [pickle.dumps(list(map(Parcel.take, bare, own)), 5) for own in sent.values()])


def _unpacked(frame: pd.DataFrame) -> Rows:
    def dressed(bare: Parcel) -> Parcel:
        return Parcel({name: x if isinstance(x, np.ndarray) else series(x) for name, x in bare.columns.items()})

    packs = map(pickle.loads, frame.sort_values("source")["rows"])
    return Rows(*[_in_order(concatenated(list(map(dressed, side)))) for side in zip(*packs, strict=True)])


def _in_order(rows: Parcel) -> Parcel:
    homes = rows.columns.get(HOME, np.empty(0))
    return rows if (homes[:-1] <= homes[1:]).all() else rows.take(homes.argsort(kind="stable"))

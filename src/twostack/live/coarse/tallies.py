"""The two sketches over intervals. A settled row stays only in the count of its bucket, or of its cell."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from twostack.aggregates.sketches import ApproxNUnique
from twostack.compiler.kernel import Kernel
from twostack.data.column import Array, Column, Flags, Indices, objects
from twostack.live.coarse.folder import FEW_ROWS, Folder, Open
from twostack.live.coarse.track import CoarseTrack, Place, Settled
from twostack.query.results import as_items, assembled, conformed
from twostack.structures import Sliding, hyperloglog
from twostack.structures.counts import Histogram
from twostack.structures.hyperloglog import Registers
from twostack.structures.interpolation import LOWER, locate

FEW_CELLS = 1 << 16
"""Thinning fewer would cost more than it saves."""


class Tally(NamedTuple):
    """An interval's settled rows, for one of the sketches."""

    keys: Array
    counts: Array
    lost: int
    """How many a premap made missing."""

    def where(self, kept: Flags) -> "Tally":
        return Tally(self.keys[kept], self.counts[kept], self.lost)


class _Buckets(Histogram):
    __slots__ = ()

    def add(self, key: float, count: int) -> None:
        if count > 0:
            self.push(key)
        if more := count - (1 if count > 0 else -1):
            self.counts[key] += more
            self.size += more
            self._below += more * (key < self._cursor)
        if count < 0:
            self.pop(key)

    def onward(self, readers: list[Any], keys: Array, ends: Indices) -> list[list[float]]:
        """Take these keys, and give each reader's result after so many of them."""
        buckets, places = np.unique(np.append(self._keys, keys), return_inverse=True)
        held, places = places[: len(self._keys)], places[len(self._keys) :]
        results = []
        for reader in readers:
            counts, found = np.zeros(len(buckets), np.int64), np.empty(len(ends), np.int64)
            counts[held] = [self.counts[key] for key in self._keys]
            _find_buckets.native(counts, places, ends, reader.q, found)
            results.append(np.append(buckets, math.nan)[found].tolist())
        for key, count in zip(buckets.tolist(), np.bincount(places).tolist(), strict=False):
            if count:
                self.add(key, count)
        return results


@Kernel
def _find_buckets(counts: Indices, places: Indices, ends: Indices, q: float, found: Indices) -> None:
    """The quantile's bucket, or else -1, once the `places` up to each end have been counted too."""
    size, cursor, below, done = 0, 0, 0, 0
    for count in counts:
        size += count
    for k in range(len(ends)):
        for row in range(done, ends[k]):
            counts[places[row]] += 1
            below += places[row] < cursor
        size, done = size + ends[k] - done, ends[k]
        index = locate(size, q, LOWER)[0]
        while size and below > index:
            cursor -= 1
            below -= counts[cursor]
        while size and below + counts[cursor] <= index:
            below += counts[cursor]
            cursor += 1
        found[k] = cursor if size else -1


class _Cells(Registers):
    __slots__ = ()
    add = Registers._count

    def onward(self, readers: list[Any], keys: Array, ends: Indices) -> list[list[int]]:
        estimates, total = [self.estimate()], self._total
        for cell in keys.tolist():
            self._count(cell, 1)
            estimates.append(estimates[-1] if total == self._total else self.estimate())
            total = self._total
        return [np.array(estimates)[ends].tolist()] * len(readers)


def _keys_of(reader: Any, values: Array) -> Any:
    """`reader.key` for each of some numbers."""
    return reader.keys(Column(values)) if isinstance(reader, ApproxNUnique) else reader._buckets(values).values + 0.0


def precisions(slider: Any) -> list[int]:
    """For each of its structures, that of `approx_nunique`; or 0 if it counts buckets."""
    firsts = [share.readers[0] for share in slider.shares]
    return [reader.precision if isinstance(reader, ApproxNUnique) else 0 for reader in firsts]


def _merged(tally: Tally | None, present: Array, lost: int) -> Tally:
    tally = tally or Tally(present[:0], np.empty(0, np.int64), 0)
    distinct, places = np.unique(np.concatenate([tally.keys, present]), return_inverse=True)
    counts = np.bincount(places[len(tally.keys) :], minlength=len(distinct))
    counts[places[: len(tally.keys)]] += tally.counts.astype(np.int64)
    narrow = counts.astype(np.min_scalar_type(counts.max(initial=0)))
    return Tally(distinct, narrow, tally.lost + lost)


class TallyTrack(CoarseTrack):
    """`tallies` has a tuple for each interval with settled rows, by its number.

    The sketches are `held` for the intervals from the number `first` on, less any rows from the position `end` on.
    """

    __slots__ = ("end", "first", "held", "tallies", "until_thinned")
    held: Any

    def __init__(self, folder: Folder, settled: Settled | None = None, origin: int = 0) -> None:
        super().__init__(folder, settled, origin)
        self.tallies = dict(zip(settled.numbers, settled.tallies, strict=True)) if settled else {}
        self.until_thinned = FEW_CELLS

    def forget(self) -> None:
        super().forget()
        self.held = None
        self.first: Any = math.inf
        self.end: Any = -math.inf

    def copy(self) -> Self:
        twin = super().copy()
        twin.tallies = self.tallies.copy()
        return twin

    def add(self, folder: Folder, position: int, row: Any, event: int, places: list[Place]) -> None:
        key = None if row is None else folder.lowered.slider.key(row)
        super().add(folder, position, row, event, places)
        self._admit(folder, key, places[-1][0], position)

    def push(self, folder: Folder, position: int, row: Any, event: int, places: list[Place]) -> Any:
        holds_all = self.held and self.newest < self.end
        if state := super().push(folder, position, row, event, places):
            rules, first = folder.rules, self.steady[2]
            if is_ready := holds_all and rules.holds_newer and self.first == first:
                self.end = max(self.end, position + 1)
            self._admit(folder, None if row is None else folder.lowered.slider.key(row), places[-1][0], position)
            if not is_ready:
                self._slide(folder, first, rules.beyond(position))
        return state

    def extend(
        self, folder: Folder, times: Array, columns: list[Column], events: Indices, places: list[Place]
    ) -> tuple[Indices, list[Column]] | None:
        """Its results are one column of objects."""
        lowered, column = folder.lowered, columns[0]
        if len(columns) > 1 or column.values.dtype == object:
            return None
        self._slide(folder, folder.intervals.of(int(times[0]), -folder.rules.length), int(times[0]) + 1)
        if not (done := super().extend(folder, times, columns, events, places)):
            return None
        ends, folds = done
        present = np.ones(len(times), bool) if (absent := column.absent()) is None else ~absent
        seen, values = np.append(0, present.cumsum())[ends], column.values[present]
        shares = [
            structure.onward(share.readers, _keys_of(share.readers[0], values), seen)
            for share, structure in zip(lowered.slider.shares, self.held, strict=False)
        ]
        self.end, short = int(times[-1]) + 1, folds[0].missing
        if isinstance(lowered.aggregate, Sliding):
            results = objects(shares[0][0])
        else:
            folded = assembled(folder.program.shape, map(as_items, folds))  # type: ignore[union-attr]
            rows = zip(*[zip(*share, strict=True) for share in shares], folded, strict=True)
            shape, assemble = lowered.shape, lowered.slider._assemble
            results = objects([None if row[-1] is None else conformed(shape, assemble(row)) for row in rows])
        results[short] = None
        return ends, [Column(results, short)]

    def _admit(self, folder: Folder, key: Any, number: int, position: int) -> None:
        if key and number >= self.first and position < self.end:
            folder.lowered.slider.push(self.held, key)

    def _keys(self, folder: Folder, interval: Open, low: int, high: int) -> list[Any]:
        return [folder.lowered.slider.key(row) for row in interval.values(low, high) if row is not None]

    def _count(self, share: int, tally: Tally, sign: int) -> None:
        add = self.held[share].add
        for key, count in zip(tally.keys.tolist(), tally.counts.tolist(), strict=True):
            add(key, sign * count)
        self.held[-1][share] += sign * tally.lost

    def _count_rows(self, folder: Folder, numbers: tuple[Any, Any], positions: tuple[Any, Any], sign: int) -> None:
        """Those of the intervals from one number up to another, that are from one position up to another."""
        slider, first_open = folder.lowered.slider, self.first_open
        for k in range(*[bisect_left(self.numbers, number, first_open) for number in numbers]):
            interval = self.opens[k - first_open]
            for key in self._keys(folder, interval, *map(interval.before, positions)):
                (slider.push if sign > 0 else slider.pop)(self.held, key)

    def _slide(self, folder: Folder, first: Any, end: int) -> None:
        if self.held is None:
            structures = [_Cells([], bits) if bits else _Buckets([]) for bits in precisions(folder.lowered.slider)]
            self.held, self.end = [*structures, [0] * len(structures)], end
        if first != self.first:
            (low, high), sign = sorted((first, self.first)), 1 if first < self.first else -1
            for number in self.numbers[bisect_left(self.numbers, low) : bisect_left(self.numbers, high)]:
                for share, tally in enumerate(self.tallies.get(number, ())):
                    self._count(share, tally, sign)
            self._count_rows(folder, (low, high), (-math.inf, self.end), sign)
        if end != self.end:
            low, high = sorted((end, self.end))
            numbers = max(first, folder.intervals.of(low)), folder.intervals.of(high) + 1
            self._count_rows(folder, numbers, (low, high), 1 if end > self.end else -1)
        self.first, self.end = first, end

    def total(self, folder: Folder, instant: int) -> Any:
        self._slide(folder, folder.intervals.of(instant, -folder.rules.length), folder.rules.beyond(instant))
        return super().total(folder, instant)

    def finish(self, folder: Folder, state: Any) -> Any:
        lowered, rules = folder.lowered, folder.rules
        if (spare := state[0] - lowered.least) < 0:
            return None
        folded = lowered.counted and lowered.counted.finalize(state, lowered.least)
        return conformed(lowered.shape, lowered.slider.eval(self.held, None, folded, spare * rules.given.skipna))

    def _worth_settling(self) -> int:
        tallies = self.tallies.get(self.numbers[self.first_open], ())
        return super()._worth_settling() + 64 + sum([len(tally.keys) for tally in tallies]) // 8

    def _settle(self, folder: Folder, count: int) -> None:
        interval, number = self.opens[0], self.numbers[self.first_open]
        if not count:
            return
        if self.held:
            self._slide(folder, self.first, max(self.end, interval.origin + interval.offsets[count - 1] + 1))
        tallies = []
        for share, (bits, keys, lost) in enumerate(self._settling(folder, interval, count)):
            before = self.tallies[number][share] if number in self.tallies else None
            tally = _merged(before, np.asarray(keys, np.int32 if bits else float), lost)
            if bits:  # the last cell of each register is its highest
                tally = self._thinned(
                    number, share, tally, np.diff(tally.keys >> hyperloglog.RANK_BITS, append=-1) != 0
                )
                self.until_thinned -= len(tally.keys)
            tallies.append(tally)
        self.tallies[number], self.opens[0] = tuple(tallies), interval.settled(folder, count)
        if self.until_thinned < 0:
            self._thin(folder)

    def _settling(self, folder: Folder, interval: Open, count: int) -> Iterator[tuple[int, Any, int]]:
        """For each sketch: its precision, the keys of so many rows, and how many of those a premap made missing."""
        slider, column = folder.lowered.slider, interval.columns(folder, 0, count)[0]
        is_plain = column.values.dtype != object and len(folder.lowered.stored) == 1
        is_plain = is_plain and count > FEW_ROWS and not any(share.premaps for share in slider.shares)
        rows = [] if is_plain else self._keys(folder, interval, 0, count)
        values = column.values if not is_plain or (absent := column.absent()) is None else column.values[~absent]
        for at, (bits, share) in enumerate(zip(precisions(slider), slider.shares, strict=True)):
            keys = [row[at] for row in rows if row[at] is not None]
            yield bits, _keys_of(share.readers[0], values) if is_plain else keys, len(rows) - len(keys)

    def _thinned(self, number: int, share: int, tally: Tally, kept: Flags) -> Tally:
        if kept.all():
            return tally
        if number >= self.first:
            self._count(share, tally.where(~kept)._replace(lost=0), -1)
        return tally.where(kept)

    def _thin(self, folder: Folder) -> None:
        """Drop each cell that one of a later interval outranks, as no window can end between the two."""
        numbers, held = sorted(self.tallies), 0
        for share, bits in enumerate(precisions(folder.lowered.slider)):
            if bits:
                cells = [self.tallies[number][share].keys for number in numbers]
                needed = hyperloglog.needed(np.concatenate(cells), bits)
                for number, kept in zip(numbers, np.split(needed, np.cumsum(list(map(len, cells)))), strict=False):
                    old = self.tallies[number]
                    self.tallies[number] = (
                        *old[:share],
                        self._thinned(number, share, old[share], kept),
                        *old[share + 1 :],
                    )
                held += int(needed.sum())
        self.until_thinned = FEW_CELLS + held + 4 * len(numbers)

    def _drop(self, folder: Folder, count: int) -> None:
        gone = self.numbers[:count]
        if self.held:
            self._slide(folder, max(self.first, gone[-1] + 1), self.end)
        super()._drop(folder, count)
        for number in gone:
            del self.tallies[number]

    def settled(self) -> Settled:
        settled = super().settled()
        return settled._replace(tallies=[self.tallies[number] for number in settled.numbers])

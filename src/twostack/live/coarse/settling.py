"""Giving up the due rows of all keys at once."""

from dataclasses import replace
from typing import Any

import numpy as np

from twostack.data.column import Array, Column, Flags, Indices
from twostack.data.edges import Position, back, beyond, for_each
from twostack.live.coarse import tallies
from twostack.live.coarse.intervals import first_opening, opening
from twostack.live.history import SETTLED, History
from twostack.live.lowered import Lowered


def due_before(w: Any, earliest: Position) -> Position:
    """A row before this is in every window that ends at `earliest` or later, and no late event comes before it."""
    return earliest + 1 if w.holds_newer else beyond(w, earliest)


def settled(lowered: Lowered, history: History) -> History:
    """With as few rows as can be. Every row must have its state."""
    rules, positions, newest = lowered.rules, history.positions, history.ends - 1
    earliest, openings = for_each(back, rules, positions[newest], rules.lateness), for_each(opening, rules, positions)
    is_needed = openings >= np.repeat(for_each(first_opening, rules, earliest), history.sizes)
    is_due = positions < np.repeat(for_each(due_before, rules, earliest), history.sizes)
    is_due = (is_due | history.is_settled) & is_needed
    is_due[newest] = False
    stays = is_due.copy()
    stays[:-1] &= ~is_due[1:] | (openings[1:] != openings[:-1])
    return replace(
        history,
        positions=np.where(stays, np.minimum(positions, openings), positions).astype(positions.dtype, copy=False),
        numbers=np.where(stays, SETTLED, history.numbered()),
        columns=[
            Column(each.values, stays if each.missing is None else stays | each.missing) for each in history.columns
        ],
        tallies=_merged(lowered, history, is_due, stays) if lowered.slider else None,
    ).where(stays | (is_needed & ~is_due))


def _merged(lowered: Lowered, history: History, is_due: Flags, stays: Flags) -> Array:
    """The tallies, with each due row counted in the next that stays."""
    assert history.tallies is not None
    merged, heirs, absent = history.tallies.copy(), np.flatnonzero(stays), history.columns[0].absent()
    heir_of: Indices = np.cumsum(stays) - stays
    rows = np.flatnonzero(is_due if absent is None else is_due & ~absent)
    columns, old = [Column(each.values[rows]) for each in history.columns], np.flatnonzero(is_due & history.is_settled)
    for at, share in enumerate(lowered.slider.shares):
        # Buckets can run to millions, so a tally that gains none passes on as it is.
        merged[heirs[heir_of[old]], at] = history.tallies[old, at]
        changed = np.arange(len(heirs)) if tallies.precision_of(share) else np.unique(heir_of[rows])
        added = changed.searchsorted(heir_of[rows]), tallies.keys_of(share, columns), np.ones(len(rows), np.int64)
        held = tallies.opened(merged[heirs[changed], at])
        owners, keys, counts = (np.append(*pair) for pair in zip(held, added, strict=True))
        if tallies.precision_of(share):
            kept = ~tallies.outranked(history.ends.searchsorted(heirs, "right")[owners], owners, keys)
            owners, keys, counts = owners[kept], keys[kept], np.where(np.isnan(keys), counts, 1)[kept]
        merged[heirs[changed], at] = tallies.tallied(len(changed), owners, keys, counts)
    return merged

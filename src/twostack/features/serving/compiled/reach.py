"""Which rows a window still needs."""

from twostack.compiler.numba.words import octets, words
from twostack.features.serving.compiled import layout as at
from twostack.features.serving.compiled.tracks import (
    edges_at,
    find,
    grouping_at,
    index_of,
    row_address,
    row_at,
    rows_before,
    step_address,
    unsettled,
    window,
)


def reach(
    header: int, step: int, keys: int, asked: int, read: int, horizon: int, whole_from: int, noted_at: int, floors: int
) -> int:
    """Flag the rows that a window has to `read`: for those that are `asked`, if any, and for any time from the horizon.

    If it has `floors` to write each key's oldest time in, it leaves out the rows that could be given up for less.
    It returns whether some rows may be gone, all being held from the time `whole_from`. With a resolution, the
    rows that have a note count as gone for times before it was `noted_at`.
    """
    h = words(header)
    s = words(step_address(h, step))
    g, skipped = grouping_at(h, s[at.GROUPING]), at.SKIPPED + 2 * s[at.GROUPING]
    by_time, lacks = s[at.MEASURE] == at.BY_TIME, False
    note = s[at.SETTLED] | s[at.EXTRA] if s[at.RESOLUTION] else 0
    for slot in range(keys):
        track = words(g[at.DIRECTORY])[slot]
        if not track:
            continue
        t, done, checked, is_first = words(track), 0, 0, True
        size, recent, settled = t[at.SIZE], find(t, t[at.SIZE], horizon), unsettled(s, t)
        for place in range(0 if asked else recent, recent + 1):
            if place < recent and not octets(asked)[index_of(h, row_address(t, place))]:
                continue
            time = row_at(t, place)[at.TIME] if place < recent else horizon
            if by_time:
                start, _, end = window(h, s, track, place if place < recent else -1, time)
            else:  # a peek sees no row in the last of these places
                start, end = rows_before(s, place + s[at.NEWER] * (place < recent))
            oldest = edges_at(h, s, time)[0] if by_time else at.NO_TIME
            lacks |= end < settled
            if note and time < noted_at:
                for each in range(max(start, checked), end if place < recent else size):
                    lacks |= row_at(t, each)[note] != 0
                checked = end
            start = max(start, settled, min(end, recent, size - 1) if floors else 0)
            if floors and is_first:
                words(floors)[slot] = oldest
            if g[at.IS_COUNTED] and place == recent:
                start = min(start, size - 1)
            end = end if by_time else max(end, place)  # rows are counted back, so those between must stay
            is_first, end = False, size if place == recent or floors or s[at.SETTLED] else end
            if whole_from != at.NO_TIME and oldest < whole_from:
                before = start - (by_time or s[at.MEASURE] == at.EXPANDING or not start)
                gone = row_at(t, min(before, size - 1))[skipped] if before >= 0 else 0
                lacks |= not g[at.IS_COUNTED] or gone != row_at(t, min(place, size - 1))[skipped]
            for each in range(max(start, done), end):
                octets(read)[index_of(h, row_address(t, each))] = True
            done = max(done, end)
    is_unseen = not g[at.IS_COUNTED] and (not by_time or edges_at(h, s, horizon)[0] < whole_from)
    return int(lacks or (whole_from != at.NO_TIME and is_unseen))


def renumber(header: int, grouping: int, keys: int, kept: int, skipped: int) -> int:
    """Write what each row's SKIPPED will be, once only the rows that are flagged are `kept`."""
    h = words(header)
    for slot in range(keys):
        track, gone = words(grouping_at(h, grouping)[at.DIRECTORY])[slot], 0
        for place in range(words(track)[at.SIZE] if track else 0):
            address = row_address(words(track), place)
            if octets(kept)[index_of(h, address)]:
                words(skipped)[index_of(h, address)] = words(address)[at.SKIPPED + 2 * grouping] + gone
            else:
                gone += 1
    return 0

"""The words that Python and compiled code share.

Rows live in *planes*, parallel arrays in which each key's *track* has a stretch of its own. The *header* holds the
window's clock and rules, and then a record for each plane: positions, missing flags, each column, event numbers, and
the stack. A record for each of the program's results follows.
A position that is a float is held as an integer that sorts the same way.
"""

from itertools import count

REACH = 2**62
"""Integer positions and lengths are below this in size, so no sum of two overflows."""
NEWEST = -(2**63)
"""In place of an instant: the track's newest position."""

FLOAT, INT, BOOL = range(3)
KIND_CODES = {float: FLOAT, int: INT, bool: BOOL}
UNTOLD, NAIVE, AWARE = range(3)
ZONE_CODES = (None, False, True)

_word = count()
# The clock. Rows numbered EVENTS and up are not yet committed.
EVENTS, NOW, ZONED = next(_word), next(_word), next(_word)
ON_WALL, LEAD, KNOWS_WALL = next(_word), next(_word), next(_word)  # the last: whether Python has read the wall clock
FUTURE = next(_word)  # no leap is refused that ends at or before this
KEYS_FROM = next(_word)
SWEEP_AT = next(_word)  # the count of events at which Python looks for idle keys
FAULT = next(_word)  # whether a kernel met something that only Python gets right
# The rules. On floats, the distances are floats too; so, always, is ROUNDING.
BY_ROWS, KEYED, ON_FLOATS = next(_word), next(_word), next(_word)
LENGTH, LATENESS, MAX_AHEAD = next(_word), next(_word), next(_word)
LOOK_BACK, LEAP, ROUNDING = next(_word), next(_word), next(_word)
LAG, OLDER, NEWER = next(_word), next(_word), next(_word)  # the last two: whether it holds that edge
TICK = next(_word)  # the positions in one unit of a plain number, or 0 if that is no time
TAKES_DATES = next(_word)
TIMESTAMP = next(_word)  # pandas' class, if it is loaded and dates are taken
# The memory.
TOP, CAPACITY, SLACK = next(_word), next(_word), next(_word)
TRACKS, TRACK_COUNT, WIDTH, RESULTS = next(_word), next(_word), next(_word), next(_word)
LOOP, FRAME = next(_word), next(_word)  # the aggregate's `answer`, and the arrays that it works on
OVERFLOW = next(_word)  # CPython writes a flag here
# Python objects: the dict of each key's track, `entry.TABLE`, and for results that are tuples `entry.record_arguments`.
KEYS, OBJECTS, RECORD = next(_word), next(_word), next(_word)
OWN_SLOTS = next(_word)  # how many tracks `update` may hand out itself: none, if comparing keys could run Python
GENERAL = next(_word)  # the address of `update`
PLANES = next(_word)

# A plane's record, in which VALUE is the next row's; or a result's, in which MISSING is its flag.
ADDRESS, ITEM_BYTES, KIND, VALUE, PLANE_WORDS = range(5)
MISSING = ADDRESS
POSITIONS, FLAGS, COLUMNS = (PLANES + k * PLANE_WORDS for k in range(3))

# A track has rows BEGIN:HIGH and room up to LIMIT. The next three say where its last window was, which is where the
# search for the next begins. Then come the stack's three marks.
BEGIN, HIGH, LIMIT, START, MIDDLE, END, MARKS = range(7)
TRACK_WORDS = MARKS + 3

# A block of events: addresses of arrays, or 0 for none. Then come those of its columns, and of each result.
# Event i goes to track SLOTS[CODES[i]], and a track is first given room for WANTED[its code] rows. An event that is
# ASKED adds nothing: it gets the result at its position, or that of no rows if its key is older than its horizon.
COUNT, KEY_COUNT, SLOTS, CODES, WANTED, TIMES = range(6)
ABSENT, NUMBERS, FIRST_NUMBER, ASKED, HORIZONS, MISSES, ARRAYS = range(6, 13)

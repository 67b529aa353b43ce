"""The words that Python and compiled code share.

Rows live in *planes*, parallel arrays in which each key's *track* has a stretch of its own. The *header* holds the
window's clock and rules, and then a record for each plane: positions, missing flags, each column, event numbers, and
the stack. A record for each result follows.
A position that is a float is held as an integer that sorts the same way.
"""

from itertools import count, islice

REACH = 2**62
"""Integer positions and lengths are below this in size, so no sum of two overflows."""
NEWEST = -(2**63)
"""In place of an instant: the track's newest position."""
EVAL, PEEK = -1, -2
"""In place of an event's number: a question, and one after which no later result may differ."""

FLOAT, INT, BOOL, TEXT, UNREADABLE = range(5)
KIND_CODES = {float: FLOAT, int: INT, bool: BOOL, str: TEXT}
UNTOLD, NAIVE, AWARE = range(3)
ZONE_CODES = (None, False, True)

_word = count()
# The clock. Rows numbered EVENTS and up are not yet committed.
EVENTS, NOW, ZONED, KEYS_FROM = islice(_word, 4)
ON_WALL, LEAD, KNOWS_WALL = islice(_word, 3)  # the last: whether Python has read the wall clock
FUTURE = next(_word)  # no leap is refused that ends at or before this
SWEEP_AT = next(_word)  # the count of events at which Python looks for idle keys
FAULT = next(_word)  # whether a kernel met something that only Python gets right
# The rules. On floats, the five distances are floats too; so, always, is ROUNDING.
BY_ROWS, KEYED, ON_FLOATS, ROUNDING = islice(_word, 4)
LENGTH, LATENESS, MAX_AHEAD, LOOK_BACK, LEAP = islice(_word, 5)
LAG, OLDER, NEWER = islice(_word, 3)  # the last two: whether it holds that edge
LEAST, SKIPNA, ANY_LINE = islice(_word, 3)  # the last: see `stacks.any_line`
TICK = next(_word)  # the positions in one unit of a plain number, or 0 if that is no time
TAKES_DATES = next(_word)
TIMESTAMP = next(_word)  # pandas' class, if it is loaded and dates are taken
# The memory. One more track follows those that are counted, and it never has a row.
TOP, CAPACITY, SLACK, WIDTH, RESULTS = islice(_word, 5)
TRACKS, TRACK_COUNT, TRACK_BYTES = islice(_word, 3)
OWN_ROWS = next(_word)  # how many of a track's OWN words are rows, which move as the rows do
# Addresses of code, or 0 for none: `driver.step`, `entry.update`, `sliding.slide`, `listings.fill`, `daba.answer`, and
# the program's loop.
STEP, GENERAL, SLIDE, LIST, DABA, LOOP = islice(_word, 6)
FRAME = next(_word)  # the arrays that the loop works on
# For `sliding`: the trees' pool, whether there is a bag of values, and the precision of any bag of cells.
POOL, SORTS, PRECISION = islice(_word, 3)
DIGESTS = next(_word)  # whether the rows are the sketch's cells, and not values
UNDO = next(_word)  # for `daba`: where the next state to be put back after a peek goes, or 0
SPLITTER_OF_ROWS = next(_word)  # if only `approx_quantile` reads the bag of values, which then holds buckets; else 0
# With a resolution: `folds.answer` and `folds.settle`, the rounding of the rows, and a state's word of faults or -1.
RESOLUTION, PERIOD, COARSE, SETTLE, ROW_ROUNDING, FAULT_FIELD = islice(_word, 6)
TALLIES, SHARES, BUCKET_SHARE, CELL_SHARE = islice(_word, 4)  # a table of objects, and its columns
# Python objects: the dict of each key's track, `objects.TABLE`, the class of tuple results, and `Plan.finish`.
KEYS, OBJECTS, RECORD, FINISH = islice(_word, 4)
WORD_OF, TEXT_OF, LEARN = islice(_word, 3)  # a `Vocabulary`'s
OWN_SLOTS = next(_word)  # how many tracks `update` may hand out itself: none, if comparing keys could run Python
PLANES = next(_word)

# A plane's record, in which VALUE is the next row's, and GIVEN the kind that `update` takes for it.
ADDRESS, ITEM_BYTES, KIND, VALUE, GIVEN, PLANE_WORDS = range(6)
POSITIONS, FLAGS, COLUMNS = (PLANES + k * PLANE_WORDS for k in range(3))
# A result's has KIND and VALUE too. READING is the address of one, or 0 for a result of the program.
MISSING, READING = 0, 1

# A track has rows BEGIN:HIGH and room up to LIMIT. The next three say where its last window was, which is where the
# search for the next begins. COMING counts a short block's rows. Then come the stack's three marks.
BEGIN, HIGH, LIMIT, START, MIDDLE, END, COMING, MARKS = range(8)
OWN = MARKS + 3
# With bags, which `readings` lays out, they hold the rows FIRST_IN:STOP_IN.
FIRST_IN, STOP_IN, BAGS = range(OWN, OWN + 3)
# With DABA, the first row of each of its runs, and the row after them; the place of its two further states; and while
# it moves to the start of its room, how far and the first row that has yet to.
DONE, LEFT, RIGHT, READY, BACK, STOP, TOTALS, MOVING, UNMOVED, DABA_WORDS = range(OWN, OWN + 10)

# A block of events: addresses of arrays, or 0 for none. Then come those of its columns, and of each result.
# Event i goes to track SLOTS[CODES[i]], and a track is first given room for WANTED[its code] rows. An event that is
# ASKED adds nothing: it gets the result at its position, or that of no rows if its key is older than its horizon.
COUNT, KEY_COUNT, SLOTS, CODES, WANTED, TIMES = range(6)
ABSENT, NUMBERS, FIRST_NUMBER, ASKED, HORIZONS, MISSES, ARRAYS = range(6, 13)

"""The words that Python and compiled code share. A time that is a float is held as an integer that sorts the same."""

from itertools import count

NO_TIME = -(2**63)
FOREVER = 2**63 - 1
NAN = 0x7FF8 << 48

# A row of the pool: its time, its number, two words for each grouping, and then its cells. SKIPPED is how many earlier
# rows of its key have been let go, which says where the grid of N rows lies. The row in hand has yet more cells.
TIME, NUMBER, SLOT, SKIPPED = range(4)

_word = count()
# The header.
POOL, WIDTH, IN_HAND = next(_word), next(_word), next(_word)
STEPS, STEP_COUNT, GROUPINGS, GROUPING_COUNT = next(_word), next(_word), next(_word), next(_word)
ON_FLOATS, ROUNDING, HAS_TIEBREAK = next(_word), next(_word), next(_word)
TOP, LIMIT, WANTED = next(_word), next(_word), next(_word)  # the free memory, and what it was too little for
PREFETCH, COMING = next(_word), next(_word)  # `prefetch_loop`, and the address of the next row, or 0
TREES, IS_EXHAUSTED = next(_word), next(_word)  # their pool, and whether that could get no more memory
BLANK = next(_word)  # the track of a key that has no rows
# Which steps to do. Word k of row i's results, which is the cell OUTPUTS[k], goes to OUT[k * STRIDE + i - FIRST].
FIRST_STEP, STOP_STEP, OUTPUTS, OUTPUT_COUNT = next(_word), next(_word), next(_word), next(_word)
OUT, STRIDE, FIRST = next(_word), next(_word), next(_word)
# Where the driver stopped, and for a window its edges. STEP is -1 between rows.
ROW, STEP, IS_PLACED, IS_LATE, START, LINE, END = (next(_word) for _ in range(7))
HEADER_WORDS = next(_word)

# What the driver does with each row: add it; add it with its own SKIPPED, after its ties; take it through the steps,
# for the first time or again; or answer at its time.
ADD, LOAD, GO_ON, REDO, PEEK = range(5)
# Why it stopped.
DONE, NEEDS_MEMORY, NEEDS_PLACES, NEEDS_SEED, NEEDS_PYTHON, WAS_LATE = range(6)

# A grouping: each slot's track, and the row in hand's track and place. Slots below OLD_KEYS may have settled states.
DIRECTORY, TRACK_WORDS, IS_NESTED, IS_COUNTED, OLD_KEYS, TRACK, PLACE, GROUPING_WORDS = range(8)

# A track: SIZE entries of (a row's address, its time), and then a cache for each window's step.
ENTRIES, SIZE, ROOM, CACHES = range(4)

# A cache. The first three say where the last window was. Rows before INTACT have not changed since Python last looked.
# Its ARRAY has room for CAPACITY states, from that of row ORIGIN on; or its TREE has the values of rows LOW:HIGH.
# A fold's BASE is the address of its settled state: 0 if it is yet to be found, and -1 if only Python can hold it.
NEAR_START, NEAR_LINE, NEAR_END, INTACT, ARRAY, CAPACITY, ORIGIN, BASE, UNSETTLED, MARKS = range(10)
LOW, HIGH, TREE = ORIGIN, CAPACITY, MARKS
CACHE_WORDS = MARKS + 3

# A step. SETTLED is the word of a row that says whether the step's states hold it; 0 if it has none.
KIND, FUNCTION, TABLE, GROUPING, CACHE, FIELDS, EMPTY, SETTLED = range(8)
MEASURE, LENGTH, SHIFT, OLDER, NEWER, RESOLUTION, STEP_WORDS = range(8, 15)
OPERATORS, KEEP, ACROSS, LAG, FOLDS, SORTED, OTHER = range(7)
BY_ROWS, BY_TIME, EXPANDING = range(3)

# The table of a SORTED step, and then that of each of its readers.
SOURCE, IS_FLOAT, SKIPNA, READERS, READER = range(5)
STATISTIC, TARGET, LEAST, Q, METHOD, SPLITTER, READER_WORDS = range(7)
QUANTILE, RANK, NUNIQUE = range(3)

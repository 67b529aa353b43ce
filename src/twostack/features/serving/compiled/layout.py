"""The words that Python and compiled code share. A time that is a float is held as an integer that sorts the same."""

from itertools import count

NO_TIME = -(2**63)
FOREVER = 2**63 - 1
NAN = 0x7FF8 << 48
LINE_WORDS = 8  # in a line of the processor's cache

# A row of the pool: its time, its number, two words for each grouping, its notes, and its cells. SKIPPED is how many
# earlier rows of its key have been let go, which says where the grid of N rows lies. The hand has yet more cells.
TIME, NUMBER, SLOT, SKIPPED = range(4)

_word = count()
# The header.
TOP, LIMIT, WANTED = next(_word), next(_word), next(_word)  # the free memory, and what it was too little for
POOL, WIDTH, IN_HAND = next(_word), next(_word), next(_word)
STEPS, STEP_COUNT, GROUPINGS, GROUPING_COUNT = next(_word), next(_word), next(_word), next(_word)
ON_FLOATS, ROUNDING, HAS_TIEBREAK = next(_word), next(_word), next(_word)
COMING = next(_word)  # the address of the next row, or 0
TREES, IS_EXHAUSTED = next(_word), next(_word)  # their pool, and whether that could get no more memory
HASHES = next(_word)  # of each text in the vocabulary
SEEDS = next(_word)  # for each step, the address of its `States.spans`
SCRATCH = next(_word)  # room for any one state
# Which steps to do. Word k of row i's results, which is the cell OUTPUTS[k], goes to OUT[k * STRIDE + i - FIRST].
FIRST_STEP, STOP_STEP, OUTPUTS, OUTPUT_COUNT = next(_word), next(_word), next(_word), next(_word)
OUT, STRIDE, FIRST = next(_word), next(_word), next(_word)
FEATURE_COUNT, FLAGS = (
    next(_word),
    next(_word),
)  # the outputs are each feature's word, and then the flags that are not 0
# Where the driver stopped, and for a window its edges. STEP is -1 between rows.
ROW, STEP, IS_PLACED, IS_LATE, START, LINE, END = (next(_word) for _ in range(7))
RUN = next(_word)  # the code of `driver.run`
HEADER_WORDS = next(_word)
ONE_ROW, NO_RESULTS = 0, -1
"""In place of a STRIDE. After one row's results come the numbers of those that are missing."""

# What the driver does with each row: add it; add it with its own SKIPPED, after its ties; take it through the steps,
# for the first time or again; or answer at its time.
ADD, LOAD, GO_ON, REDO, PEEK = range(5)
# Why it stopped.
DONE, NEEDS_MEMORY, NEEDS_PLACES, NEEDS_PYTHON, WAS_LATE, REASONS = range(6)

# A grouping: each slot's track, that of a key with no rows, and the row in hand's track and place. Slots below OLD_KEYS
# may have states.
DIRECTORY, TRACK_WORDS, IS_NESTED, IS_COUNTED, BLANK, OLD_KEYS, TRACK, PLACE, GROUPING_WORDS = range(9)

# A track: SIZE entries of (a row's address, its time); whether a row has come in among them since `abreast` last
# looked; and then a cache for each window's step.
ENTRIES, SIZE, ROOM, IS_DISTURBED, CACHES = range(5)

# A cache. The first three say where the last window was. Rows before INTACT have not changed since Python last looked.
NEAR_START, NEAR_LINE, NEAR_END, INTACT, OWN = range(5)
# For FOLDS, ARRAY has room for CAPACITY states, from that of row ORIGIN on. So it has for SETTLING, which has folded
# the rows before FOLDED, and has RECORD_COUNT records of intervals, the first SEEDED of them from its states.
ARRAY, CAPACITY, ORIGIN, MARKS = range(OWN, OWN + 4)
FOLDED, RECORDS, RECORD_COUNT, RECORD_ROOM, SEEDED = range(MARKS + 3, MARKS + 8)
# For SORTED, the BAG has the values of the rows LOW:HIGH, which stand for so many ROWS.
LOW, HIGH, ROWS, BAG = range(OWN, OWN + 4)

# A step. FUNCTION is its emitted code, and ANSWER what the driver calls. SETTLED is the note that says whether the
# step's states hold a row, and EXTRA that of how many more rows it stands for; each is 0 if the step has none.
KIND, FUNCTION, ANSWER, TABLE, GROUPING, CACHE, FIELDS, EMPTY, SETTLED, EXTRA, FADES = range(11)
# In lanes: its code, or 0 if it has none; its place in a bundle; its empty state; and the words of its results.
WIDE_FUNCTION, WIDE_CACHE, WIDE_EMPTY, TARGETS, TARGET_COUNT = range(11, 16)
MEASURE, LENGTH, SHIFT, OLDER, NEWER, RESOLUTION, STEP_WORDS = range(16, 23)
OPERATORS, KEEP, ACROSS, LAG, FOLDS, SETTLING, SORTED, OTHER = range(8)
BY_ROWS, BY_TIME, EXPANDING = range(3)

# The table of a SORTED step, and then its readers: each is the cell of its result, its `min_periods`, and a reading.
SOURCE, IS_FLOAT, IS_TEXT, SKIPNA, READERS, READER = range(6)
TARGET, IS_FLAGGED, LEAST, READING = range(4)

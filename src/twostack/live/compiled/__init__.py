"""Windows in machine code.

One driver serves every aggregate, so it is compiled once: it keeps the rows and finds the window's edges, and then
calls by address whatever gives the results. Whatever is unusual it leaves to Python, before changing anything.

plan        which parts of an aggregate can run here, and how
layout      the words that Python and compiled code share
arena       the store that owns them
vocabulary  text as integers
events      blocks of events, on their way in
driver      adding a row, and answering
sliding     keeping a window's rows in trees, for order statistics, distinct counts and sketches
statistics  which of those an aggregate is
readings    reading each from a tree
listings    the same for `top_k` and `most_common`
tree        the sorted multiset
daba        DABA in place of the two stacks
folds       intervals in place of rows, for a window with a resolution
coarse      the arena for that
objects     reading and making Python's objects
entry       `update` and `peek` themselves
short       `extend` itself, for a short block
"""

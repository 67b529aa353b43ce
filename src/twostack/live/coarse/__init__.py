"""Windows with a resolution.

Beside each row is the fold of its interval as far as that row. A row that no late event can come before is *due*, and
of an interval's due rows only the last is needed: it stays as a *settled* row, which has that state and no value.

intervals  the folds, and two stacks of whole intervals; Python and compiled code both run it
tallies    what a settled row holds for a sketch
settling   giving up the due rows of a `History`
store      every key's rows in Python; `compiled.coarse` has them in machine code
stream     the calls
stored     settled rows as a snapshot holds them
largest    `top_k` as a state of fixed size
"""

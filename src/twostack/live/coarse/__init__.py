"""Windows with a resolution. A row that no late event can come before is *settled*: only its interval's state stays.

folder   the aggregate over one interval's rows, in Python or compiled
track    one key's intervals, and two stacks over them
tallies  the same with the counts that the two sketches need
pages    many states in little memory
store    every key's track, and blocks of events
stream   the calls
stored   settled states as a snapshot holds them

Inside the library, a window of the size `Expanding()` is one of these with a single interval. It holds one state a key
and the rows within `lateness`, which is 0 unless given, and has the bits of `ts.expanding` over the rows in time order.
Rows that have no times can all be given the time 0. To embed any window in a larger snapshot, store the bytes of its
`snapshot()`, which carry their own versions.
"""

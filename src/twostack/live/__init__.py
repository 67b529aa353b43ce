"""Windows that take one event at a time. A window keeps its raw rows; everything else is derived and can be dropped.

windows    the public classes
stream     what a call does, all or nothing
locks      one call at a time, across a fork too
rules      the arguments, checked; `data.edges` says where they put a window's edges
clock      reading times, and which events are too late or too early
values     the type of the values, and widening it
lowered    the window's query, lowered for values of one type
tracks     one key's rows in Python
digests    the same for `approx_nunique`, which can drop most of them
store      every key's rows in Python
compiled   the same in arrays and machine code
split      both, for a `join` that is compiled only in part
coarse     what differs for a window with a resolution
history    rows on their way between stores, batch and snapshots
blocks     the arguments and results of `extend`
batched    a long block, by way of the batch engine
snapshot   what a snapshot holds
codec      its bytes
"""

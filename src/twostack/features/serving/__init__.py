"""A set of features, a row at a time.

The raw rows, each stored once, are the truth. Beside each lie the values that windows read of it. Each `by` has a
*track* for each key, which lists its rows in order of time. A row is placed in its tracks and then goes through the
set's *steps*. A late one also sends the rows after it through them again, if windows read windows.

live        `LiveFeatures`
service     what it holds between calls, which are all or nothing
updating    the calls on one row
extending   the calls on a table or a panel
timing      the set's clock, and what live refuses
intake      the columns of a table or a panel, and the results as one
single      the same for one row
bars        the same for a panel's next time
results     the results of many rows
rows        rows in columns, on their way in, or between stores and snapshots
cells       a node's value as words
plan        the steps, for columns of known kinds
assembly    a plan as machine code
compiled    taking rows through the steps
across      the steps that compare keys
twins       each step in Python, for what has no machine code or faults in it
store       the rows, the tracks and their memory
arena       memory for compiled code
bundles     the memory and the threads of keys in lanes
states      what stands for the older rows of an endless window
sweeping    letting go of what no window can reach
thinning    the same for sketches
snapshot    what a snapshot holds
restoring   going on from one
"""

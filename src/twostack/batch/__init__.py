"""Every window of some columns at once. It knows arrays, and nothing of the containers that they came from.

keys       numbering the groups
sorting    stable sorts, by counting and by time
arrange    putting rows in order of group and time
grid       the rows or times at which a `step` wants results
bounds     which of the arranged rows each result covers
plan       all of the above for one call, shared by its aggregates
axes       the plan for the many series of an N-d array
run        the way in
jobs       the job that does each pass of a query
mending    redoing in Python the results that faulted
chunks     feeding the jobs, on threads
fold       two stacks over any windows, in Python or compiled
intervals  the same for windows with a resolution
lanes      the same for windows of N rows, in SIMD lanes
running    float sums and means of N rows, where adding and subtracting is exact
strips     one long series of `ewm`, cut up for lanes and threads
slide      the aggregates that have a sliding structure
pointwise  the `map` and `premap` around those
matrices   every pair of columns at once
threads    the pool
"""

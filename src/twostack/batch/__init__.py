"""Every window of some columns at once. It knows arrays, and nothing of the containers that they came from.

options   the window's arguments, checked
keys      numbering the groups
sorting   stable sorts, by counting and by time
arrange   putting rows in order of group and time
queries   the rows or times at which a `step` wants results
windows   which of the arranged rows each result covers: by rows
times     the same by time
uneven    the same at given times, by the calendar, and between explicit bounds
calendar  days and months in a time zone
plan      all of the above for one call, shared by its aggregates
stacked   the plan for the many series of an N-d array
run       the way in
parts     the requests, as work that gives one column each
jobs      choosing each part's path
chunks    feeding the kernels, on threads
repeat    a short cut for small calls
fold      the two-stack kernel for any windows, in Python or compiled
tree      the same where the windows move backwards
lanes     the same for windows of N rows, in SIMD lanes
strips    cutting the series for the lanes
slide     the aggregates that have a sliding structure
pointwise the `map` and `premap` around those
results   the types that results come in
threads   the pool
"""

"""The batch form of the structures: all the values are known beforehand, so they can be sorted first.

segments   the work to do, and the rows sorted a segment at a time
edges      the one loop that moves a window's edges; each structure gives it `begin`, `change` and `read`
quantiles  a bitset of sorted places, with a cursor
network    quantiles of windows of a few rows
tallies    rank, mad, top_k, mode and most_common
distinct   nunique
registers  HyperLogLog
wavelet    for windows that jump about too much to sweep

They work on machine numbers and run compiled. Plain Python is better served by the structures one package up.
"""

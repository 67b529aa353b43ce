"""Data as everything inside sees it, whichever container it came in.

kinds   the kinds of values
column  an array of them, and which are missing
ticks   times as integers
times   the same for one time
edges   where a window's edges fall
"""

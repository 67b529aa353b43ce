"""Data as everything inside sees it, whichever container it came in.

kinds   the kinds of values
column  an array of them, and which are missing
ticks   times as integers
"""

"""Containers in and out.

rolling      the public call, which picks a module by the library that the data comes from
ewm          the same for exponential weights, as aggregates over an expanding window
methods      what it returns: `agg`, and a method for each built-in, some of them in `order_methods`
schedule     `size`, `on`, `by`, `at` and `step`, turned into plans once for all the aggregates
eager        naming, running and delivering the aggregates of data in memory
codes        integers in place of strings and dates, for aggregates that only compare them
source       a column of any library: reading, grouping, and writing results of its kind
call         the arguments, as they were given
libraries    which module handles some data

numpy, pandas, polars, arrow, xarray    one library each, imported only when the data is theirs
pandas_arrow pandas' columns of Arrow's types
lazy         Polars' expressions and lazy frames
"""

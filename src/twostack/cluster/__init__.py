"""The same call on a cluster. An engine only moves rows: each task runs the batch code on a *piece*, which is some
rows of its own and the neighbours that their windows reach.

job      a call as tasks get it, and how far its windows reach
parcel   the columns that travel between tasks
piece    the results of a piece, and the rows that it must pass on
rounds   work that takes a shuffle or several, each of which brings together the rows that some windows need
sets     a set of features, in rounds
calls    `rolling` in rounds: with `at`, with `step`, or with windows that need all of a key's rows
dask/    partitions hand their edges to their neighbours
spark/   a shuffle cuts each series at grid lines; a stream keeps each key's tail as its state
"""

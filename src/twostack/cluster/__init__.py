"""The same call on a cluster. An engine only moves rows: each task runs the batch code on a *piece*, which is some
rows of its own and the neighbours that their windows reach.

job      a call as tasks get it, and how far its windows reach
parcel   the columns that travel between tasks
piece    the results of a piece, and the rows that it must pass on
dask/    partitions hand their edges to their neighbours
spark/   a shuffle cuts each series at grid lines; a stream keeps each key's tail as its state
"""

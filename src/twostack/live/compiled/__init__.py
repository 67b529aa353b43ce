"""Windows in machine code. Only `layout` and `pace` can be imported without Numba.

One driver serves every aggregate, so it is compiled once: it keeps the rows and finds the window's edges, and then
calls a small kernel for each part of the aggregate. Whatever is unusual it leaves to Python, before changing anything.

pace     when a window moves here
layout   the words that Python and compiled code share
arena    the store that owns them
events   blocks of events, on their way in
driver   adding a row, and answering
entry    `update` itself: Python objects in and out
"""

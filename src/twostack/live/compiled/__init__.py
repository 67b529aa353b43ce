"""Windows in machine code.

One driver serves every aggregate, so it is compiled once: it keeps the rows and finds the window's edges, and then
calls the aggregate's loop by address. Whatever is unusual it leaves to Python, before changing anything.

layout   the words that Python and compiled code share
arena    the store that owns them
events   blocks of events, on their way in
driver   adding a row, and answering
entry    `update` itself: Python objects in and out
"""

"""An aggregate's functions are called with symbols, once for each way through their branches.

admission  which functions may be traced, and what they read from outside
symbols    Python's arithmetic, with a guard wherever machine arithmetic would differ
functions  the builtins and `math` functions, likewise
paths      following every branch
nodes      the recorded operations
program    finding the fields of the state
states     between those fields and the state in Python
memo       tracing each aggregate once
fusion     several programs as one
steps      a program as a SIMD lane takes it
shortcuts  what those steps can leave out while numbers are ordinary
"""

"""From an aggregate's Python functions to machine code.

tracing  calling the functions with symbols, which records a `Program` of straight-line arithmetic
llvm     the few loops around a program, emitted for each aggregate in milliseconds
kernel   loops that are the same for every aggregate, written in Python and compiled by Numba once for a machine
bits     counting bits, which kernels do with instructions of their own
numba    what it takes to compile kernels and keep them on disk
policy   when a process begins to compile

Only `llvm` and `numba` import those libraries, and nothing imports either before it is needed.
"""

"""Compiling an aggregate, and the kernels that run it.

An aggregate's functions are *traced*: called with symbols in place of numbers, once for each way through their
branches. What they did is a `Program` of straight-line arithmetic, which becomes scalar or SIMD machine code.

    admit      which functions may be traced, and what they read from outside
    symbols    Python's arithmetic, with a guard wherever machine arithmetic would differ
    functions  the builtins and `math` functions, likewise
    paths      following every branch
    graph      the recorded operations
    program    finding the fields of the state
    steps      the program as a SIMD lane takes it
    fold       the program, or the plain functions, behind the one interface that kernels call
    kernel     loops that run either in Python or compiled
    bits       counting bits, which has instructions of its own
    ranks      comparing several values at once, likewise
    native     Numba and LLVM, imported only when a kernel is first needed
"""

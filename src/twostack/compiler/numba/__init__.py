"""Everything that touches Numba.

compile            handing it a kernel
cache              kernels on disk
words              raw memory, CPython's functions, and calls by address
vectors            short arrays of words, searched and shifted with no branch
switch             a Python function that turns into a compiled one
bit_instructions   what `compiler.bits` becomes
"""

"""Compiling. Importing this package does not import Numba; only `jit.native` does, when a kernel is first needed."""

"""Everything that touches Numba or LLVM."""

"""An aggregate's loops, emitted straight to LLVM.

machine     the processor, and machine code for it
builder     loops, branches, variables and arrays, so that what follows reads as the code it emits
operations  a program's arithmetic, on one state or on a vector of them
frame       the arrays that a loop is given, and reading and writing rows and states in them
watch       whether the values that a shortcut relies on are ordinary
blocks      windows of N rows, a block in each lane
running     their float sums, while nothing rounds
ranges      windows between any rows: many for a batch, or one for a live event
intervals   windows with a resolution
states      one operation on states, for a caller with an order of its own
rows        arithmetic on each row, with no window
cells       the steps of a live set of features
loops       the compiled loops, as their callers see them
"""

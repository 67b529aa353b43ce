"""The part of a live set that runs as machine code. Its arguments are addresses.

layout     the words that it shares with Python
tracks     a key's rows, and which of them a window holds
driver     taking rows through the steps, one at a time
folds      a step with two stacks of rows
settling   a step that gives up its older rows for states
order      a step with a tree of values
abreast    taking the rows of several keys through the steps at once, a key in each lane
reach      which rows are still needed
"""

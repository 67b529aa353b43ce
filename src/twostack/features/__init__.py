"""Many features written once, as a graph of windows and arithmetic.

nodes        the graph, in which equal nodes are one
operators    each operator, as a function of scalars, and the kinds that it takes and gives
fields       the windows that have several results
expressions  `Expr`, which builds nodes
formulas     the same from text
printing     and back to text
lowering     a set's nodes in order, with their kinds and their reach
sets         `Features`
tables       the columns of any table, and the results as one of its kind
panels       the same for 2-D arrays
frames       lazy frames and datasets, as those
stages       the order of a batch's work
tiles        cutting the rows into tiles
batch        doing that work, a tile of keys at a time
windows      a tile's windows and lags
walks        the commonest of those, made ready once
ranks        a tile's ranks across keys
arithmetic   a tile's operators, in Python or as one compiled loop
text         operators on strings, as those on integers
values       a node's values in a batch
"""

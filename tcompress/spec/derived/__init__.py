"""Limits on quantities that are computed from the values, and what those limits ask of each cell.

`syntax` parses an expression, and `binding` turns it into a tree of `nodes` over a file's variables. An allowance
for the root's error is then passed down the tree to each variable's cells, which `tracing` does for one chunk.
"""

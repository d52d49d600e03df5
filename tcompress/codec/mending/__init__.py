"""The encoder of chunks with conditions that the models know nothing of: cells' own limits, thresholds and pools.

The values are first encoded as ordinary chunks, with steps that suit most cells. The result is then decoded and
*mended*: groups of cells are shifted, cells are flipped across a threshold, and single cells are moved.
"""

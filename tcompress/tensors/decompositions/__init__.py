"""Decompositions of a tensor whose entries are all known."""

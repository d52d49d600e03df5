"""Sums over one chunk: from its factors where its values are linear in them, or else from the values."""

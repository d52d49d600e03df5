"""Statistics of stored variables: from a chunk's factors where that is possible, and else from its values."""

"""How a chunk's values become the whole numbers that models see, and the way back."""

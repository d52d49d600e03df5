"""Low-rank functions fitted to scattered samples, and tensors fitted to some of their entries."""

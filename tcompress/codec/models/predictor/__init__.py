"""The neighbour predictor: least-squares weights, refined by a small network."""

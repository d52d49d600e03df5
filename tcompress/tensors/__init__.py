"""Tensor mathematics: decompositions, sketches, bases and functional fits."""

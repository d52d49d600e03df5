"""Prediction from coarse grids to fine ones, with fitted taps. Start at `model`; formats/pyramid.md has the bits."""

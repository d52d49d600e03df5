"""Thresholds, limits for each cell, and limits on expressions, among the variables of a whole file."""

"""Selecting by the values of coordinates."""

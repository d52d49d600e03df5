"""Refilling, copying, marking and creating HDF5 files."""

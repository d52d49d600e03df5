"""Listing the variables of an HDF5 file."""

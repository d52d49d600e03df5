"""Checking HDF5 files through the library alone, apart from the encoder's way of reading them."""

"""Whole files in and out: netCDF, HDF5, .npy and raw binary."""

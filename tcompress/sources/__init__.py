"""netCDF, HDF5, .npy and raw files, in and out, a slab at a time."""

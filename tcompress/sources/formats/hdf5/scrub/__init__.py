"""Finding the bytes that an HDF5 file no longer uses, so that its skeleton leaves them out."""

"""HDF5 files, netCDF-4 and MATLAB 7.3 among them.

The skeleton is the file's own bytes without the storage of its arrays, so links, references, types and
whatever else HDF5 can hold come back without being understood here.
"""

NO_PLAIN_ARRAY = "not a plain array"  # why a dataset of records stays whole in the skeleton

"""The codec as a filter in other people's containers: HDF5, netCDF-4 and zarr."""

from tcompress.filters.libraries import register

__all__ = ["register"]

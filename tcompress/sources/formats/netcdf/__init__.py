"""What goes through the netCDF library, for classic and netCDF-4 files alike."""

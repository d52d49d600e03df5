"""Whatever xarray holds, or one of its backends reads."""

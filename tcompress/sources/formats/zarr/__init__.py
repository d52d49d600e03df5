"""zarr stores of formats 2 and 3, which are folders."""

"""Error-bounded compression of scientific simulation data."""

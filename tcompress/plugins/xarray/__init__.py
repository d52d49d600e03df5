"""xarray: `open_dataset("run.tcz")` works by entry point, and `write` goes the other way."""

from tcompress.extras import needs

with needs("xarray"):
    from tcompress.plugins.xarray.backend import Backend
    from tcompress.plugins.xarray.writer import write

__all__ = ["Backend", "write"]

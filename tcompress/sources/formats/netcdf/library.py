"""Opening a file with the netCDF library."""

import os
from pathlib import Path
from typing import Any


def open_netcdf(path: Path, mode: str = "r", auto_complex: bool = False) -> Any:
    """Return a `netCDF4.Dataset`, also for a path that is not UTF-8."""
    import netCDF4

    # Latin-1 passes any bytes of a path through unchanged.
    name = os.fsencode(path.absolute()).decode("latin-1")
    return netCDF4.Dataset(name, mode, encoding="latin-1", auto_complex=auto_complex)  # type: ignore[arg-type]

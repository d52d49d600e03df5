"""Opening a file with the netCDF library, which takes a path as bytes."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tcompress.base.system import system


def open_netcdf(path: Path, mode: str = "r", auto_complex: bool = False) -> Any:
    """Return a `netCDF4.Dataset`, whatever letters its path has."""
    import netCDF4

    # Latin-1 passes any bytes of a path through unchanged.
    name = system.c_path(path.absolute()).decode("latin-1")
    return netCDF4.Dataset(name, mode, encoding="latin-1", auto_complex=auto_complex)  # type: ignore[arg-type]


@contextmanager
def create_netcdf(draft: Path) -> Iterator[Any]:
    """Yield a new `netCDF4.Dataset`. It is named afterwards, as on Windows the library cannot give every name."""
    plain = draft.with_name(uuid.uuid4().hex[:8])
    with open_netcdf(plain, "w", auto_complex=True) as file:
        yield file
    system.replace(plain, draft)

"""Small trees to pack, and ways to compare them."""

import os
import stat

import netCDF4
import numpy as np
from sample_files import add, arrays, wave

EXAMPLE_POLICY = """
range_error = 1e-3

[[rule]]
files = "atm/**"
variables = ["PRECT", "Q*"]
pointwise_rel_error = 1e-2

[[rule]]
files = "ocean/*.nc"
concat = "time"        # one archive, and one copy of the grid
"""


def step(path, number=0, names=("T",), format="NETCDF3_CLASSIC"):
    """One step of a run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in {"time": None, "y": 60, "x": 80}.items():
            file.createDimension(name, length)
        add(file, "time", np.float64([number]), "time", units="days since 2000-01-01")
        for index, name in enumerate(names):
            add(file, name, wave((1, 60, 80), 10 * number + index))
    return path


def sample_tree(root):
    step(root / "atm/day/x.nc", 1, ("T", "PRECT", "Q1"), "NETCDF4")
    step(root / "atm/y.nc", 2)
    for number in (1, 2, 10):
        step(root / f"ocean/sea_{number}.nc", number, ("T", "Q1"))
    (root / "README").write_text("What this run is.")
    (root / "empty").mkdir()
    return root


def paths_in(root):
    """List a tree, apart from a packed one's own folder."""
    paths = (path.relative_to(root) for path in root.rglob("*"))
    return sorted(path.as_posix() for path in paths if path.parts[0] != ".tcompress")


def contents(root):
    def content(path):
        if path.is_symlink():
            return os.readlink(path)  # noqa: PTH115
        data = path.is_file() and path.read_bytes()
        is_hdf5 = data and data.startswith(b"\x89HDF")  # whose unused bytes are not kept
        return {name: values.tobytes() for name, values in arrays(path).items()} if is_hdf5 else data

    return {name: content(root / name) for name in paths_in(root)}


def modes_and_times(root):
    statuses = {name: os.lstat(root / name) for name in [".", *paths_in(root)]}
    return {name: (stat.filemode(each.st_mode), each.st_mtime_ns) for name, each in statuses.items()}


def statuses(result):
    return {source: each.status for each in result.files for source in each.sources}

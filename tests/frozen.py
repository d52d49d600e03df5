"""Reading formats/frozen. Run as a script, it prints the fingerprints of all that it holds, as JSON."""

import hashlib
import json
import shutil
import tempfile
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np

import tcompress
import tcompress.plugins.hdf5
from tcompress import tensors
from tcompress.codec.reading import Chunk

FOLDER = Path(__file__).parents[1] / "formats" / "frozen"
PREFIXES = {1: "", 2: "format-2/"}  # of the names of each format's files
FITTED_POINTS = (np.arange(1, 7 * 12 + 1) * 0.618034 % 1).reshape(12, 7)


class FrozenChunk(NamedTuple):
    data: bytes
    shape: tuple
    dtype: np.dtype
    coords: np.ndarray | None


def fingerprint(values):
    """Return the type, the shape, and the SHA-256 of the little-endian values in C order."""
    values = np.asarray(values, values.dtype.newbyteorder("<"))
    shape = "x".join(map(str, values.shape))
    return f"{values.dtype.str[1:]} [{shape}] {hashlib.sha256(values.tobytes()).hexdigest()}"


def fingerprints(arrays):
    return {name: fingerprint(values) for name, values in arrays.items()}


def manifest_path(version):
    return FOLDER / PREFIXES[version] / "manifest.json"


@cache
def manifest(*versions):
    """Return the fingerprints of each file, by its path in the folder. By default, those of all formats."""
    listed = {version: json.loads(manifest_path(version).read_text()) for version in versions or PREFIXES}
    return {PREFIXES[version] + name: each for version, files in listed.items() for name, each in files.items()}


def names(*suffixes):
    return [name for name in manifest() if name.endswith(suffixes)]


def points_beside(path):
    return np.load(points) if (points := path.with_suffix(".npy")).exists() else None


def chunk(name):
    dtype, shape, _ = manifest()[name]["values"].split()
    return FrozenChunk(
        (FOLDER / name).read_bytes(),
        tuple(int(length) for length in shape.strip("[]").split("x") if length),
        np.dtype(dtype),
        points_beside(FOLDER / name),
    )


def read_container(path):
    with tcompress.open(path) as file:
        assert not file.check()
        arrays = {name: np.asarray(variable[...]) for name, variable in file.items()}
        tiers = {name: len(variable.summary.tiers) for name, variable in file.items()}
    for name, count in tiers.items():
        for tier in range(count - 1):
            with tcompress.open(path, tier=tier) as file:
                arrays[f"{name}, tier {tier}"] = file[name][...]
    return arrays


@contextmanager
def restored(path, name, **keywords):
    with tempfile.TemporaryDirectory() as scratch:
        yield tcompress.decode_file(path, Path(scratch, name), **keywords)


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return {name: variable[...] for name, variable in file.variables.items()}


def read_hdf5(path):
    with h5py.File(path) as file:
        file.visit((paths := []).append)
        return {name: file[name][...] for name in paths if getattr(file[name], "shape", None) is not None}


def read_zarr(path):
    import zarr

    with zarr.storage.ZipStore(path) as store:
        return {"values": zarr.open_array(store, mode="r")[...]}


def read_store(path):
    import zarr

    return {name: zarr.open_array(path / name, mode="r")[...] for name in ("T", "steps")}


def read_bytes(path):
    return {"bytes": np.fromfile(path, "u1")}


def read_restored(suffix, reader, path):
    with restored(path, f"restored{suffix}") as (source,):
        return reader(source)


def read_members(path):
    with restored(path, "members", split=True) as sources:
        return {f"{each.name}/{name}": values for each in sources for name, values in read_netcdf(each).items()}


def read_tree(path):
    with tempfile.TemporaryDirectory() as scratch:
        packed, back = Path(scratch, "packed"), Path(scratch, "back")
        shutil.unpack_archive(path, packed)
        assert tcompress.decode_tree(packed, back)
        files = sorted(each for each in back.rglob("*") if each.is_file())
        return {each.relative_to(back).as_posix(): np.fromfile(each, "u1") for each in files}


def read_blob(path):
    values = tcompress.decode(path.read_bytes(), coords=points_beside(path))
    return {"values": np.ma.getdata(values), "mask": np.ma.getmaskarray(values)}


def read_fitted(path):
    """A fitted model's last bits depend on the machine, so its values are rounded."""
    return {"values": tensors.load(path)(FITTED_POINTS).astype("f4")}


READERS = {
    ".tcz": read_container,
    ".nc.tcz": partial(read_restored, ".nc", read_netcdf),
    ".h5.tcz": partial(read_restored, ".h5", read_hdf5),
    ".zarr.tcz": partial(read_restored, ".zarr", read_store),
    ".dat.tcz": partial(read_restored, ".dat", read_bytes),
    ".series.tcz": read_members,
    ".tree.zip": read_tree,
    ".blob": read_blob,
    ".h5": read_hdf5,
    ".zarr.zip": read_zarr,
    ".npz": read_fitted,
}


def read(name):
    """Return a frozen file's arrays by name."""
    if name.endswith(".chunk"):
        return {"values": Chunk(*chunk(name)).read()}
    return READERS["".join(Path(name).suffixes)](FOLDER / name)


if __name__ == "__main__":
    print(json.dumps({name: fingerprints(read(name)) for name in manifest()}))

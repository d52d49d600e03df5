"""Reading formats/frozen. Run as a script, it prints the fingerprints of all that it holds, as JSON."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np

import tcompress
import tcompress.plugins.hdf5
from tcompress.codec.reading import Chunk

FOLDER = Path(__file__).parents[1] / "formats" / "frozen"
MANIFEST = FOLDER / "manifest.json"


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


def manifest():
    return json.loads(MANIFEST.read_text())


def chunk_names():
    return [name for name in manifest() if name.endswith(".chunk")]


def chunk(name):
    dtype, shape, _ = manifest()[name]["values"].split()
    points = (FOLDER / name).with_suffix(".npy")
    return FrozenChunk(
        (FOLDER / name).read_bytes(),
        tuple(int(length) for length in shape.strip("[]").split("x") if length),
        np.dtype(dtype),
        np.load(points) if points.exists() else None,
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


def read_restored(path):
    with tempfile.TemporaryDirectory() as scratch:
        tcompress.decode_file(path, f"{scratch}/restored.nc")
        with netCDF4.Dataset(f"{scratch}/restored.nc") as file:
            file.set_auto_maskandscale(False)
            return {name: variable[...] for name, variable in file.variables.items()}


def read_blob(path):
    values = tcompress.decode(path.read_bytes())
    return {"values": np.ma.getdata(values), "mask": np.ma.getmaskarray(values)}


def read_hdf5(path):
    with h5py.File(path) as file:
        return {name: dataset[...] for name, dataset in file.items()}


def read_zarr(path):
    import zarr

    with zarr.storage.ZipStore(path) as store:
        return {"values": zarr.open_array(store, mode="r")[...]}


READERS = {
    ".nc.tcz": read_restored,
    ".tcz": read_container,
    ".blob": read_blob,
    ".h5": read_hdf5,
    ".zarr.zip": read_zarr,
}


def read(name):
    """Return a frozen file's arrays by name."""
    if name.endswith(".chunk"):
        return {"values": Chunk(*chunk(name)).read()}
    return READERS["".join(Path(name).suffixes)](FOLDER / name)


if __name__ == "__main__":
    print(json.dumps({name: fingerprints(read(name)) for name in manifest()}))

"""Small files with every feature that must survive, and checks that use only the formats' own libraries."""

import re
import shutil
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from click.testing import CliRunner

from tcompress.cli import cli

SHAPE = (6, 30, 40)


def wave(shape=SHAPE, seed=0, dtype="f4"):
    """A smooth field near 280, with a little noise."""
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(*(np.linspace(0, 3, n) for n in shape), indexing="ij", sparse=True)
    smooth = sum(np.sin(x * rng.uniform(0.5, 2) + rng.uniform(0, 6)) for x in axes)
    return (280 + 10 * smooth + rng.normal(0, 0.01, shape)).astype(dtype)


def run(*words, status=0):
    """Run a command, which may fail only in the orderly way."""
    result = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code in np.ravel(status), result.output
    return result.output if result.exit_code else result.stdout


def add(group, name, values, dims=("time", "y", "x"), options=(), **attrs):
    variable = group.createVariable(name, values.dtype, dims, fill_value=attrs.pop("_FillValue", None), **dict(options))
    variable.set_auto_maskandscale(False)
    variable.setncatts(attrs)
    variable[...] = values
    return variable


def netcdf(path, format="NETCDF4", seed=0, steps=SHAPE[0], start=0):
    shape = (steps, *SHAPE[1:])
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"title": "a test", "z": np.int16(3), "a": np.float32([1.5, 2]), "seed": seed})
        for name, length in {"time": None, "y": 30, "x": 40, "text": 5}.items():
            file.createDimension(name, length)
        deflated = {"zlib": True, "chunksizes": (4, 16, 25)} if format.startswith("NETCDF4") else {}
        add(file, "time", np.arange(start, start + steps, dtype="f8"), "time", units="days since 2000-01-01")
        add(file, "label", np.full((steps, 5), b"a"), ("time", "text"))
        add(file, "lat", wave(SHAPE[1:], 99), ("y", "x"), units="degrees_north")
        add(file, "count", np.arange(steps, dtype="i2"), "time")
        add(file, "scalar", np.float64(2.5), ())
        land = wave(shape, seed)
        land[:, :5] = -999
        add(file, "T", land, options=deflated, _FillValue=np.float32(-999), coordinates="lat", units="K")
        packed = ((wave(shape, seed + 1) - 280) * 500).astype("i2")
        add(file, "packed", packed, scale_factor=np.float32(0.002), add_offset=np.float32(280))
        add(file, "rain", np.maximum(wave(shape, seed + 2) - 285, 0) * 1e-4)
    return path


def rich_netcdf4(path):
    netcdf(path)
    with netCDF4.Dataset(path, "a") as file:
        file.setncattr_string("words", ["one", "twö"])
        file.createDimension("nothing", None)
        file.createVariable("empty", "f4", ("nothing", "x"))
        file.createVariable("unwritten", "f4", ("y", "x"))
        pair = file.createCompoundType(np.dtype([("a", "i4"), ("b", "f8")]), "pair")
        file.createVariable("pairs", pair, "text")[:] = np.array([(i, i / 3) for i in range(5)], pair.dtype)
        sky = file.createEnumType("u1", "sky", {"clear": 0, "cloudy": 1})
        file.createVariable("skies", sky, "text", fill_value=0)[:] = np.uint8([0, 1, 1, 0, 1])
        file.createVariable("ragged", file.createVLType("i4", "row"), "text")[1] = np.int32([1, 2, 3])
        file.createVariable("names", str, "text")[:] = np.array(["a", "bb", "", "Åre", "e"], object)
        lagging = file.createVariable("lagging", "f4", ("time", "y", "x"), zlib=True)
        lagging[:4] = wave((4, 30, 40), 3)
        add(file, "text", wave(SHAPE, 4))  # named like a dimension that it does not have
        group = file.createGroup("ocean/deep")
        group.note = "inner"
        options = {"endian": "big", "fletcher32": True, "zlib": True, "shuffle": False}
        add(group, "salt", wave(SHAPE, 5, ">f8"), options=options)
    return path


def rich_hdf5(path, libver=None):
    with h5py.File(path, "w", userblock_size=1024, libver=libver, track_order=libver is not None) as file:
        file["plain"] = wave()
        file["big"] = wave(seed=1, dtype=">f8")
        file["half"] = wave(seed=1, dtype="f2")
        file["complex"] = wave(seed=2) + 1j * wave(seed=3)
        pairs = (wave(seed=4) + 1j * wave(seed=5)).astype(">c16").view([("real", ">f8"), ("imag", ">f8")])
        file.create_dataset("pairs", data=pairs, chunks=(4, 16, 25), compression="lzf")
        filters = {
            "chunked": {},
            "gzip": {"compression": 6},
            "shuffled": {"compression": 1, "shuffle": True},
            "lzf": {"compression": "lzf", "fletcher32": True},
            "rounded": {"scaleoffset": 3},
        }
        for name, options in filters.items():
            file.create_dataset(f"g/{name}", data=wave(seed=len(name)), chunks=(4, 16, 25), **options)
        file.create_dataset("g/grows", data=wave(), chunks=(4, 16, 7), maxshape=(6, 30, None), compression=1)
        sparse = file.create_dataset("sparse", (40, 30, 40), "f4", chunks=(5, 30, 40), compression=1)
        sparse[10:16] = wave()
        file["time"] = np.linspace(0, 1, 5000)
        file["scale"] = np.arange(30.0)
        file["scale"].make_scale("y")
        file["plain"].dims[1].attach_scale(file["scale"])
        file["g/hard"] = file["plain"]
        file["g/loop"] = file["g"]
        file["soft"] = h5py.SoftLink("/g/gzip")
        file["dangling"] = h5py.SoftLink("/nowhere")
        file["outside"] = h5py.ExternalLink("other.h5", "/data")
        file["kind"] = np.dtype([("a", "i2"), ("s", "S3")])
        file.create_dataset("table", data=np.array([(1, b"ab")], file["kind"].dtype), dtype=file["kind"])
        file["refs"] = np.array([file["g/lzf"].ref, file["g"].ref], h5py.ref_dtype)
        file["big"].attrs["region"] = file["plain"].regionref[1:3, :, 5]
        file["big"].attrs.update({"nothing": h5py.Empty("f4"), "bytes": np.bytes_(b"\xb0C"), "grid": np.eye(2)})
        file["null"] = h5py.Empty("i4")
        file["flags"] = wave() > 280
        file["fixed"] = np.array([b"ab", b"cde"])
        file["sentence"] = "a scalar string"
    with path.open("r+b") as raw:
        raw.write(b"a user block")
    return path


def header(path, storage=True):
    """Return what ncdump or h5dump tells of a file's structure, but for names, sizes and version stamps."""
    storage = storage and h5py.is_hdf5(path)
    is_netcdf = path.suffix in (".nc", ".cdf")
    command = ["ncdump", "-h" + "s" * storage] if is_netcdf else ["h5dump", "-H" + "p" * storage]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    text = subprocess.run([*command, path], capture_output=True, check=True).stdout.decode(errors="replace")
    text = re.sub(r'(?ms)^\s*\S+:tcompress = .*?\n|^( *)ATTRIBUTE "tcompress" \{\n.*?^\1\}\n', "", text)
    return [line for line in text.splitlines()[1:] if not re.match(r"\s*(SIZE|OFFSET) \d", line)]


def arrays(path):
    """Read the stored values of every variable that holds numbers or fixed-length text."""
    found = {}
    if not h5py.is_hdf5(path):
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            file.set_auto_chartostring(False)
            return {name: np.asarray(variable[...]) for name, variable in file.variables.items()}

    def read(name, item):
        if isinstance(item, h5py.Dataset) and item.shape is not None and item.dtype.kind in "biufcS":
            found[name.replace("_nc4_non_coord_", "~")] = np.asarray(item[...])
        elif isinstance(item, h5py.Dataset) and item.dtype.names == ("real", "imag"):
            found[name] = item["real"] + 1j * item["imag"]

    with h5py.File(path) as file:
        file.visititems(read)
    return found | {name.replace("~", ""): found.pop(name) for name in list(found) if "~" in name}


def assert_close(original, decoded, lossy, range_error, holes=(-999,)):
    """Check that the variables in `lossy` are within the bound, and that all others are identical."""
    before, after = arrays(original), arrays(decoded)
    for name, values in before.items():
        assert (after[name].dtype, after[name].shape) == (values.dtype, values.shape), name
        if name not in lossy:
            assert after[name].tobytes() == values.tobytes(), name
            continue
        is_hole = np.isin(values, holes) & (values.dtype.kind == "f")
        present = ~is_hole & (np.abs(values) < np.float64(1e30))
        assert np.array_equal(after[name][~present], values[~present], equal_nan=True), name
        wide = values[present].astype(complex)
        spread = max(np.ptp(wide.real), np.ptp(wide.imag))
        assert np.abs(after[name][present] - wide).max() <= range_error * spread, name


def lossy_names(summary):
    return {variable.name for variable in summary.variables if not variable.exact}


SHARED = next((p / "shared/files" for p in Path(__file__).parents if (p / "shared/files").is_dir()), None)

"""Writers of the frozen files that are made from other files. Each works in an empty folder."""

import os
import shutil
from pathlib import Path
from unittest import mock

import h5py
import netCDF4
import numpy as np
import sample_files
import zarr
from frozen_chunks import f4, rough, waves, with_holes
from frozen_files import FIELD
from sample_files import add

from tcompress import decode_file, encode_file, encode_tree
from tcompress.container.format import compression
from tcompress.files.archives import skeletons
from tcompress.sources import skeleton

LARGE = f4(280 + 10 * waves(4, 30, 40))


def shared(path):
    """Steps with limits of their own, a mosaic of blocks, whole numbers, and a variable that repeats another."""
    blocks = f4(waves(24, 24, 24)).reshape(3, 8, 3, 8, 3, 8).transpose(4, 2, 0, 1, 3, 5).reshape(27, 8, 8, 8)
    with h5py.File("a.h5", "w") as file:
        for number, step in enumerate(f4(waves(24, 40, 110))[:6]):
            step = step * (1 + number)
            step[5, 5:9], step[6, 6] = np.nan, -9999
            file[f"step_{number}/u"] = step
        for number, block in enumerate(blocks):
            file[f"block{number}/density"] = np.where(block > 1.2, np.float32(0.1), block)
            file[f"block{number}/density"].attrs["_FillValue"] = np.float32(0.1)
            file[f"block{number}/heat"] = (3000 * block).astype("i2")
        file["field"], file["twin"] = LARGE, LARGE
    with mock.patch.object(skeleton, "RELATIVE_SHARE", 2):
        encode_file("a.h5", path, range_error={"*": 1e-2, "heat": 1e-2})


def month(number, times):
    """Each month has its own packing, fill value, origin of time and number of stations."""
    values = (280 + 10 * waves(4, 30, 40)) * (1 + number / 10)
    scale, offset, fill = np.ptp(values) / 600, (values.max() + values.min()) / 2, np.int16([-32767, 0, 7][number])
    packed = np.rint((values - offset) / scale).astype("i2")
    packed[:, :2] = fill
    with netCDF4.Dataset(name := f"month{number}.nc", "w", format="NETCDF3_CLASSIC") as file:
        for dim, length in {"time": None, "y": 30, "x": 40}.items():
            file.createDimension(dim, length)
        add(file, "time", times, "time", units=f"days since 2000-0{number + 1}-01")
        add(file, "run", np.arange(4, dtype="f4"), "time", units=f"hours since 2000-01-0{number + 1}")
        add(file, "T", packed, scale_factor=scale, add_offset=offset, _FillValue=fill)
    return name


def appended(path):
    for number in range(3):
        encode_file(month(number, np.arange(4) / 10), path, concat="time", abs_error=0.5, append=True)


def stacked(path):
    """Join files along a new axis, with a skeleton in frames of its own and roots under LZMA, as large files have."""
    for number in range(2):
        with netCDF4.Dataset(f"step{number}.nc", "w", format="NETCDF3_64BIT_DATA") as file:
            for dim, length in {"y": 60, "x": 80, "station": 3 + number}.items():
                file.createDimension(dim, length)
            add(file, "u", f4(waves(2, 60, 80)[number]), ("y", "x"), table=np.arange(99.0) ** 2)
            add(file, "height", np.arange(3.0 + number), "station")
    with mock.patch.object(skeletons, "PIECE_BYTES", 0), mock.patch.object(compression, "_SHORT", 0):
        encode_file(["step0.nc", "step1.nc"], path, concat="time", abs_error=0.01)


def second_generation(path):
    """The source is a decoded file, which had errors already."""
    encode_file(sample_files.netcdf("a.nc", "NETCDF3_64BIT_OFFSET", steps=4), "a.tcz", range_error=1e-3)
    encode_file(decode_file("a.tcz", "b.nc")[0], path, range_error=2e-2)


def filtered(path):
    with h5py.File("a.h5", "w") as file:
        file["T"], file["steps"] = with_holes(LARGE, np.nan), np.arange(4)
    encode_file("a.h5", path, abs_error=0.05)


def raw(path):
    Path("a.dat").write_bytes(b"title" + LARGE.astype(">f4").tobytes("F") + b"the end")
    encode_file("a.dat", path, shape=LARGE.shape, dtype=">f4", order="F", offset=5, abs_error=0.05)


def fortran(path, marker, arrays, longest):
    with Path("a.dat").open("wb") as file:
        for data in b"title", *(each.astype(marker[0] + "f4").tobytes() for each in arrays):
            parts = [data[at : at + longest] for at in range(0, len(data), longest)]
            for number, part in enumerate(parts):
                signs = np.array([1 if number == len(parts) - 1 else -1, -1 if number else 1])
                file.write(part.join(each.tobytes() for each in (len(part) * signs).astype(marker)[:, None]))
    encode_file("a.dat", path, shape=LARGE.shape, dtype=marker[0] + "f4", abs_error=0.05)


def store(path, version):
    group = zarr.open_group("a.zarr", mode="w", zarr_format=version, attributes={"title": "waves"})
    shards = {"shards": (4, 30, 40)} if version == 3 else {}
    group.create_array("T", shape=(6, 30, 40), dtype="f4", chunks=(2, 15, 40), fill_value=np.nan, **shards)[:4] = LARGE
    group.create_array("steps", data=np.arange(6))
    Path("a.zarr/README").write_text("Waves.")
    encode_file("a.zarr", path, abs_error=0.05)


def engine(path):
    encode_file(month(0, np.arange(4.0)), path, engine="netcdf4", abs_error=0.5)


def tree(path):
    """Only the restored bytes are hashed, so the archives are exact: a lossy one would gain marks."""
    Path("tree/run/empty").mkdir(parents=True)
    for number, step in enumerate(FIELD[:3]):
        np.save(f"tree/run/step{number}.npy", step.astype("f2"))
    np.save("tree/rough.npy", np.rint(9 * rough(30, 40)))
    Path("tree/notes.tcz").write_text("No archive, despite its name.")
    os.link("tree/notes.tcz", "tree/run/notes")
    assert encode_tree("tree", "packed", policy={"lossless": True, "rule": [{"files": "run/*.npy", "concat": "time"}]})
    shutil.make_archive(path.with_suffix(""), "zip", "packed")


WRITERS = {
    "shared.h5.tcz": shared,
    "appended.series.tcz": appended,
    "stacked.series.tcz": stacked,
    "second-generation.nc.tcz": second_generation,
    "engine.nc.tcz": engine,
    "filtered.h5": filtered,
    "raw.dat.tcz": raw,
    "records.dat.tcz": lambda path: fortran(path, ">i4", [LARGE, -LARGE], 9999),
    "planes.dat.tcz": lambda path: fortran(path, "<i8", LARGE, 1 << 30),
    "store-2.zarr.tcz": lambda path: store(path, 2),
    "store-3.zarr.tcz": lambda path: store(path, 3),
    "folder.tree.zip": tree,
}

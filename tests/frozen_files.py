"""Writers of whole files for formats/frozen, from synthetic data."""

import shutil
import tempfile
from functools import partial

import h5py
import numpy as np
import sample_files
import tiered_chunks
import zarr
from frozen_chunks import f4, waves, with_holes

import tcompress
from tcompress.plugins import hdf5, numcodecs
from tcompress.plugins.zarr import Codec

FIELD = f4(280 + 10 * waves(4, 18, 22))
BOUNDS = {
    "abs_error": {"abs_error": 0.05},
    "range_error": {"range_error": 1e-2},
    "range_per": {"range_error": 1e-2, "range_per": 0},
    "pointwise_rel_error": {"pointwise_rel_error": 1e-2},
    "floor": {"pointwise_rel_error": 1e-2, "floor": 1.0},
    "rms_error": {"rms_error": 0.05},
    "psnr": {"psnr": 50.0},
    "l2_error": {"l2_error": 1e-2},
    "lossless": {"lossless": True},
}
ATTRIBUTES = {"title": "wavé", "count": np.int16(3), "raw": b"\x00\xff", "nested": {"list": [1, 2.5, "three"]}}


def bounds(path):
    with tcompress.create(path) as file:
        for name, bound in BOUNDS.items():
            file.write(name, FIELD - 280, **bound)
        file.write("keep_zeros", (FIELD - 280).clip(0), abs_error=0.05, keep_zeros=True)


def dtypes(path):
    field = 50 + 30 * waves(12, 14)
    with tcompress.create(path) as file:
        for dtype in "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8":
            file.write(dtype, field.astype(dtype), abs_error=1)
        for dtype in "c8", "c16":
            file.write(dtype, (field + 1j * field[::-1]).astype(dtype), abs_error=1)
        file.write("big-endian", field.astype(">f4"), abs_error=1)
        file.write("bool", field > 50, lossless=True)
        file.write("text", np.array([b"one", b"three"]), lossless=True)
        file.write("time", np.arange(5).astype("M8[D]"), lossless=True)
        file.write("scalar", np.float64(2.5), lossless=True)
        file.write("empty", np.zeros((0, 3), "f4"), lossless=True)


def models(path):
    points = np.random.default_rng(0).random((200, 2))
    with tcompress.create(path) as file:
        file.attrs.update(ATTRIBUTES)
        file.groups["group"] = {"depth": 1}
        for method in "predict", "tucker", "tt", "functional":
            file.write(method, FIELD, abs_error=0.05, method=method)
        file.write("mesh", np.sin(3 * points.sum(axis=1)), abs_error=1e-3, method="predict", coords=points)
        labels = {"dims": ("time", "y", "x"), "attrs": {"_FillValue": np.float32(-999)}}
        file.write("group/chunked", with_holes(FIELD, -999), abs_error=0.05, chunks=(3, 10, 22), **labels)


def stream(path):
    """Flush in the middle of a block, and later go back past that as a restarted solver does."""
    settings = {"shape": FIELD.shape[1:], "dtype": "f4", "abs_error": 0.05}
    for kept, steps in (0, f4(280 + 10 * waves(11, 18, 22))), (6, FIELD):
        with tcompress.create(path, append=True) as file:
            series = file.stream("T", chunks=FIELD.shape, **settings)
            series.truncate(kept)
            for step in steps:
                series.append(step)
                if len(series) % 5 == 0:
                    file.flush()


def blob(values, path):
    path.write_bytes(tcompress.encode(values, abs_error=0.05))


def source(format, path):
    with tempfile.TemporaryDirectory() as scratch:
        original = sample_files.netcdf(f"{scratch}/source.nc", format, steps=4)
        tcompress.encode_file(original, path, range_error=1e-2)


def snapped(path):
    with h5py.File(path, "w") as file:
        for name in "abs_error", "pointwise_rel_error", "lossless":
            file.create_dataset(name, data=FIELD - 280, chunks=(3, 18, 22), **hdf5.Filter(**BOUNDS[name]))


def sealed(path):
    with h5py.File(path, "w") as file:
        hdf5.write(file, "T", with_holes(FIELD, np.nan), range_error=1e-2, chunks=(3, 18, 22))


def zipped_zarr(path, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        zarr.create_array(scratch, data=FIELD, chunks=(3, 18, 22), **settings)
        shutil.make_archive(path.with_suffix(""), "zip", scratch)


WRITERS = {
    "bounds.tcz": bounds,
    "dtypes.tcz": dtypes,
    "models.tcz": models,
    "stream.tcz": stream,
    "tiers.tcz": tiered_chunks.write,
    "array.blob": partial(blob, FIELD),
    "masked.blob": partial(blob, np.ma.masked_greater(FIELD, 288)),
    "classic.nc.tcz": partial(source, "NETCDF3_CLASSIC"),
    "netcdf4.nc.tcz": partial(source, "NETCDF4"),
    "snapped.h5": snapped,
    "sealed.h5": sealed,
    "codec.zarr.zip": partial(zipped_zarr, serializer=Codec(abs_error=0.05), compressors=None),
    "numcodecs.zarr.zip": partial(zipped_zarr, zarr_format=2, order="F", compressors=numcodecs.Codec(abs_error=0.05)),
}

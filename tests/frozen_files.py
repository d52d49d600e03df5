"""Writers of whole files for formats/frozen, from synthetic data."""

import shutil
import tempfile
from functools import partial
from unittest import mock

import frozen
import h5py
import numpy as np
import sample_files
import tiered_chunks
import xarray
import zarr
from frozen_chunks import f4, noise, rough, waves, with_holes

import tcompress
from tcompress import tensors
from tcompress.codec import tier_job
from tcompress.container.format import index
from tcompress.pipeline import chunking
from tcompress.plugins import hdf5, numcodecs
from tcompress.plugins.xarray import write as write_dataset
from tcompress.plugins.zarr import Codec
from tcompress.tensors.fitting.routing import Router

FIELD = f4(280 + 10 * waves(4, 18, 22))
POINTS = np.random.default_rng(0).random((200, 2))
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
    with tcompress.create(path) as file:
        file.attrs.update(ATTRIBUTES)
        file.groups["group"] = {"depth": 1}
        for method in "predict", "tucker", "tt", "functional":
            file.write(method, FIELD, abs_error=0.05, method=method)
        file.write("mesh", np.sin(3 * POINTS.sum(axis=1)), abs_error=1e-3, method="predict", coords=POINTS)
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


def upgraded(path):
    """Cut a stream of format 1 inside a chunk and continue it, and then drop steps of format 2 too."""
    shutil.copy(frozen.FOLDER / "stream.tcz", path)
    with tcompress.create(path, append=True) as file:
        series = file.stream("T", shape=FIELD.shape[1:], dtype="f4", abs_error=0.05, chunks=FIELD.shape)
        for kept in 7, 9:
            series.truncate(kept)
            for step in *FIELD, *FIELD:
                series.append(step)
            file.flush()


def pages(path):
    """Give the index three heights with few chunks."""
    with mock.patch.object(index, "FANOUT", 3), tcompress.create(path) as file:
        file.write("field", with_holes(FIELD, np.nan), abs_error=0.05, chunks=(1, 6, 22), tiers=[20])
        file.write("words", np.array(["wavé", "", "three"] * 4), lossless=True, chunks=(1,))
        for name, values in zip("xy", POINTS.T):
            file.write(name, values, lossless=True)
        series = file.stream("on a mesh", len(POINTS), "f8", abs_error=1e-3, coords=("x", "y"), chunks=(2, 100))
        for step in range(5):
            series.append(np.sin(3 * POINTS.sum(axis=1) + step / 5))
        file.flush()
        series.truncate(3)


def conditions(path):
    field, on_mesh = f4(rough(5, 30, 40)), np.sin(9 * POINTS.sum(axis=1) + 9 * noise(30, 1))
    with tcompress.create(path) as file:
        file.write("thresholds", field, abs_error=0.1, thresholds=[0, 1])
        file.write("limits", field, abs_error=np.where(np.arange(40) < 9, 1e-3, 0.2))
        file.write("derived", field, abs_error=0.2, derived={"coarsen(x, 4)": 3e-3}, chunks=(5, 13, 40))
        by_step = field * np.float32([1, 3, 9, 27, 81])[:, None, None]
        file.write("weighted", by_step, range_error=0.03, range_per=0, derived={"sum(x, axis=(0, 2))": 0.1})
        file.write("mesh", on_mesh, abs_error=0.02, thresholds=[0.5], coords=POINTS, method="predict")


def more_tiers(path):
    """Components, a tier that adds nothing, a predictor that refines in blocks, and a lattice without guides."""
    wind = with_holes(f4(waves(3, 36, 40)) * np.float32([1, 50, 2500])[:, None, None], np.nan)
    dataset = xarray.Dataset({"wind": (("part", "y", "x"), wind)}, {"part": ["u", "v", "w"]})
    write_dataset(dataset, path, range_error=1e-3, tiers=[20, 5])
    with tcompress.create(path, append=True) as file, mock.patch.object(tier_job, "_BLOCK_CELLS", 4000):
        file.write("blocks", f4(rough(70, 90)), abs_error=1e-2, tiers=[20], method="predict")
        file.write("wide", waves(20, 30), abs_error=1e-12, tiers=[1e6], method="predict")


def split_blob(path):
    with mock.patch.object(chunking, "CHUNK_VALUES", 600):
        blob(FIELD.astype(">f4"), path)


def mesh_blob(path):
    np.save(path.with_suffix(".npy"), POINTS)
    path.write_bytes(tcompress.encode(np.sin(3 * POINTS.sum(axis=1)), abs_error=1e-3, coords=POINTS))


def mask_blob(path):
    path.write_bytes(tcompress.encode(np.ma.masked_greater(FIELD[0], 285), lossless=True))


def filters(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("big-endian", data=FIELD.astype(">f4"), chunks=(3, 10, 22), **hdf5.Filter(abs_error=0.05))
        file.create_dataset("constant", data=np.full((4, 5), 2.5), chunks=(4, 5), **hdf5.Filter(abs_error=0.05))
        inherited = {"chunks": (3, 18, 22), "compression": hdf5.FILTER_ID, "compression_opts": (0,)}
        file.create_dataset("inherited", data=FIELD, **inherited)
        file.create_dataset("opaque", data=FIELD, shuffle=True, **inherited)


def every_basis():
    return (
        tensors.Legendre(0, 1.5, 3),
        tensors.Hermite(0.5, 0.3, 3),
        tensors.Hermite(-1, 0.8, 2, log=True),
        tensors.Cosine(-1, 1, 4),
        tensors.PiecewisePolynomial(0.1, 0.9, 1, 3),
        tensors.Wavelet(0, 1, 2, 2),
        tensors.Empirical.from_samples(noise(50), 3),
    )


def cores(bases, first=1, seed=0):
    ranks = [first, *[2] * (len(bases) - 1), 1]
    return tuple(noise(ranks[k], basis.size, ranks[k + 1], seed=seed + k) for k, basis in enumerate(bases))


def tensor_train(seed=0):
    return tensors.Model(bases := every_basis(), tensors.TensorTrain(cores(bases, seed=seed)))


def canonical():
    return tensors.Model(bases := every_basis(), tensors.Canonical(tuple(noise(each.size, 3) for each in bases)))


def field_model():
    bases, order = every_basis(), (3, 0, 6, 1, 5, 2, 4)
    offset = np.where(np.eye(4, 5), np.nan, noise(4, 5))
    return tensors.FieldModel(bases, order, cores([bases[axis] for axis in order], 3), noise(3, 4, 5), offset)


def piecewise():
    """The border is where the first input is a half."""
    samples = np.random.default_rng(0).random((300, 7))
    return tensors.PiecewiseModel((tensor_train(), tensor_train(9)), Router(samples, (samples[:, 0] > 0.5).astype(int)))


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
    "upgraded.tcz": upgraded,
    "pages.tcz": pages,
    "conditions.tcz": conditions,
    "more-tiers.tcz": more_tiers,
    "split.blob": split_blob,
    "mesh.blob": mesh_blob,
    "mask.blob": mask_blob,
    "filters.h5": filters,
    "tt.npz": lambda path: tensor_train().save(path),
    "cp.npz": lambda path: canonical().save(path),
    "field.npz": lambda path: field_model().save(path),
    "piecewise.npz": lambda path: piecewise().save(path),
    "numcodecs.zarr.zip": partial(zipped_zarr, zarr_format=2, order="F", compressors=numcodecs.Codec(abs_error=0.05)),
}

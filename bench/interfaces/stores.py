"""Slices, streams, reductions and the plugins. Files are written in the current folder."""

from collections.abc import Callable, Mapping
from functools import partial

import dask.array as da
import h5py
import hdf5plugin
import numpy as np
import xarray as xr
import zarr

import tcompress
import tcompress.plugins.dask
import tcompress.plugins.xarray
import tcompress.plugins.zarr
from bench.hdf5_filter import chunks_of, decoded
from bench.interfaces.job import Job, Jobs, bound_of
from tcompress.plugins import hdf5


def _write(values: np.ndarray, write: Callable = tcompress.Writer.write, **settings: object) -> None:
    with tcompress.create("a.tcz", overwrite=True) as file:
        write(file, "a", values, **settings)


def _read(use: Callable) -> object:
    with tcompress.open("a.tcz") as file:
        return use(file["a"])


def _write_hdf5(name: str, values: np.ndarray, chunks: tuple[int, ...], compression: Mapping) -> None:
    with h5py.File(f"{name}.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=chunks, **compression)


def _read_hdf5(name: str, key: object = ...) -> object:
    with h5py.File(f"{name}.h5") as file:
        return decoded(file["a"], key)


def _filters(values: np.ndarray) -> dict[str, Mapping]:
    return {"SZ3": hdf5plugin.SZ3(absolute=bound_of(values)), "ZFP": hdf5plugin.Zfp(accuracy=bound_of(values))}


def slices(large: np.ndarray) -> Jobs:
    filters, middle = _filters(large), tuple(n // 2 for n in large.shape)
    writers = {n: partial(_write_hdf5, n, large, chunks_of(large, 1 << 18), f) for n, f in filters.items()}
    yield Job("write a .tcz", partial(_write, large, abs_error=bound_of(large)), writers, "encode")
    for name, key in {"all": ..., "a plane": middle[:-2], "a series": (..., *middle[1:]), "a cell": middle}.items():
        readers = {peer: partial(_read_hdf5, peer, key) for peer in filters}
        yield Job(f"open, read {name}", partial(_read, lambda v, key=key: v[key]), readers, "decode" * (key is ...))


def streams(large: np.ndarray) -> Jobs:
    def ours(steps: np.ndarray) -> None:
        with tcompress.create("a.tcz", overwrite=True) as file:
            stream = file.stream("a", steps.shape[1:], steps.dtype, abs_error=error)
            for step in steps:
                stream.append(step)

    def theirs(steps: np.ndarray, chunk: int, compression: Mapping) -> None:
        with h5py.File("a.h5", "w", rdcc_nbytes=1 << 28) as file:
            layout = {"maxshape": (None, *steps.shape[1:]), "chunks": (chunk, *steps.shape[1:])}
            dataset = file.create_dataset("a", (0, *steps.shape[1:]), steps.dtype, **layout, **compression)
            for count, step in enumerate(steps):
                dataset.resize(count + 1, axis=0)
                dataset[count] = step

    tiny = np.resize(large, (100_000, 12))
    for name, steps, chunk in (("the large field", large, 8), ("100,000 tiny steps", tiny, 4096)):
        error = bound_of(steps)
        others = {"ZFP": partial(theirs, steps, chunk, _filters(steps)["ZFP"])}
        if steps is large:
            others["SZ3"] = partial(theirs, steps, chunk, _filters(steps)["SZ3"])
        yield Job(f"stream {name}", partial(ours, steps), others, "encode" * (steps is large))


def reductions(large: np.ndarray) -> Jobs:
    """Each is from a freshly opened file, and NumPy sums in the field's own precision."""
    _write(large, range_error=1e-3)
    space, quarter = tuple(range(1, large.ndim)), tuple(max(n // 4, 1) for n in large.shape)
    boxes = [size for n, m in zip(large.shape, quarter) for size in (m, n // m)]
    whole = tuple(slice(n - n % m) for n, m in zip(large.shape, quarter))
    for name, ours, numpy in (
        ("mean", lambda v: v.mean(), np.mean),
        ("mean of each step", lambda v: v.mean(space), lambda x: x.mean(space)),
        ("mean over the steps", lambda v: v.mean(0), lambda x: x.mean(0)),
        (
            "preview at a quarter",
            lambda v: v.preview(quarter),
            lambda x: x[whole].reshape(boxes).mean(tuple(range(1, len(boxes), 2))),
        ),
        ("var", lambda v: v.var(), np.var),
        ("max", lambda v: v.max(), np.max),
    ):
        decoding = partial(_read, lambda v, numpy=numpy: numpy(v[...]))
        yield Job(name, partial(_read, ours), {"decode, then NumPy": decoding})


def filters(large: np.ndarray) -> Jobs:
    others, ours = _filters(large), hdf5.Filter(abs_error=bound_of(large))
    for count in (1 << 21, 1 << 14):
        chunks, bare = chunks_of(large, count), count > 1 << 20
        writers = {peer: partial(_write_hdf5, peer, large, chunks, each) for peer, each in others.items()}
        write = partial(_write_hdf5, "ours", large, chunks, ours)
        yield Job(f"Filter, write chunks of {count:,}", write, writers, "encode" * bare)
        readers = {peer: partial(_read_hdf5, peer) for peer in others}
        yield Job(f"Filter, read chunks of {count:,}", partial(_read_hdf5, "ours"), readers, "decode" * bare)

    def seal() -> None:
        with h5py.File("ours.h5", "w") as file:
            hdf5.write(file, "a", large, abs_error=error)

    error, chunks = bound_of(large), chunks_of(large, 1 << 21)
    writers = {peer: partial(_write_hdf5, peer, large, chunks, each) for peer, each in others.items()}
    yield Job("hdf5.write", seal, writers, "encode")
    yield Job("read a sealed dataset", partial(_read_hdf5, "ours"), readers, "decode")


def libraries(large: np.ndarray) -> Jobs:
    error, chunks = bound_of(large), chunks_of(large, 1 << 21)
    create = partial(zarr.create_array, data=large, chunks=chunks, overwrite=True)
    codec = tcompress.plugins.zarr.Codec(abs_error=error)
    blosc = {"zarr with Blosc": partial(create, "blosc.zarr", compressors=zarr.codecs.BloscCodec())}
    yield Job("zarr, write", partial(create, "a.zarr", serializer=codec, compressors=None), blosc, "encode")
    blosc = {"zarr with Blosc": lambda: zarr.open_array("blosc.zarr")[...]}
    yield Job("zarr, read", lambda: zarr.open_array("a.zarr")[...], blosc, "decode")

    dataset = xr.Dataset({"a": ([f"axis{n}" for n in range(large.ndim)], large)})
    write = partial(tcompress.plugins.xarray.write, dataset, "a.tcz", abs_error=error, overwrite=True)
    deflated = partial(dataset.to_netcdf, "a.nc", encoding={"a": {"zlib": True, "complevel": 1}})
    yield Job("xarray, write", write, {"netCDF with zlib": deflated}, "encode")
    inflated = {"netCDF with zlib": partial(xr.load_dataset, "a.nc")}
    yield Job("xarray, load", partial(xr.load_dataset, "a.tcz"), inflated, "decode")

    lazy = da.from_array(large, chunks, name=False)
    write = partial(_write, lazy, tcompress.plugins.dask.write, abs_error=error)
    blosc = {"zarr with Blosc": lambda: da.store(lazy, zarr.open_array("blosc.zarr"), lock=False)}
    yield Job("Dask, write", write, blosc, "encode")
    read = partial(_read, lambda v: tcompress.plugins.dask.to_dask(v).compute())
    yield Job("Dask, read", read, {"zarr with Blosc": lambda: da.from_zarr("blosc.zarr").compute()}, "decode")

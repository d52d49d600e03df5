"""The HDF5 filter beside hdf5plugin's SZ3 and SPERR, through h5py, on one core.

SOURCES are as for `python -m bench`. All get the same chunks, but for SPERR, which takes only two or
three axes and no partial chunk, and so is timed on whole chunks of the last three.
"""

import io
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import click
import h5py
import hdf5plugin
import numpy as np

import tcompress
from bench import peers, tables
from bench.fields import ListOf, each_field
from bench.measure import least_seconds, use_one_core, value_range
from tcompress.filters.pipeline import decoded_chunks
from tcompress.pipeline.chunking import chunk_shape, working_bytes
from tcompress.plugins import hdf5

COLUMNS = (
    "Filter's ratio",
    "SZ3's bytes / Filter's",
    "writes vs SZ3",
    "reads vs SZ3",
    "reads vs SPERR",
    "Filter's bytes / .tcz's",
    "hdf5.write's bytes / .tcz's",
)


def chunks_of(field: np.ndarray, most_values: int) -> tuple[int, ...]:
    return chunk_shape(field.shape, field.dtype, "default", working_bytes(most_values, field.dtype))


def stored(values: np.ndarray, chunks: tuple[int, ...], compression: Mapping) -> h5py.Dataset:
    """Return a dataset in a file in memory, with no chunk cache."""
    file = h5py.File(io.BytesIO(), "w", rdcc_nbytes=0)
    return file.create_dataset("a", data=values, chunks=chunks, **compression)


def decoded(dataset: h5py.Dataset, key: object = ...) -> np.ndarray:
    """Read values, none of which may come from the filter's own cache."""
    decoded_chunks.clear()
    return dataset[key]


def compare(field: np.ndarray, level: float, chunk_values: int) -> list[float]:
    bound = level * value_range(field)
    chunks = chunks_of(field, chunk_values)
    our_filter, their_filter = hdf5.Filter(abs_error=bound), hdf5plugin.SZ3(absolute=bound)
    ours, fillings = stored(field, chunks, our_filter), list(peers.without_holes(field))
    if not np.allclose(ours[...].astype(float), field, rtol=0, atol=bound, equal_nan=True):
        raise click.ClickException("tcompress broke its bound")
    sz3_size = min(stored(each, chunks, their_filter).id.get_storage_size() + mask for each, mask in fillings)
    filled, volume = fillings[0][0], (1,) * (field.ndim - 3) + (1,) * (field.ndim == 1) + chunks[-3:]
    whole = np.atleast_2d(filled)
    whole = whole[tuple(slice(n - n % step) for n, step in zip(whole.shape, volume))]
    if field.ndim == 1:
        whole, volume = whole[0, : whole.size // 1024 * 1024].reshape(-1, 1024), (whole.size // 1024, 1024)
    sz3, sperr = stored(filled, chunks, their_filter), stored(whole, volume, hdf5plugin.Sperr(absolute=bound))
    read_rates = [each.nbytes / least_seconds(partial(decoded, each)) for each in (ours, sz3, sperr)]
    writing = least_seconds(lambda: stored(field, chunks, our_filter))
    with tempfile.TemporaryDirectory() as folder, tcompress.create(Path(folder, "a.tcz")) as file:
        direct = file.write("a", field, abs_error=bound, chunks=chunks).nbytes
    sealed = hdf5.write(ours.file, "sealed", field, abs_error=bound, chunks=chunks)
    return [
        field.nbytes / ours.id.get_storage_size(),
        sz3_size / ours.id.get_storage_size(),
        least_seconds(lambda: stored(filled, chunks, their_filter)) / writing,
        read_rates[0] / read_rates[1],
        read_rates[0] / read_rates[2],
        ours.id.get_storage_size() / direct,
        sealed.id.get_storage_size() / direct,
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("sources", nargs=-1)
@click.option("--fields", type=ListOf(click.STRING), help="Only the fields of these names.")
@click.option("--level", type=click.FloatRange(0, 1, min_open=True), default=1e-3, help="Error / range.")
@click.option("--chunk-values", type=click.IntRange(1024), default=1 << 21, help="In a chunk, at most.")
def main(sources, fields, level, chunk_values):
    use_one_core()
    rows = {name: compare(field, level, chunk_values) for _, name, field in each_field(sources, fields)}
    rows["**geometric mean**"] = list(map(geometric_mean, zip(*rows.values())))
    click.echo(tables.table(["Field", *COLUMNS], ([name, *map(tables.figure, r)] for name, r in rows.items())))


if __name__ == "__main__":
    main()

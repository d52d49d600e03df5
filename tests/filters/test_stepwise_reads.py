"""Filtered datasets that are read, or written, a step at a time."""

import io
import math
from types import SimpleNamespace

import h5py
import netCDF4
import numpy as np
import pytest

import tcompress
from tcompress.errors import CorruptError
from tcompress.files.chunks import Chunking
from tcompress.filters.decoded import CACHE_BYTES, DecodedChunks
from tcompress.filters.framing import Framing
from tcompress.filters.snapped import Snapped
from tcompress.plugins import hdf5
from tcompress.sources.model import SourceVariable
from tcompress.spec.bounds import Bounds
from tcompress.spec.settings import Settings


@pytest.fixture
def decodings(monkeypatch):
    """The number of values in each chunk that is decoded."""
    sizes, decode = [], Framing.decode

    def counted(self, *arguments, **keywords):
        sizes.append(math.prod(self.shape))
        return decode(self, *arguments, **keywords)

    monkeypatch.setattr(Framing, "decode", counted)
    return sizes


def waves(steps, side):
    t, y, x = np.ogrid[:steps, :side, :side]
    return np.sin(x / 17 + np.cos(y / 23 - t / 9)).astype("f4")


@pytest.mark.parametrize("side, cache", [(40, 1 << 20), (160, 1 << 20), (160, 0)])
def test_a_loop_over_steps_decodes_each_chunk_at_most_twice(side, cache, decodings):
    values, memory = waves(200 if side == 40 else 48, side) + np.float32(cache > 0), io.BytesIO()
    with h5py.File(memory, "w") as f:
        hdf5.write(f, "v", values, abs_error=0.01)
    with h5py.File(memory, rdcc_nbytes=cache) as f:
        dataset = f["v"]
        assert dataset.chunks[0] <= 24 or math.prod(dataset.chunks) * 4 <= 1 << 20
        assert np.abs(np.array([dataset[step] for step in range(len(values))]) - values).max() <= 0.01
    assert values.size <= sum(decodings) <= 2 * values.size


def test_an_encoded_netcdf_file_has_chunks_of_few_steps(tmp_path):
    values = waves(60, 120)
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as f:
        dims = [f.createDimension(name, length).name for name, length in zip(("time", "y", "x"), values.shape)]
        f.createVariable("v", "f4", dims)[:] = values
    tcompress.encode_file(tmp_path / "a.nc", tmp_path / "b.nc", abs_error=0.01)
    with netCDF4.Dataset(tmp_path / "b.nc") as f:
        assert f["v"].chunking() == [20, 120, 120]


@pytest.mark.parametrize("count, step", [(1, (721, 1440)), (9, (721, 1440)), (1, (137, 721, 1440))])
def test_the_chunks_of_one_step_of_all_variables_fit_the_cache_or_have_few_steps(count, step):
    values = SimpleNamespace(shape=(744, *step), dtype=np.dtype("f4"))
    variables = {f"v{n}": SourceVariable(f"v{n}", values) for n in range(count)}
    settings = Settings.of("f4", values.shape, {"abs_error": 1})
    chunks = Chunking({}, variables, filtered=True).shape(variables["v0"], settings, 1 << 30)
    band = chunks[0] * math.prod(-(-length // side) * side for length, side in zip(step, chunks[1:]))
    assert chunks[0] == 4 or (4 < chunks[0] <= 24 and count * band * 4 <= CACHE_BYTES)


def test_the_cache_is_bounded_and_serves_only_the_very_same_bytes(decodings):
    arrays = [waves(2, 64) + n for n in range(3)]
    chunks = [Snapped(Bounds(lossless=True)).encode(each) for each in arrays]
    cache = DecodedChunks(2 * (arrays[0].nbytes + max(map(len, chunks))))

    def read(chunk):
        return cache.decode(chunk, lambda layout: bytearray(layout.nbytes))

    for n in (0, 1) * 4:
        found = read(chunks[n])
        assert found == arrays[n].tobytes()
        found[:4] = b"edit"  # as HDF5 does when it patches a chunk
    assert len(decodings) == 4
    with pytest.raises(CorruptError):
        read(chunks[0][:40] + bytes([chunks[0][40] ^ 1]) + chunks[0][41:])
    for n in (2, 1, 0):
        assert read(chunks[n]) == arrays[n].tobytes()
    assert len(decodings) == 7


def test_steps_appended_with_no_chunk_cache_take_less_than_a_chunk_for_each():
    """The rounding of the earlier steps looks like noise, which must not turn the encoder away from a transform."""
    t, z, y, x = np.ogrid[:6, 0:4:64j, 0:4:64j, 0:4:64j]
    series = 500 * np.tanh(3 * np.sin(x + 0.04 * t + np.sin(2 * y)) * np.cos(z + np.cos(y - 0.02 * t)))

    def appended(steps):
        with h5py.File(io.BytesIO(), "w", rdcc_nbytes=0) as f:
            dataset = f.create_dataset("T", series.shape, "f8", chunks=(steps, 64, 64, 64), **hdf5.Filter(abs_error=1))
            for n, step in enumerate(series):
                dataset[n] = step
            assert np.abs(dataset[...] - series).max() <= 1
            return dataset.id.get_storage_size()

    assert appended(6) < appended(1)

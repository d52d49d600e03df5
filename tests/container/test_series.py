"""Single steps of a series are read without decoding the rest, and loops over them are read ahead."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from promises import smooth

import tcompress
from tcompress.api.reading import stored
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import CorruptError, InputError

SHAPE = 100, 6, 20


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("series") / "a.tcz"
    with tcompress.create(path) as file:
        for name in "ab":
            file.write(name, smooth(SHAPE) + ord(name), chunks=(40, 6, 10), abs_error=1e-3)
    return path


@pytest.fixture
def decoded_shapes(monkeypatch):
    shapes, decode = [], StoredVariable.decode
    monkeypatch.setattr(StoredVariable, "decode", lambda self, key: shapes.append(key.shape) or decode(self, key))
    return shapes


def test_a_loop_decodes_each_step_once_in_few_reads(path, decoded_shapes):
    with tcompress.open(path) as file:
        for step in range(SHAPE[0]):
            file["a"][step], file["b"][step]
    assert sum(shape[0] for shape in decoded_shapes) == 2 * SHAPE[0]
    assert len(decoded_shapes) < 20


def test_reading_ahead_keeps_to_the_memory(path, decoded_shapes):
    with tcompress.open(path, memory=16_000) as file:
        list(file["a"])
    assert 1 < max(shape[0] for shape in decoded_shapes) <= 16_000 // 4 // (6 * 20 * file["a"].dtype.itemsize)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    axis=st.integers(0, 2),
    width=st.integers(1, 3),
    moves=st.lists(st.sampled_from([1, 1, 1, 1, 0, -1, 2, 13]), min_size=8, max_size=25),
    other=st.sampled_from([slice(None), slice(None, None, -2), 3, [4, 1]]),
)
def test_any_walk_gives_the_values_of_the_whole(path, axis, width, moves, other):
    with tcompress.open(path) as file:
        wholes = {name: file[name][...] for name in "ab"}
        for start in np.cumsum(moves) * width % SHAPE[axis]:
            key = [slice(None)] * 3
            key[axis], key[axis - 1] = slice(start, start + width), other
            for name, whole in wholes.items():
                values = file[name][tuple(key)]
                assert np.array_equal(values, whole[tuple(key)])
                values[...] = 0  # what a caller does with its values must not reach the next read


def test_a_loop_reads_up_to_a_damaged_chunk_and_nothing_once_closed(path, tmp_path):
    with tcompress.open(path) as file:
        whole, (entry,) = file["a"][...], stored(file["a"]).entries((40, 0, 0))
    data = bytearray(path.read_bytes())
    data[entry.offset + entry.size - 8] ^= 1
    (tmp_path / "b.tcz").write_bytes(data)
    with tcompress.open(tmp_path / "b.tcz") as file:
        variable = file["a"]
        assert all(np.array_equal(variable[step], whole[step]) for step in range(40))
        with pytest.raises(CorruptError, match=r"damaged in \[40:80"):
            variable[40]
        variable[0], variable[1]
    with pytest.raises(InputError, match="closed"):
        variable[2]


def _steps_in_a_block(tmp_path, values, dim="time", **keywords):
    xr.DataArray(values.astype("f4"), dims=(dim, "y", "x"), name="a").to_netcdf(tmp_path / "a.nc")
    keywords |= {"range_error": 1e-3, "method": "predict", "overwrite": True}
    tcompress.encode_file(tmp_path / "a.nc", tmp_path / "a.tcz", **keywords)
    with tcompress.open(tmp_path / "a.tcz") as file:
        variable = stored(file["a"])
        assert np.abs(variable[17] - values[17]).max() <= 1e-3 * (np.nanmax(values) - np.nanmin(values))
        return max(steps.stop - steps.start for steps, *_ in variable.chunk(*variable.entries()).content.model.regions)


def test_blocks_span_few_steps_unless_that_costs_much_or_is_not_wanted(tmp_path):
    rough = np.random.default_rng(0).normal(size=(24, 320, 350))
    assert _steps_in_a_block(tmp_path, rough) == 8
    assert _steps_in_a_block(tmp_path, rough, chunks={"time": 24}) == 24
    assert _steps_in_a_block(tmp_path, rough, dim="z") == 24
    assert _steps_in_a_block(tmp_path, rough[0] + 0.005 * rough) == 24
    rough[12] = np.nan
    assert _steps_in_a_block(tmp_path, rough) == 8

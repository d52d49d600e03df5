"""Many files as one, and arrays larger than memory."""

import math
import tracemalloc

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_files import arrays, assert_close, header, netcdf, run, wave

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file
from tcompress.base.boxes import Box, grid
from tcompress.files.archives import restore
from tcompress.sources.access import flat, tiles


def steps(folder, format, lengths):
    starts = np.cumsum([0, *lengths])
    return [netcdf(folder / f"step_{9 * i + 2}.nc", format, i, n, starts[i]) for i, n in enumerate(lengths)]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("lengths", [[1] * 5, [4, 4, 2], [3, 1, 5]])
def test_steps_join_in_natural_order_and_split_again(tmp_path, monkeypatch, format, lengths):
    monkeypatch.setattr(restore, "OPEN_FILES", 3)
    paths, packed = steps(tmp_path, format, lengths), tmp_path / "step.tcz"
    run("encode", *sorted(paths), "--concat", "time", "--abs-error", "T=0.01")
    run("verify", packed, *sorted(paths))
    run("decode", packed, "-o", tmp_path / "joined.nc")
    run("decode", packed, "--split", "-o", tmp_path / "apart")
    with netCDF4.Dataset(tmp_path / "joined.nc") as file:
        assert file.data_model == format
        assert file.dimensions["time"].isunlimited()
        assert file["time"][:].tolist() == list(range(sum(lengths)))
        assert (file["lat"].dimensions, file["T"].units) == (("y", "x"), "K")
    before, after = [arrays(path) for path in paths], arrays(tmp_path / "joined.nc")
    assert np.abs(after["T"] - np.concatenate([each["T"] for each in before]).astype(float)).max() <= 0.01
    assert np.array_equal(after["packed"], np.concatenate([each["packed"] for each in before]))
    for path in paths:
        assert_close(path, tmp_path / "apart" / path.name, {"T"}, 1e-3)
    assert header(tmp_path / "apart" / paths[1].name) == header(paths[1])


def test_steps_without_the_dimension_gain_it(tmp_path):
    field, paths = wave((5, 70, 80)), [tmp_path / f"{i}" / "out.h5" for i in range(5)]
    for step, path in enumerate(paths):
        path.parent.mkdir()
        with h5py.File(path, "w") as file:
            file.create_dataset("u", data=field[step], chunks=(32, 32), compression=1)
            file["time"], file["x"] = step / 2, np.arange(80.0)
    encode_file(paths, tmp_path / "all.tcz", concat="time", abs_error=0.01)
    with tcompress.open(tmp_path / "all.tcz") as file:
        assert (file["u"].chunk_shape[0], file["u"].dims[0], file["x"].shape) == (5, "time", (80,))
        assert file["time"][:].tolist() == [0, 0.5, 1, 1.5, 2]
    assert verify_file(tmp_path / "all.tcz", paths)
    decode_file(tmp_path / "all.tcz", tmp_path / "all.h5")
    assert np.abs(arrays(tmp_path / "all.h5")["u"] - field.astype(float)).max() <= 0.01
    for path, back in zip(paths, decode_file(tmp_path / "all.tcz", tmp_path / "apart", split=True), strict=True):
        assert_close(path, back, {"u"}, 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["time"].setncattr("units", "metres"), "units of time"),
        (lambda file: file["T"].setncattr("scale_factor", 0.5), "scale_factor of T"),
        (lambda file: file.createVariable("extra", "f4"), "only one of them has extra"),
        (lambda file: file["lat"].__setitem__(0, 5), "lat differs"),
    ],
)
def test_a_file_that_does_not_match_is_named(tmp_path, change, message):
    paths = steps(tmp_path, "NETCDF4", [2, 2, 2])
    with netCDF4.Dataset(paths[1], "a") as file:
        change(file)
    with pytest.raises(InputError, match=f"step_11.nc.*{message}"):
        encode_file(paths, tmp_path / "all.tcz", concat="time", range_error=1e-3)
    with pytest.raises(InputError, match="no dimension Time, but it has time"):
        encode_file(paths[:1], tmp_path / "all.tcz", concat="Time", range_error=1e-3)


def test_a_coordinate_that_turns_back_is_noted(tmp_path):
    paths = [netcdf(tmp_path / f"{month}.nc", steps=2, start=2 * i) for i, month in enumerate(["jan", "feb"])]
    (note,) = encode_file(paths, tmp_path / "all.tcz", concat="time", lossless=True).notes
    assert note.endswith(f"turns back in {paths[0]}")


class Counted:
    """An array that counts how many of its blocks each read would inflate."""

    def __init__(self, values, grain):
        self.values, self.grain, self.shape, self.dtype, self.inflated = (values, grain, values.shape, values.dtype, 0)

    def __getitem__(self, box):
        self.inflated += math.prod(-(-side.stop // n) - side.start // n for side, n in zip(box, self.grain))
        return self.values[box]

    def write(self, box, values):
        box = box.slices
        assert all(
            s.start % n == 0 and (s.stop % n == 0 or s.stop == end) for s, n, end in zip(box, self.grain, self.shape)
        )
        self.values[box] = values

    @property
    def repeats(self):
        return self.inflated / math.prod(-(-length // n) for length, n in zip(self.shape, self.grain))


@st.composite
def layouts(draw):
    shape = draw(st.lists(st.integers(1, 14), min_size=1, max_size=3).map(tuple))
    return shape, *(tuple(draw(st.integers(1, length)) for length in shape) for _ in range(2))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(layouts(), st.integers(1, 600))
def test_no_block_is_inflated_many_times(layout, cells):
    shape, grain, chunks = layout
    values, space = np.arange(math.prod(shape)).reshape(shape), tiles.Workspace(8 * cells)
    source = Counted(values, grain)
    with tiles.in_chunks(source, grain, chunks, space) as chunked:
        assert all(np.array_equal(chunked[box.slices], values[box.slices]) for box in grid(shape, chunks))
    assert source.repeats <= 2
    source, slot = Counted(values, grain), Counted(np.zeros_like(values), chunks)
    tiles.copy(source, grain, slot, space, lambda _: None)
    assert np.array_equal(slot.values, values)
    assert source.repeats <= 2


@settings(max_examples=100, deadline=None, derandomize=True)
@given(layouts(), st.booleans(), st.sampled_from([0, 40, 4000]))
def test_flat_boxes_agree_with_numpy(tmp_path_factory, layout, fortran, reach):
    shape, a, b = layout
    box = tuple(slice(min(ends) - 1, max(ends)) for ends in zip(a, b))
    values = np.arange(math.prod(shape), dtype=">i4").reshape(shape, order="F" if fortran else "C")
    path = tmp_path_factory.getbasetemp() / "flat"
    path.write_bytes(b"head" + values.tobytes("A"))
    array = flat.FlatArray(path, 4, shape, values.dtype, values.strides)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat, "GAP_BYTES", reach)
        patch.setattr(flat, "WINDOW_BYTES", 2 * reach)
        assert np.array_equal(array[box], values[box])
        array.write(Box.of(box), -values[box])
    values[box] *= -1
    assert path.read_bytes() == b"head" + values.tobytes("A")


@pytest.mark.parametrize("chunks", [None, (1, 200, 200), (200, 10, 10)])
def test_memory_stays_far_below_the_variables_size(tmp_path, chunks):
    values, memory = wave((200, 200, 200), dtype="f8"), 2**23
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("u", data=values, chunks=chunks)
    tcompress.decode(tcompress.encode(values[:40, :40, :40], range_error=1e-3))  # Load the kernels first.
    tracemalloc.start()
    try:
        encode_file(tmp_path / "in.h5", tmp_path / "in.tcz", range_error=1e-3, memory=memory)
        decode_file(tmp_path / "in.tcz", tmp_path / "back.h5", memory=memory)
        assert verify_file(tmp_path / "in.tcz", tmp_path / "in.h5", memory=memory)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    assert_close(tmp_path / "in.h5", tmp_path / "back.h5", {"u"}, 1e-3)

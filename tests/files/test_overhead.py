"""A whole file says everything once, and still confines damage."""

import io

import netCDF4
import numpy as np
import pytest
import zstandard
from promises import same_bits, smooth

import tcompress
from tcompress.container.format.frames import Kind
from tcompress.container.read.file import StoredFile
from tcompress.container.read.scan import scan
from tcompress.container.read.storage import Storage
from tcompress.files import plan

NOISE = np.random.default_rng(0).random((3, 60, 70), "f4")


def encoded(folder, variables, attrs=None, format="NETCDF3_CLASSIC", **bounds):
    """Write variables, each with the attributes of its name, and return the compressed file's bytes."""
    with netCDF4.Dataset(source := folder / "a.nc", "w", format=format) as file:
        file.title = "a run"
        for name, values in variables.items():
            for length in set(values.shape) - {len(each) for each in file.dimensions.values()}:
                file.createDimension(f"n{length}", length)
            file.createVariable(name, values.dtype, [f"n{length}" for length in values.shape])[...] = values
            file[name].setncatts((attrs or {}).get(name, {}))
    tcompress.encode_file(source, folder / "a.tcz", overwrite=True, **bounds or {"range_error": 1e-3})
    assert tcompress.verify_file(folder / "a.tcz", source)
    return (folder / "a.tcz").read_bytes()


def frames(data):
    return list(scan(Storage(io.BytesIO(data)), len(data), {}))


def recovered(folder, data):
    losses = tcompress.recover(io.BytesIO(data), folder / "saved.tcz", overwrite=True)
    return losses, StoredFile(io.BytesIO((folder / "saved.tcz").read_bytes()))


def damaged(data, frame):
    return data[: frame.offset + 25] + bytes([data[frame.offset + 25] ^ 1]) + data[frame.offset + 26 :]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_attributes_are_stored_once(tmp_path, format):
    rng = np.random.default_rng(1)
    variables = {f"region{n}": np.int32(n) for n in range(50)}
    attrs = {name: {"outline": rng.random(200, "f4"), "label": rng.bytes(50).hex()} for name in variables}
    size = len(encoded(tmp_path, variables, attrs, format))
    assert size < 1.05 * len(zstandard.compress((tmp_path / "a.nc").read_bytes(), 19))
    with tcompress.open(tmp_path / "a.tcz") as file:
        assert all(same_bits(file[name].attrs["outline"], own["outline"]) for name, own in attrs.items())


def test_small_variables_take_no_frames(tmp_path):
    variables = {f"p{n}": np.arange(n, n + 5.0) for n in range(100)} | {"name": np.array([b"a", b"b"])}
    data = encoded(tmp_path, variables)
    assert len(frames(data)) == 1 and len(data) < 25 * len(variables)
    with tcompress.open(io.BytesIO(data)) as file:
        assert (file["p7"][1:3].tolist(), file["p7"].sum(), file["name"][1]) == ([8, 9], 45, b"b")


@pytest.mark.parametrize("bounds", [{"lossless": True}, {"range_error": 1e-4}], ids=str)
def test_equal_variables_are_stored_once_and_all_recovered(tmp_path, bounds):
    one = encoded(tmp_path, {"a": NOISE}, **bounds)
    data = encoded(tmp_path, dict.fromkeys("abc", NOISE), **bounds)
    assert len(data) < len(one) + 200
    losses, saved = recovered(tmp_path, damaged(data, frames(data)[-1]))
    assert not losses
    assert same_bits(saved["c"][...], StoredFile(io.BytesIO(one))["a"][...])


@pytest.fixture
def three(tmp_path):
    variables = {"x": np.arange(70.0), "u": NOISE, "v": smooth((60, 70), noise=0.1)}
    return encoded(tmp_path, variables, {"u": {"units": "m"}})


def test_a_cut_file_keeps_names_attributes_and_what_came_before_the_cut(tmp_path, three):
    whole = StoredFile(io.BytesIO(three))
    losses, saved = recovered(tmp_path, three[: whole["v"].entries()[0].offset + 30])
    assert [loss.name for loss in losses] == ["v", None]
    assert (saved.attrs, saved["u"].attrs) == ({"title": "a run"}, {"units": "m"})
    assert all(same_bits(saved[name][...], whole[name][...]) for name in "xu")


def test_the_loss_of_the_last_root_loses_nothing(tmp_path, three):
    assert recovered(tmp_path, damaged(three, frames(three)[-1]))[0] == []
    assert tcompress.verify_file(tmp_path / "saved.tcz", tmp_path / "a.nc")


def test_the_loss_of_the_first_root_spares_the_fields_and_is_reported(tmp_path, three):
    (loss,), saved = recovered(tmp_path, damaged(three, frames(three)[0]))
    assert "the attributes" in str(loss)
    assert all(same_bits(saved[name][...], StoredFile(io.BytesIO(three))[name][...]) for name in "uv")


def test_a_large_file_has_a_spare_copy_of_the_first_root(tmp_path):
    variables = {"x": np.arange(70.0), "u": np.random.default_rng(0).random((300, 300))}
    data = encoded(tmp_path, variables, lossless=True)
    assert frames(data)[0].kind == Kind.ROOT
    assert len(StoredFile(io.BytesIO(data := damaged(data, frames(data)[0]))).check()) == 1
    assert recovered(tmp_path, data)[0] == []
    assert tcompress.verify_file(tmp_path / "saved.tcz", tmp_path / "a.nc")


def test_appending_keeps_what_the_first_root_holds(tmp_path, three):
    with tcompress.create(tmp_path / "a.tcz", append=True) as writer:
        writer.write("more", np.arange(3), lossless=True)
    with tcompress.open(tmp_path / "a.tcz") as file:
        assert (file.check(), list(file), file["x"][5], file["u"].attrs) == ([], [*"xuv", "more"], 5, {"units": "m"})


def test_a_file_of_few_values_gets_the_best_effort_unless_another_is_named(tmp_path, monkeypatch):
    variables = {"u": smooth((20, 60, 70), noise=0.01)}
    best, usual = (encoded(tmp_path, variables, range_error=1e-3, effort=effort) for effort in ("best", "default"))
    assert encoded(tmp_path, variables) == best != usual
    assert tcompress.tune_file(tmp_path / "a.nc", ladder=[1e-3]).stored_bytes[0] == pytest.approx(len(best), abs=200)
    monkeypatch.setattr(plan, "FEW_VALUES", variables["u"].size - 1)
    assert encoded(tmp_path, variables) == usual

"""Floats inside compound, array and complex types."""

import json
from dataclasses import replace

import h5py
import netCDF4
import numpy as np
import pytest
from h5py import h5d, h5s, h5t

import tcompress
from tcompress.errors import InputError
from tcompress.sources.formats.hdf5 import members
from tcompress.sources.formats.hdf5.read import scan

SHAPE = (70, 64)
POINT = np.dtype([("a", ">f8"), ("flag", "i1")], align=True)
RECORD = np.dtype(
    [
        *[("id", "f8"), ("count", "i2"), ("pos", "f4", (2,)), ("birth_time", "f4"), ("name", "S3"), ("rho", "f4")],
        *[("vel", "f4", (3,)), ("points", POINT, (2,)), ("wave", "c8"), ("blob", "V3"), ("on", "?")],
    ],
    align=True,
)
LOSSY = {"rho", "vel", "points/a", "wave"}
STORAGE = {
    "contiguous": {},
    "chunked": {"chunks": (16, 50)},
    "deflated": {"chunks": (16, 50), "compression": 1, "shuffle": True},
    "checked": {"chunks": (16, 50), "compression": "lzf", "fletcher32": True},
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wave(shape, phase=0.0):
    axes = np.ogrid[tuple(map(slice, shape))]
    return np.sin(phase + sum(np.cos(each / (9 + n)) * 3 for n, each in enumerate(axes)))


def member(records, path):
    for name in path.split("/"):
        records = records[name]
    return records


def records(phase=0.0):
    """The padding holds noise, as a C struct's may."""
    noise = np.random.default_rng(0).integers(1, 255, (*SHAPE, RECORD.itemsize), np.uint8)
    values = noise.view(RECORD)[..., 0]
    for n, path in enumerate([*sorted(LOSSY), "id", "pos", "birth_time"]):
        member(values, path)[...] = wave(member(values, path).shape, n + phase)
    values["on"] = values["count"] > 0
    return values


def write(path, values, **storage):
    with h5py.File(path, "w") as f:
        dataset = f.create_dataset("gas", values.shape, values.dtype, **storage)
        dataset.id.write(h5s.ALL, h5s.ALL, values, dataset.id.get_type())
        dataset.attrs.update(scale_factor=1e-9, units="many")


def read(path):
    with h5py.File(path) as f:
        values = np.zeros(f["gas"].shape, f"V{RECORD.itemsize}")
        f["gas"].id.read(h5s.ALL, h5s.ALL, values, f["gas"].id.get_type())
        return values.view(RECORD)


def assert_only_fields_differ(decoded, original):
    for path in LOSSY:
        assert 0 < np.abs(member(decoded, path) - member(original, path)).max() <= 0.01
        member(decoded, path)[...] = member(original, path)
    assert decoded.view("u1").tobytes() == original.view("u1").tobytes()


@pytest.mark.parametrize("storage", STORAGE)
def test_fields_in_records_are_lossy_and_every_other_byte_comes_back(storage):
    write("a.h5", original := records(), **STORAGE[storage])
    summary = tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    assert {each.name for each in summary.variables if not each.exact} == {f"gas/{path}" for path in LOSSY}
    assert tcompress.verify_file("a.tcz", "a.h5")
    with tcompress.open("a.tcz") as f:
        assert np.abs(f["gas/vel"][3, 5:9, 1] - original["vel"][3, 5:9, 1]).max() <= 0.01
    tcompress.decode_file("a.tcz", "b.h5")
    assert_only_fields_differ(read("b.h5"), original)


def test_a_member_has_its_own_bound_and_mark_and_errors_add_up():
    write("a.h5", records())
    for source, name in ("a.h5", "b"), ("b.h5", "c"):
        tcompress.encode_file(source, f"{name}.tcz", abs_error={"rho": 0.1, "gas/pos": 1e-4})
        tcompress.decode_file(f"{name}.tcz", f"{name}.h5")
    with h5py.File("b.h5") as once, h5py.File("c.h5") as twice:
        assert set(twice["gas"].attrs) == {"scale_factor", "units", "tcompress_rho", "tcompress_pos"}
        first, second = (json.loads(each["gas"].attrs["tcompress_rho"]) for each in (once, twice))
    assert first["bound"] == {"abs_error": 0.1} and second["earlier_error"] == first["max_error"] > 0


def test_verify_finds_a_member_that_was_read_from_the_wrong_place(monkeypatch):
    write("a.h5", records())
    in_file = members.CompoundMember.in_file

    def misplaced(self, stored):
        return in_file(replace(self, offset=self.offset + 4) if self.path == ("rho",) else self, stored)

    monkeypatch.setattr(members.CompoundMember, "in_file", misplaced)
    tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    assert [each.name for each in tcompress.verify_file("a.tcz", "a.h5").variables if each.breaches] == ["gas/rho"]


def test_records_that_were_stored_whole_still_verify_and_decode(monkeypatch):
    write("a.h5", original := records(), **STORAGE["deflated"])
    with monkeypatch.context() as patch:
        patch.setattr(scan, "fields_among", lambda dataset: [])
        tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    assert tcompress.verify_file("a.tcz", "a.h5")
    tcompress.decode_file("a.tcz", "b.h5")
    assert read("b.h5").view("u1").tobytes() == original.view("u1").tobytes()


@pytest.mark.parametrize("target", ["part.nc", "part.h5"])
def test_one_member_goes_to_a_new_file(target):
    write("a.h5", original := records())
    tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    tcompress.decode_file("a.tcz", target, variables=["vel"], slices={0: slice(4, 9)})
    with h5py.File(target) as f:
        assert np.abs(f["gas/vel"][...] - original["vel"][4:9]).max() <= 0.01
        assert list(f["gas"].attrs) and "rho" not in f["gas"]
    with pytest.raises(InputError, match="padding between members"):
        tcompress.decode_file("a.tcz", "whole.nc")


@pytest.mark.parametrize("storage", ["contiguous", "deflated"])
def test_joined_files_of_records_come_back_one_by_one(storage):
    paths = [f"s{n}.h5" for n in range(3)]
    for n, path in enumerate(paths):
        write(path, records(n / 5), **STORAGE[storage])
    tcompress.encode_file(paths, "a.tcz", concat="step", abs_error=0.01)
    assert tcompress.verify_file("a.tcz", paths)
    tcompress.decode_file("a.tcz", "out", split=True)
    for n, path in enumerate(paths):
        assert_only_fields_differ(read(f"out/{path}"), records(n / 5))


@pytest.mark.parametrize("target", ["all.nc", "all.h5"])
def test_a_new_file_gets_no_padding(target):
    write("a.h5", records())
    tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    tcompress.decode_file("a.tcz", target, variables=["*_*", "rho"])
    with h5py.File(target) as f:
        f.visit((names := []).append)
    assert "gas/birth_time" in names and not [name for name in names if "padding" in name]


def test_a_filtered_copy_keeps_records_exact():
    write("a.h5", original := records())
    with pytest.raises(InputError, match="no variable would be lossy"):
        tcompress.encode_file("a.h5", "b.h5", abs_error=0.01)
    with h5py.File("a.h5", "r+") as f:
        f["plain"] = wave(SHAPE)
    tcompress.encode_file("a.h5", "b.h5", abs_error=0.01)
    assert tcompress.verify_file("b.h5", "a.h5")
    tcompress.decode_file("b.h5", "c.h5")
    assert read("c.h5").view("u1").tobytes() == original.view("u1").tobytes()


@pytest.mark.parametrize("chunks", [None, (16, 50)])
@pytest.mark.parametrize("kind", ["array", "complex"])
def test_array_and_complex_types_are_fields_under_their_own_names(kind, chunks):
    if kind == "complex" and not hasattr(h5t, "COMPLEX_IEEE_F32LE"):
        pytest.skip("needs HDF5 2")
    values = wave((*SHAPE, 2)).astype("f4")
    stored = h5t.COMPLEX_IEEE_F32LE if kind == "complex" else h5t.array_create(h5t.IEEE_F32LE, (2,))
    with h5py.File("a.h5", "w") as f:
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        if chunks:
            properties.set_chunk(chunks)
            properties.set_deflate(1)
        h5d.create(f.id, b"v", stored, h5s.create_simple(SHAPE), properties).write(h5s.ALL, h5s.ALL, values, stored)
    tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01)
    assert tcompress.verify_file("a.tcz", "a.h5")
    tcompress.decode_file("a.tcz", "b.h5")
    with h5py.File("b.h5") as f:
        assert f["v"].id.get_type() == stored and "tcompress" in f["v"].attrs
        assert 0 < np.abs(f["v"][...].view("f4").reshape(values.shape) - values).max() <= 0.01


def test_unwritten_records_keep_their_fill_value():
    dtype = np.dtype([("u", "f4"), ("n", "i4")])
    with h5py.File("a.h5", "w") as f:
        dataset = f.create_dataset("v", (140, 64), dtype, chunks=(10, 64), fillvalue=np.array((0.25, 7), dtype))
        dataset["u", :65] = wave((65, 64)).astype("f4")
    tcompress.encode_file("a.h5", "a.tcz", abs_error=0.01, keep_zeros=False)
    assert tcompress.verify_file("a.tcz", "a.h5")
    tcompress.decode_file("a.tcz", "b.h5")
    with h5py.File("b.h5") as f:
        assert f["v"].id.get_num_chunks() == 7 and set(f["v"][65:].ravel().tolist()) == {(0.25, 7)}


def test_a_netcdf_compound_that_lags_behind_its_dimension():
    values = np.zeros(SHAPE, [("u", "f4"), ("v", "f4")])
    values["u"], values["v"] = wave(SHAPE), wave(SHAPE, 1)
    with netCDF4.Dataset("a.nc", "w") as f:
        f.createDimension("time", None)
        f.createDimension("x", SHAPE[1])
        f.createVariable("time", "f8", ("time",))[:] = np.arange(SHAPE[0] + 2)
        f.createVariable("wind", f.createCompoundType(values.dtype, "pair"), ("time", "x"))[: SHAPE[0]] = values
    tcompress.encode_file("a.nc", "a.tcz", abs_error=0.01)
    assert tcompress.verify_file("a.tcz", "a.nc")
    tcompress.decode_file("a.tcz", "b.nc")
    tcompress.decode_file("a.tcz", "u.nc", variables=["u"])
    with netCDF4.Dataset("b.nc") as whole, netCDF4.Dataset("u.nc") as part:
        assert 0 < np.abs(whole["wind"][: SHAPE[0]]["u"] - values["u"]).max() <= 0.01
        assert part["wind/u"].dimensions == ("time", "x")
        assert np.array_equal(part["wind/u"][...], whole["wind"][...]["u"])

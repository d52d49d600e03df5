"""`verify` sees what the encoder got wrong, and what has happened to a filtered file since."""

import shutil
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import add, netcdf, rich_hdf5, run, wave

from tcompress import decode_file, encode_file, verify_file
from tcompress.base.boxes import Box
from tcompress.sources.access import flat
from tcompress.sources.formats.classic import read as classic
from tcompress.sources.formats.hdf5 import chunks, storage
from tcompress.sources.formats.hdf5.check import checksums, indexing
from tcompress.sources.formats.hdf5.read import scan
from tcompress.sources.formats.hdf5.scrub import stale
from tcompress.sources.formats.hdf5.write import rewrite


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complaints(*paths):
    result = verify_file(*paths)
    found = result.faults + [f"{check.name}: {breach}" for check in result.variables for breach in check.breaches]
    assert result.ok == (not found)
    return "\n".join(found)


def encoded(source, target):
    encode_file(source, target, range_error=1e-3, overwrite=True)
    return target, source


def mixed_hdf5():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", data=wave(), chunks=True)
        file.create_dataset("log", (4, 6), h5py.string_dtype(), chunks=(1, 1))[3, 4] = "beta"
        file["table"] = np.array([(1, 2.5), (3, 4.5)], "i2,f8")
        file["ragged"] = np.array([np.arange(2), np.arange(3)], h5py.vlen_dtype("i8"))
        file["x"] = np.arange(9.0)
        file["x"].attrs["units"] = "m"
    return "a.h5"


# Each planted fault stays in place while `verify` runs, as a real one would.


@pytest.mark.parametrize("target", ["a.tcz", "f.h5"])
def test_numbers_that_the_encoder_misreads(monkeypatch, target):
    transfer = storage.transfer

    def misread(dataset, box, values, **options):
        transfer(dataset, box, values, **options)
        if values.dtype.kind == "f":
            values += 1

    monkeypatch.setattr(storage, "transfer", misread)
    assert "u: range_error is" in complaints(*encoded(mixed_hdf5(), target))


@pytest.mark.parametrize("target", ["a.tcz", "f.h5"])
def test_strings_that_the_encoder_overlooks(monkeypatch, target):
    for module in (storage, indexing):
        monkeypatch.setattr(
            module, "written_parts", lambda dataset: [] if dataset.chunks else chunks.written_parts(dataset)
        )
    with monkeypatch.context() as unguarded:
        unguarded.setattr(rewrite.Inventory, "difference", lambda *_: "")
        paths = encoded(mixed_hdf5(), target)
    assert "log" in complaints(*paths)


def test_a_carried_dataset_that_the_skeleton_lacks(monkeypatch):
    add_dataset = scan.DatasetScan.add

    def as_hole(self, source, name):
        holes = add_dataset(self, source, name)
        return chunks.extents(self.datasets[name]) if name == "table" else holes

    monkeypatch.setattr(scan.DatasetScan, "add", as_hole)
    assert "/table of a.h5 would not come back" in complaints(*encoded(mixed_hdf5(), "a.tcz"))


def test_live_strings_that_are_taken_for_leftovers(monkeypatch):
    at = Path(mixed_hdf5()).read_bytes().index(b"beta")
    monkeypatch.setattr(scan, "leftovers", lambda _: stale.Leftovers(np.array([[at, 4]]), {}, []))
    assert "/log of a.h5 would not come back" in complaints(*encoded("a.h5", "a.tcz"))


@pytest.mark.parametrize("target", ["a.tcz", "f.nc"])
def test_a_classic_file_that_the_encoder_misparses(monkeypatch, target):
    locate = classic.locate
    monkeypatch.setattr(classic, "locate", lambda path, entry, records, stride: locate(path, entry, records, 0))
    assert "T: " in complaints(*encoded(netcdf(Path("a.nc"), "NETCDF3_CLASSIC"), target))


@pytest.mark.parametrize("raw", [False, True])
def test_a_bare_array_that_the_encoder_misreads(monkeypatch, raw):
    values = wave()
    values.tofile("a.bin") if raw else np.save("a.npy", values)
    source, layout = ("a.bin", {"shape": values.shape, "dtype": "f4"}) if raw else ("a.npy", {})
    read = flat.FlatArray.__getitem__
    monkeypatch.setattr(flat.FlatArray, "__getitem__", lambda self, box: read(self, box) + (self.dtype == "f4"))
    encode_file(source, "a.tcz", range_error=1e-3, **layout)
    assert "data: range_error is" in complaints("a.tcz", source)


def huge_sparse_hdf5():
    with h5py.File("a.h5", "w", libver="latest") as file:
        file["u"] = wave()
        for name, dtype, value in [("numbers", "f8", 7), ("text", h5py.string_dtype(), "beta")]:
            dataset = file.create_dataset(name, (1000, 10**9), dtype, chunks=(1, 100), maxshape=(None, None))
            dataset[3, 5] = dataset[900, 10**8] = value
    return "a.h5"


def test_a_huge_sparse_dataset_is_compared_where_it_was_written(monkeypatch):
    assert not complaints(*encoded(huge_sparse_hdf5(), "a.tcz"))
    assert not complaints(*encoded("a.h5", "f.h5")) and not complaints("f.h5")
    with h5py.File("f.h5", "r+") as file:
        file["numbers"][900, 10**8] = 8
    assert "/numbers differs" in complaints("f.h5", "a.h5")
    for wrong in (lambda parts: parts[:1], lambda parts: [parts[0], Box((7, 0), (1, 100))]):
        monkeypatch.setattr(
            indexing, "written_parts", lambda dataset, wrong=wrong: wrong(chunks.written_parts(dataset))
        )
        assert "cannot read" in complaints("f.h5")
        assert "would not come back" in complaints("a.tcz", "a.h5")


EDITS = {
    "attribute": lambda file: file["T"].setncattr("units", "degC"),
    "new attribute": lambda file: file["time"].setncattr("note", 1),
    "global attribute": lambda file: file.setncattr("note", "edited"),
    "dimension": lambda file: file.renameDimension("spare", "other"),
    "group": lambda file: file.createGroup("more").setncattr("n", 1),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_filtered_files_structure_is_compared(format, edit):
    with netCDF4.Dataset(netcdf(Path("a.nc"), format), "a") as file:
        file.createDimension("spare", 3)
    assert not complaints(*encoded("a.nc", "f.nc"))
    with netCDF4.Dataset("f.nc", "a") as file:
        EDITS[edit](file)
    assert complaints("f.nc", "a.nc")


def test_what_a_new_netcdf_file_must_change_is_no_difference():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("g/u", data=wave(), fillvalue=-5)
        file["g/u"].attrs.update({"a/b": 1, "z": 1j, "flag": True, "half": np.float16(0.1), "grid": np.eye(2)})
        file["g/u"].attrs.update({"nan": np.nan, "none": "", "words": ["a", "b"], "tcompress": "copied"})
        file["v"], file["names"] = wave((9, 30, 40)), np.array(["a", "bc"], h5py.string_dtype())
        file["v"].attrs["_FillValue"] = -999.9
        file["deep/er/n"] = np.arange(3)
    assert not complaints(*encoded("a.h5", "f.nc"))


@pytest.mark.parametrize("patch", [(b"CDF\x01\0\0\0\x05", b"CDF\x01\xff\xff\xff\xff"), (b"aXb", b"a\xe9b")])
def test_classic_files_that_netcdf4_misreads(patch):
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("n", None)
        add(file, "aXb", np.arange(5.0), "n")
    Path("a.nc").write_bytes(Path("a.nc").read_bytes().replace(*patch))
    encode_file("a.nc", "a.tcz", lossless=True)
    assert ("own reader was used" in run("verify", "a.tcz", "a.nc")) == (patch[0] == b"aXb")


@pytest.mark.parametrize(("name", "value"), [("x", 5), ("log", "gamma"), ("table", (1, 2.6)), ("ragged", [0, 2])])
def test_damage_to_an_exact_dataset_is_seen_without_the_original(name, value):
    encoded(mixed_hdf5(), "f.h5")
    assert "note" not in run("verify", "f.h5")
    with h5py.File("f.h5", "r+") as file:
        file[name][(0,) * file[name].ndim] = value
    assert f"{name} was damaged or changed" in run("verify", "f.h5", status=1)
    assert name in complaints("f.h5", "a.h5")


def test_every_kind_of_dataset_has_a_checksum_even_in_shared_sets(monkeypatch):
    monkeypatch.setattr(checksums, "SETS", 2)
    result = verify_file(encoded(rich_hdf5(Path("a.h5")), "f.h5")[0])
    assert result.ok and not result.notes
    assert b"checksums" not in Path(decode_file("f.h5", "back.h5")[0]).read_bytes()


def test_checksums_stay_as_they_were_stored():
    with h5py.File(mixed_hdf5()) as file:
        sums = {name: checksums.checksum([file[name]]) for name in ("log", "table", "ragged", "x")}
    assert sums == {"log": "f5cb64e3", "table": "d398ab8c", "ragged": "aa69edbd", "x": "08ffd679"}


def test_a_derived_file_does_not_look_damaged():
    encoded(netcdf(Path("a.nc")), "f.nc")
    with h5py.File("f.nc") as file, h5py.File("derived.h5", "w") as derived:
        for name in file:
            file.copy(name, derived, without_attrs=True)
            derived[name].attrs.update({key: file[name].attrs[key] for key in file[name].attrs if key == "tcompress"})
        derived["time"][0] = 77
    shutil.copy("f.nc", "edited.nc")
    with netCDF4.Dataset("edited.nc", "a") as file:
        file["time"][0], file.history = 77, "shifted the time"
    for path in ("derived.h5", "edited.nc"):
        assert "no checksum covers time" in run("verify", path)
        decode_file(path, f"plain_{path}")
        assert not complaints(*encoded(f"plain_{path}", f"again_{path}")) and not complaints(f"again_{path}")


def test_a_dataset_whose_filter_is_missing_is_compared_as_stored():
    with h5py.File("a.h5", "w") as file:
        file["u"] = wave()
        table = file.create_dataset("table", (4,), "i2,f8", chunks=(2,), compression=499, allow_unknown_filter=True)
        table.id.write_direct_chunk((0,), b"first")
        table.id.write_direct_chunk((2,), b"second")
    assert not complaints(*encoded("a.h5", "a.tcz")) and not complaints(*encoded("a.h5", "f.h5"))
    assert "no checksum covers table" in run("verify", "f.h5")
    Path("f.h5").write_bytes(Path("f.h5").read_bytes().replace(b"second", b"SECOND"))
    assert "/table differs" in complaints("f.h5", "a.h5")


def test_strings_with_a_fill_value_and_unwritten_chunks():
    """HDF5 cannot read those chunks from a file that is open only for reading."""
    with netCDF4.Dataset(netcdf(Path("a.nc")), "a") as file:
        file.createDimension("station", 9)
        file.createVariable("place", str, "station", chunksizes=(2,), fill_value="none")[5] = "beta"
    assert not complaints(*encoded("a.nc", "a.tcz"))
    assert not complaints(*encoded("a.nc", "f.nc")) and not complaints("f.nc")


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_filtered_file_is_compared_with_joined_originals(format):
    paths = [netcdf(Path(f"step{n}.nc"), format, seed=n, start=6 * n) for n in range(2)]
    encode_file(paths, "f.nc", concat="time", range_error=1e-3)
    assert not complaints("f.nc", paths)
    netcdf(paths[1], format, seed=7, start=6)
    assert "T: " in complaints("f.nc", paths)


def test_a_filtered_file_is_compared_with_a_raw_original():
    wave().T.tofile("a.bin")
    encode_file("a.bin", "f.h5", shape=wave().shape, dtype="f4", order="F", range_error=1e-3)
    assert verify_file("f.h5", "a.bin").variables[0].max_error > 0 and not complaints("f.h5", "a.bin")

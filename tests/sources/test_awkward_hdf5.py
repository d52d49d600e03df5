"""Valid files that the HDF5 library, h5py or a careless reader gets wrong."""

import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from h5py import h5a, h5d, h5f, h5p, h5s, h5t
from sample_files import add, wave

import tcompress
from tcompress import decode_file, encode_file, verify_file
from tcompress.sources.formats.hdf5.write import refill


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def round_trip(source, packed, **settings):
    encode_file(source, packed, **settings or {"range_error": 1e-3})
    assert (result := verify_file(packed, source)), result
    return decode_file(packed, f"back_{packed}.h5")[0]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [(7, None, 12), (4, 6, None), (None, 6, 9), (4, None, None)])
def test_partly_written_datasets_with_any_unlimited_axis(libver, maxshape):
    with h5py.File("a.h5", "w", libver=libver) as file:
        file["u"] = wave()
        for name, dtype, value in [
            ("text", h5py.string_dtype(), "beta"),
            ("count", "i4", 7),
            ("pair", "i2,f4", (1, 2)),
        ]:
            dataset = file.create_dataset(name, (4, 6, 9), dtype, maxshape=maxshape, chunks=(2, 3, 2), compression=1)
            dataset[3, 4, 8] = dataset[0, 0, 2] = dataset[2, 0, 0] = value
        expected = {name: file[name][...].tolist() for name in ("text", "count", "pair")}
    for path in (round_trip("a.h5", "a.tcz"), round_trip("a.h5", "f.h5"), "f.h5"):
        with h5py.File(path) as file:
            assert {name: file[name][...].tolist() for name in expected} == expected
    with tcompress.open("a.tcz") as file:
        assert file["text"][...].astype("S").tolist() == expected["text"]


def test_decoding_never_asks_an_empty_dataset_for_a_chunk(monkeypatch):
    """HDF5 answers with whatever lay in memory, and h5py allocates that many bytes."""
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, length in {"time": 2, "y": 600, "x": 500}.items():
            file.createDimension(name, length)
        add(file, "T", wave((2, 600, 500)), options={"compression": "zlib"})
    encode_file("a.nc", "f.nc", range_error=1e-3, effort="fast")
    monkeypatch.setattr(refill, "stored_size", lambda *_: pytest.fail("asked for the size of a chunk"))
    decode_file("f.nc", "back.nc", workers=2)
    with h5py.File("f.nc") as filtered, h5py.File("back.nc") as back:
        assert back["T"].shape[1] % back["T"].chunks[1] and back["T"].compression == "gzip"
        assert np.array_equal(back["T"], filtered["T"])


def vax_floats(file):
    # HDF5 no longer lets a program make this type, so the flag for VAX's byte order is set in its encoding.
    encoded = bytearray(h5t.IEEE_F64BE.encode())
    encoded[2], encoded[3] = 0x31, encoded[3] | 0x40
    kind = h5t.decode(bytes(encoded))
    assert kind.get_order() == h5t.ORDER_VAX
    h5d.create(file.id, b"odd", kind, h5s.create_simple((5,))).write(h5s.ALL, h5s.ALL, np.arange(5.0), kind)


def strings_with_no_fill_value(file):
    # A header of the first version has no checksum, so its flag "a fill value is defined" can be cleared.
    file["odd"] = np.array(["a", "bc"], h5py.string_dtype())
    file.flush()
    with Path(file.filename).open("r+b") as raw:
        start = h5py.h5o.get_info(file["odd"].id).addr
        raw.seek(raw.read().index(b"\x05\x00\x08\x00\x01\x00\x00\x00\x02", start) + 11)
        raw.write(b"\0")


def sequences_of_regions(file):
    kind = h5t.vlen_create(h5t.STD_REF_DSETREG)
    regions = np.zeros(40, "V12")
    sequence = np.array([(regions.size, regions.ctypes.data)], "u8,u8")
    h5a.create(file["u"].id, b"odd", kind, h5s.create_simple((1,))).write(sequence, kind)


def strings_in_a_small_heap(file):
    file["odd"] = np.array(["a", "bc"], h5py.string_dtype())
    file.flush()
    with Path(file.filename).open("r+b") as raw:
        raw.seek(raw.read().index(b"GCOL") + 8)
        raw.write((64).to_bytes(8, "little"))


@pytest.mark.parametrize(
    "make", [vax_floats, strings_with_no_fill_value, strings_in_a_small_heap, sequences_of_regions]
)
def test_types_that_trouble_h5py_are_taken(make):
    with h5py.File("a.h5", "w") as file:
        file["u"] = wave()
        make(file)
    assert Path(round_trip("a.h5", "a.tcz", lossless=True)).read_bytes() == Path("a.h5").read_bytes()


def test_a_classic_name_ends_at_its_first_zero():
    with netCDF4.Dataset("a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("nX", 3)
        add(file, "yyX", np.arange(3.0), "nX", unitsX="m")
    with Path("a.nc").open("r+b") as file:
        padded = file.read().replace(b"X", b"\0")
        file.seek(0)
        file.write(padded)
    encode_file("a.nc", "a.tcz", lossless=True)
    assert verify_file("a.tcz", "a.nc")
    with tcompress.open("a.tcz") as file:
        assert (list(file), file["yy"].dims, dict(file["yy"].attrs)) == (["yy"], ("n",), {"units": "m"})


@pytest.mark.parametrize("strategy", [h5f.FSPACE_STRATEGY_PAGE, h5f.FSPACE_STRATEGY_FSM_AGGR])
def test_a_file_keeps_its_creation_properties(strategy):
    properties = h5p.create(h5p.FILE_CREATE)
    properties.set_file_space_strategy(strategy, True, 16)
    properties.set_file_space_page_size(8192)
    properties.set_userblock(8192)
    with h5py.File(h5f.create(b"a.h5", fcpl=properties)) as file:
        for n in range(12):  # Their chunks grow in decoding, so that the file is copied to close the gaps.
            file.create_dataset(f"a{n}", data=np.round(wave(seed=n)), dtype="f4", compression=1)[0, 0, 0] = 280.5
    for path in (round_trip("a.h5", "a.tcz"), round_trip("a.h5", "f.h5"), "f.h5"):
        with h5py.File(path) as file:
            kept = file.id.get_create_plist()
            assert kept.get_file_space_strategy() == (strategy, True, 16)
            assert kept.get_file_space_page_size() == kept.get_userblock() == 8192


MEASURE = """
import resource, tcompress
def peak_after(name):
    tcompress.encode_file(f"{name}.h5", f"{name}.tcz", lossless=True, memory=2**26)
    assert tcompress.verify_file(f"{name}.tcz", f"{name}.h5", memory=2**26)
    tcompress.decode_file(f"{name}.tcz", f"{name}_back.h5", memory=2**26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak_after("large"), peak_after("tiny"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's units")
def test_tiny_chunks_take_no_more_memory_than_large_ones():
    for name, rows in {"large": 10_000, "tiny": 1}.items():
        with h5py.File(f"{name}.h5", "w") as file:
            dataset = file.create_dataset("v", (40_000, 4), "i4", chunks=(rows, 4))
            for start in range(0, 40_000, 1000):
                dataset[start : start + 1000] = start
    large, tiny = map(int, subprocess.check_output([sys.executable, "-c", MEASURE]).split())
    assert tiny - large < 64 * 1024

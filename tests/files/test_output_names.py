"""What decoded files are called, and that no name misleads or replaces another."""

import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from sample_files import netcdf, run, wave

from tcompress import InputError, decode_file, encode_file
from tcompress.sources.formats.suffixes import filtered_family


def test_split_gives_back_files_whose_flattened_names_collide(tmp_path):
    paths = [tmp_path / name for name in ("run/1_out.npy", "run_1/out.npy", "run_2/out.npy")]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        np.save(path, wave((30, 40), seed))
    encode_file(paths, tmp_path / "a.tcz", concat="time", lossless=True)
    written = decode_file(tmp_path / "a.tcz", tmp_path / "apart", split=True)
    assert sorted(path.read_bytes() for path in written) == sorted(path.read_bytes() for path in paths)


def test_split_writes_more_files_than_may_be_open(tmp_path):
    field, paths = wave((300, 20, 20)), [tmp_path / f"{step}.h5" for step in range(300)]
    for step, path in zip(field, paths):
        with h5py.File(path, "w") as file:
            file.create_dataset("u", data=step, chunks=True)
    encode_file(paths, tmp_path / "a.tcz", concat="time", abs_error=0.01)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        written = decode_file(tmp_path / "a.tcz", tmp_path / "apart", split=True)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for step, path in zip(field, written, strict=True):
        with h5py.File(path) as file:
            assert np.abs(file["u"][...] - step).max() <= 0.01


@pytest.mark.parametrize("words", ["a.vti", "a.vtkhdf", "a.grb2", "a.nc --format npy", "a.csv --format raw"])
def test_decode_refuses_another_formats_suffix(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    encode_file(netcdf(Path("in.nc")), "in.tcz", lossless=True)
    assert "suffix" in run("decode", "in.tcz", "--var", "T", "-o", *words.split(), status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.nc", "in.tcz"]


def test_only_a_whole_source_keeps_the_suffix_of_its_dialect(tmp_path):
    source = tmp_path / "in.vtkhdf"
    with h5py.File(source, "w") as file:
        file["u"] = wave()
    encode_file(source, tmp_path / "a.tcz", lossless=True)
    assert h5py.is_hdf5(*decode_file(tmp_path / "a.tcz", tmp_path / "back.vtkhdf"))
    with pytest.raises(InputError, match="only the whole source"):
        decode_file(tmp_path / "a.tcz", tmp_path / "part.vtkhdf", variables=["u"])
    assert filtered_family(Path("out.vtkhdf"), [source]) == "hdf5"
    with pytest.raises(InputError, match="would not be"):
        filtered_family(Path("out.vtkhdf"), [Path("in.nc")])


def test_an_output_is_replaced_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", wave())
    encode_file("in.npy", "a.tcz", lossless=True)
    for option in ("-f", "--force", "--overwrite"):
        Path("back.npy").write_text("precious")
        assert "overwrite=True" in run("decode", "a.tcz", "-o", "back.npy", status=1)
        run("decode", "a.tcz", "-o", "back.npy", option)
        assert Path("back.npy").read_bytes() == Path("in.npy").read_bytes()
    assert decode_file("a.tcz", "back.npy", overwrite=True) == [Path("back.npy")]

"""`encode -o out.nc`: ordinary files whose fields go through the HDF5 filter."""

import json
import re

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import SHARED, arrays, assert_close, header, lossy_names, netcdf, rich_hdf5, rich_netcdf4, run, wave

from tcompress import InputError, decode_file, encode_file, verify_file


def logical_header(path):
    """Leave out the marks of lossy variables, as ncdump and h5dump show them."""
    mark = r'^\s*\S+:tcompress = .*?\n|^( *)ATTRIBUTE "tcompress" \{\n.*?^\1\}\n'
    return re.sub(mark, "", "\n".join(header(path, storage=False)), flags=re.MULTILINE | re.DOTALL).splitlines()


def round_trip(source, folder):
    out, back = folder / f"out{source.suffix}", folder / f"back{source.suffix}"
    summary = encode_file(source, out, range_error=1e-3)
    assert verify_file(out, source)
    decode_file(out, back)
    return summary, out, back


@pytest.mark.parametrize(
    "make", [rich_netcdf4, lambda path: netcdf(path, "NETCDF3_CLASSIC"), lambda path: netcdf(path, "NETCDF4_CLASSIC")]
)
def test_netcdf_reads_the_filtered_file(tmp_path, make):
    source = make(tmp_path / "in.nc")
    summary, out, back = round_trip(source, tmp_path)
    with netCDF4.Dataset(source) as a, netCDF4.Dataset(out) as b, netCDF4.Dataset(back) as c:
        assert list(a.variables) == list(b.variables)
        assert np.array_equal(a["T"][:].mask, b["T"][:].mask)
        assert 0 < np.abs(a["T"][:] - b["T"][:]).max() <= 1e-3 * np.ptp(a["T"][:].compressed())
        assert np.array_equal(b["packed"][:], c["packed"][:])
        assert c["T"].ncattrs() == [*a["T"].ncattrs(), "tcompress"]
    assert logical_header(back) == logical_header(source)
    listed = json.loads(run("info", out, "--json"))["variables"]
    assert {each["name"] for each in listed if not each["exact"]} == lossy_names(summary) >= {"T", "packed", "rain"}


def test_hdf5_keeps_its_links_and_references(tmp_path):
    source = rich_hdf5(tmp_path / "in.h5")
    summary, out, back = round_trip(source, tmp_path)
    assert out.stat().st_size < source.stat().st_size / 2.5
    for path in (out, back):
        assert_close(source, path, lossy_names(summary) | {"plain", "g/hard"}, 1e-3)
        assert path.read_bytes().startswith(b"a user block")
        with h5py.File(path) as file:
            assert file[file["refs"][0]].name == "/g/lzf"
            assert file["plain"][file["big"].attrs["region"]].size == 60
            assert file["plain"].dims[1][0].name == "/scale"
    assert logical_header(back) == logical_header(source)


def test_sequences_that_a_copy_would_garble_are_refused(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["v"] = wave()
        file.create_dataset("ragged", (2,), h5py.vlen_dtype(">i4"))[0] = [1, 2]
    with pytest.raises(InputError, match=r"only a \.tcz file"):
        encode_file(tmp_path / "in.h5", tmp_path / "out.h5", range_error=1e-3)


def test_parts_and_damage(tmp_path):
    np.save(tmp_path / "in.npy", wave())
    out = tmp_path / "out.h5"
    run("encode", tmp_path / "in.npy", "--abs-error", 0.01, "-o", out)
    run("decode", out, "--slice", "::-2,3", "-o", tmp_path / "part.npy")
    assert np.array_equal(np.load(tmp_path / "part.npy"), arrays(out)["data"][::-2, 3])
    with h5py.File(out) as file:
        chunk = file["data"].id.get_chunk_info(0)
    data = bytearray(out.read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 1
    out.write_bytes(data)
    assert "data" in run("verify", out, status=1)


@pytest.mark.skipif(SHARED is None, reason="the folder of real files is absent")
@pytest.mark.parametrize("name", ["wrf_out.nc", "nc4uvt.nc", "fesom_ugrid_temp.nc", "pop_ocean.nc"])
def test_real_files(tmp_path, name):
    _, out, back = round_trip(SHARED / name, tmp_path)
    assert out.stat().st_size < (SHARED / name).stat().st_size / 2
    assert sorted(logical_header(back)) == sorted(logical_header(SHARED / name))

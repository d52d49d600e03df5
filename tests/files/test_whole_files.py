"""Whole files come back whole."""

import ctypes
import shutil

import h5py
import netCDF4
import numpy as np
import pytest
from sample_files import (
    SHARED,
    add,
    arrays,
    assert_close,
    header,
    lossy_names,
    netcdf,
    rich_hdf5,
    rich_netcdf4,
    run,
    wave,
)

import tcompress
from tcompress import InputError, decode_file, encode_file, verify_file

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def round_trip(source, folder, **settings):
    summary = encode_file(source, folder / "packed.tcz", **settings)
    (back,) = decode_file(folder / "packed.tcz", folder / f"back{source.suffix}", memory=settings.get("memory", 2**30))
    result = verify_file(folder / "packed.tcz", source)
    assert result, result
    return summary, back


@pytest.mark.parametrize("format", [*CLASSIC, "NETCDF4_CLASSIC", "NETCDF4"])
def test_each_netcdf_format(tmp_path, format):
    source = netcdf(tmp_path / "run.nc", format)
    summary, back = round_trip(source, tmp_path, range_error=1e-3)
    assert (summary.source_format, lossy_names(summary)) == (format, {"T", "packed", "rain"})
    assert_close(source, back, lossy_names(summary), 1e-3)
    before, after = arrays(source), arrays(back)
    assert not np.array_equal(before["T"], after["T"])
    assert not after["rain"][before["rain"] == 0].any()
    assert after["rain"].min() == 0
    assert header(back) == header(source)


@pytest.mark.parametrize("format", CLASSIC)
def test_lossless_classic_files_come_back_byte_for_byte(tmp_path, format):
    source = netcdf(tmp_path / "run.nc", format)
    assert round_trip(source, tmp_path, lossless=True)[1].read_bytes() == source.read_bytes()


def test_a_lone_record_variable_has_no_padding(tmp_path):
    with netCDF4.Dataset(tmp_path / "one.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("n", None)
        add(file, "v", np.arange(7, dtype="i1"), "n")
    round_trip(tmp_path / "one.nc", tmp_path, lossless=True)
    with tcompress.open(tmp_path / "packed.tcz") as file:
        assert file["v"][:].tolist() == list(range(7))


def test_netcdf4_types_and_groups(tmp_path):
    source = rich_netcdf4(tmp_path / "rich.nc")
    summary, back = round_trip(source, tmp_path, range_error=1e-3)
    assert lossy_names(summary) == {"T", "packed", "rain", "lagging", "text", "ocean/deep/salt"}
    assert summary.carried.keys() == {"pairs", "ragged"}
    assert_close(source, back, lossy_names(summary), 1e-3)
    with netCDF4.Dataset(back) as file:
        assert file["ragged"][1].tolist() == [1, 2, 3]
        assert file["pairs"][3].tolist() == (3, 1.0)
        assert file["names"][3] == "Åre"
    assert header(back) == header(source)


def test_every_array_opens_with_its_dimensions_and_attributes(tmp_path):
    source = rich_netcdf4(tmp_path / "rich.nc")
    encode_file(source, tmp_path / "rich.tcz", lossless=True)
    with tcompress.open(tmp_path / "rich.tcz") as ours, netCDF4.Dataset(source) as theirs:
        theirs.set_auto_maskandscale(False)
        assert set(ours) == set(theirs.variables) - {"pairs", "ragged"} | {"ocean/deep/salt"}
        assert list(ours.attrs) == theirs.ncattrs()
        assert ours.attrs["words"] == ["one", "twö"]
        assert ours.groups["ocean/deep"] == {"note": "inner"}
        for name, variable in ours.items():
            assert (variable.dims or ()) == theirs[name].dimensions, name
            assert list(variable.attrs) == theirs[name].ncattrs(), name
            assert np.array_equal(variable[...], theirs[name][...]), name


@pytest.mark.parametrize(("libver", "memory"), [(None, 2**30), (("v110", "v110"), 2**20)])
def test_hdf5_links_references_filters_and_user_block(tmp_path, libver, memory):
    source = rich_hdf5(tmp_path / "rich.h5", libver)
    summary, back = round_trip(source, tmp_path, range_error=1e-3, memory=memory)
    lossy = lossy_names(summary)
    assert {"big", "half", "complex", "pairs", "sparse", "g/lzf", "g/rounded", "g/grows"} <= lossy
    assert "time" not in lossy
    assert {"soft", "dangling", "outside", "g/loop", "table"} <= summary.carried.keys()
    assert_close(source, back, lossy | {"plain", "g/hard"}, 1e-3)
    assert back.read_bytes().startswith(b"a user block")
    with h5py.File(back) as file:
        assert file[file["refs"][0]].name == "/g/lzf"
        assert file["plain"][file["big"].attrs["region"]].size == 60
        assert file["g/hard"] == file["plain"]
        assert file["plain"].dims[1][0].name == "/scale"
        assert file["sparse"].id.get_num_chunks() == 2
    assert header(back) == header(source)


def test_plugin_filters_lossless_and_lossy(tmp_path):
    plugins = pytest.importorskip("hdf5plugin")
    plugins.register(force=True)
    filters = {
        "zstd": plugins.Zstd(),
        "blosc": plugins.Blosc(),
        "bits": plugins.Bitshuffle(),
        "blosc2": plugins.Blosc2(),
        "lz4": plugins.LZ4(),
        "bzip2": plugins.BZip2(),
        "szip": {"compression": "szip"},
        "zfp": plugins.Zfp(accuracy=0.5),
    }
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for name, options in filters.items():
            file.create_dataset(name, data=wave(), chunks=(4, 16, 25), **options)
    summary, back = round_trip(tmp_path / "in.h5", tmp_path, range_error=1e-4)
    assert_close(tmp_path / "in.h5", back, lossy_names(summary), 1e-4)
    with h5py.File(back) as file:
        assert [name for name in file if file[name].id.read_direct_chunk((0, 0, 0))[0]] == ["zfp"]


def test_chunks_of_new_sizes_reuse_the_old_space(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("ids", data=np.arange(10**5) % 7, scaleoffset=0)
        file.create_dataset("v", data=wave((120, 60, 70)), chunks=(5, 60, 70), compression=1)
    _, back = round_trip(tmp_path / "in.h5", tmp_path, range_error=1e-5)
    assert back.stat().st_size < 1.1 * (tmp_path / "in.h5").stat().st_size
    assert_close(tmp_path / "in.h5", back, {"v"}, 1e-5)


def test_chunks_that_outgrow_their_places_leave_no_gaps(tmp_path):
    with netCDF4.Dataset(netcdf(tmp_path / "in.nc"), "a") as file:
        file.createVariable("names", str, "text")[1] = "Åre"
        for number in range(16):
            groomed = (wave(seed=number).view("u4") & 0xFFFFFF80).view("f4")
            add(file, f"v{number}", groomed, options={"zlib": True, "chunksizes": groomed.shape}, note="n" * 500)
    summary, back = round_trip(tmp_path / "in.nc", tmp_path, range_error=1e-3)

    def beside_values(path):
        with h5py.File(path) as file:
            return path.stat().st_size - sum(dataset.id.get_storage_size() for dataset in file.values())

    assert beside_values(back) < 1.2 * beside_values(tmp_path / "in.nc")
    assert_close(tmp_path / "in.nc", back, lossy_names(summary), 1e-3)
    with netCDF4.Dataset(back) as file:
        assert file["names"][:].tolist() == ["", "Åre", "", "", ""]
    assert header(back) == header(tmp_path / "in.nc")


def test_partial_chunks_that_skip_their_filters(tmp_path):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((4, 16, 25))
    properties.set_deflate(1)
    dont_filter_partial_chunks = 2
    hdf5 = ctypes.PyDLL(h5py.h5p.__file__)
    assert hdf5.H5Pset_chunk_opts(ctypes.c_int64(properties.id), dont_filter_partial_chunks) == 0
    with h5py.File(tmp_path / "in.h5", "w", libver="latest") as file:
        space = h5py.h5s.create_simple(wave().shape)
        h5py.Dataset(h5py.h5d.create(file.id, b"v", h5py.h5t.NATIVE_FLOAT, space, properties))[...] = wave()
    assert_close(tmp_path / "in.h5", round_trip(tmp_path / "in.h5", tmp_path, range_error=1e-3)[1], {"v"}, 1e-3)


def test_a_mostly_unwritten_dataset_keeps_its_chunks(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("hollow", (10**6, 30, 40), "f4", chunks=(6, 30, 40), compression=1)[600:606] = wave()
    summary, back = round_trip(tmp_path / "in.h5", tmp_path, range_error=1e-3)
    assert summary.carried == {"hollow": "mostly unwritten"}
    with h5py.File(back) as file:
        assert np.array_equal(file["hollow"][600:606], wave())


def test_a_dataset_with_no_fill_value(tmp_path):
    properties, kind = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5t.NATIVE_FLOAT
    properties.set_chunk((4, 16, 25))
    properties.set_deflate(1)
    assert ctypes.PyDLL(h5py.h5p.__file__).H5Pset_fill_value(*map(ctypes.c_int64, (properties.id, kind.id, 0))) == 0
    with h5py.File(tmp_path / "in.h5", "w") as file:
        h5py.Dataset(h5py.h5d.create(file.id, b"v", kind, h5py.h5s.create_simple(wave().shape), properties))[:] = wave()
    assert_close(tmp_path / "in.h5", round_trip(tmp_path / "in.h5", tmp_path, range_error=1e-3)[1], {"v"}, 1e-3)
    encode_file(tmp_path / "in.h5", tmp_path / "filtered.h5", range_error=1e-3)
    assert_close(tmp_path / "in.h5", tmp_path / "filtered.h5", {"v"}, 1e-3)


def test_a_missing_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        dataset = file.create_dataset("v", (8,), "f4", chunks=(8,), compression=40001, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0,), b"opaque")
    with pytest.raises(InputError, match=r"v needs the HDF5 filter .*40001.*hdf5plugin"):
        encode_file(tmp_path / "in.h5", tmp_path / "out.tcz", range_error=1e-3)
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5"]


def test_values_in_other_files_are_pointed_to_and_never_written(tmp_path):
    (tmp_path / "outside.bin").write_bytes(wave().tobytes())
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["v"] = wave()
    layout = h5py.VirtualLayout(wave().shape, "f4")
    layout[...] = h5py.VirtualSource("part.h5", "v", wave().shape)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("external", wave().shape, "f4", external=str(tmp_path / "outside.bin"))
        file["own"] = wave()
    others = {name: (tmp_path / name).read_bytes() for name in ("part.h5", "outside.bin")}
    summary, back = round_trip(tmp_path / "in.h5", tmp_path, range_error=0.01)
    assert all(name in " ".join(summary.notes) for name in others)
    assert others == {name: (tmp_path / name).read_bytes() for name in others}
    assert_close(tmp_path / "in.h5", back, {"own"}, 0.01)


def test_a_skeleton_and_exact_variables_larger_than_memory(tmp_path):
    table = np.zeros(700_000, [("a", "i8"), ("b", "u8")])
    table["a"] = np.arange(table.size)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["table"], file["ids"] = table, table["a"]
    _, back = round_trip(tmp_path / "in.h5", tmp_path, range_error=0.01, memory=2**22)
    assert back.read_bytes() == (tmp_path / "in.h5").read_bytes()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_npy_and_raw(tmp_path, order, dtype):
    values = np.asarray(wave((50, 60, 70), dtype=dtype), order=order)
    np.save(tmp_path / "a.npy", values)
    back = np.load(round_trip(tmp_path / "a.npy", tmp_path, abs_error=0.01, memory=2**20)[1])
    assert (back.dtype, back.flags.f_contiguous) == (values.dtype, order == "F")
    assert 0 < np.abs(back - values.astype("f8")).max() <= 0.01

    (tmp_path / "raw").mkdir()
    (tmp_path / "a.bin").write_bytes(values.tobytes(order))
    _, raw = round_trip(
        tmp_path / "a.bin", tmp_path / "raw", lossless=True, shape=values.shape, dtype=dtype, order=order
    )
    assert raw.read_bytes() == values.tobytes(order)


@pytest.mark.parametrize(
    "values", [np.float32(1), np.zeros((0, 3)), np.zeros(3, "i4,f8"), np.array(["é"]), np.arange(3).astype("M8[s]")]
)
def test_odd_npy_files(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    assert round_trip(tmp_path / "a.npy", tmp_path, abs_error=1)[1].read_bytes() == (tmp_path / "a.npy").read_bytes()


def test_the_format_is_told_from_the_content(tmp_path):
    source = netcdf(tmp_path / "classic.h5", "NETCDF3_CLASSIC")
    assert round_trip(source, tmp_path, lossless=True)[1].read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    "make", [netcdf, lambda path: netcdf(path, "NETCDF3_CLASSIC"), lambda path: np.save(path, wave())]
)
def test_a_cut_source_is_refused(tmp_path, make):
    make(tmp_path / "whole.npy")
    data = (tmp_path / "whole.npy").read_bytes()
    for length in (0, 3, 9, 100, len(data) // 2, len(data) - 5):
        (tmp_path / "cut").write_bytes(data[:length])
        with pytest.raises(InputError, match="cut"):
            encode_file(tmp_path / "cut", tmp_path / "cut.tcz", range_error=0.1)


def test_values_that_overlap_the_structure_are_refused(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w", libver="earliest") as file:
        file["v"] = wave()
        offset = file["v"].id.get_offset()
    data = (tmp_path / "in.h5").read_bytes()
    place = np.int64([offset, wave().nbytes]).tobytes()
    (tmp_path / "in.h5").write_bytes(data.replace(place, np.int64([96, wave().nbytes]).tobytes()))
    with pytest.raises(InputError, match="overlap"):
        encode_file(tmp_path / "in.h5", tmp_path / "in.tcz", range_error=0.1)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, []], object))
    with pytest.raises(InputError, match="plain values"):
        encode_file(tmp_path / "a.npy", tmp_path / "a.tcz", lossless=True)


@pytest.mark.skipif(SHARED is None, reason="the folder of real files is absent")
@pytest.mark.parametrize("name", sorted(p.name for p in SHARED.iterdir() if p.suffix != ".json") if SHARED else [""])
def test_real_files(tmp_path, name):
    source = SHARED / name
    if name == "elink.h5":
        shutil.copy(SHARED / "elink2.h5", tmp_path)
    summary, back = round_trip(source, tmp_path, range_error=1e-3)
    assert header(back) == header(source)
    if name == "vlen.h5":
        with h5py.File(source) as a, h5py.File(back) as b:
            assert all(np.array_equal(x, y) for key in a for x, y in zip(a[key], b[key], strict=True))
    lossy = lossy_names(summary)
    if name.startswith("goes"):
        with netCDF4.Dataset(source) as a, netCDF4.Dataset(back) as b:
            before, after = a["HT"][:], b["HT"][:]
        assert np.array_equal(before.mask, after.mask)
        assert 0 < np.abs(before - after).max() <= 1e-3 * (before.max() - before.min())
    else:
        assert_close(source, back, lossy, 1e-3, holes=(-999, -9999, 9999))
    if name.startswith("fesom"):
        assert np.array_equal(arrays(back)["temp"] == 0, arrays(source)["temp"] == 0)
    assert not lossy & {"XLAT", "XLONG_U", "latCell", "weightsOnEdge", "lat2d", "DQF"}
    assert name in run("info", tmp_path / "packed.tcz")

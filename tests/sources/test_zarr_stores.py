"""zarr stores go in and come back as they were."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sample_files import run, wave

import tcompress
from tcompress import CorruptError, InputError, decode_file, encode_file, verify_file
from tcompress.sources.formats.zarr import bundle

zarr = pytest.importorskip("zarr")
xr = pytest.importorskip("xarray")
numcodecs = pytest.importorskip("numcodecs")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

FIELD = wave((6, 40, 50)).astype("f4")
BOUND = {"abs_error": 0.01, "effort": "fast"}
METADATA = ("zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(store):
    return {path.relative_to(store).as_posix(): path.is_file() and path.read_bytes() for path in Path(store).rglob("*")}


def unmarked(text):
    return json.loads(text, parse_constant=str, object_hook=lambda each: {k: each[k] for k in each if k != "tcompress"})


def there_and_back(source="in.zarr", target="back.zarr", **keywords):
    summary = encode_file(source, "a.tcz", **(keywords or BOUND))
    checked = verify_file("a.tcz", source)
    assert checked.ok and checked.compared
    decode_file("a.tcz", target)
    return summary


def small_store(name="in.zarr", **keywords):
    zarr.open_group(name, mode="w", zarr_format=keywords.pop("zarr_format", 3)).create_array(
        "T", data=FIELD, **keywords
    )


@pytest.mark.parametrize("version", [2, 3])
def test_a_tree_of_xarray_comes_back_with_only_marks_added(version):
    values = FIELD.copy()
    values[0, :5] = np.nan
    coords = {"time": xr.date_range("2030-01-01", periods=6), "site": np.array(list("abcdef"), object)}
    root = xr.Dataset({"T": (("time", "y", "x"), values, {"units": "K"}), "n": 3}, coords, {"run": {"a": [1]}})
    root["T"].encoding = {"_FillValue": -999.0, "chunks": (2, 16, 50)}
    tree = xr.DataTree.from_dict({"/": root, "/sea/deep": xr.Dataset({"S": (("time", "y", "x"), FIELD)})})
    tree.to_zarr("in.zarr", zarr_format=version, consolidated=True)
    Path("in.zarr/README").write_text("hello")
    Path("in.zarr/empty").mkdir()
    there_and_back()
    before, after = files("in.zarr"), files("back.zarr")
    assert before.keys() == after.keys()
    for name in before:
        if name.endswith(METADATA):
            assert unmarked(after[name]) == unmarked(before[name])
        elif not name.startswith(("T/", "sea/deep/S/")):
            assert after[name] == before[name]
    for consolidated in (True, False):
        back = xr.open_datatree("back.zarr", engine="zarr", consolidated=consolidated)
        assert np.array_equal(np.isnan(back["T"]), np.isnan(values))
        assert 0 < np.abs(back["T"] - values).max() <= 0.01
        assert all(json.loads(back[name].attrs["tcompress"])["max_error"] <= 0.01 for name in ("T", "sea/deep/S"))
    decode_file("a.tcz", "part.nc", variables=["T"], sel={"time": "2030-01-01"})
    with xr.open_dataset("part.nc") as part:
        assert part["T"].dims == ("y", "x") and np.isnan(part["T"][:5]).all()
    assert encode_file("back.zarr", "b.tcz", **BOUND).variables[0].earlier_error > 0


def sharded(location):
    return {"chunks": (2, 16, 16), "shards": {"shape": (4, 32, 32), "index_location": location}}


@pytest.mark.parametrize(
    "keywords",
    [
        sharded("end"),
        sharded("start"),
        {"chunks": (2, 16, 16), "serializer": {"name": "bytes", "configuration": {"endian": "big"}}},
        {"chunks": (2, 16, 16), "chunk_key_encoding": {"name": "v2"}, "compressors": None},
        {"chunks": (2, 16, 16), "zarr_format": 2, "order": "F", "dtype": ">f4"},
        {"chunks": (2, 16, 16), "zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    ],
)
def test_missing_chunks_stay_missing_and_written_ones_written(keywords):
    array = zarr.create_array(
        "in.zarr", shape=FIELD.shape, config={"write_empty_chunks": True}, **{"dtype": "f4"} | keywords
    )
    array[:2, :, 16:] = FIELD[:2, :, 16:] + 5
    array[2:4, :16, :16] = 0
    there_and_back()
    back = zarr.open_array("back.zarr")
    assert back.metadata.to_dict() | {"attributes": {}} == array.metadata.to_dict() | {"attributes": {}}
    assert 0 < np.abs(back[...] - array[...]).max() <= 0.01 and "tcompress" in back.attrs
    assert files("back.zarr").keys() - {".zattrs"} == files("in.zarr").keys() - {".zattrs"}
    # Under another fill value, the chunks that are missing show.
    for store in ("in.zarr", "back.zarr"):
        path = Path(store, ".zarray" if "zarr_format" in keywords else "zarr.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"fill_value": 77}))
    missing = zarr.open_array("in.zarr")[...] == 77
    assert missing.any() and np.array_equal(zarr.open_array("back.zarr")[...] == 77, missing)


def test_arrays_that_are_not_coded_keep_their_bytes():
    group = zarr.open_group("in.zarr", zarr_format=2)
    group.create_array("rows", data=np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]))
    group.create_array("odd", data=FIELD)
    group.create_array("none", shape=(0, 3), chunks=(1, 3), dtype="f4")
    group.create_array("when", data=np.array(["2030-01-01"], "M8[D]"))
    group.create_array("steps", data=np.arange(9), filters=[numcodecs.Delta("i8")])
    path = Path("in.zarr/odd/.zarray")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"filters": [{"id": "pickle"}]}))
    assert there_and_back().carried.keys() == {"rows", "odd"}
    assert files("back.zarr") == files("in.zarr")


@pytest.mark.parametrize("version", [2, 3])
def test_a_lossy_codec_does_not_round_again(version):
    filters = (
        [numcodecs.BitRound(3)] if version == 2 else [{"name": "numcodecs.bitround", "configuration": {"keepbits": 3}}]
    )
    small_store(zarr_format=version, filters=filters)
    zarr.consolidate_metadata("in.zarr")
    assert "replaces them" in there_and_back().notes[0]
    back = zarr.open_consolidated("back.zarr")["T"]
    assert np.abs(back[...] - zarr.open_group("in.zarr")["T"][...]).max() <= 0.01
    assert not back.filters and "bitround" in back.attrs["tcompress_former_codecs"]
    with tcompress.open("a.tcz") as file:
        assert np.array_equal(file["T"][...], back[...])


def test_the_error_of_the_tcompress_codec_is_added():
    from tcompress.plugins.zarr import Codec

    small_store(serializer=Codec(abs_error=0.05, effort="fast"), compressors=None)
    there_and_back()
    back = zarr.open_group("back.zarr")["T"]
    assert np.abs(back[...] - FIELD).max() <= json.loads(back.attrs["tcompress"])["max_error"] <= 0.0601


def test_a_zipped_store_comes_back_zipped_or_as_a_folder():
    small_store()
    shutil.make_archive("in", "zip", "in.zarr")
    there_and_back("in.zip", "back.zip")
    decode_file("a.tcz", "back.zarr")
    for store in (zarr.storage.ZipStore("back.zip"), "back.zarr"):
        assert 0 < np.abs(zarr.open_group(store, mode="r")["T"][...] - FIELD).max() <= 0.01


def test_other_archives_decode_to_a_store():
    values = np.where(FIELD > 0.9, np.nan, FIELD)
    data = xr.Dataset({"T": (("time", "y", "x"), values, {"units": "K"}), "name": ("time", list("abcdéf")), "n": 2})
    data = data.assign_coords(time=xr.date_range("2030-01-01", periods=6)).assign_attrs(sizes=np.arange(2))
    data.to_netcdf("in.nc", encoding={"T": {"_FillValue": -999.0}})
    encode_file("in.nc", "a.tcz", **BOUND)
    decode_file("a.tcz", "new.zarr")
    back = xr.open_zarr("new.zarr").load()
    xr.testing.assert_allclose(back, data, atol=0.01, rtol=0)
    assert "tcompress" in back["T"].attrs and back.attrs["sizes"] == [0, 1]


def test_only_a_store_is_overwritten():
    small_store()
    run("encode", "in.zarr", "--abs-error", 0.01, "--effort", "fast")
    run("verify", "in.tcz", "in.zarr")
    Path("work.zarr").mkdir()
    Path("work.zarr/zarr.json").write_text("notes")
    run("decode", "in.tcz", "-o", "work.zarr", "--force", status=1)
    assert files("work.zarr") == {"zarr.json": b"notes"}
    run("decode", "in.tcz", status=1)
    small_store("old.zarr")
    shutil.copy("in.tcz", "old.zarr")
    run("decode", "old.zarr/in.tcz", "-o", "old.zarr", "--force", status=1)
    run("encode", "in.zarr", "-o", "in.zarr/x.tcz", "--abs-error", 0.01, status=1)
    run("decode", "in.tcz", "-o", "old.zarr", status=1)
    assert Path("old.zarr/in.tcz").exists()
    run("decode", "in.tcz", "-o", "old.zarr/", "--force")
    assert files("old.zarr").keys() == files("in.zarr").keys()
    assert sorted(path.name for path in Path().iterdir()) == ["in.tcz", "in.zarr", "old.zarr", "work.zarr"]


def test_a_decode_that_fails_leaves_the_old_store():
    small_store()
    encode_file("in.zarr", "a.tcz", **BOUND)
    before = files("in.zarr")

    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        decode_file("a.tcz", "in.zarr", overwrite=True, progress=interrupt)
    assert files("in.zarr") == before and len(list(Path().iterdir())) == 2


def test_verify_notices_another_attribute_or_value():
    small_store()
    encode_file("in.zarr", "a.tcz", **BOUND)
    array = zarr.open_group("in.zarr")["T"]
    array[0, 0, 0] += 1
    checked = verify_file("a.tcz", "in.zarr")
    assert checked.variables[0].breaches and not checked.faults
    array.attrs["units"] = "K"
    assert verify_file("a.tcz", "in.zarr").faults


@pytest.mark.parametrize("keywords", [{}, sharded("end")])
def test_a_cut_chunk_is_named(keywords):
    small_store(**keywords)
    chunk = Path("in.zarr/T/c/0/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"cannot read the store's T|shard T/c/0/0/0 is damaged"):
        encode_file("in.zarr", "a.tcz", **BOUND)


@pytest.mark.parametrize("name", ["../../out", "{}/out", "T/../../../out"])
def test_a_stored_name_cannot_lead_outside(name, tmp_path):
    table = json.dumps({"arrays": [], "files": [[name.format(tmp_path), 1]]}).encode()
    Path("a/b").mkdir(parents=True)
    Path("a/b/store").write_bytes(len(table).to_bytes(8, "little") + table + b"x")
    with pytest.raises(CorruptError, match="leads outside"):
        bundle.unpack(Path("a/b/store"))
    assert not list(tmp_path.rglob("out"))


def test_a_shard_is_never_in_memory_whole():
    array = zarr.create_array(
        "in.zarr", shape=(24, 500, 500), dtype="i4", chunks=(1, 500, 500), shards=(24, 500, 500), compressors=None
    )
    array[...] = np.broadcast_to(np.arange(500), array.shape)
    encode_file("in.zarr", "a.tcz", lossless=True, effort="fast", memory=4 << 20)
    decode_file("a.tcz", "first.npy", slices={0: 0})
    tracemalloc.start()
    decode_file("a.tcz", "back.zarr", memory=4 << 20, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes * 0.6
    assert np.array_equal(zarr.open_array("back.zarr")[...], array[...])

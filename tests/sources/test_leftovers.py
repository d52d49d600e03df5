"""Nothing that a source no longer holds travels in its .tcz file, and all that it holds does."""

import ctypes
import random
import re

import h5py
import netCDF4
import numpy as np
import pytest
from h5py import h5a, h5d, h5f, h5p, h5s, h5t
from sample_files import add, wave

import tcompress
from tcompress import decode_file, encode_file, verify_file
from tcompress.sources.formats.hdf5.scrub import stale

HDF5 = ctypes.PyDLL(h5p.__file__)
RAGGED = h5py.vlen_dtype("u1")
RECORD = np.dtype([("number", "i2"), ("words", h5py.string_dtype(), (2,))])


def call(function, target, *numbers):
    """Use a part of HDF5 that h5py does not offer."""
    assert getattr(HDF5, function)(ctypes.c_int64(target.id), *numbers) >= 0


def shared_messages(properties):
    every_kind = 0x182A
    call("H5Pset_shared_mesg_nindexes", properties, 1)
    call("H5Pset_shared_mesg_index", properties, 0, every_kind, 8)


CREATION = {
    "plain": lambda properties: None,
    "ordered": lambda properties: [properties.set_link_creation_order(3), properties.set_attr_creation_order(3)],
    "tracks free space": lambda properties: properties.set_file_space_strategy(h5f.FSPACE_STRATEGY_FSM_AGGR, True, 1),
    "paged": lambda properties: properties.set_file_space_strategy(h5f.FSPACE_STRATEGY_PAGE, True, 1),
    "user block": lambda properties: properties.set_userblock(512),
    "short addresses": lambda properties: properties.set_sizes(4, 4),
    "shared messages": shared_messages,
}


def add_at_random(file, mark, rng):
    """Store a marked value somewhere, in some way, and return how to delete it."""
    group = file.require_group(rng.choice(["/", "a", "a/b"]))
    name, text = f"n{rng.getrandbits(40)}", mark * rng.choice([1, 3, 40, 700])
    chunked = {"chunks": True, "maxshape": (None,)}
    filters = rng.choice([{}, chunked, chunked | {"compression": 1, "shuffle": True}, {"compression": "lzf"}])
    match rng.randrange(8):
        case 0:
            group.create_dataset(name, data=np.frombuffer(text, "u1"), **rng.choice([{}, {"chunks": (8,)}]))
        case 1:
            group.create_dataset(name, data=np.array([text] + [b"x"] * 30, object), **filters)
        case 2:
            group.create_dataset(name, data=np.array([(1, (text, b"y"))] * 3, RECORD), **filters)
        case 3:
            group.create_dataset(name, (2,), RAGGED)[1] = np.frombuffer(text, "u1")
        case 4:
            group.create_group(name, track_order=rng.random() < 0.5).attrs.update({str(i): text for i in range(10)})
        case 5:
            group[name] = h5py.SoftLink("/a/b/c/d/e/f/g/h/" + mark.decode())
        case _:
            group.attrs[name] = rng.choice([text, np.bytes_(text)])
            return lambda file, path=group.name: file[path].attrs.pop(name)
    return lambda file, path=group.name: file[path].__delitem__(name)


def edited_file(path, creation, libver, seed, rounds=3, steps=40):
    """Add and delete over several sittings. Return the deleted marks, and how to delete each of the others."""
    rng, properties, access = random.Random(seed), h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    CREATION[creation](properties)
    access.set_libver_bounds(h5f.LIBVER_LATEST if libver == "latest" else h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)
    h5f.create(bytes(path), fcpl=properties, fapl=access).close()
    live, deleted = {}, []
    for _ in range(rounds):
        with h5py.File(path, "r+", libver=libver) as file:
            old = list(live)
            for _ in range(steps):
                mark = f"<{rng.getrandbits(56):014x}>".encode()
                live[mark] = add_at_random(file, mark, rng)
            for mark in rng.sample(old, len(old) // 2):
                live.pop(mark)(file)
                deleted.append(mark)
    return deleted, live


def everything(path):
    found = {}

    def read(name, item):
        found[name] = repr(dict(item.attrs))
        if isinstance(item, h5py.Dataset):
            found[name] += repr(item[...].tolist())
        else:
            found[name] += repr([(key, getattr(item.get(key, getlink=True), "path", "")) for key in item])

    with h5py.File(path) as file, np.printoptions(threshold=10**6):
        read("/", file)
        file.visititems(read)
    return found


def round_trip(source):
    """Return the skeleton, the decoded file, and the notes."""
    packed = source.with_suffix(".tcz")
    summary = encode_file(source, packed, lossless=True)
    assert verify_file(packed, source)
    with tcompress.open(packed) as file:
        skeleton = b"".join(file.read_blob("skeleton"))
    return skeleton, decode_file(packed, source.with_stem("back"))[0], summary.notes


# HDF5 cannot read back what it writes with short addresses or shared messages in its latest format.
@pytest.mark.parametrize(
    ("creation", "libver"), [(name, "earliest") for name in CREATION] + [(name, "latest") for name in [*CREATION][:5]]
)
def test_a_much_edited_file(tmp_path, creation, libver):
    source = tmp_path / "in.h5"
    deleted, live = edited_file(source, creation, libver, seed=6)
    assert any(mark in source.read_bytes() for mark in deleted)
    skeleton, back, _ = round_trip(source)
    assert [mark for mark in deleted if mark in skeleton] == []
    assert everything(back) == everything(source)
    # Deleting goes through the indexes and lists of free space that reading never touches.
    with h5py.File(back, "r+") as file:
        for delete in live.values():
            delete(file)


def test_a_deleted_dataset_goes_unless_a_reference_still_reads_it(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 1000))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["gone"], file["kept"], file["x"] = values
        file["x"].make_scale()
        file["gone"].dims[0].attach_scale(file["x"])
        file["refs"] = np.array([file["kept"].ref], h5py.ref_dtype)
        file.attrs["region"] = file["x"].regionref[5:9]
        call("H5Oincr_refcount", file["kept"].id)
    with h5py.File(tmp_path / "in.h5", "r+") as file:
        del file["gone"], file["kept"]
    skeleton, back, (note,) = round_trip(tmp_path / "in.h5")
    assert [value for value in values[0] if value.tobytes() in skeleton] == []
    assert "with no name" in note
    with h5py.File(back) as file:
        assert np.array_equal(file[file["refs"][0]], values[1])
        assert np.array_equal(file["x"][file.attrs["region"]], values[2, 5:9])


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_deleted_netcdf_attribute(tmp_path, format):
    with netCDF4.Dataset(tmp_path / "in.nc", "w", format=format) as file:
        file.setncatts({f"a{i}": i for i in range(20)} | {"history": "private " * 100})
        file.createDimension("n", 5)
        add(file, "odd", np.arange(5, dtype="i1"), "n")
        add(file, "v", wave((5,)), "n")
    with netCDF4.Dataset(tmp_path / "in.nc", "a") as file:
        file.delncattr("history")
    assert b"private" in (tmp_path / "in.nc").read_bytes()
    skeleton, back, notes = round_trip(tmp_path / "in.nc")
    assert b"private" not in skeleton
    assert len(notes) == (format == "NETCDF3_CLASSIC")
    with netCDF4.Dataset(back, "a") as file:
        file.more = "the file can still be changed"
        assert (file.a19, file["odd"][:].tolist()) == (19, [0, 1, 2, 3, 4])


def test_an_untouched_file_loses_nothing(tmp_path):
    """These indexes have parts that no reading touches."""
    with h5py.File(tmp_path / "in.h5", "w", libver="latest", track_order=True) as file:
        file.attrs.update({f"a{i}": np.full(1000 if i < 30 else 400, i) for i in range(250)})
        for name, limits in {"fixed": None, "extensible": (None, 4), "tree": (None, None)}.items():
            dataset = file.create_dataset(name, (200_000, 4), "u1,u1", chunks=(1, 4), maxshape=limits)
            dataset[150_000:150_200] = np.ones((200, 4), dataset.dtype)
        file.create_dataset("words", (3,), h5py.string_dtype(), fillvalue=b"the fill")
    with (tmp_path / "in.h5").open("ab") as file:
        file.write(b"appended by another program")
    assert round_trip(tmp_path / "in.h5")[1].read_bytes() == (tmp_path / "in.h5").read_bytes()


def test_short_names_and_chance_ids_are_not_kept(tmp_path):
    source = tmp_path / "in.h5"
    with h5py.File(source, "w") as file:
        file.attrs.update({"gone": "a private remark", "kept": "a public one"})
        for name in ("first", "Qx7zQ", "last", "Zq9xZ", "end"):
            file[name] = 1
    with h5py.File(source, "r+") as file:
        file.attrs["numbers"] = [source.read_bytes().index(b"GCOL"), 1]
        del file["Qx7zQ"], file["Zq9xZ"], file.attrs["gone"]
    secrets = [b"Qx7zQ", b"Zq9xZ", b"private"]
    assert all(secret in source.read_bytes() for secret in secrets)
    skeleton, back, notes = round_trip(source)
    assert [secret for secret in secrets if secret in skeleton] == notes == []
    assert everything(back) == everything(source)


@pytest.mark.parametrize("mark", [b"in an attribute", b"in a dataset", b"the fill", b"a link's name", b"TREE"])
def test_nothing_is_left_out_if_a_live_byte_is_among_it(tmp_path, monkeypatch, mark):
    source = tmp_path / "in.h5"
    with h5py.File(source, "w") as file:
        file.attrs["text"] = "in an attribute"
        file.create_dataset("a link's name", (4,), h5py.string_dtype(), chunks=(2,), fillvalue=b"the fill")
        file["a link's name"][0] = "in a dataset"
    missed = [(found.start() + 2, 1) for found in re.finditer(mark, source.read_bytes())]
    monkeypatch.setattr(stale, "unused_runs", lambda *_: np.array(missed))
    _, back, notes = round_trip(source)
    assert back.read_bytes() == source.read_bytes() and notes == [stale.UNPROVEN]
    with tcompress.open(source.with_suffix(".tcz")) as file:
        assert file["a link's name"][:].tolist() == ["in a dataset", *["the fill"] * 3]


def test_strings_that_lag_behind_their_dimension_read_as_their_fill(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        file.createDimension("time", None)
        add(file, "time", np.arange(2.0), "time")
        file.createVariable("name", str, "time", fill_value="none")[0] = "first"
    round_trip(tmp_path / "in.nc")
    with tcompress.open(tmp_path / "in.tcz") as file:
        assert file["name"][:].tolist() == ["first", "none"]


def test_a_copy_is_exact_or_refused(tmp_path):
    """MATLAB and PyTables write sequences of letters that have no room for the terminator which their type claims."""
    letters = h5t.vlen_create(h5t.C_S1)
    text = ctypes.create_string_buffer(b"name")
    sequence = np.array([4, ctypes.addressof(text)], np.uintp).view(f"V{letters.get_size()}")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["v"] = wave()
        file.id.set_comment(b"v", b"a remark")
        h5a.create(file.id, b"fields", letters, h5s.create_simple((1,))).write(sequence, letters)
    encode_file(tmp_path / "in.h5", tmp_path / "out.h5", range_error=1e-3)
    with h5py.File(tmp_path / "out.h5") as file:
        assert file.attrs["fields"][0].tobytes() == b"name"
        assert file.id.get_comment(b"v") == b"a remark"
    with h5py.File(tmp_path / "in.h5", "r+") as file:
        h5d.create(file.id, b"words", letters, h5s.create_simple((1,))).write(h5s.ALL, h5s.ALL, sequence, letters)
    with pytest.raises(tcompress.InputError, match="/words would change"):
        encode_file(tmp_path / "in.h5", tmp_path / "refused.h5", range_error=1e-3)


def test_a_cache_image_is_refused(tmp_path):
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_libver_bounds(h5f.LIBVER_LATEST, h5f.LIBVER_LATEST)
    version, generate, never_age = 1, 1, -1
    call("H5Pset_mdc_image_config", access, (ctypes.c_int * 3)(version, generate, never_age))
    with h5py.File(h5f.create(bytes(tmp_path / "in.h5"), fapl=access)) as file:
        file["v"] = wave()
    with pytest.raises(tcompress.InputError, match="h5clear -m"):
        round_trip(tmp_path / "in.h5")

"""The frozen files are read as formats/ says, and damage under right checksums is refused cleanly."""

import os
import re
import shutil
import zipfile

import file_fuzzer
import frozen
import h5py
import numpy as np
import pytest
from promises import same_bits
from reference import blobs, container, fitted, origin
from roots import root_parts, root_payload

import tcompress
from tcompress.codec.exact import general
from tcompress.container.format import features, frames
from tcompress.container.format.vocabulary import VOCABULARY
from tcompress.container.read.file import StoredFile
from tcompress.files.archives.origin import Origin
from tcompress.filters.framing import Framing

MANIFEST = frozen.manifest()


def opened(name):
    return container.File((frozen.FOLDER / name).read_bytes())


def spelled(values):
    with np.printoptions(threshold=1 << 30, floatmode="unique"):
        return repr(values)


@pytest.mark.parametrize("name", frozen.names(".tcz"))
def test_the_reference_reads_a_file_and_its_skeletons(name, tmp_path):
    file, arrays = opened(name), {}
    for each, variable in file.named().items():
        *coarser, arrays[each] = file.read(variable)
        arrays |= {f"{each}, tier {tier}": values for tier, values in enumerate(coarser)}
    assert frozen.fingerprints(arrays) == frozen.fingerprints(frozen.read_container(frozen.FOLDER / name))
    with StoredFile(frozen.FOLDER / name) as stored:
        assert spelled(file.about) == spelled(stored.root.about)
        for each, variable in file.named().items():
            assert spelled([variable.attrs, variable.notes]) == spelled([stored[each].attrs, stored[each].notes])
        for number, _ in enumerate(noted.files if (noted := Origin.of(stored)) else ()):
            noted.skeleton(stored, number).restore(tmp_path / "skeleton")
            assert origin.skeleton(file, number) == (tmp_path / "skeleton").read_bytes()


@pytest.mark.parametrize("name", frozen.names(".series.tcz"))
def test_the_reference_gives_each_joined_source_its_own_values(name):
    file, arrays = opened(name), {}
    for each, variable in file.named().items():
        (values,) = file.read(variable)
        for number, source in enumerate(file.about["notes"]["origin"]["files"]):
            arrays[f"{source['name']}/{each}"] = origin.own_values(variable, values, number)
    assert frozen.fingerprints(arrays) == MANIFEST[name]


@pytest.mark.parametrize("name", frozen.names(".dat.tcz"))
def test_the_reference_restores_raw_and_fortran_files(name):
    assert frozen.fingerprint(origin.binary(opened(name))) == MANIFEST[name]["bytes"]


@pytest.mark.parametrize("name", frozen.names(".zarr.tcz"))
def test_the_reference_lists_a_store(name):
    present, files = origin.store(opened(name))
    assert present["T"].tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    assert files["README"] == b"Waves."


@pytest.mark.parametrize("name", frozen.names(".blob"))
def test_the_reference_decodes_a_blob(name):
    values, mask = blobs.blob((path := frozen.FOLDER / name).read_bytes(), frozen.points_beside(path))
    assert frozen.fingerprints({"values": values, "mask": mask}) == MANIFEST[name]
    assert values.dtype == frozen.read(name)["values"].dtype


def filtered_chunks(path):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as store:
            return [data for data in map(store.read, store.namelist()) if data.startswith(b"\x89tf")]
    with h5py.File(path) as file:
        datasets = [each for each in file.values() if each.chunks]
        return [each.id.read_direct_chunk([s.start for s in box])[1] for each in datasets for box in each.iter_chunks()]


@pytest.mark.parametrize("name", frozen.names(".h5", ".zarr.zip"))
def test_the_reference_decodes_filtered_chunks(name):
    chunks = filtered_chunks(frozen.FOLDER / name)
    assert chunks
    for data in chunks:
        assert same_bits(blobs.filtered_chunk(data), Framing.decode(*Framing.parse(data)))


@pytest.mark.parametrize("name", frozen.names(".npz"))
def test_the_reference_evaluates_a_fitted_model(name):
    first, second = (fitted.evaluate(frozen.FOLDER / name, frozen.FITTED_POINTS, piece) for piece in (0, 1))
    values = np.where(frozen.FITTED_POINTS[:, 0] > 0.5, second.T, first.T).T
    assert frozen.fingerprint(values.astype("f4")) == MANIFEST[name]["values"]


def test_the_checksums_of_a_frozen_filtered_file_and_tree_still_hold(tmp_path):
    verified = tcompress.verify_file(frozen.FOLDER / "format-2/filtered.h5")
    assert verified and not verified.notes
    shutil.unpack_archive(frozen.FOLDER / "format-2/folder.tree.zip", tmp_path / "packed")
    assert tcompress.verify_tree(tmp_path / "packed")


def test_the_specification_has_the_vocabulary_and_every_feature():
    assert container.VOCABULARY == VOCABULARY
    page = (frozen.FOLDER.parent / "container.md").read_text("utf-8")
    table = page[page.index("| Kind | Names |") :].partition("\n\n")[0]
    assert set(re.findall("`(.*?)`", table)) == features.KNOWN


@pytest.mark.parametrize("flags", [8, 32])
def test_a_blob_with_flags_that_mean_nothing_is_refused(flags):
    data = bytearray((frozen.FOLDER / "array.blob").read_bytes()[:-4])
    data[5] |= flags
    with pytest.raises(tcompress.CorruptError, match="flags"):
        tcompress.decode(frames.sealed(data))


def test_forged_frozen_files_give_values_or_are_refused(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    outcomes = file_fuzzer.fuzz(seed=0, rounds=2)
    assert outcomes["read"] and outcomes["refused"]


def first_seam(root):
    notes = (declared.get("notes", {"map": {}})["map"] for _, _, declared in root["variables"])
    return next(each["seam"] for each in notes if len(each.get("seam", ())) > 3)


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("origin", "files", []),
        ("origin", "raw", 1.5),
        ("file", "format", None),
        ("seam", 0, 0.5),
        ("conversion", 1, ""),
    ],
)
def test_a_note_that_makes_no_sense_is_called_damage(part, key, value, tmp_path):
    data = (frozen.FOLDER / "format-2/appended.series.tcz").read_bytes()
    root, rest = root_parts(file_fuzzer.whole_state(data).pack())
    noted, seam = root["about"]["notes"]["map"]["origin"]["map"], first_seam(root)
    {"origin": noted, "file": noted["files"][0]["map"], "seam": seam, "conversion": seam[3]}[part][key] = value
    (tmp_path / "a.tcz").write_bytes(file_fuzzer.committed(data, root_payload(root, rest)))
    with pytest.raises(tcompress.CorruptError):
        tcompress.decode_file(tmp_path / "a.tcz", tmp_path / "members", split=True)


def test_a_group_without_a_dictionary_is_read_but_not_exported(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as file:
        file.groups["g"] = [1]
        file.write("g/v", np.arange(3), lossless=True)
    assert frozen.read_container(tmp_path / "a.tcz")["g/v"].tolist() == [0, 1, 2]
    with pytest.raises(tcompress.InputError, match="group 'g'"):
        tcompress.decode_file(tmp_path / "a.tcz", tmp_path / "a.h5")


def test_a_pcodec_that_writes_another_version_is_not_used(monkeypatch):
    times = np.arange(5000) * 86400
    assert general.smallest(times, [], "default")[:4] == bytes([1, 3, 4, 1])
    monkeypatch.setattr(general, "WRITES_PCO", False)
    assert general.smallest(times, [], "default")[:2] != bytes([1, 3])

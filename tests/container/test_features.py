"""A variable that needs a newer tcompress is named as such, kept, and in no other variable's way."""

from dataclasses import replace

import frozen
import numpy as np
import pytest
from click.testing import CliRunner
from promises import smooth
from roots import root_parts

import tcompress
from tcompress.api.writing import file_of
from tcompress.cli import cli
from tcompress.container.format import features
from tcompress.container.format.frames import FRAME_HEAD_SIZE
from tcompress.container.read.file import StoredFile

VALUES = smooth((6, 8))
NEWER = {
    "bound": {"bounds": {"slope_error": 0.5}},
    "dtype": {"dtype": "bfloat16", "features": ("bfloat16",)},
    "all": {"role": "tree", "attrs": {"set": [1]}, "missing": 3, "coords": 7, "features": ("trees",)},
    "model": {},
}


def declarations(path):
    with StoredFile(path) as file:
        root, _ = root_parts(path.read_bytes()[file.commit.root + FRAME_HEAD_SIZE :])
    return {declared["name"]: declared for _, _, declared in root["variables"]}


def chunk_bytes(path, name):
    with StoredFile(path) as file:
        return [bytes(file[name].payload(entry)[1]) for entry in file[name].stored_entries()]


@pytest.fixture(params=NEWER)
def path(request, tmp_path):
    """A file as a later version might write it: `new` needs that version, and `old` only has a key more."""
    keys = dict(NEWER[request.param])
    needs = (*keys.pop("features", ()), *keys.get("bounds", ()))
    with tcompress.create(tmp_path / "f.tcz") as file:
        declared, chunks = file_of(file).prepare("new", VALUES, {"abs_error": 0.1, "chunks": (3, 8)})
        if request.param == "model":
            chunks = ((box, replace(chunk, data=b"\x7f", models=("wavelet",))) for box, chunk in chunks)
        file_of(file).write_encoded(replace(declared, features=needs, verbatim=keys), chunks)
        declared, chunks = file_of(file).prepare("old", VALUES, {"lossless": True})
        file_of(file).write_encoded(replace(declared, verbatim={"hint": [1, {"a": None}]}), chunks)
    return tmp_path / "f.tcz"


def test_it_is_listed_and_refused_but_is_no_damage(path):
    with tcompress.open(path) as file:
        assert (list(file), file["new"].shape, file.check()) == (["new", "old"], VALUES.shape, [])
        assert "needs a newer" in repr(file["new"])
        assert np.array_equal(file["old"][...], VALUES)
        with pytest.raises(tcompress.InputError, match="'new' needs a newer tcompress"):
            file["new"][0]
        with pytest.raises(tcompress.InputError):
            file["new"].max()
    result = CliRunner().invoke(cli, ["info", str(path)])
    assert result.exit_code == 0 and "needs a newer tcompress: new" in result.output


def test_appending_and_recovery_keep_it_and_unknown_keys(path, tmp_path):
    before = declarations(path)
    assert before["old"]["hint"] == [1, {"a": None}]
    with tcompress.create(path, append=True) as file:
        with pytest.raises(tcompress.InputError, match="needs a newer"):
            file.stream("new", 8, abs_error=0.1)
        file.write("more", VALUES, lossless=True)
    assert tcompress.recover(path, tmp_path / "saved.tcz") == []
    for each in (path, tmp_path / "saved.tcz"):
        assert {name: declarations(each)[name] for name in before} == before
    assert chunk_bytes(tmp_path / "saved.tcz", "new") == chunk_bytes(path, "new")


def test_recovery_makes_up_no_chunk_for_it(path, tmp_path):
    first, data = chunk_bytes(path, "new")[0], bytearray(path.read_bytes())
    with StoredFile(path) as file:
        data[list(file["new"].stored_entries())[1].offset] ^= 1
    path.write_bytes(data)
    (loss,) = tcompress.recover(path, tmp_path / "saved.tcz")
    assert str(loss) == "'new' lost [3:6, 0:8], which cannot be read"
    assert chunk_bytes(tmp_path / "saved.tcz", "new") == [first]


def test_a_variable_lists_its_bounds_and_models(tmp_path):
    with tcompress.create(tmp_path / "f.tcz") as file:
        models = file.write("v", VALUES, abs_error=0.1, psnr=40).models
    assert declarations(tmp_path / "f.tcz")["v"]["features"] == sorted(["abs_error", "psnr", *models])


@pytest.mark.parametrize("name", frozen.names(".tcz"))
def test_this_version_has_every_feature_of_the_frozen_files(name):
    with StoredFile(frozen.FOLDER / name) as file:
        for variable in file.values():
            assert not features.unknown(variable.record.declaration_json()["features"])

"""What format 2 of the container adds, and how a file of format 1 becomes one."""

import math
import shutil
from dataclasses import replace

import frozen
import numpy as np
import pytest

import tcompress
from tcompress.api.writing import file_of
from tcompress.container.read.file import StoredFile
from tcompress.spec.packing import Packing


def version(path):
    return int.from_bytes(path.read_bytes()[8:12], "little")


def test_new_files_and_blobs_are_in_format_2(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as file:
        file.write("a", np.arange(5.0), lossless=True)
    assert version(tmp_path / "a.tcz") == 2
    assert tcompress.encode(np.arange(5.0), lossless=True)[3] == 2


def test_the_mean_error_is_weighted_by_count_and_in_physical_units(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as file:
        declared, chunks = file_of(file).prepare("a", np.arange(133, dtype="i2"), {"lossless": True, "chunks": (2,)})
        biased = ((box, replace(chunk, mean_error=float(box.start[0]))) for box, chunk in chunks)
        file_of(file).write_encoded(replace(declared, packing=Packing(-0.5, 0.0)), biased)
    with tcompress.open(tmp_path / "a.tcz") as file:
        assert file["a"].summary.mean_error == pytest.approx(-0.5 * np.mean(np.arange(133) // 2 * 2))


def test_a_file_of_format_1_becomes_format_2_when_more_is_committed(tmp_path):
    path = shutil.copy(frozen.FOLDER / "stream.tcz", tmp_path / "a.tcz")
    with tcompress.open(path) as file:
        before = {name: variable[...].tobytes() for name, variable in file.items()}
    writer = tcompress.create(path, append=True)
    writer.write("new", np.arange(5.0), lossless=True)
    writer.abort()
    assert version(path) == 1
    with tcompress.create(path, append=True) as writer:
        writer.write("new", np.arange(5.0), lossless=True)
    assert version(path) == 2
    with tcompress.open(path) as file:
        assert not file.check()
        assert {name: file[name][...].tobytes() for name in before} == before
        assert all(math.isnan(file[name].summary.mean_error) for name in before)
        assert file["new"].summary.mean_error == 0


def test_a_stream_of_format_1_is_restarted_and_recovered(tmp_path):
    path = shutil.copy(frozen.FOLDER / "stream.tcz", tmp_path / "a.tcz")
    with StoredFile(path) as file:
        old = next(variable for variable in file.values() if variable.declaration.role == "stream")
        before = old[...]
    with tcompress.create(path, append=True) as writer:
        stream = writer.stream(old.name, old.shape[1:], old.dtype, dims=old.dims, **old.bounds.as_dict())
        stream.truncate(3)
        stream.append(before[0])
    assert tcompress.recover(path, tmp_path / "saved.tcz") == []
    for each in (path, tmp_path / "saved.tcz"):
        with tcompress.open(each) as file:
            assert (file.check(), len(file[old.name])) == ([], 4)
            assert file[old.name][:3].tobytes() == before[:3].tobytes()

"""Reading by URL, from an HTTP server on loopback."""

import pickle
import zipfile

import numpy as np
import pytest
from promises import same_bits, smooth
from range_server import serving

import tcompress
from tcompress.container.read import locations

pytest.importorskip("aiohttp")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("remote") / "f.tcz"
    with tcompress.create(path) as f:
        f.write("v", smooth((160, 32, 32), noise=1), abs_error=1e-3, chunks=(2, 16, 32))
    return path


@pytest.fixture
def server(path, monkeypatch):
    monkeypatch.setattr(locations, "RETRY_PAUSES", (0, 0, 0))
    with serving(path) as server:
        yield server


def test_only_the_index_and_the_needed_chunks_are_fetched(server, path):
    with tcompress.open(path) as local, tcompress.open(server.url) as f:
        assert len(server.sent) == 2
        assert same_bits(f["v"][70:76], local["v"][70:76])
        assert len(server.sent) == 4  # a page, and six neighbouring chunks
        assert sum(server.sent) < path.stat().st_size / 10
        assert same_bits(f["v"][...], local["v"][...])
        assert len(server.sent) <= 9
        assert same_bits(pickle.loads(pickle.dumps(f))["v"][3], local["v"][3])
        assert not f.check()


def test_ranges_are_asked_for_by_keyword_as_s3fs_needs(server, monkeypatch):
    from fsspec.implementations.http import HTTPFileSystem

    fetch = HTTPFileSystem._cat_file

    async def like_s3(self, path, version_id=None, start=None, end=None):
        return await fetch(self, path, start, end)

    monkeypatch.setattr(HTTPFileSystem, "_cat_file", like_s3)
    with tcompress.open(server.url, storage_options={"skip_instance_cache": True}) as f:
        assert f["v"][0].shape == (32, 32)


def test_a_member_of_an_archive_opens(path, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path, "f.tcz")
    with tcompress.open(path) as local, tcompress.open(f"zip://f.tcz::{tmp_path}/a.zip") as f:
        assert same_bits(f["v"][7], local["v"][7])


def test_a_url_cannot_be_written():
    with pytest.raises(tcompress.InputError, match="cannot write to the URL"):
        tcompress.create("memory://f.tcz")


def test_a_server_that_ignores_ranges_is_named(server):
    server.ranges = False
    with pytest.raises(tcompress.InputError, match="byte ranges"):
        tcompress.open(server.url)


def test_a_missing_object_is_named(server):
    with pytest.raises(FileNotFoundError, match="other"):
        tcompress.open(server.url.replace("f.tcz", "other"))


@pytest.mark.parametrize("fault", ["short", "dropped", "busy"])
def test_a_poor_answer_is_asked_for_again_and_is_never_damage(server, path, fault):
    server.faults["GET"] = [fault, fault, None, fault]
    with tcompress.open(path) as local, tcompress.open(server.url) as f:
        server.faults["GET"] = [fault, None, fault, fault]
        assert same_bits(f["v"][70:76], local["v"][70:76])
        server.faults["GET"] = [fault] * 99
        for read in (lambda: f["v"][0], f.check):
            with pytest.raises(OSError, match="cannot read http"):
                read()


def test_a_server_that_is_too_busy_to_tell_the_size_is_asked_again(server):
    server.faults = {"HEAD": ["busy"], "GET": [None, "busy"]}
    with tcompress.open(server.url) as f:
        assert list(f) == ["v"]


def test_an_object_that_is_really_cut_short_is_damage_and_can_be_recovered(server, path, tmp_path):
    server.path = tmp_path / "cut.tcz"
    server.path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tcompress.CorruptError, match="cut short"):
        tcompress.open(server.url)
    assert tcompress.recover(server.url, tmp_path / "saved.tcz") == []


def version(path, letter, length=4):
    """Return a file's bytes. Those of two letters differ only in their chunks' values and checksums."""
    with tcompress.create(path, overwrite=True) as f:
        f.write("v", np.full(length, letter), lossless=True, chunks=(1,))
    return path.read_bytes()


@pytest.mark.parametrize("length", [1, 4, 9])
@pytest.mark.parametrize("by_url", [True, False])
def test_a_file_that_changes_while_it_is_open_is_named(server, tmp_path, by_url, length):
    server.path = tmp_path / "f.tcz"
    version(server.path, "a")
    with tcompress.open(server.url if by_url else server.path) as f:
        server.path.write_bytes(version(tmp_path / "other.tcz", "b", length))
        for read in (lambda: f["v"][3], f.check, lambda: pickle.loads(pickle.dumps(f))):
            with pytest.raises(tcompress.InputError, match=r"f\.tcz has been changed or replaced"):
                read()


def test_an_object_that_is_appended_to_stays_readable(server, tmp_path):
    server.path = tmp_path / "f.tcz"
    version(server.path, "a")
    with tcompress.open(server.url) as f:
        with tcompress.create(server.path, append=True) as writer:
            writer.write("w", "more", lossless=True)
        assert (f["v"][3], f.check(), list(pickle.loads(pickle.dumps(f)))) == ("a", [], ["v"])

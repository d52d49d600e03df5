"""A source format is one class and one entry in the registry."""

from pathlib import Path

import numpy as np
import pytest
from sample_files import wave

from tcompress import InputError, decode_file, encode_file, verify_file
from tcompress.sources.formats import registry
from tcompress.sources.formats.single_array import SingleArray, single_array
from tcompress.sources.layout import RawLayout

SHAPE, MAGIC = (70, 80), b"PLANE\0\0\0"


class Plane(SingleArray):
    names = ("PLANE",)
    family = "plane"

    def recognises(self, path, head):
        return head.startswith(MAGIC)

    def open(self, path, layout):
        return single_array(path, "PLANE", len(MAGIC), RawLayout(SHAPE, np.dtype("f4")))

    def map(self, path, layout):
        return np.memmap(path, "f4", "r", len(MAGIC), SHAPE)

    def header(self, shape, dtype):
        return MAGIC


@pytest.fixture
def values(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "FORMATS", (*registry.FORMATS, Plane()))
    values = wave(SHAPE).astype("f4")
    Path("in.plane").write_bytes(MAGIC + values.tobytes())
    encode_file("in.plane", "a.tcz", abs_error=0.01)
    return values


def test_a_registered_format_is_encoded_verified_and_restored(values):
    assert verify_file("a.tcz", "in.plane").compared and verify_file("a.tcz", "in.plane")
    (back,) = decode_file("a.tcz", "back.plane")
    assert back.read_bytes().startswith(MAGIC)
    assert 0 < np.abs(Plane().map(back, None) - values).max() <= 0.01


def test_a_version_without_the_format_says_so_and_writes_another(values, monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", registry.FORMATS[:-1])
    for keywords in ({}, {"variables": ["data"]}):
        with pytest.raises(InputError, match="needs a newer tcompress"):
            decode_file("a.tcz", "back.plane", **keywords)
    assert not Path("back.plane").exists()
    assert np.abs(np.load(*decode_file("a.tcz", "back.npy")) - values).max() <= 0.01


def test_no_two_formats_share_a_name_or_a_suffix():
    words = [word for each in registry.FORMATS for word in (*each.names, *each.suffixes, *each.dialect_suffixes)]
    assert len(words) == len(set(words))

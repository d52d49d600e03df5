"""Skeletons whose addresses are stored as distances."""

import h5py
import numpy as np
import pytest

import tcompress
from tcompress.errors import CorruptError
from tcompress.sources import skeleton
from tcompress.sources.addresses import TO_HOLE, TO_PIECE, as_addresses, as_distances

PIECES = np.array([[4096, 400], [0, 400]])


def test_addresses_come_back_from_any_place():
    rng = np.random.default_rng(0)
    for shift in range(8):
        body = bytes(shift) + (8 * rng.integers(0, 700, 99)).astype("<i8").tobytes() + bytes(8 - shift)
        distances = as_distances(body, PIECES, 6000)
        assert TO_PIECE in distances and TO_HOLE in distances
        assert as_addresses(distances, PIECES) == body


@pytest.mark.parametrize("mark", [TO_PIECE, TO_HOLE])
@pytest.mark.parametrize("place", [0, 100])
def test_bytes_that_have_a_mark_keep_the_plain_form(mark, place):
    assert as_distances(bytes(place) + mark + bytes(796 - place), PIECES, 6000) is None


def test_a_distance_that_leaves_the_skeleton_is_corrupt():
    with pytest.raises(CorruptError, match="points outside"):
        as_addresses((800).to_bytes(4, "little") + TO_PIECE + bytes(792), PIECES)


def test_like_groups_take_less_and_are_restored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("a.h5", "w") as file:
        file.update({f"step_{n:04}/grid/u": np.full(1000, n) for n in range(100)})
    tcompress.encode_file("a.h5", "relative.tcz", lossless=True)
    tcompress.decode_file("relative.tcz", "back.h5")
    assert tcompress.verify_file("relative.tcz", "a.h5")
    with h5py.File("back.h5") as file:
        assert [file[name]["grid/u"][-1] for name in file] == list(range(100))
    monkeypatch.setattr(skeleton, "MOST_RELATIVE_BYTES", 0)
    tcompress.encode_file("a.h5", "plain.tcz", lossless=True)
    assert (tmp_path / "relative.tcz").stat().st_size < 0.85 * (tmp_path / "plain.tcz").stat().st_size

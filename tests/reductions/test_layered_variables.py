"""Statistics, `factors` and `evaluate` on chunks with shifts, and on stacks of components."""

import layered_chunks
import numpy as np
import pytest
from frozen import FrozenChunk

import tcompress
from tcompress.codec.reading import Chunk
from tcompress.container.read import variable

POINTS = np.random.default_rng(0).random((3000, 2))


def field(points):
    return np.maximum(np.sin(4 * points[:, 0]) * np.cos(3 * points[:, 1]), 0) ** 3


@pytest.fixture
def file(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as writer:
        writer.write("points", POINTS, lossless=True)
        writer.write("v", np.stack([field(POINTS)] * 2), abs_error=1e-3, coords="points", method="functional")
    with tcompress.open(tmp_path / "a.tcz") as file:
        yield file


def test_a_spline_that_rests_on_a_floor_is_evaluated(file):
    stored = file["v"]._stored
    lattice = stored.chunk(stored.entries()[0]).content.lattice
    assert lattice.base * lattice.unit < lattice.low
    between = 0.1 + 0.8 * POINTS[:200]
    assert np.median(np.abs(tcompress.evaluate(file["v"], between) - field(between))) < 1e-3


def test_components_have_statistics_but_no_one_decomposition(file, monkeypatch):
    assert file["v"]._stored.points is not None  # read before every chunk turns into the stack
    parts = [FrozenChunk(b"\0" + np.float64(value).tobytes(), (1, 3000), np.dtype("f8"), POINTS) for value in (1, 4)]
    monkeypatch.setattr(variable, "parse_chunk", lambda *_: Chunk(*layered_chunks.stacked(parts, 0)))
    assert file["v"].mean() == 2.5
    with pytest.raises(tcompress.InputError, match="each component of 'v' is stored apart"):
        file["v"].factors()
    with pytest.raises(tcompress.InputError, match="separate components"):
        tcompress.evaluate(file["v"], POINTS[:1])

"""Chunks in tiers decode as formats/tiers.md says."""

import numpy as np
import pytest
import tiered_chunks
from promises import same_bits, smooth
from reference.tiers import decode_tiers

import tcompress
from tcompress.codec import coarser
from tcompress.codec.reading import Chunk
from tcompress.container.read.file import StoredFile


def assert_reference_agrees(path):
    for variable, box, tiers in tiered_chunks.chunks_of(path):
        expected = decode_tiers(tiers, box.shape, variable.dtype, variable.points)
        for values, tier in zip(expected, (*variable.coarser_tiers(), variable), strict=True):
            assert same_bits(values, tier[box.slices]), variable.name


def test_the_reference_decodes_components_as_they_are_written_today(tmp_path):
    xarray = pytest.importorskip("xarray")
    wind = smooth((3, 36, 40), noise=0.02) * np.float32([1, 50, 2500])[:, None, None]
    wind[:, :5, :7] = np.nan
    from tcompress.plugins.xarray import write

    write(
        xarray.Dataset({"wind": (("part", "y", "x"), wind)}, {"part": ["u", "v", "w"]}),
        tmp_path / "a.tcz",
        range_error=1e-3,
        tiers=[20, 5],
    )
    with StoredFile(tmp_path / "a.tcz") as file:
        assert file["wind"].summary.safeguards.structure.components
    assert_reference_agrees(tmp_path / "a.tcz")


@pytest.mark.parametrize("name", ["predicted", "holes", "tucker"])
def test_a_later_tier_is_refused_without_the_one_that_it_refines(name):
    case = next(case for key, case in tiered_chunks.cases().items() if key.startswith(f"{name} ["))
    with pytest.raises(tcompress.CorruptError):
        Chunk(*case._replace(coarser=None))


def test_the_series_gives_logarithms():
    sizes = np.exp(np.random.default_rng(0).uniform(-740, 709, 1000))
    assert np.abs(coarser._log2(sizes) - np.log2(sizes)).max() < 1e-12

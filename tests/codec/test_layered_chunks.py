"""Shifted chunks and stacks of components are as formats/chunk.md says."""

import frozen_chunks
import layered_chunks
import numpy as np
import pytest
from frozen import FrozenChunk
from promises import same_bits
from reference.chunk import decode

from tcompress.codec import wire
from tcompress.codec.bias import balance
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.reading import COMPLEX, COMPONENTS, SHIFTED, Chunk
from tcompress.errors import CorruptError
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance


def encoded(values, tolerance, method, points=None):
    data = encode_chunk(values, tolerance, Options("fast", method), coords=points).data
    return FrozenChunk(data, values.shape, values.dtype, points)


def test_the_reference_decodes_shifts_and_stacks_over_each_lattice():
    cases = layered_chunks.cases()
    assert {case.data[0] for case in cases.values()} == {COMPLEX, SHIFTED, COMPONENTS}
    for name, case in cases.items():
        assert same_bits(decode(*case), Chunk(*case).read()), name


@pytest.mark.parametrize("method", ["predict", "tucker"])
@pytest.mark.parametrize("tolerance", [Tolerance(absolute=0.02), Tolerance(rms=0.01)], ids=["largest", "rms"])
def test_the_reference_decodes_the_shifts_that_the_encoder_chooses(tolerance, method, monkeypatch):
    monkeypatch.setattr(balance, "WHOLE", balance.Target((), 2e-4, 1e-4))  # which no model meets unaided
    rain = np.maximum(frozen_chunks.waves(1, 70, 90), 0) ** 3
    case = encoded(rain, tolerance, method)
    assert case.data[0] == SHIFTED
    assert same_bits(decode(*case), Chunk(*case).read())


@pytest.mark.parametrize("axis", [0, 1])
def test_a_component_has_the_mesh_only_if_it_holds_all_of_it(axis):
    points = np.random.default_rng(0).random((200, 2))
    values = np.sin(3 * points.sum(1))[None]
    part = encoded(values, Tolerance(absolute=1e-3), "predict", None if axis else points)
    case = layered_chunks.stacked([part, part], axis)._replace(coords=np.tile(points, (1 + axis, 1)))
    assert same_bits(decode(*case), Chunk(*case).read())


@pytest.mark.parametrize(
    ("fields", "subject"),
    [
        ((SHIFTED, 9, 1, 10), "floor"),
        ((SHIFTED, 9, 1, 4, 65), "count of shifts"),
        ((SHIFTED, 9, 1, 4, 1, 28), "block of shifts"),
        ((SHIFTED, 9, 1, 4, 1, 0, 0), "quantum"),
        ((SHIFTED, 9, 1, 4, 1, 0, 10), "quantum"),
        ((COMPONENTS, 1), "axis of components"),
        ((COMPONENTS, 0, 5, 0, 0, 0, 0, 0, 1, COMPONENTS), "kind"),
    ],
)
def test_a_field_past_its_limit_is_refused(fields, subject):
    with pytest.raises(CorruptError, match=subject):
        Chunk(wire.counts(*fields), (8,), np.dtype("f4"))

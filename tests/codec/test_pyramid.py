"""The pyramid model: its bound, its specification, its partial reads, and its refusal of damaged bytes."""

import math
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from frozen_chunks import noise, rough, waves
from reference.models import model
from reference.notation import Fields
from reference.pyramid import in_tiles

import tcompress
from tcompress.codec.chunk import Chunk, encode_chunk
from tcompress.codec.entropy import tiles
from tcompress.codec.models import registry
from tcompress.codec.models.base import ABSENT, ANY_STEP, HIGHEST_TOP, Field, Frame, assemble
from tcompress.codec.models.pyramid import encoder, taps, training
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

SHAPES = [(2,), (3, 1), (17,), (30001,), (2, 2), (1, 33, 1), (131, 257), (3000, 3), (9, 47, 65), (3, 5, 40, 49)]
SHAPES += [(2, 3, 4, 5, 6, 7), (2,) * 9, (40, 2, 3, 2, 31)]


@pytest.fixture(autouse=True)
def _tiles_for_small_fields_too(monkeypatch):
    monkeypatch.setattr(encoder, "_FEWEST_FOR_TILES", 0)
    monkeypatch.setattr(encoder, "_LEAST_TILE_BYTES", 1)


def field_of(values, top, step, holes=False, rms=math.inf):
    numbers = np.rint((values - values.min()) / np.ptp(values) * top).astype(np.int32)
    if holes:
        numbers[noise(*values.shape, seed=3) > 1] = numbers.flat[0] = ABSENT
    return Field(numbers, top, step, rms, int(np.count_nonzero(numbers == ABSENT)))


def frame_of(field):
    return Frame(field.values.shape, field.top, field.step, (lambda: field.values == ABSENT) if field.holes else None)


def decoded(data, field):
    return assemble(registry.parse(data, frame_of(field)), field.values.shape)


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize(
    ("top", "step"), [(1, 1), (5000, 1), (200_000, 255), (HIGHEST_TOP, 3), (HIGHEST_TOP, 2**27 + 1)]
)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_number_comes_back_within_half_a_step(shape, top, step, effort):
    field = field_of(rough(*shape), top, step, holes=step == 255)
    encoded = encoder.encode(field, effort)
    assert np.array_equal(decoded(encoded.data, field), encoded.decoded)
    assert np.abs(encoded.decoded - field.values)[field.values != ABSENT].max(initial=0) <= step // 2


@pytest.mark.parametrize(("effort", "top"), [("fast", 100_000), ("default", 100_000), ("fast", HIGHEST_TOP)])
@pytest.mark.parametrize("shape", [(30001,), (131, 257), (700, 3), (9, 47, 65), (3, 2, 4, 5, 6, 27)], ids=str)
def test_the_specification_gives_the_same_numbers(shape, effort, top):
    field = field_of(rough(*shape, slope=3) if top < HIGHEST_TOP else np.sign(noise(*shape)), top, 63, holes=True)
    encoded = encoder.encode(field, effort)
    assert np.array_equal(model(Fields(encoded.data), field.values < 0, top, 63), encoded.decoded)


@pytest.mark.parametrize(
    ("shape", "inputs"), [((9001,), 30), ((51, 257), 30), ((7, 47, 65), 16), ((3, 4, 30, 49), 30)], ids=str
)
def test_the_specification_holds_for_networks(shape, inputs, monkeypatch):
    monkeypatch.setattr(training, "_FEWEST_CELLS", 2000)
    monkeypatch.setattr(training, "_SIZES", [(0, inputs, 16)])
    field = field_of(np.abs(rough(*shape, slope=3)), 1_000_000, 63, holes=True)
    encoded = encoder.encode(field, "best")
    assert {each.inputs for each in registry.parse(encoded.data, frame_of(field))._networks.values()} == {inputs}
    assert np.array_equal(decoded(encoded.data, field), encoded.decoded)
    assert np.array_equal(model(Fields(encoded.data), field.values < 0, field.top, 63), encoded.decoded)


def test_cells_that_are_alike_along_a_row_gain_from_the_echo():
    values = np.sin(np.arange(600) * 1.3 + 9 * noise(200, 1)) + 0.05 * noise(200, 600)
    field = field_of(values, 10_000_000, 255)
    pyramid = registry.parse(encoder.encode(field, "default").data, frame_of(field))._pyramid
    assert (pyramid.tunings[:, -1] != 128).any()


@pytest.mark.parametrize("seed", range(6))
def test_the_specification_holds_for_taps_that_the_encoder_never_chooses(seed):
    random, field = np.random.default_rng(seed), field_of(rough(3, 5, 6, 35 + seed), 100_000, 255)
    data = encoder.encode(field, "fast").data
    pyramid = registry.parse(data, frame_of(field))._pyramid
    heads = pyramid.heads.copy()
    heads[:, 0], heads[:, 2] = heads[:, 0] % 4 + 4 * random.integers(0, 3, len(heads)), 255
    offsets, weights = random.integers(0, taps.OFFSETS, 30 * len(heads)), random.integers(-3, 4, 30 * len(heads)) * 99
    changed = pyramid._replace(heads=heads, taps=np.stack([offsets, weights], axis=1))
    data = data[:1] + changed.to_bytes() + data[1 + len(pyramid.to_bytes()) :]
    assert np.array_equal(model(Fields(data), field.values < 0, field.top, field.step), decoded(data, field))


def test_tiles_of_every_class_come_back_as_the_specification_says():
    random, scales = np.random.default_rng(0), np.geomspace(0.1, 300, 256)[:, None]
    matrix = np.rint(random.laplace(size=(256, 64)) * scales * (random.random((256, 64)) < 1.2 - np.arange(64) / 64))
    folded, extents = (2 * np.abs(matrix) - (matrix < 0)).astype(np.int32).ravel(), np.array([[matrix.size, 64]])
    escapes = folded[folded >= 254] - 254
    narrow = tiles.Narrow.empty(matrix.size, len(escapes))
    narrow.folded[: matrix.size], narrow.escapes[: len(escapes)] = folded.clip(max=254), escapes
    narrow.escaped[0] = len(escapes)
    data = tiles.encode(narrow, extents)
    packed = np.frombuffer(zstandard.decompress(Fields(data).sized().rest()), np.uint8)
    assert {*(packed % 16), *(packed // 16)} == set(range(16))
    assert np.array_equal(tiles.decode(data, extents, 1).folded[: matrix.size], folded.clip(max=254))
    assert np.array_equal(in_tiles(Fields(data), [(None, None, matrix[None, None])])[0][0, 0], matrix)


def test_fitted_taps_save_bytes():
    field = field_of(waves(40, 90, 100), 10_000_000, 255)
    pyramid = registry.parse((fitted := encoder.encode(field, "fast")).data, frame_of(field))._pyramid
    assert pyramid.heads[:, 2].any()
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(encoder.BUDGETS, "fast", encoder.BUDGETS["fast"]._replace(least_share=1.0))
        assert len(fitted.data) < 0.9 * len(encoder.encode(field, "fast").data)


@pytest.mark.parametrize("step", [ANY_STEP, 301])
def test_an_rms_limit_is_met_closely(step):
    field = field_of(rough(30, 50, 60), 100_000, step, rms=64.0)
    encoded = encoder.encode(field, "fast")
    assert 0.97 * field.rms < field.rms_error(decoded(encoded.data, field)) <= field.rms
    assert np.abs(encoded.decoded - field.values).max() <= step // 2


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize("shape", [(5000,), (130, 257), (500, 20, 3), (4, 3, 6, 9, 33)], ids=str)
def test_any_selection_equals_that_of_the_whole(shape, effort):
    field, random = field_of(rough(*shape), 3_000_000, 255), np.random.default_rng(0)
    encoded = encoder.encode(field, effort)
    decoder = registry.parse(encoded.data, frame_of(field))
    for fresh in range(40):
        decoder = registry.parse(encoded.data, frame_of(field)) if fresh % 3 else decoder
        strides = random.choice([1, 2, 4, 6, 8, 1024], len(shape))
        indices = tuple(np.arange(int(random.random() < 0.1), length, by) for length, by in zip(shape, strides))
        [(_, values)] = [piece for task in decoder.tasks(indices) for piece in task()]
        assert np.array_equal(values, encoded.decoded[np.ix_(*indices)])


@pytest.mark.parametrize(("scale", "name"), [(2, "predict"), (2000, "pyramid")])
def test_exact_values_get_the_pyramid_only_where_they_take_many_bits(scale, name):
    values = scale * rough(200, 300)
    encoded = encode_chunk(values, Tolerance(0.5), Options("fast", snapped=True))
    assert np.abs(Chunk(encoded.data, values.shape, values.dtype).read() - values).max() <= 0.5
    assert encoded.models == (name,)


@pytest.mark.parametrize(("sharp", "name"), [(True, "predict"), (False, "pyramid")])
def test_a_flat_field_gets_the_pyramid_only_if_its_edges_are_gentle(sharp, name):
    heights = waves(300, 400)
    above = np.maximum(heights - np.quantile(heights, 0.85), 0)
    values = np.sign(above) if sharp else above / above.max()
    assert encode_chunk(values, Tolerance(1e-4), Options("fast")).models == (name,)


def test_a_strided_read_decodes_only_the_passes_that_it_needs(monkeypatch):
    values, sizes, decode = rough(256, 300).astype("f4"), [], tiles.decode
    data = encode_chunk(values, Tolerance(1e-2), Options("fast")).data
    whole = Chunk(data, values.shape, values.dtype).read()
    monkeypatch.setattr(tiles, "decode", lambda *arguments: sizes.append(decode(*arguments)) or sizes[-1])
    assert np.array_equal(Chunk(data, values.shape, values.dtype).read(np.s_[::4, ::4]), whole[::4, ::4])
    assert sizes[0].folded.size < values.size / 15


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
def test_damaged_bytes_give_numbers_in_range_or_are_refused(effort):
    field, random, outcomes = field_of(rough(9, 47, 65), 30_000_000, 255), np.random.default_rng(0), set()
    data = encoder.encode(field, effort).data
    for _ in range(400):
        damaged = bytearray(data[: random.integers(1, 5 * len(data))])
        damaged[int(len(damaged) ** random.random()) % len(damaged)] ^= random.integers(1, 256)
        try:
            numbers = decoded(bytes(data[:1] + damaged[1:]), field)
        except tcompress.CorruptError:
            outcomes.add("refused")
        else:
            assert 0 <= numbers.min() <= numbers.max() <= field.top
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("shape", [(1,), (1 << 13, 1 << 13)])
def test_a_pyramid_of_an_impossible_size_is_refused(shape):
    field = field_of(rough(50), 1000, 3)
    with pytest.raises(tcompress.CorruptError, match="size of a pyramid"):
        registry.parse(encoder.encode(field, "fast").data, replace(frame_of(field), shape=shape))


def test_a_strided_read_needs_only_the_start_of_a_stream():
    field = field_of(rough(256, 300), 3_000_000, 255)
    encoded = encoder.encode(field, "default")
    decoder = registry.parse(encoded.data[: len(encoded.data) // 4 * 2 + len(encoded.data) % 2], frame_of(field))
    [(_, values)] = [piece for task in decoder.tasks((np.arange(0, 256, 4), np.arange(0, 300, 4))) for piece in task()]
    assert np.array_equal(values, encoded.decoded[::4, ::4])

"""Recast chunks are small, keep every promise, and are as formats/recast.md says."""

import numpy as np
import pcodec
import pytest
import recast_chunks
import zstandard
from promises import same_bits
from recast_chunks import encoded, exact_arrays, lossy_arrays, smooth
from reference.chunk import decode

import tcompress
from tcompress.base.boxes import Box
from tcompress.codec import plain, recasting
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.reading import Chunk
from tcompress.codec.recast import packed, registry, rows
from tcompress.errors import CorruptError
from tcompress.pipeline.chunks import encode_box
from tcompress.spec.missing import Missing
from tcompress.spec.options import Options
from tcompress.spec.tolerance import LOSSLESS, Tolerance

EXACT, LOSSY = exact_arrays(), lossy_arrays()


def size_as_it_is(values, tolerance=LOSSLESS):
    return len(encode_chunk(values, tolerance, Options()).data)


def least_of_rivals(values):
    flat = values.ravel()
    layouts = flat, flat.view("u1").reshape(-1, flat.itemsize).T
    sizes = [len(zstandard.compress(each.tobytes(), 19)) for each in layouts]
    return min(*sizes, len(pcodec.standalone.simple_compress(flat, pcodec.ChunkConfig())))


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_array_takes_its_form_and_comes_back_bit_for_bit(name):
    (kind, values), case = EXACT[name], recast_chunks.cases()[name]
    assert case.data[0] == kind
    assert same_bits(Chunk(*case).read(), values)
    assert same_bits(decode(*case), values)
    assert len(case.data) <= least_of_rivals(values)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("name", [name for name, (_, values) in EXACT.items() if values.dtype.kind == "f"])
def test_odd_values_among_regular_ones_keep_their_bits(name, dtype):
    values, limits, random = EXACT[name][1].astype(dtype, order="C"), np.finfo(dtype), np.random.default_rng(0)
    infinity = plain.bits_of(np.array([np.inf], dtype))
    signalling = np.concatenate([infinity + 1, ~(infinity - infinity)]).view(dtype)
    for odd in (signalling, [-0.0, np.inf, -np.inf], [limits.max, limits.min, limits.smallest_subnormal]):
        values.reshape(-1)[random.integers(values.size, size=len(odd))] = odd
        assert same_bits(Chunk(*encoded(values)).read(), values)


@pytest.mark.parametrize("dtype", ["i2", "u4", "i4", "u8", "f2", "f4", "f8"])
def test_any_bits_come_back_from_each_form_that_takes_them(dtype):
    random = np.random.default_rng(0)
    pool = np.frombuffer(random.bytes(8 * 401), dtype)[:401]
    for values in (random.choice(pool, 2000), np.stack([pool[:-1], pool[1:]], -1), np.tile(pool, (5, 1))):
        assert same_bits(Chunk(*encoded(values)).read(), values)
        assert same_bits(plain.decode(plain.encode_pco(values), values.shape, values.dtype), values)


def test_a_step_of_half_the_range_of_int32_comes_back():
    counts = EXACT["counts"][1].copy()
    counts[:3, 0, 0] = 0, -(2**31), 5
    assert same_bits(Chunk(*encoded(counts)).read(), counts)


def test_an_infinity_among_values_that_recur_comes_back():
    values = recast_chunks.triangles().astype("f4")
    values[7] = np.inf
    assert same_bits(Chunk(*encoded(values)).read(), values)


def test_a_recast_that_does_not_return_the_bits_is_not_used(monkeypatch):
    values = EXACT["grib"][1]
    monkeypatch.setattr(packed, "encode_residuals", lambda residuals, inner: inner(np.ones_like(residuals)))
    assert same_bits(Chunk(*encoded(values)).read(), values)


def test_runs_that_recur_and_long_sequences_are_no_larger_than_under_zstd_or_pcodec():
    random = np.random.default_rng(0)
    runs = random.integers(1 << 60, size=(40, 9))[random.integers(40, size=60)].ravel()
    times = 1_600_000_000 + random.choice([1, 60, 86400], 600_000).cumsum()
    for values, most in (runs, least_of_rivals(runs) + 2), (times, 1.01 * len(plain.encode_pco(times))):
        case = encoded(values)
        assert len(case.data) <= most
        assert same_bits(Chunk(*case).read(), values)
        assert same_bits(decode(*case), values)


def test_corners_cost_what_their_vertices_do():
    vertices = recast_chunks.longitudes().astype("f4")
    assert len(encoded(recast_chunks.quadrilaterals(vertices)).data) <= len(encoded(vertices).data) + 20
    assert len(encoded(vertices).data) < 0.7 * size_as_it_is(vertices)


def test_packed_floats_cost_what_their_codes_do():
    values, codes = recast_chunks.grib((6, 60, 80), 65535)
    assert len(encoded(values).data) <= 1.1 * len(encoded(codes).data)


def test_floats_with_short_mantissas_are_not_taken_for_packed_ones():
    values = np.exp(2 * smooth((70, 70), 1)).astype("f2").astype("f4")
    assert len(encoded(values).data) <= size_as_it_is(values)


def test_text_is_no_larger_than_under_zstd():
    names = np.array([f"station {n * 7919 % 1000} of region {n % 17}" for n in range(3000)], "S")
    chunk = encode_box(names, Box.whole(names.shape), LOSSLESS, Options())
    assert len(chunk.data) <= len(zstandard.compress(names.tobytes(), 19))


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_array_takes_its_form_and_any_part_can_be_read(name):
    (kind, values, bound), case = LOSSY[name], recast_chunks.cases()[name]
    assert case.data[0] == kind
    assert len(case.data) < 0.85 * size_as_it_is(values, Tolerance(bound))
    whole, random = Chunk(*case).read(), np.random.default_rng(0)
    assert same_bits(decode(*case), whole)
    for picks in ([0], [-1], [0, 1, -2, -1], random.integers(1 << 20, size=50)):
        indices = tuple(np.unique(np.mod(picks, length)) for length in values.shape)
        assert same_bits(Chunk(*case).read(indices), whole[np.ix_(*indices)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_recast_keeps_the_bound_the_holes_the_extremes_and_the_mean(name, dtype):
    kind, values, bound = LOSSY[name]
    values = values.astype(dtype) + 0.3 * bound
    ends, pile = (float(values.min()), float(values.max())), float(np.median(values).astype(dtype))
    values.reshape(-1)[100:110], values.reshape(-1)[200:203], values.reshape(-1)[300:305] = -999, np.nan, pile
    tolerance = Tolerance(bound, missing=Missing((-999.0,)), kept=(pile,), extremes=ends)
    chunk = recasting.encode(values, tolerance, Options())
    assert chunk.data[0] == kind
    decoded, present = Chunk(chunk.data, values.shape, values.dtype).read(), values > -999
    errors = np.subtract(decoded, values, dtype=float)[present]
    assert same_bits(decoded[~present | (values == pile)], values[~present | (values == pile)])
    assert np.abs(errors).max() == chunk.max_error <= bound
    assert abs(errors.mean()) <= 0.01 * bound
    assert (chunk.mean_error, chunk.rms_error) == pytest.approx((errors.mean(), np.sqrt(np.mean(errors**2))), abs=1e-8)
    assert (decoded[present].min(), decoded[present].max()) == ends == (chunk.minimum, chunk.maximum)


def test_a_running_total_that_must_keep_its_order_is_stored_as_steps():
    total = recast_chunks.running_total()
    tolerance = Tolerance(0.02, extremes=(0.0, float(total.max())), ordered=1.0)
    case = encoded(total, tolerance)
    assert len(case.data) < 0.85 * size_as_it_is(total, tolerance)
    assert np.diff(Chunk(*case).read(), axis=0).min() == 0


def test_statistics_see_the_values_of_recast_chunks(tmp_path):
    with tcompress.create(tmp_path / "a.tcz") as file:
        for name, (_, values, bound) in LOSSY.items():
            file.write(name, values, abs_error=bound)
    with tcompress.open(tmp_path / "a.tcz") as file:
        for name in LOSSY:
            assert file[name].mean(axis=-1) == pytest.approx(file[name][...].mean(-1, float), rel=1e-6)


ONE = (0, 0, 0, 0x80, 0x3F)  # a constant chunk of float32


@pytest.mark.parametrize(
    ("data", "subject"),
    [
        ((registry.ROWS, 3), "count of axes"),
        ((registry.ROWS, 2, 2, 2), "length of a row"),
        ((registry.BROADCAST, 4), "list of axes"),
        ((registry.BROADCAST, 3, registry.BROADCAST, 3, *ONE), "kind"),
        ((registry.NARROWED, *ONE), "kind"),
        ((registry.CORNERS, 0, 2), "corner"),
        ((registry.PACKED, 3), "count of slices"),
        ((registry.DISTINCT, 9), "list of values"),
        ((registry.DISTINCT, 1, 0, 5, *ONE, 5, 0, 1, 0, 0, 0), "pointer"),
        ((registry.DISTINCT, 1, 1, 5, *ONE, 5, 0, 1, 0, 0, 0), "pointer"),
        ((registry.EXTRAPOLATED, 8), "order"),
        ((registry.STEPS, 1, 0, *ONE), "stride"),
        ((1, 3, 4, 1, 2, 0xFF, 0xFF), "pcodec"),
    ],
)
def test_a_field_past_its_limit_is_refused(data, subject):
    with pytest.raises(CorruptError, match=subject):
        Chunk(bytes(data), (4, 2), np.dtype("f4"))


def test_the_zeros_of_a_sparse_field_cost_little():
    field = smooth((40, 40, 40), 2).astype("f4")
    sparse = np.where(field > 0.5, field, 0)
    assert size_as_it_is(sparse) <= size_as_it_is(np.where(field > 0.5, field, np.nan))
    assert same_bits(Chunk(*encoded(sparse)).read(), sparse)


def test_a_smooth_signal_is_not_taken_for_short_rows():
    assert rows.hidden_length(np.sin(np.arange(20_000) / 40), 1e-6) is None

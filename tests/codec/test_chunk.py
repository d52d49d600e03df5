"""One chunk, under every model, effort and kind of limit."""

import math
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcompress.codec.chunk import Chunk, demand, encode_chunk
from tcompress.codec.entropy.sweep import DIAGONALS, Sweep
from tcompress.codec.entropy.walk import NO_CELL
from tcompress.codec.models.sharing import shares
from tcompress.codec.models.tucker import factors
from tcompress.spec.missing import Missing
from tcompress.spec.options import Options
from tcompress.spec.tolerance import LOSSLESS, Tolerance

SHAPES = [(25,), (3000,), (70001,), (2, 13), (3, 5000), (4000, 3), (60, 70), (1, 40, 1, 50), (1100, 70)]
SHAPES += [(2, 3, 40), (36, 35, 34), (5, 6, 7, 8), (9, 12, 20, 21), (2, 3, 4, 5, 6), (2,) * 8]
DTYPES = ["f2", "f4", "f4", "f4", "f8", "f8", "i1", "u2", "i4", "i8", "u8", "c8", "c16"]
EXAMPLES = int(os.environ.get("TCOMPRESS_EXAMPLES", "250"))


def wavy(shape, random, noise):
    axes = np.meshgrid(*(np.linspace(0, 1, length) for length in shape), indexing="ij", sparse=True)
    waves = (np.sin(sum(random.uniform(0, 9) * axis for axis in axes) + random.uniform(0, 6)) for _ in range(3))
    return sum(waves) / 3 + noise * random.standard_normal(shape)


@st.composite
def fields(draw):
    shape, dtype = draw(st.sampled_from(SHAPES)), np.dtype(draw(st.sampled_from(DTYPES)))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    values = wavy(shape, random, draw(st.sampled_from([0, 1e-3, 0.3])))
    values = draw(
        st.sampled_from([values, values + 50, np.maximum(values, 0), np.exp(9 * values), np.round(4 * values)])
    )
    values /= np.abs(values).max() or 1
    if dtype.kind in "iu":
        values = np.abs(values) if dtype.kind == "u" else values
        return (values * np.iinfo(dtype).max ** draw(st.sampled_from([0.4, 0.7, 0.999]))).astype(dtype)
    limits = np.finfo(dtype)
    values *= draw(st.sampled_from([1, 1, 300, float(limits.max) * 0.9, float(limits.tiny) * 9]))
    values = (values + 1j * np.roll(values, 3) if dtype.kind == "c" else values).astype(dtype)
    if draw(st.booleans()):
        values[wavy(shape, random, 0.1) > 0.3] = np.nan
        values.flat[random.integers(0, values.size, 2)] = np.inf, -np.inf
    return values


@st.composite
def cases(draw):
    values = draw(fields())
    size = float(np.abs(values[np.isfinite(values)].real.astype("f8")).max(initial=0)) or 1.0
    share = st.sampled_from([0.7, 1e-2, 1e-2, 1e-3, 1e-4, 1e-7, 1e-11, 1e-17])
    limits = {}
    for name in draw(
        st.lists(st.sampled_from(["absolute", "rms", "relative", "level_errors"]), min_size=1, max_size=2)
    ):
        if name == "relative":
            limits |= {name: draw(share | st.just(3.0)), "floor": size * draw(st.sampled_from([0, 0, 1e-3]))}
        elif name == "level_errors":
            axis = draw(st.integers(0, values.ndim - 1))
            limits |= {"level_axis": axis, name: tuple(size * draw(share) * np.linspace(0.5, 1, values.shape[axis]))}
        else:
            limits[name] = size * draw(share)
    fills = draw(st.sampled_from([(), (), (0,), (values.real.flat[5].item(),)]))
    tolerance = Tolerance(**limits, missing=Missing(fills), kept=(0.0,) * draw(st.booleans()))
    effort = draw(st.sampled_from(["fast", "default", "best"]))
    return (
        values,
        draw(st.sampled_from([tolerance] * 7 + [LOSSLESS])),
        Options(effort, draw(st.sampled_from(["auto", "tucker", "predict"]))),
    )


def check(values, tolerance, encoded, decoded):
    holes = tolerance.missing.mask(values.real) | tolerance.missing.mask(
        values.imag if values.dtype.kind == "c" else values
    )
    assert decoded[holes].tobytes() == values[holes].tobytes()
    assert not tolerance.missing.mask(decoded.real)[~holes].any()
    if tolerance is LOSSLESS:
        assert decoded.tobytes() == values.tobytes()
    wide = np.clongdouble if values.dtype.kind == "c" else np.longdouble
    original, back = values[~holes].astype(wide), decoded[~holes].astype(wide)
    assert encoded.count == original.size
    if not original.size:
        return
    errors = np.abs(back - original)
    assert errors.max() <= min(tolerance.absolute, encoded.max_error * (1 + 1e-6) + 5e-324)
    assert np.sqrt(np.mean(errors**2)) <= tolerance.rms
    if tolerance.relative < math.inf:
        assert (errors <= tolerance.relative * np.maximum(np.abs(original), tolerance.floor)).all()
        assert tolerance.floor or (np.sign(back.real) == np.sign(original.real)).all()
    if tolerance.level_errors:
        assert (errors <= np.take(tolerance.level_errors, np.nonzero(~holes)[tolerance.level_axis])).all()
    if tolerance.keep_zeros:
        assert not back[original == 0].any()
    if values.dtype.kind != "c":
        assert original.min() <= back.min() and back.max() <= original.max()
        assert (encoded.minimum, encoded.maximum) == (float(back.min()), float(back.max()))


@settings(max_examples=EXAMPLES, deadline=None, derandomize=True)
@given(cases(), st.integers(0, 99))
def test_every_limit_holds_and_a_selection_equals_that_of_the_whole(case, seed):
    values, tolerance, options = case
    encoded = encode_chunk(values, tolerance, options)
    chunk = Chunk(encoded.data, values.shape, values.dtype)
    random = np.random.default_rng(seed)
    indices = tuple(np.unique(random.integers(0, n, random.choice([1, 3, n]))) for n in values.shape)
    part, decoded = chunk.read(indices), chunk.read()
    check(values, tolerance, encoded, decoded)
    assert part.tobytes() == decoded[np.ix_(*indices)].tobytes()
    assert len(encoded.data) <= values.nbytes + 16


@pytest.mark.parametrize("method", ["tucker", "predict"])
@pytest.mark.parametrize("limit", ["absolute", "rms"])
def test_workers_change_neither_bytes_nor_values(method, limit):
    values = wavy((50, 210, 220), np.random.default_rng(0), 1e-3).astype("f4")
    one, two = (encode_chunk(values, Tolerance(**{limit: 3e-3}), Options(method=method), workers) for workers in (1, 2))
    assert one == two
    chunk = Chunk(one.data, values.shape, values.dtype)
    assert np.array_equal(chunk.read(workers=1), chunk.read(workers=2))


@pytest.mark.parametrize(("noise", "model"), [(0, "tucker"), (1, "pyramid")])
def test_smooth_fields_get_tucker_and_rough_ones_the_pyramid(noise, model):
    random = np.random.default_rng(0)
    values = wavy((40, 50, 60), random, 0) + noise * 0.01 * random.laplace(size=(40, 50, 60)).cumsum(2) ** 2
    assert encode_chunk(values, Tolerance(absolute=1e-3), Options()).models == (model,)


def test_the_fast_effort_takes_the_pyramid_under_an_rms_limit_too():
    values, tolerance = wavy((60, 70, 80), np.random.default_rng(0), 0), Tolerance(rms=3e-2)
    encoded = encode_chunk(values, tolerance, Options("fast"))
    check(values, tolerance, encoded, Chunk(encoded.data, values.shape, values.dtype).read())
    assert encoded.models == ("pyramid",)


def test_chunks_share_an_rms_limit():
    """Three quarters of the field are constant, so the rest may have twice the limit."""
    values = np.zeros((4, 40, 50, 60))
    values[0] = wavy(values.shape[1:], np.random.default_rng(0), 0.01)
    limits = shares([demand(part, Tolerance(rms=1e-3)) for part in values], 1e-3)
    errors = [encode_chunk(part, Tolerance(rms=rms), Options()).rms_error for part, rms in zip(values, limits)]
    assert 0.975e-3 <= np.sqrt(np.mean(np.square(errors))) <= 1e-3


def test_values_that_repeat_are_stored_once():
    half = np.random.default_rng(0).standard_normal((30, 40, 50))
    encoded = encode_chunk(np.concatenate([half, half]), LOSSLESS, Options())
    assert len(encoded.data) < 1.02 * half.nbytes


@pytest.mark.parametrize("method", ["tucker", "predict"])
def test_an_rms_limit_is_nearly_used_up(method):
    values = wavy((40, 50, 60), np.random.default_rng(0), 0.01)
    assert 0.975e-3 <= encode_chunk(values, Tolerance(rms=1e-3), Options(method=method)).rms_error <= 1e-3


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize("shape", [(70001,), (301, 257), (3, 150, 170), (41, 47, 53), (9, 2, 17, 18, 19)])
def test_smooth_fields_with_sharp_peaks_get_the_pyramid_within_the_bound(shape, effort):
    random, axes = np.random.default_rng(0), np.ogrid[tuple(map(slice, shape))]
    distances = (sum((axis - random.uniform(0, axis.size)) ** 2 for axis in axes) for _ in range(6))
    values = sum((distance + 0.3) ** -0.5 for distance in distances)
    values.flat[[0, 9, -1]] = np.nan
    tolerance = Tolerance(absolute=3e-3 * np.nanmax(values))
    encoded = encode_chunk(values, tolerance, Options(effort))
    check(values, tolerance, encoded, Chunk(encoded.data, shape, values.dtype).read())
    assert len(encoded.data) < len(encode_chunk(values, tolerance, Options(effort, "predict")).data)
    assert effort != "fast" or encoded.models == ("pyramid",)


@pytest.mark.parametrize(("rank", "noise"), [(5, 0.5), (40, 0.0)])
def test_a_low_rank_is_found_under_noise_and_in_any_order(rank, noise):
    random = np.random.default_rng(0)
    values = random.standard_normal((700, rank)) @ random.standard_normal((rank, 700))
    error = 1e-3 * np.ptp(values)
    values += noise * error * random.standard_normal(values.shape)
    chosen, predicted = (encode_chunk(values, Tolerance(error), Options(method=m)) for m in ("auto", "predict"))
    assert len(chosen.data) < len(predicted.data) / 5
    assert np.abs(Chunk(chosen.data, values.shape, values.dtype).read() - values).max() <= error


def test_flipped_bands_read_in_any_slice():
    """The rows are no whole number of vectors, so each slab of a band starts inside one."""
    values = (3000 * wavy((29, 211, 223), np.random.default_rng(0), 3e-5)).astype("i2")
    values[:, 50:70, 30:90] = -9999
    tolerance = Tolerance(0.0, missing=Missing((-9999,)))
    chunk = Chunk(encode_chunk(values, tolerance, Options(method="tucker")).data, values.shape, values.dtype)
    assert chunk.content.model.listed
    assert np.array_equal(chunk.read(), values)
    for rows in slice(0, 1), slice(7, 19, 5), slice(28, 29):
        selection = rows, slice(3, None, 7), slice(100, 101)
        assert np.array_equal(chunk.read(selection), values[selection])


@pytest.mark.parametrize("shape", [(2, 17), (3, 900), (700, 33), (40, 16), (5, 130, 47), (4, 3, 70, 64)])
def test_a_sheet_holds_each_cell_on_its_diagonal(shape):
    order = Sweep(shape, DIAGONALS, len(shape) - 1, shape[-1])
    cells, grid = np.arange(math.prod(shape), dtype="i4").reshape(shape), order.grid
    rows, lanes = np.flatnonzero(grid.starts >= 0)[:, None], np.arange(shape[-1])
    sheet = order.sheet(cells)
    assert np.array_equal(sheet[grid.origin + (rows + 2 * lanes) * grid.pitch + lanes].ravel(), cells.ravel())
    assert np.count_nonzero(sheet != NO_CELL) == cells.size
    assert np.array_equal(order.array(sheet), cells)


@pytest.mark.parametrize(("kind", "block"), [(3, 4), (4, 8), (5, 16), (6, 32)])
@pytest.mark.parametrize("length", [1, 7, 45, 200])
def test_a_block_basis_inverts_and_keeps_a_constant_in_its_first_terms(kind, block, length):
    basis = factors.fixed(kind, length)
    assert np.allclose(basis.synthesis @ basis.analysis, np.eye(length))
    assert np.abs(basis.analysis.sum(axis=1)[max(1, length // block) :]).max(initial=0) < 1e-12


def test_a_long_array_that_is_quiet_wherever_the_network_looks():
    values = np.zeros(2_000_000, "f4")
    values[1_000_000:1_000_020] = 1
    assert np.array_equal(
        Chunk(encode_chunk(values, LOSSLESS, Options()).data, values.shape, values.dtype).read(), values
    )


def test_a_relative_limit_holds_on_subnormal_values():
    values = 1e-315 * np.exp(2 * wavy((3000,), np.random.default_rng(0), 0))
    tolerance = Tolerance(relative=1e-7)
    encoded = encode_chunk(values, tolerance, Options("fast"))
    check(values, tolerance, encoded, Chunk(encoded.data, values.shape, values.dtype).read())

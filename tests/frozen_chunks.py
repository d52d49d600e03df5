"""Synthetic arrays and settings that between them lead the encoder to every part of the chunk format."""

from itertools import starmap
from typing import NamedTuple

import numpy as np
from scipy.interpolate import interpn

import tcompress
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.models.tucker.factors import fixed
from tcompress.codec.reading import MENDED
from tcompress.container.format import blob
from tcompress.spec.missing import Missing
from tcompress.spec.options import Options
from tcompress.spec.tolerance import LOSSLESS, Tolerance

PREDICT, TUCKER, BEST_TUCKER = Options(method="predict"), Options(method="tucker"), Options("best", "tucker")
FUNCTIONAL = Options(method="functional")


class Recipe(NamedTuple):
    name: str
    values: np.ndarray
    tolerance: Tolerance
    options: Options
    points: np.ndarray | None = None

    def encode(self):
        """Return the bytes, and what else a decoder must be told."""
        data = encode_chunk(self.values, self.tolerance, self.options, coords=self.points).data
        return data, self.values.shape, self.values.dtype, self.points


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def waves(*shape):
    axes = np.ix_(*(np.linspace(0, 1, length) for length in shape))
    phase = sum((3 + i) * x for i, x in enumerate(axes))
    return np.sin(phase + 4 * axes[0] * axes[-1]) + 0.3 * np.cos(2.3 * phase**1.3)


def rough(*shape, slope=2.0):
    """Return noise of unit variance whose amplitudes fall as frequency ** -slope."""
    frequency = np.sqrt(sum(k**2 for k in np.ix_(*map(np.fft.fftfreq, shape))))
    field = np.fft.ifftn(np.fft.fftn(noise(*shape)) * (frequency + 0.02) ** -slope).real
    return (field - field.mean()) / field.std()


def fronts(*shape):
    return np.tanh(4 * rough(*shape, slope=3)).clip(-0.9, 0.95)


def with_holes(field, *values):
    field, coast = field.copy(), rough(*field.shape, slope=3) > 0.8
    field[coast] = np.resize(np.array(values, field.dtype), coast.sum())
    return field


def with_spikes(field, count, size):
    field = field.copy()
    field.flat[np.random.default_rng(1).choice(field.size, count, replace=False)] += size * noise(count)
    return field


def sparse_in(basis, length):
    """Return columns that each have a few terms in one of the Tucker model's fixed bases."""
    return fixed(basis, length).synthesis @ (noise(length, 40) * (noise(length, 40, seed=1) > 2))


def f4(field):
    return field.astype("f4")


def kinds():
    small, line = waves(24, 30), f4(waves(1500) + 3 + 0.001 * noise(1500))
    payloads = (np.arange(300, dtype="u4") + 0x7FC00000).view("f4")
    yield "constant", np.full((3, 4), 2.5, "f4"), LOSSLESS, Options()
    yield "scalar", np.array(7, "i2"), LOSSLESS, Options()
    yield "plain", noise(9), LOSSLESS, Options()
    yield "plain-packed", np.tile(noise(40), 12), LOSSLESS, Options()
    yield "boolean", rough(40, 50) > 0, LOSSLESS, Options()
    yield "complex", (small + 1j * small[::-1]).astype("c8"), Tolerance(1e-2), Options()
    yield "complex-holes", with_holes(small + 2j * small, complex(np.nan, 1)), Tolerance(1e-2), Options()
    runs = [line[37 * i : 37 * i + 700] for i in range(20)]
    yield "repeats", np.concatenate(runs), LOSSLESS, Options()
    yield "holes", with_holes(f4(waves(60, 70)), np.nan), Tolerance(1e-3), PREDICT
    fill = Tolerance(1e-2, missing=Missing((-999.0,)))
    yield "holes-mixed", with_holes(f4(small), np.nan, np.inf, -999), fill, Options()
    yield "holes-many", with_holes(f4(waves(50, 50)), *payloads), Tolerance(1e-2), Options()
    land = np.where(rough(40, 50, slope=3) > 0.5, np.nan, f4(waves(4, 40, 50)))
    yield "holes-repeated", land, Tolerance(1e-2), Options()
    wet = rough(5, 21, 70, slope=3)
    yield (
        "holes-masks",
        np.where(np.isnan(land[0, :21, :35]).repeat(2, 1), np.nan, np.where(wet > 0.5, np.inf, f4(wet))),
        Tolerance(0.3),
        Options(),
    )
    signed = f4(np.sinh(rough(2, 3, 20, 32, slope=3)))
    yield "signs-masks", signed, Tolerance(relative=0.3), Options()
    kinds_of_hole = payloads[(3 * rough(130, 140, slope=3) + 6).clip(0, 11).astype(int)]
    yield "holes-modelled", np.where(waves(130, 140) > 1, f4(waves(130, 140)), kinds_of_hole), Tolerance(0.1), Options()
    yield "holes-masks-line", with_holes(f4(waves(3000)), np.nan), Tolerance(1e-2), Options()
    yield "stragglers", f4(np.exp(6 * waves(50, 60) - 95)), Tolerance(relative=0.1), Options()


def lattices():
    small = waves(24, 30)
    steep = np.exp(5 * small) * np.sign(small[::-1])
    limits = Tolerance(level_errors=(1e-3, 1e-2, 1e-1))
    yield "even-half", small.astype("f2"), Tolerance(1e-2), Options()
    yield "even-integer", (3000 * small).astype("i2"), Tolerance(4.0), Options()
    yield "even-snapped", f4(small), Tolerance(1e-3), Options(snapped=True)
    yield "levels", f4(waves(3, 20, 24)), limits, Options()
    yield "logarithmic", f4(steep), Tolerance(relative=1e-2), Options()
    yield "logarithmic-floor", steep, Tolerance(relative=1e-2, floor=0.1), Options()
    yield "logarithmic-ceiling", steep, Tolerance(0.1, relative=1e-2), Options()
    yield "logarithmic-snapped", f4(steep), Tolerance(relative=1e-2), Options(snapped=True)
    yield "wide", small, Tolerance(1e-12), Options()
    yield "bits-integer", (1000 * small).astype("i4") * 8, LOSSLESS, Options()
    yield "bits-long", (2.0**45 * (small + 2)).astype("u8") + np.uint64(2**63), LOSSLESS, Options()
    yield "bits-float", f4((small - 6).astype("f2")), LOSSLESS, Options()
    yield "bits-double", small + 6, LOSSLESS, Options()
    yield "table", np.sinh(np.round(waves(50, 60), 1)), LOSSLESS, Options()
    yield "mantissas", with_holes(f4(waves(30, 40) ** 5), np.nan), LOSSLESS, Options()


def predictors():
    yield "predictor-line", f4(rough(3000)), Tolerance(1e-2), PREDICT
    yield "predictor-plane", f4(rough(70, 90)), Tolerance(3e-2), PREDICT
    yield "predictor-thin", f4(rough(3, 900)), Tolerance(3e-2), PREDICT
    yield "predictor-box", f4(rough(12, 20, 34)), Tolerance(1e-1), Options("fast", "predict")
    yield "predictor-five-axes", f4(waves(3, 4, 5, 1, 6, 7)), Tolerance(1e-2), PREDICT
    yield "predictor-quiet", with_spikes(np.zeros((120, 130), "f4"), 12, 1), Tolerance(1e-3), PREDICT
    yield "predictor-rms", f4(rough(50, 60)), Tolerance(rms=5e-2), PREDICT
    yield "predictor-long", f4(noise(128, 150)), Tolerance(3e-5), Options("fast", "predict")
    yield "network", with_holes(f4(fronts(256, 256)), np.nan), Tolerance(1e-2), PREDICT
    yield "network-best", f4(fronts(12, 60, 100)), Tolerance(3e-2), Options("best", "predict")
    yield "network-snapped", f4(fronts(256, 256)), Tolerance(1e-2), Options("default", "predict", True)


def tuckers():
    outer = np.einsum("ir,jr,kr->ijk", noise(30, 6), noise(40, 6, seed=1), noise(50, 6, seed=2))
    yield "tucker-smooth", f4(waves(20, 24, 28)), Tolerance(1e-3), TUCKER
    yield "tucker-double", waves(20, 24, 28), Tolerance(1e-7), TUCKER
    yield "tucker-learned", f4(outer), Tolerance(1e-2), TUCKER
    yield "tucker-trellis", f4(rough(20, 24, 28)), Tolerance(rms=5e-2), BEST_TUCKER
    yield "tucker-fronts", f4(fronts(100, 130)), Tolerance(rms=2e-2), BEST_TUCKER
    yield "tucker-holes", with_holes(f4(rough(60, 70)), np.nan), Tolerance(3e-2), TUCKER
    yield "tucker-spikes", with_spikes(f4(waves(20, 24, 28)), 30, 0.1), Tolerance(1e-3), TUCKER
    yield "tucker-snapped", with_holes(f4(waves(60, 70)), np.nan), Tolerance(1e-3), Options("best", "tucker", True)
    for shape in (4099,), (67, 70), (2, 3, 130, 141):
        yield (f"pyramid-{len(shape)}", with_holes(f4(waves(*shape)), np.nan), Tolerance(0.3), Options("fast"))
    yield "pyramid-taps", f4(rough(19, 50, 70)), Tolerance(1e-2), Options("fast")
    yield "pyramid-stream", with_holes(f4(rough(9, 40, 70)), np.nan), Tolerance(1e-2), Options()
    yield "pyramid-escapes", f4(with_spikes(waves(9500, 7), 300, 5)), Tolerance(1e-3), Options("fast")
    yield "tucker-long", f4(waves(5003)), Tolerance(1e-3), TUCKER
    yield "tucker-wide", f4(waves(6, 2500)), Tolerance(1e-3), TUCKER
    yield "tucker-split", f4(waves(64, 1030)) * (np.arange(1030) < 515), Tolerance(1e-2), TUCKER
    for basis, length in (0, 37), (2, 75), (3, 41), (4, 53), (5, 70), (6, 165):
        yield f"tucker-basis-{basis}", f4(sparse_in(basis, length)), Tolerance(1e-2), BEST_TUCKER
    large = np.multiply.outer(np.arange(13) % 5, np.add.outer(np.arange(300) % 7, np.arange(300) % 11))
    yield "tucker-large-list", f4(large), Tolerance(0.1), TUCKER
    yield "tucker-large-flips", large.astype("i2"), LOSSLESS, TUCKER
    patched = f4(large)
    patched[:, :16, :16] += 0.12 * noise(13, 16, 16)
    yield "tucker-large-bands", patched, Tolerance(0.1), BEST_TUCKER


def others():
    yield "train", f4(waves(5, 6, 7, 6, 5)), Tolerance(1e-2), Options(method="tt")
    yield "train-folded", np.sin(np.arange(20000) / 37), Tolerance(1e-5), Options(method="tt")
    yield "functional-exact", (40 * rough(40, 50, slope=1)).astype("i2"), LOSSLESS, Options(method="functional")
    yield "functional", f4(waves(40, 50)), Tolerance(1e-3), Options(method="functional")


def meshes():
    points = np.random.default_rng(0).random((700, 3))
    points[650:] = points[:50]
    field = f4(np.sin(3 * points.sum(axis=1) + np.arange(3)[:, None] / 4))
    yield "mesh", np.where(field > 0.97, np.nan, field), Tolerance(1e-3), PREDICT, points
    sphere = (points[:, :2] - 0.5) * [360, 170]
    longitude, latitude = np.radians(sphere.T)
    yield ("mesh-sphere", np.cos(longitude) * np.cos(latitude), Tolerance(1e-4), Options("best", "predict"), sphere)
    many = np.random.default_rng(1).random((800, 6)) * [1, 1000, 1, 1, 1, 1]
    many[7, 2] = np.nan
    yield "mesh-six-axes", np.sin(3 * many[:, 0] + many[:, 1] / 400), Tolerance(1e-2), PREDICT, many
    flat, knots = np.random.default_rng(2).random((3000, 2)), np.linspace(0, 1, 12)
    kinked = interpn((knots, knots), waves(12, 12), flat)
    yield "mesh-linear", kinked, Tolerance(1e-4), Options(method="functional"), flat
    yield "mesh-functional", field, Tolerance(rms=1e-2), Options(method="functional"), points


def studies():
    points = np.random.default_rng(3).random((1100, 6))
    a, b, c, d, e, _ = points.T
    runs = np.stack([10 ** (4 * a), b**2, 3 * c - 2, np.floor(4 * d), e * 1e40, np.full(len(a), 7.0)], axis=1)
    runs[5, 2] = np.nan
    yield "functional-train", np.sin(3 * a + b) * c + runs[:, 3] / (1 + e), Tolerance(1e-4), FUNCTIONAL, runs
    few, times = points[:240, :5].reshape(12, 20, 5), np.linspace(0, 1, 12).reshape(3, 4, 1, 1)
    series = f4(np.cos(few.sum(axis=-1) / 2 + 2 * times * few[..., 0]))
    yield "functional-train-slices", np.where(series > 0.8, np.nan, series), Tolerance(1e-3), FUNCTIONAL, few


class MendedRecipe(NamedTuple):
    """A chunk with conditions, which come from a user's keywords."""

    name: str
    values: np.ndarray
    keywords: dict
    points: None = None

    def encode(self):
        (data,) = blob.parse(memoryview(tcompress.encode(self.values, **self.keywords))).chunks.values()
        assert data[0] == MENDED
        return bytes(data), self.values.shape, self.values.dtype, None


def mended():
    field = rough(6, 22, 26).astype("f4")
    holed = np.where(fronts(6, 22, 26) > 0.9, np.nan, field.clip(-1.5))
    yield "mended-warp", holed, {"abs_error": 0.1, "derived": {"exp(3 * x)": 0.02}, "keep_zeros": "auto"}
    yield "mended-sides", holed, {"abs_error": 0.2, "thresholds": [0, 0.7]}
    yield "mended-parts", field.astype("f8"), {"abs_error": np.where(np.arange(22) % 11 < 3, 1e-4, 0.3)[:, None]}
    yield (
        "mended-moves",
        (300 * field).astype("i2"),
        {"abs_error": 40, "derived": {"diff(x, 2)": 60, "coarsen(x, 4)": 1}},
    )
    yield "mended-by-value", field, {"abs_error": 0.2, "derived": {"sum(x**2, axis=(1, 2))": 0.01}}
    yield "mended-half", field.astype("f2"), {"abs_error": 0.2, "thresholds": [-1], "derived": {"diff(x, 1)": 0.3}}
    yield "mended-by-size", field, {"pointwise_rel_error": 0.2, "derived": {"sum(x, axis=2)": 0.01}}


def zeros():
    """Fields whose least or greatest value is -0.0, where a clamp has to choose between two zeros."""
    field = np.where((field := rough(30, 40)) > 0.3, field, -0.0)
    yield "zero-even", f4(field), Tolerance(1e-2), Options(snapped=True)
    yield "zero-wide", field * 1e3, Tolerance(1e-8), Options(snapped=True)
    field[::7] = -0.0
    yield "zero-levels", field, Tolerance(level_errors=(1e-6, 0.1, 0.1) * 10), Options()
    yield "zero-logarithmic", field, Tolerance(relative=1e-2, floor=0.1), Options(snapped=True)


def recipes():
    yield from starmap(MendedRecipe, mended())
    for group in kinds, lattices, predictors, tuckers, others, meshes, studies, zeros:
        yield from starmap(Recipe, group())

"""Small arrays of each form that is worth recasting, and their chunks."""

import functools

import numpy as np
from frozen import FrozenChunk
from scipy.ndimage import gaussian_filter

from tcompress.codec import recasting
from tcompress.spec.options import Options
from tcompress.spec.tolerance import LOSSLESS, Tolerance


def smooth(shape, width, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), width, mode="wrap")
    return noise / noise.std()


def longitudes(rows=40, columns=50):
    """Those of a rotated grid that crosses the meridian."""
    y, x = np.ogrid[0.3 : 0.5 : rows * 1j, -0.13 : 0.1 : columns * 1j]
    return np.degrees(np.arctan2(np.cos(y) * np.sin(x), 0.8 * np.cos(y) * np.cos(x) - 0.6 * np.sin(y))) % 360


def quadrilaterals(vertices):
    return np.stack([vertices[1:, :-1], vertices[:-1, :-1], vertices[:-1, 1:], vertices[1:, 1:]], -1)


def triangles(count=900):
    """The corners of a strip of triangles, whose vertices have no order."""
    random = np.random.default_rng(0)
    cells = np.arange(2 * count - 40)[:, None]
    return random.normal(size=count)[cells // 2 + random.integers(0, 20, (len(cells), 3))]


def mirrored(count=500):
    """Four copies, of both signs, that differ by rounding."""
    values = np.random.default_rng(0).uniform(1, 90, count)
    return np.concatenate([values, -values[::-1], values / 7 * 7 / 3 * 3, -(values + 90) + 90])


def grib(shape=(3, 30, 40), levels=4095):
    """Return floats that were packed with each step's own scale, and their codes."""
    field = 280 + 9 * smooth(shape, (1, 4, 4))
    low, unit = field.min((1, 2), keepdims=True), np.ptp(field, axis=(1, 2), keepdims=True) / levels
    codes = np.rint((field - low) / unit).astype("u2")
    return (low + codes * unit).astype("f4"), codes


def running_total(shape=(24, 24, 30)):
    return np.maximum(smooth(shape, (2, 3, 3)) - 0.8, 0).cumsum(0).astype("f4")


def particles(side=24):
    """One coordinate of particles that have moved a little from a lattice in a periodic box."""
    return ((np.arange(side) + 0.5 + 0.3 * smooth((side,) * 3, 3)) % side).ravel().astype("f4")


def near_walls(count=6000):
    """One coordinate of particles that lie near the walls of many periodic boxes."""
    return (np.random.default_rng(0).normal(0.1, 0.3, count) % 8 + np.arange(count) // 300 * 8).astype("f4")


def exact_arrays():
    """Return arrays by name, each with the kind of chunk that suits it."""
    corners = quadrilaterals(longitudes(21, 26).astype("f4"))
    corners[3, 4, 1] = np.nan
    decimals = np.round(20 * smooth((30, 40), 1), 2)
    decimals[5:9] = np.nan
    return {
        "sequence": (1, np.arange(100, dtype="i8") * 86400),
        "latitudes": (8, np.broadcast_to(np.random.default_rng(0).random((30, 1), "f4"), (4, 30, 40))),
        "widened": (9, np.where(decimals > 30, np.nan, np.exp(smooth((30, 40), 1))).astype("f4").astype("f8")),
        "corners": (10, corners),
        "intervals": (10, np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).random(99).cumsum(), 2)),
        "grib": (11, grib()[0]),
        "decimals": (11, decimals),
        "triangles": (12, triangles()),
        "mirrored": (12, mirrored()),
        "longitudes": (13, longitudes().astype("f4")),
        "double longitudes": (13, np.stack([longitudes(30, 20) / 7, longitudes(30, 20) / 3])[..., None]),
        "counts": (14, (running_total() * 30).astype("i4")),
    }


def lossy_arrays():
    """Return arrays by name, each with the kind of chunk that suits it at its bound."""
    return {
        "particles": (7, particles()[:-5], 0.02),
        "flattened steps": (7, smooth((2, 60, 70), (0, 3, 3)).reshape(2, -1), 0.01),
        "near walls": (11, near_walls(), 0.2),
        "running total": (11, running_total(), 0.02),
    }


def encoded(values, tolerance=LOSSLESS, effort="default"):
    return FrozenChunk(recasting.encode(values, tolerance, Options(effort)).data, values.shape, values.dtype, None)


@functools.cache
def cases():
    exact = {name: encoded(values) for name, (_, values) in exact_arrays().items()}
    return exact | {name: encoded(values, Tolerance(bound)) for name, (_, values, bound) in lossy_arrays().items()}

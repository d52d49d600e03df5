"""Compiling the kernels ahead of a job."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tcompress.api.arrays import decode, encode
from tcompress.api.writing import create
from tcompress.base.arrays import Array
from tcompress.codec.models import registry
from tcompress.codec.models.base import Field, Frame, assemble
from tcompress.codec.models.pyramid import encoder as pyramid
from tcompress.spec.options import Effort


def warmup() -> None:
    """Compile and cache what encoding and decoding need, so that a job's processes don't each do it."""
    for values, settings in _trials():
        decode(encode(values, workers=1, **settings), workers=1, coords=settings.get("coords"))
    _tiers()
    _pyramid_networks()


def _tiers() -> None:
    """Only a file has tiers. A large, rough field reaches the kernels that they add."""
    field = np.random.default_rng(0).normal(size=(210, 200)).cumsum(0)
    with tempfile.TemporaryDirectory() as folder, create(Path(folder, "tiers.tcz"), workers=1) as file:
        file.write("field", field, abs_error=1e-2, tiers=(100, 10))


def _pyramid_networks() -> None:
    """On a field small enough for a warm-up, another model would be chosen."""
    numbers = np.random.default_rng(0).integers(1 << 12, size=(150, 200), dtype=np.int32)
    data = pyramid.encode(Field(numbers, 1 << 12, step=255), "best").data
    assemble(registry.parse(data, Frame(numbers.shape, 1 << 12, 255)), numbers.shape)


def _trials() -> Iterator[tuple[Array, dict[str, Any]]]:
    """Yield small jobs that between them reach every model, lattice and coder, in both precisions."""
    z, y, x = np.ogrid[0:3:36j, 0:3:40j, 0:3:48j]
    field = np.sin(x * y + z) + np.random.default_rng(0).normal(0, 1e-3, (z.size, y.size, x.size))
    holed = np.where(field > 0.9, np.nan, field)
    bounds: list[dict[str, Any]] = [
        {"abs_error": 1e-3},
        {"abs_error": 1e-10},
        {"psnr": 70},
        {"pointwise_rel_error": 1e-3},
    ]
    for dtype, bound in itertools.product(("f4", "f8"), bounds):
        for effort, method in itertools.product(get_args(Effort), ("auto", "tucker", "tt", "predict")):
            yield field.astype(dtype), {**bound, "effort": effort, "method": method}
        yield holed.astype(dtype), bound
        yield np.maximum(holed, 0).astype(dtype), {**bound, "effort": "fast"}
    for dtype in ("f4", "f8", "i2"):
        for settings in ({"lossless": True}, {"range_error": 1e-3, "range_per": 0, "keep_zeros": True}):
            yield (1000 * field.clip(0)).astype(dtype), settings
    for dtype in ("f4", "f8"):  # a grid's coordinates
        yield np.sin(x * y)[0].astype(dtype), {"lossless": True}
    for dtype, limit in (("f4", 0.1), ("f8", np.linspace(0.05, 0.1, x.size))):
        yield holed.astype(dtype), {"abs_error": 0.1, "thresholds": 0.5, "derived": {"exp(4 * x)": 0.01}}
        yield field.astype(dtype), {"abs_error": limit, "derived": {"diff(x, 2)": 0.02, "coarsen(x, 2)": 1e-4}}
    walk = np.random.default_rng(1).normal(size=(9, 70, 80)).cumsum(1).cumsum(2)
    for limit in (1e-4, 1e-7):  # rough enough for a basis whose terms are multiplied out of order
        yield np.where(walk > 0, walk, np.nan), {"l2_error": limit, "method": "tucker"}
    for scale, method in itertools.product((10, 1e7), ("tucker", "predict")):  # whole numbers, as the filters code
        yield (scale * field).astype("i4"), {"lossless": True, "method": method}
    points = np.random.default_rng(0).random((5000, 2))
    on_mesh = np.sin(points.sum(axis=1) + z[:4, 0])
    for dtype, method in itertools.product(("f4", "f8"), ("auto", "predict", "functional")):
        yield on_mesh.astype(dtype), {"abs_error": 1e-3, "method": method, "coords": points}

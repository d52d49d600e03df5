"""Frozen chunks that need more than an array and its settings: a recast, or a choice that small data seldom gets."""

from unittest import mock

import frozen
import layered_chunks
import numpy as np
import recast_chunks
from frozen import FrozenChunk
from frozen_chunks import Recipe, f4, fronts, noise, rough, waves, with_holes, zeros

from tcompress.codec import plain, wire
from tcompress.codec.bias import balance
from tcompress.codec.job import Job
from tcompress.codec.lattices.base import Placed
from tcompress.codec.lattices.even import Even
from tcompress.codec.models import periods
from tcompress.codec.models.base import ABSENT, HIGHEST_TOP, Field
from tcompress.codec.models.pyramid import encoder, training
from tcompress.codec.reading import MENDED, PLAIN
from tcompress.spec.options import Options
from tcompress.spec.structure import Components
from tcompress.spec.tolerance import Tolerance


def encoded(values, tolerance, options, points=None):
    return FrozenChunk(*Recipe("", values, tolerance, options, points).encode())


def plains():
    def chunk(values, data):
        return FrozenChunk(wire.counts(PLAIN) + data, values.shape, values.dtype, None)

    yield "plain-items", chunk(values := np.tile(noise(40), 12), plain.encode_items(values, 3))
    arrays = {
        "pages": np.arange(2**18 + 300) * 86400,
        "short": (300 * rough(500)).astype("i2"),
        "unsigned": (9 * rough(500) + 99).astype("u4") * 1001,
        "half": rough(500).astype("f2"),
        "decimals": np.round(20 * rough(500), 2),
        "widened": f4(rough(500)).astype("f8"),
        "recurring": np.tile(f4(noise(90)), 30),
    }
    for name, values in arrays.items():
        yield f"pco-{name}", chunk(values, plain.encode_pco(values))


def recasts():
    for name, case in recast_chunks.cases().items():
        yield f"recast-{name.replace(' ', '-')}", case


def layers():
    with mock.patch.object(balance, "WHOLE", balance.Target((), 2e-4, 1e-4)):
        rain = np.maximum(waves(1, 70, 90), 0) ** 3
        shifted = encoded(rain, Tolerance(0.02), Options("fast", "predict"))
    yield "shifted", shifted
    yield "shifted-layers", layered_chunks.shifted(frozen.chunk("chunks/holes.chunk"))
    yield "shifted-complex", layered_chunks.cases()["complex"]
    limits = {
        "components": Components(1, ("u", "p"), (2, 1, 1, 2)),
        "component_limits": (Tolerance(0.1), Tolerance(1e-3)),
    }
    yield "components", encoded(f4(waves(10, 6, 20)), Tolerance(**limits), Options())
    yield "components-mesh", layered_chunks.stacked([frozen.chunk("chunks/mesh.chunk")] * 2, 0)


def pyramid(values, top, step, effort):
    """Return a chunk whose values are a pyramid's own numbers."""
    values, holes = values - np.nanmin(values), np.isnan(values)
    numbers = np.where(holes, ABSENT, np.rint(values / np.nanmax(values) * top)).astype("i4")
    field = Field(numbers, top, step, holes=int(holes.sum()))
    job = Job(numbers, Tolerance(), Options(effort), 1, None)
    data = job.to_bytes(Placed(Even(0.0, 1.0, 0.0, float(top)), field), encoder.encode(field, effort))
    return FrozenChunk(data, values.shape, numbers.dtype, None)


def pyramids():
    yield "pyramid-six-axes", pyramid(rough(3, 2, 4, 3, 27, 5, slope=3), 10_000, 63, "default")
    yield "pyramid-wrapping", pyramid(np.sign(noise(20, 40)), HIGHEST_TOP, 2**20 + 1, "default")
    echoing = np.sin(np.arange(4400) * 1.3 + 9 * noise(4, 1)) + 0.05 * noise(4, 4400)
    yield "pyramid-long-rows", pyramid(echoing, 30_000, 255, "default")
    scales = np.geomspace(1e-4, 1, 256)[:, None] * (noise(256, 260, seed=1) > np.linspace(-2, 2, 260))
    yield "pyramid-classes", pyramid(noise(256, 260) * scales**3, 30_000, 9, "fast")
    for inputs, values in (16, with_holes(echoing[:, :2200], np.nan)), (30, np.abs(fronts(3, 4, 20, 49))):
        with mock.patch.multiple(training, _FEWEST_CELLS=1500, _SIZES=[(0, inputs, 16)]):
            chunk = pyramid(values, 100_000, 255, "best")
        yield f"pyramid-inputs-{inputs}", chunk


def other_zeros():
    """The range starts at 0.0, where the values within it are -0.0."""
    arrays = {name: settings for name, *settings in zeros()}
    case = encoded(*arrays["zero-logarithmic"])
    yield "zero-confined", case._replace(data=case.data.replace(wire.reals(-0.0), wire.reals(0.0), 1))
    case = encoded(*arrays["zero-even"])
    head = wire.counts(MENDED) + wire.reals(0, 2) + wire.counts(0, 0, 1, 0)
    yield "zero-mended", case._replace(data=head + wire.sized(case.data) + bytes(5))


def others():
    crystal = np.resize(noise(13, 6, 7), (200, 6, 7)) * (1 + np.arange(200) // 13 / 40)[:, None, None]
    with mock.patch.object(periods, "_USUAL", periods._THOROUGH):
        chunk = encoded(f4(crystal), Tolerance(1e-2), Options(method="tt"))
    yield "train-period", chunk
    steep = with_holes(f4(np.sinh(3 * rough(60, 70))), np.nan)
    yield "pyramid-logarithmic", encoded(steep, Tolerance(relative=0.1), Options("fast"))


def chunks():
    for group in plains, recasts, layers, pyramids, other_zeros, others:
        yield from group()

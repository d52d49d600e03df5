"""The mesh predictor's bytes, and how the encoder chooses its settings."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy import float32, int32

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.entropy import rans
from tcompress.codec.models import balance, rates, registry
from tcompress.codec.models.base import ABSENT, DecodedWhole, Decoder, Encoded, Field, Frame
from tcompress.codec.models.mesh import layout, loop
from tcompress.codec.models.mesh.geometry import Geometry
from tcompress.codec.models.mesh.kriging import Variogram
from tcompress.compiled.lanes import WIDTH
from tcompress.spec.options import Effort

FEWEST_NODES = 64
_TAPS = {"fast": (6, 8), "default": (12, 16), "best": (16, 16)}  # on a surface, and in a volume
_VARIOGRAMS = [
    Variogram(*shape)
    for shape in (
        (1.0, 0.1, 1e-3),
        (1.0, 1.0, 1e-2),
        (4.0, 0.03, 1e-4),
        (4.0, 0.0, 1e-2),
        (4.0, 0.0, 1e-4),
        (16.0, 0.0, 1e-4),
        (16.0, 0.0, 1e-7),
    )
]
_MOST_LAGS = 8
_SAMPLED_SLICES = 8


@dataclass(frozen=True)
class MeshSettings:
    """All that is stored ahead of the coded stream."""

    metric: int
    taps: int
    variogram: Variogram
    step: int
    lags: tuple[int, ...]
    gains: tuple[float, ...]

    def to_bytes(self) -> bytes:
        head = wire.counts(self.metric, self.taps, self.step, len(self.lags), *self.lags)
        return head + wire.reals(*self.variogram, *self.gains)

    @staticmethod
    def from_bytes(reader: wire.Reader, frame: Frame, axes: int) -> "MeshSettings":
        metric = reader.count(layout.RADIANS if axes == 2 else layout.STRETCHED, "metric")
        taps, step = reader.count(WIDTH, "tap count", least=1), reader.count(frame.step, "step", least=1)
        lags = tuple(
            reader.count(math.prod(frame.shape), "lag", least=1) for _ in range(reader.count(_MOST_LAGS, "lag"))
        )
        variogram = Variogram(reader.real(), reader.real(), reader.real())
        return MeshSettings(metric, taps, variogram, step, lags, tuple(reader.real() for _ in lags))

    def run(self, geometry: Geometry, weights: Array, coder: rans.Coder, values: Array, top: int) -> Array:
        """Code a field in either direction, and return its decoded values."""
        mesh = geometry.mesh
        slices = values.reshape(-1, len(geometry.slots)).take(mesh.nodes, axis=1, mode="wrap")
        slices[:, np.flatnonzero(mesh.nodes < 0)] = ABSENT
        state = loop.MeshState(
            top, self.step, weights, np.array(self.lags, np.int64), np.array(self.gains, float32),
            np.ones(len(mesh.nodes), float32), np.empty(slices.shape, float32),
            np.empty(WIDTH, int32), np.empty(WIDTH, float32), np.empty(WIDTH, int32),
        )  # fmt: skip
        loop.run(mesh, state, coder, slices)
        return slices.take(geometry.slots, axis=1, mode="wrap").reshape(values.shape)


class _Sample:
    """Some nodes of one slice, on which settings are tried. Values are in steps, from the nearest neighbour's."""

    def __init__(self, values: Array, geometry: Geometry, step: int) -> None:
        numbers = values.take(geometry.sampled_nodes)
        steps = numbers * (1 / step)
        rounded = np.rint(steps)
        self._near = (rounded[:, 1:-1] - rounded[:, :1]).astype(float32)
        is_known = (numbers != ABSENT).all(axis=1) & (geometry.sampled_nodes[:, -1] >= 0)
        self._own = [np.where(is_known, own[:, -1] - rounded[:, 0], np.nan) for own in (steps, rounded)]

    def surprises(self, weights: Array, decoded: bool = False) -> Array:
        """Return kriging's misses from quantised neighbours; NaN where a value is absent."""
        return (self._own[decoded] - np.einsum("vtl,vtl->vl", self._near, weights[:, 1:])).ravel()


def _bits(misses: Array) -> float:
    known = misses[np.isfinite(misses)]
    return float(np.log2(1 + 12 * known * known).sum()) / (2 * max(known.size, 1))


def _lags(leading: tuple[int, ...]) -> tuple[int, ...]:
    """Return the distances to a slice's nearest earlier neighbours along the last two leading axes."""
    *_, outer, inner = (1, 1, *(length for length in leading if length > 1))
    lags = {1, 2, 3, *((inner, inner + 1, 2 * inner) if outer > 1 else ())}
    return tuple(sorted(lag for lag in lags if 2 * lag <= math.prod(leading)))


def _fit(field: Field, slices: Array, geometry: Geometry, metric: int) -> tuple[float, MeshSettings]:
    """Return the best settings for this layout, and about the bits per value that they leave."""
    assert field.coords is not None
    step, lags = int(field.error_scale), _lags(field.values.shape[: 1 - field.coords.ndim])
    first = max(lags, default=0)
    rows = (first + rates.spread(len(slices) - first, min(len(slices) - first, _SAMPLED_SLICES))).tolist()
    sample = functools.cache(lambda row: _Sample(slices[row], geometry, step))

    def surprises(rows: list[int], variogram: Variogram, lag: int = 0) -> Array:
        weights = geometry.sampled_weights(variogram)
        return np.concatenate([sample(row - lag).surprises(weights, decoded=lag > 0) for row in rows])

    bits, variogram = min((_bits(surprises(rows[::4], each)), each) for each in _VARIOGRAMS)
    gains = np.zeros(0)
    if lags:
        table = np.stack([surprises(rows, variogram, lag) for lag in (*lags, 0)], axis=1)
        table = table[np.isfinite(table).all(axis=1)]
        table /= np.sqrt(1 + np.abs(table[:, :-1]).mean(axis=1, keepdims=True))
        gains = np.linalg.lstsq(table[:, :-1], table[:, -1], rcond=1e-6)[0].round(3)
    return bits, MeshSettings(metric, geometry.mesh.neighbours.shape[1], variogram, step, lags, tuple(gains))


def _geometries(field: Field, effort: Effort) -> dict[int, Geometry]:
    """Return the geometry of a field's mesh under each metric that may suit it."""
    assert field.coords is not None
    columns = layout.known(field.coords)
    taps = _TAPS[effort][len(columns) > 2]
    return {metric: Geometry.of(columns, metric, taps) for metric in layout.likely_metrics(columns)}


def roughness(field: Field, effort: Effort) -> float:
    """Return the RMS error, in steps, with which a node of the middle slice follows from its exact neighbours."""
    errors = []
    for geometry in _geometries(field, effort).values():
        slices = field.values.reshape(-1, len(geometry.slots))
        sample = _Sample(slices[len(slices) // 2], geometry, 1)
        for variogram in _VARIOGRAMS:
            misses = sample.surprises(geometry.sampled_weights(variogram))
            finest = misses[len(misses) * 3 // 4 :]  # the nodes that are coded last have the nearest neighbours
            errors.append(np.nansum(finest * finest) / max(np.isfinite(finest).sum(), 1))
    return math.sqrt(min(errors)) / field.error_scale


def encode(field: Field, effort: Effort, workers: int) -> Encoded:
    """Encode a field that has coords, for at least FEWEST_NODES nodes."""
    geometries = _geometries(field, effort)
    slices = field.values.reshape(-1, len(next(iter(geometries.values())).slots))
    fits = (_fit(field, slices, geometry, metric) for metric, geometry in geometries.items())
    settings = min(fits, key=lambda fit: fit[0])[1]
    geometry = geometries[settings.metric]
    weights = geometry.weights(settings.variogram)

    def attempt(step: float) -> Encoded:
        trial = replace(settings, step=max(1, int(step)))
        coder = rans.recorder(len(slices) * len(geometry.mesh.neighbours), loop.KINDS, True)
        decoded = trial.run(geometry, weights, coder, field.values, field.top)
        return Encoded(registry.tag("mesh") + trial.to_bytes() + rans.finish(coder), decoded, ("mesh",))

    return balance.by_step(field, attempt, effort)


def parse(reader: wire.Reader, frame: Frame) -> Decoder:
    coords = np.empty((0, 1)) if frame.coords is None else frame.coords
    fits = coords[..., 0].size >= FEWEST_NODES and frame.shape[1 - coords.ndim :] == coords.shape[:-1]
    wire.require(fits, "model for its mesh")
    settings, stream = MeshSettings.from_bytes(reader, frame, coords.shape[-1]), reader.rest()

    def decode() -> Array:
        geometry = Geometry.of(layout.known(coords), settings.metric, settings.taps)
        coder = rans.decoder(stream, loop.KINDS, True)
        cells = frame.absent() * int32(ABSENT) if frame.absent else np.zeros(frame.shape, int32)
        values = settings.run(geometry, geometry.weights(settings.variogram), coder, cells, frame.top)
        rans.check_end(coder)
        return values

    return DecodedWhole(decode)

"""All that follows from a mesh's coordinates alone. It takes longer than coding a field, so it is kept."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.cache import Cache
from tcompress.codec.models import rates
from tcompress.codec.models.mesh import kriging, layout
from tcompress.codec.models.mesh.kriging import Variogram
from tcompress.compiled.lanes import WIDTH

Result = TypeVar("Result")
_KEPT_BYTES = 1 << 28  # for all meshes together
_SAMPLED_VECTORS = 128
kept = Cache(_KEPT_BYTES)


def _recalled(key: Hashable, size: int, compute: Callable[[], Result]) -> Result:
    """Return `compute()`, which takes about `size` bytes. It is kept if it leaves room for a mesh's other part."""
    if (result := kept.get(key)) is not None:
        return result
    return kept.put(key, compute(), size) if 3 * size <= 2 * _KEPT_BYTES else compute()


class Geometry:
    """A mesh's layout, and its weights under any variogram: for all nodes, or for a sample of them."""

    def __init__(self, columns: Array, metric: int, taps: int) -> None:
        self.mesh = mesh = layout.of(columns, metric, taps)
        self._key = object()  # kept weights must not keep the layout too
        used = np.flatnonzero(mesh.nodes >= 0)
        self.slots = np.empty(len(used), np.intp)  # of each node
        self.slots[mesh.nodes[used]] = used
        self._sampled = 1 + rates.spread(mesh.first_twin - 1, min(mesh.first_twin - 1, _SAMPLED_VECTORS))

    @staticmethod
    def of(columns: Array, metric: int, taps: int) -> "Geometry":
        size = 2 * columns.nbytes + 4 * (taps + 4) * columns.shape[1]
        key = columns.tobytes(), len(columns), metric, taps
        return _recalled(key, size, lambda: Geometry(columns, metric, taps))

    def weights(self, variogram: Variogram) -> Array:
        """Return those of `kriging.weigh`, for the vectors before the twins."""
        return self._weights(variogram, np.arange(self.mesh.first_twin))

    def sampled_weights(self, variogram: Variogram) -> Array:
        return self._weights(variogram, self._sampled)

    @functools.cached_property
    def sampled_nodes(self) -> Array:
        """[vector, tap, lane]: the neighbours of each node of the sample, and last the node itself, or else -1."""
        own = self.mesh.nodes.reshape(-1, 1, WIDTH)[self._sampled]
        return np.concatenate([self.mesh.nodes[self.mesh.neighbours[self._sampled]], own], axis=1).astype(np.intp)

    def _weights(self, variogram: Variogram, vectors: Array) -> Array:
        key, size = (self._key, variogram, len(vectors)), self.mesh.neighbours[0].nbytes * len(vectors)
        return _recalled(key, size, lambda: kriging.weigh(self.mesh, variogram, vectors))

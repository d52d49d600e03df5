"""A chunk of stacked quantities, as a chunk for each of them. Each then has its own range, limits and model."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import labels, wire
from tcompress.codec.models.base import Indices
from tcompress.spec.options import Effort


class Part(Protocol):
    def read(self, indices: Indices, out: Array, workers: int) -> None: ...


def members(components: Array) -> Iterator[tuple[int, Array]]:
    """Given the component of each index along an axis, yield each one that occurs, with its indices."""
    for component in np.flatnonzero(np.bincount(components)).tolist():
        yield component, np.flatnonzero(components == component)


def mesh_of(shape: tuple[int, ...], coords: Array | None) -> Array | None:
    """Return the points of a component of this shape. It has none if the components divide the mesh."""
    return coords if coords is not None and shape[1 - coords.ndim :] == coords.shape[:-1] else None


def to_bytes(axis: int, components: Array, chunks: list[bytes], effort: Effort) -> bytes:
    return wire.counts(axis) + b"".join(map(wire.sized, [labels.encode(components, effort, 1), *chunks]))


class Stack:
    """The decoder. `parse(data, shape, component)` gives that of one component."""

    def __init__(
        self, reader: wire.Reader, shape: tuple[int, ...], parse: Callable[[wire.Buffer, tuple[int, ...], int], Part]
    ) -> None:
        self.axis = axis = reader.count(len(shape) - 1, "axis of components")
        self._components = np.broadcast_to(labels.decode(reader.sized(), (shape[axis],)), shape[axis])
        self._indices = dict(members(self._components))
        self.parts = {
            component: parse(reader.sized(), self.shape_of(component, shape), component) for component in self._indices
        }

    def shape_of(self, component: int, whole: tuple[int, ...]) -> tuple[int, ...]:
        return (*whole[: self.axis], len(self._indices[component]), *whole[self.axis + 1 :])

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        axis = self.axis
        for component, places in members(self._components[indices[axis]]):
            own, part = self._indices[component], self.parts[component]
            within = (*indices[:axis], np.searchsorted(own, indices[axis][places]), *indices[axis + 1 :])
            part.read(within, values := np.empty(tuple(map(len, within)), out.dtype), workers)
            out[(slice(None),) * axis + (places,)] = values

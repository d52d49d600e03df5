"""The functional train's bytes, and its values at the nodes or anywhere else.

Each index of the leading axes, a *slice*, is a combination of a few functions, the *modes*. Those are a product of one
matrix for each input, whose entries are polynomials in that input.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import balance
from tcompress.codec.models.base import Frame, Indices, select
from tcompress.codec.models.functional import nested
from tcompress.codec.models.functional.model import FunctionalDecoder, leading_shape, slabs
from tcompress.codec.models.functional_train import inputs, levels
from tcompress.codec.models.functional_train.inputs import Polynomials
from tcompress.codec.models.train.model import unit_columns
from tcompress.tensors.product import Operator, product

MOST_RANK = MOST_WIDTH = 64
_BLOCK_ITEMS = 1 << 17  # of a core's matrices at a block of points


class Site(NamedTuple):
    """An input's place in the train."""

    axis: int  # of the coordinates
    polynomials: Polynomials
    levels: Array  # int32 [rank before, degree, rank after]


def to_bytes(sites: Sequence[Site], unit: float, offset: float) -> bytes:
    heads = (n for site in sites for n in (site.axis, site.polynomials.scale.roots, *site.levels.shape[:2]))
    return wire.counts(len(sites), *heads) + wire.reals(unit, offset) + levels.encode([site.levels for site in sites])


def _read_sites(reader: wire.Reader, nodes: Array) -> tuple[list[Site], float, float]:
    heads = [
        (
            reader.count(nodes.shape[-1] - 1, "input"),
            reader.count(inputs.LOGARITHM, "number of roots"),
            reader.count(MOST_RANK, "rank", least=1),
            reader.count(MOST_WIDTH, "degree", least=1),
        )
        for _ in range(reader.count(nodes.shape[-1], "number of inputs", least=1))
    ]
    axes, roots, ranks, widths = zip(*heads)
    shapes = list(zip(ranks, widths, (*ranks[1:], 1)))
    unit, offset, cores = reader.real(), reader.real(), levels.decode(reader, shapes)
    own = map(Polynomials.of, (inputs.quantiles(nodes[..., axis]) for axis in axes), roots, widths)
    return list(map(Site, axes, own, cores)), unit, offset


class Function:
    """A functional train over some nodes. `weights` is [leading axes, mode], or None for a single slice."""

    def __init__(self, nodes: Array, weights: Array | None, sites: Sequence[Site], unit: float, offset: float) -> None:
        self._nodes, self._sites, self._offset = nodes, sites, offset
        self._weights = None
        if weights is not None:
            self._weights = unit_columns(weights.reshape(1, -1, weights.shape[-1])).reshape(weights.shape)
        *earlier, last = (site.levels.astype(float) for site in sites)
        cores = [*map(unit_columns, earlier), last * unit]
        self._operators = [Operator(core.transpose(2, 0, 1).reshape(-1, core.shape[1])) for core in cores]

    def at(self, indices: Indices, points: Array) -> Array:
        """Evaluate some leading indices at points of shape (..., d)."""
        return self._combined(indices, self._modes(points))

    def synthesise(self, indices: Indices) -> Iterator[Array]:
        leading = len(indices) + 1 - self._nodes.ndim
        if not leading:
            return (self.at((), select(self._nodes, slab)) for slab in slabs(indices))
        own = indices[leading:]
        whole = tuple(map(len, own)) == self._nodes.shape[:-1]
        modes = self._modes_at_nodes if whole else self._modes(select(self._nodes, own))
        return (self._combined(slab[:leading], modes) for slab in slabs(indices))

    @cached_property
    def _modes_at_nodes(self) -> Array:
        return self._modes(self._nodes)

    def _modes(self, points: Array) -> Array:
        """Return [mode, ...] values."""
        flat = points.reshape(-1, points.shape[-1])
        modes = np.empty((len(self._sites[0].levels), len(flat)))
        block = max(1024, min(8192, _BLOCK_ITEMS // max(len(operator.matrix) for operator in self._operators)))
        for start in range(0, len(flat), block):
            some = flat[start : start + block]
            vector = np.ones((1, len(some)))
            for site, operator in zip(self._sites[::-1], self._operators[::-1]):
                basis = site.polynomials(some[:, site.axis])
                terms = operator.apply(basis, 0).reshape(len(vector), -1, len(some)) * vector[:, None]
                vector = sum(terms[1:], terms[0])
            modes[:, start : start + block] = vector
        return modes.reshape(len(modes), *points.shape[:-1])

    def _combined(self, indices: Indices, modes: Array) -> Array:
        if self._weights is None:
            return modes[0].reshape((*map(len, indices), *modes.shape[1:])) + self._offset
        weights = select(self._weights, indices)
        values = product(weights.reshape(-1, len(modes)), modes) + self._offset
        return values.reshape((*weights.shape[:-1], *modes.shape[1:]))


class TrainDecoder(FunctionalDecoder):
    def __init__(self, reader: wire.Reader, frame: Frame) -> None:
        nodes = np.empty((0, 1)) if frame.coords is None else frame.coords
        leading = leading_shape(frame, nodes)
        sites, unit, offset = _read_sites(reader, nodes)
        modes, slices = len(sites[0].levels), math.prod(leading)
        wire.require(modes <= min(slices, nodes[..., 0].size), "number of modes")
        weights = np.moveaxis(nested.decode(reader, (modes, *leading), frame), 0, -1) if slices > 1 else None
        function = Function(nodes, weights, sites, unit, offset)
        self.at = function.at
        super().__init__(reader, balance.correction_frame(reader, frame), function.synthesise)


parse = TrainDecoder

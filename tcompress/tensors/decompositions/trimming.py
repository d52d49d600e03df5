"""Choosing the ranks of a Tucker decomposition for an error, by cutting the weakest slices off its core."""

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.subspace import energy, singular_vectors
from tcompress.tensors.designs import multiply_axes


def principal_axes(core: Array, factors: list[Array] | None = None, precise: bool = True) -> tuple[Array, list[Array]]:
    """Return a core and factors of the same tensor, in which the slices along each axis descend in energy.

    Without factors, this is the higher-order SVD of `core`. It is exact either way: `precise` only orders weak slices.
    """
    rotations = []
    for _ in range(core.ndim):
        rotations.append(singular_vectors(core.reshape(len(core), -1), precise)[0])
        core = multiply_axes(core, rotations[-1:])
    return core, rotations if factors is None else list(map(np.matmul, factors, rotations))


def trimmed_ranks(core: Array, lengths: list[int], limits: list[int], budget: float) -> list[int]:
    """Return ranks up to the limits that cut off at most `budget` of a core's energy, unless the limits cut more.

    Each step drops the last slice of the axis that loses the least energy for each value that it saves.

    >>> trimmed_ranks(np.diag([3.0, 2.0, 0.1]), [9, 9], [9, 9], budget=0.02)
    [2, 2]
    """
    for axis, limit in enumerate(limits):
        kept, cut = np.split(core, [limit], axis)
        core, budget = kept, budget - energy(cut)
    while True:
        losses = {axis: energy(core.swapaxes(0, axis)[-1]) for axis in range(core.ndim) if core.shape[axis] > 1}
        affordable = [axis for axis, loss in losses.items() if loss <= budget]
        if not affordable:
            return list(core.shape)
        axis = min(affordable, key=lambda axis: losses[axis] / (core.size / core.shape[axis] + lengths[axis]))
        core, budget = np.split(core, [-1], axis)[0], budget - losses[axis]

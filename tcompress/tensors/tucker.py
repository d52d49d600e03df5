"""The statistics of one mode of a tensor, from sampled fibres."""

import math

import numpy as np

from tcompress.tensors.product import Array

_RUN = 16


def sampled_fibres(tensor: Array, axis: int, wanted: int, seed: int = 0) -> Array:
    """Return a float64 matrix F of about `wanted` fibres as rows, with F.T @ F near the mode's Gram matrix.

    A fibre is drawn with a chance in proportion to its length, and scaled to make up for it.

    >>> sampled_fibres(np.arange(6.0).reshape(2, 3), axis=0, wanted=9)
    array([[0., 3.],
           [1., 4.],
           [2., 5.]])
    """
    stack = tensor.reshape(math.prod(tensor.shape[:axis]), tensor.shape[axis], -1)
    total = len(stack) * stack.shape[2]
    if total <= wanted:
        return stack.transpose(0, 2, 1).astype(np.float64, order="C").reshape(total, -1)
    # Along the first axis, drawing from evenly spread runs of fibres is nearly as good, and reads less.
    skip = 1 if axis else total // (4 * wanted) | 1
    if skip > 1:
        runs = stack[0, :, : total // _RUN * _RUN].reshape(tensor.shape[0], -1, _RUN)[:, ::skip]
        return sampled_fibres(runs.reshape(len(runs), -1)[None], 1, wanted, seed) * math.sqrt(
            total / runs[0].size
        )
    lengths = np.sqrt(np.einsum("anb,anb->ab", stack, stack)).ravel()
    chances = np.minimum(lengths * (wanted / max(float(lengths.sum()), 1e-30)), 1)
    marks = (np.cumsum(chances, dtype=np.float64) + np.random.default_rng(seed).random()).astype(np.int64)
    drawn = np.flatnonzero(np.diff(marks, prepend=0))
    outer, inner = np.divmod(drawn, stack.shape[2])
    return stack[outer, :, inner] / np.sqrt(chances[drawn], dtype=np.float64)[:, None]


def principal_directions(fibres: Array, most: int, seed: int = 0) -> tuple[Array, Array]:
    """Return up to `most` leading eigenvalues of fibres.T @ fibres, descending, and their vectors as columns.

    Where both sides are longer than `most`, a randomized range finder narrows them first; its last
    few directions are then rough.

    >>> energies, _ = principal_directions(np.diag([1.0, 3.0]), most=2)
    >>> energies
    array([9., 1.])
    """
    count, length = fibres.shape
    if length <= 1.5 * min(most, count):
        energies, directions = np.linalg.eigh(fibres.T @ fibres)
        return np.maximum(energies[::-1][:most], 0), directions[:, ::-1][:, :most]
    if count > most:
        span = np.linalg.qr(fibres.T @ np.random.default_rng(seed).standard_normal((count, most)))[0]
    else:
        span = np.linalg.qr(fibres.T)[0]
    energies, directions = principal_directions(fibres @ span, span.shape[1])
    return energies, span @ directions

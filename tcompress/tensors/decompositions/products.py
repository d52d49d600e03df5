"""Products of trains, rounded as they are made: each core is known by its two factors, and need not be formed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.rounding import Core, Formed, rounded
from tcompress.tensors.decompositions.train import TensorTrain, require_alike


@dataclass(frozen=True)
class _ProductCore:
    """A core whose ranks are pairs, of a rank of `one` and a rank of `two`. Both have their ranks as outer axes."""

    one: Array
    two: Array

    @property
    def rank(self) -> int:
        return len(self.one) * len(self.two)

    def times(self, right: Array) -> Array:
        raise NotImplementedError

    def after(self, left: Array) -> Array:
        return self._mirrored().times(left.T).T

    def _mirrored(self) -> Self:
        return type(self)(self.one.swapaxes(0, -1), self.two.swapaxes(0, -1))


class ElementwiseCore(_ProductCore):
    """core[(a, p), i, (b, q)] = one[a, i, b] · two[p, i, q]."""

    def times(self, right: Array) -> Array:
        (before, length, after), columns = self.one.shape, right.shape[1]
        half = (self.one.reshape(-1, after) @ right.reshape(after, -1)).reshape(before, length, -1, columns)
        product = np.empty((before, len(self.two), length, columns), np.result_type(half, self.two))
        np.matmul(np.ascontiguousarray(self.two.swapaxes(0, 1)), half, out=product.swapaxes(1, 2))
        return product.reshape(-1, length, columns)


class MatrixProductCore(_ProductCore):
    """core[(a, p), (i, k), (b, q)] = Σ one[a, i, j, b] · two[p, j, k, q] over j."""

    def times(self, right: Array) -> Array:
        columns = right.shape[1]
        half = np.tensordot(self.two, right.reshape(self.one.shape[3], -1, columns), (3, 1))  # p, j, k, b, column
        product = np.tensordot(self.one, half, ((2, 3), (1, 3)))  # a, i, p, k, column
        return product.swapaxes(1, 2).reshape(self.rank, -1, columns)

    def quickest(self) -> Core:
        """Return the core formed if its products then take fewer operations, as where `two` has low ranks."""
        if max(len(self.two), self.two.shape[3]) > self.two.shape[1]:
            return self
        product = np.tensordot(self.one, self.two, (2, 1)).transpose(0, 3, 1, 4, 2, 5)  # a, p, i, k, b, q
        return Formed(product.reshape(self.rank, -1, self.one.shape[3] * self.two.shape[3]))


def tt_multiply(one: TensorTrain, two: TensorTrain, l2_error: float, max_rank: int | None = None) -> TensorTrain:
    """Return the element-wise product to within l2_error of its norm, unless `max_rank` stops it.

    This is `tt_round(one * two, ...)` in less time, and in the memory of a few of the product's cores.

    Args:
        one: A train.
        two: A train of the same shape.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.

    >>> from tcompress.tensors import tt_svd
    >>> wave = tt_svd(np.sin(np.arange(256.0)).reshape(4, 4, 4, 4), l2_error=1e-12)
    >>> (wave * wave).ranks, tt_multiply(wave, wave, l2_error=1e-12).ranks
    ((4, 4, 4), (3, 3, 3))
    """
    require_alike(one, two)
    return rounded(list(map(ElementwiseCore, one.cores, two.cores)), l2_error, max_rank)

"""How an array's axes become the sites of a tensor train: their order, and the folding of long ones."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, moderated, whole_number
from tcompress.tensors.decompositions.subspace import GRAM_RESOLUTION

MOST_ORDERED = 12
FIRST_AXES = 4


@dataclass(frozen=True)
class Folding:
    """A reshaping of long axes into several short ones, by writing each index in digits.

    An axis shorter than the product of its digits' sizes is padded with its last value.

    Args:
        shape: The shape of the array before folding.
        digits: For each axis, the sizes of its digits, most significant first.
        order: The permutation of all the digits that gives the folded array's axes.
    """

    shape: tuple[int, ...]
    digits: tuple[tuple[int, ...], ...]
    order: tuple[int, ...]

    @property
    def sites(self) -> tuple[int, ...]:
        """The shape of the folded array."""
        flat = sum(self.digits, ())
        return tuple(flat[digit] for digit in self.order)

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(map(math.prod, self.digits))

    def fold(self, array: Array) -> Array:
        """Return the array with one axis for each digit.

        Args:
            array: An array of shape `shape`.
        """
        if array.shape != self.shape:
            raise InputError(f"this folding is for shape {self.shape}, not {array.shape}")
        if self.padded_shape != self.shape:
            array = np.pad(array, [(0, n - m) for n, m in zip(self.padded_shape, self.shape)], mode="edge")
        return array.reshape(sum(self.digits, ())).transpose(self.order)

    def unfold(self, folded: Array) -> Array:
        """Undo `fold`, and drop the padding.

        Args:
            folded: An array of shape `sites`.
        """
        padded = folded.reshape(self.sites).transpose(np.argsort(self.order)).reshape(self.padded_shape)
        return padded[tuple(map(slice, self.shape))]


def quantized_folding(shape: tuple[int, ...], base: int = 2, interleave: bool = False) -> Folding:
    """Return the folding of a quantized tensor train.

    Args:
        shape: The shape of the arrays to fold.
        base: The greatest size of a digit.
        interleave: Whether digits of the same weight from all the axes stand together. For a 2-D array, that is the
            layout of a TT-matrix.

    >>> quantized_folding((16, 40), base=4).sites
    (4, 4, 3, 4, 4)
    >>> quantized_folding((16, 40), base=4, interleave=True).sites
    (3, 4, 4, 4, 4)
    """
    digits = tuple(_digits(whole_number(n, "a length"), whole_number(base, "base", least=2)) for n in shape)
    weights = [place - len(axis) for axis in digits for place in range(len(axis))]
    order = np.argsort(weights, kind="stable").tolist() if interleave else range(len(weights))
    return Folding(tuple(shape), digits, tuple(order))


def _digits(length: int, base: int) -> tuple[int, ...]:
    """Return the sizes of an axis's digits: each, but the first, is the size above base / 2 that pads least."""
    if length <= base:
        return (length,)
    last = min(range(base, base // 2, -1), key=lambda digit: -length % digit)
    return (*_digits(-(-length // last), base), last)


def choose_axis_order(array: ArrayLike, l2_error: float, most: int = 1 << 16, seed: Seed = 0) -> tuple[int, ...]:
    """Return an order of the axes that keeps coupled ones together, and so a train's ranks low.

    From each of a few first axes, the order grows by the axis that gives the next bond the lowest rank.

    Args:
        array: The tensor. With more than 12 axes, its order is kept.
        l2_error: The relative error at which the ranks are measured.
        most: The most values in the random sub-grid on which they are measured.
        seed: The seed of the random choices, or a NumPy generator.

    >>> a, b, c, d = np.ix_(*[np.linspace(0, 3, 8)] * 4)
    >>> choose_axis_order(np.sin(a * c) + np.cos(3 * b * d), l2_error=1e-6)
    (0, 2, 1, 3)
    """
    shape = np.shape(array)
    axes = tuple(range(len(shape)))
    if not 2 < len(shape) <= MOST_ORDERED or 0 in shape:
        return axes
    sample = moderated(sub_grid(np.asanyarray(array), most, seed), "array")[0]
    budget = l2_error**2 * float(np.vdot(sample, sample)) / (len(shape) - 1)

    @cache
    def bond(before: frozenset[int]) -> float:
        if 0 in before:  # a bond is the same from either side
            return bond(frozenset(axes) - before)
        return _bond_cost(sample, sorted(before), budget) if before else 1.0

    def grown(order: tuple[int, ...]) -> tuple[int, ...]:
        longer = [(*order, axis) for axis in axes if axis not in order]
        return grown(min(longer, key=lambda start: bond(frozenset(start)))) if longer else order

    def size(order: tuple[int, ...]) -> float:
        bonds = [bond(frozenset(order[:count])) for count in range(len(order) + 1)]
        return sum(before * shape[axis] * after for before, axis, after in zip(bonds, order, bonds[1:]))

    firsts = sorted(axes, key=lambda axis: bond(frozenset([axis])))[:FIRST_AXES]
    return min([axes, *(grown((axis,)) for axis in firsts)], key=size)


def sub_grid(array: Array, most: int, seed: Seed = 0) -> Array:
    """Return at most about `most` values, on a grid with one random index from each stratum of each axis."""
    rng, counts = np.random.default_rng(seed), list(array.shape)
    while math.prod(counts) > most and max(counts) > 2:
        counts[int(np.argmax(counts))] -= max(max(counts) // 8, 1)
    edges = [np.arange(count + 1) * length // count for count, length in zip(counts, array.shape)]
    return array[np.ix_(*(rng.integers(edge[:-1], edge[1:]) for edge in edges))]


def _bond_cost(array: Array, axes: list[int], budget: float) -> float:
    """Return the rank between `axes` and the rest; a singular value near the budget counts as a fraction."""
    rows = math.prod(array.shape[axis] for axis in axes)
    matrix = np.moveaxis(array, axes, range(len(axes))).reshape(rows, -1)
    gram = matrix @ matrix.T if rows < matrix.shape[1] else matrix.T @ matrix
    energies = np.maximum(np.linalg.eigvalsh(gram), 0.0)
    scale = max(budget, GRAM_RESOLUTION * energies[-1], 1e-300)
    return round(float(np.sum(energies / (energies + scale))), 2)

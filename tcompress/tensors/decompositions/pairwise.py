"""The canonical (CP) decomposition by alternating least squares, sped up by pairwise perturbation.

A step solves for one factor, and needs the tensor contracted with all the others. While the factors stay near some
anchor, that contraction is expanded to first order in their changes. The expansion needs only the tensor contracted
with all but two of the anchor's factors, for each pair of axes, and those are far smaller than the tensor.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_tolerance, finite_array, unit_of, whole_number
from tcompress.tensors.decompositions.cp import Canonical, first_factors, unit_columns
from tcompress.tensors.decompositions.subspace import energy
from tcompress.tensors.designs import fibres_of, row_products

# How far a factor may move from its anchor, relative to its norm, before the expansion is made anew.
REACH = 0.1
# An expansion is made only if, at the last sweep's pace, it would last for so many sweeps.
WORTHWHILE = 4
# This share of its diagonal is added to each Gram matrix, so that terms that coincide or vanish keep their values.
DAMPING = 1e-14

# From the factors, which change between its results: the tensor contracted with all but each of them in turn.
Contractions = Callable[[list[Array]], Iterator[Array]]


def cp_als(
    tensor: ArrayLike,
    rank: int,
    sweeps: int = 1000,
    tolerance: float = 1e-6,
    pairwise: bool = True,
    start: Canonical | None = None,
    seed: Seed = 0,
) -> Canonical:
    """Decompose a dense tensor into a sum of outer products, by alternating least squares on all its entries.

    Like any alternating method, it may settle in a local minimum.

    Args:
        tensor: An array with two axes or more.
        rank: The number of outer products.
        sweeps: The most passes over the axes.
        tolerance: It stops when a sweep moves the result by less than this share of the tensor's norm.
        pairwise: Whether to use pairwise perturbation while the factors move slowly, which makes such sweeps cheap.
        start: A decomposition to go on from, such as that of `sketched_cp`.
        seed: The seed of the random choices, or a NumPy generator.

    >>> rng = np.random.default_rng(0)
    >>> tensor = Canonical(tuple(rng.random((3, 30, 2)))).full()
    >>> np.allclose(cp_als(tensor, 2, tolerance=1e-10).full(), tensor)
    True
    """
    if sparse.issparse(tensor):
        raise InputError("cp_als takes a dense tensor; for a sparse one, use sketched_cp")
    rank, sweeps = whole_number(rank, "rank"), whole_number(sweeps, "sweeps")
    check_tolerance(tolerance, "tolerance")
    shape, unit, fibres = fibres_of(tensor)
    if start is None:
        factors = first_factors(fibres, rank, np.random.default_rng(seed))
    elif (start.shape, start.ranks) == (shape, (rank,)):
        factors = [finite_array(factor, "a factor of start") for factor in start.factors]
    else:
        raise InputError(f"start must have shape {shape} and rank {rank}, not {start.shape} and {start.ranks[0]}")
    array = np.ascontiguousarray(fibres[-1].stored()[0]).reshape(shape)
    # The factors are held as their transposes, so that each term's vector is contiguous.
    factors = [unit_columns(factor / unit_of(factor))[0].T for factor in factors]
    factors[0] = np.zeros_like(factors[0])  # it is solved for first, and takes the tensor's scale
    # A sweep reads each pair's array twice. That pays only if they are smaller than the tensor.
    pairwise = pairwise and len(shape) > 2 and rank * sum(a * b for a, b in combinations(shape, 2)) <= 2 * array.size
    _iterate(array, factors, sweeps, tolerance, pairwise)
    columns, norms = zip(*(unit_columns(factor.T) for factor in factors))
    return Canonical((*columns[:-1], columns[-1] * np.prod(norms, axis=0) * unit))


def _iterate(tensor: Array, factors: list[Array], sweeps: int, tolerance: float, pairwise: bool) -> None:
    """Improve the factors in place."""
    total, reach = energy(tensor), REACH
    settled = tolerance**2 * total
    exact = partial(_exact_contractions, tensor)
    while sweeps:
        before, sweeps = list(factors), sweeps - 1
        if _sweep(factors, exact) <= settled:
            return
        if not pairwise or WORTHWHILE * _distance(factors, before) > reach or sweeps < WORTHWHILE:
            continue
        expansion = _Expansion(tensor, list(factors))
        while sweeps and _distance(factors, expansion.anchor) <= reach:
            sweeps -= 1
            if _sweep(factors, expansion.contractions) <= settled:
                break
        # Trust the expansion less if it has misled.
        if not _explained(factors, next(exact(factors))) >= expansion.explained - 1e-14 * total:
            factors[:], reach = expansion.anchor, reach / 2


def _sweep(factors: list[Array], contractions: Contractions) -> float:
    """Solve for each factor in turn. Return the sum of the energies of the changes that this makes to the result."""
    grams, moved = [factor @ factor.T for factor in factors], 0.0
    for axis, contraction in enumerate(contractions(factors)):
        gram = _product_without(grams, axis)
        damped = gram + np.diag(DAMPING * gram.diagonal() + 1e-300)
        change = np.linalg.solve(damped, contraction - gram @ factors[axis])
        factors[axis] = factors[axis] + change
        grams[axis] = factors[axis] @ factors[axis].T
        moved += float(np.vdot(change, gram @ change))
    return moved


def _distance(factors: list[Array], others: list[Array]) -> float:
    """Return the largest change of a factor, as the root mean square of its terms' relative changes."""
    shares = (
        np.sum((factor - other) ** 2, axis=1) / (np.sum(factor**2, axis=1) + 1e-300)
        for factor, other in zip(factors, others)
    )
    return math.sqrt(max(share.mean() for share in shares))


def _explained(factors: list[Array], first_contraction: Array) -> float:
    """Return ‖tensor‖² − ‖tensor − result‖²."""
    own = _product_without([factor @ factor.T for factor in factors]).sum()
    return float(2 * np.vdot(first_contraction, factors[0]) - own)


def _product_without(matrices: list[Array], *axes: int) -> Array:
    return math.prod((each for axis, each in enumerate(matrices) if axis not in axes), start=np.ones(1))


def _exact_contractions(tensor: Array, factors: list[Array]) -> Iterator[Array]:
    """Contract each half of the axes away once, so that a sweep takes two passes over the tensor."""
    axes = range(tensor.ndim)
    middle = min(axes[1:], key=lambda cut: math.prod(tensor.shape[:cut]) + math.prod(tensor.shape[cut:]))
    matrix = tensor.reshape(math.prod(tensor.shape[:middle]), -1)
    for kept, others, side in (axes[:middle], axes[middle:], matrix.T), (axes[middle:], axes[:middle], matrix):
        half = row_products([factors[axis] for axis in others]) @ side
        yield from (_contracted(half, factors, kept, [axis]) for axis in kept)


def _contracted(part: Array, factors: list[Array], axes: Sequence[int], kept: Sequence[int]) -> Array:
    """Contract each term's slice of `part`, which has the given axes, with its vectors along all but the kept."""
    rank, following = len(part), part[0].size
    for axis in axes:
        following //= (length := factors[axis].shape[1])
        if axis not in kept and following == 1:
            part = part.reshape(rank, -1, length) @ factors[axis][:, :, None]
        elif axis not in kept:
            part = factors[axis][:, None, None] @ part.reshape(rank, -1, length, following)
    return part.reshape(rank, *(factors[axis].shape[1] for axis in kept))


class _Expansion:
    """The contractions near an anchor.

    The tensor is the anchor's own tensor plus a residual. Only the residual's share is expanded, since the other has
    a closed form. So the expansion's error is of second order in the changes, times the size of the residual.
    """

    def __init__(self, tensor: Array, anchor: list[Array]) -> None:
        self.anchor, axes = anchor, range(tensor.ndim)
        grams = [factor @ factor.T for factor in anchor]
        self._pairs: dict[tuple[int, int], Array] = {}
        # Every pair lacks one of any three axes, and the longest leave the least behind.
        for first in sorted(axes, key=lambda axis: -tensor.shape[axis])[:3]:
            part, others = np.tensordot(anchor[first], tensor, (1, first)), [axis for axis in axes if axis != first]
            for a, b in combinations(others, 2):
                if (a, b) not in self._pairs:
                    own = (anchor[a].T * _product_without(grams, a, b)[:, None, :]) @ anchor[b]
                    self._pairs[a, b] = _contracted(part, anchor, others, (a, b)) - own
        self._singles = [self._along(axis, axis - 1 if axis else 1, anchor[axis - 1 if axis else 1]) for axis in axes]
        self.explained = _explained(anchor, next(self.contractions(anchor)))

    def contractions(self, factors: list[Array]) -> Iterator[Array]:
        for axis, single in enumerate(self._singles):
            overlaps = [factor @ fixed.T for factor, fixed in zip(factors, self.anchor)]
            others = (other for other in range(len(factors)) if other != axis)
            changes = sum(self._along(axis, other, factors[other] - self.anchor[other]) for other in others)
            yield _product_without(overlaps, axis) @ self.anchor[axis] + single + changes

    def _along(self, axis: int, other: int, vectors: Array) -> Array:
        """Contract the residual's array for two axes with each term's vector along the other."""
        pair = self._pairs[axis, other] if axis < other else self._pairs[other, axis].mT
        return (pair @ vectors[:, :, None])[:, :, 0]

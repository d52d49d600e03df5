"""The hierarchical Tucker decomposition: a basis for each axis, and one for each group of axes in a binary tree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, Seed, check_truncation, moderated_numbers
from tcompress.tensors.decompositions.subspace import energy, leading_subspace

# An axis, or a pair of trees.
Tree: TypeAlias = int | tuple["Tree", "Tree"]


@dataclass(frozen=True, eq=False)
class HierarchicalTucker:
    """A tensor as nested bases: that of a pair of trees combines the products of their two bases.

    Args:
        tree: Nested pairs of the axes, such as ((0, 1), (2, 3)).
        factors: For each axis, a matrix of shape (length, rank). For each pair in the tree, an array of shape
            (left rank, right rank, rank). The rank of the whole tree is 1.
    """

    tree: Tree
    factors: Mapping[Tree, Array]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.factors[axis]) for axis in sorted(_axes(self.tree)))

    @property
    def ranks(self) -> dict[Tree, int]:
        """The rank of each axis and of each pair, but for the whole tree."""
        return {node: self.factors[node].shape[-1] for node in _nodes(self.tree) if node != self.tree}

    @property
    def parameters(self) -> int:
        return sum(factor.size for factor in self.factors.values())

    def full(self) -> Array:
        """Return the dense array."""
        # From the root down, so that nothing is larger than the result.
        array, nodes = np.ones(1), [self.tree]
        for node in reversed(list(_nodes(self.tree))):
            array = np.tensordot(array, self.factors[node], (nodes.index(node), -1))
            nodes.remove(node)
            nodes += node if isinstance(node, tuple) else [node]
        return array.transpose([nodes.index(axis) for axis in range(array.ndim)])


def ht_svd(
    array: ArrayLike, l2_error: float = 0.0, max_rank: int | None = None, tree: Tree | None = None, seed: Seed = 0
) -> HierarchicalTucker:
    """Return a hierarchical Tucker tensor with ‖array − result‖ ≤ l2_error · ‖array‖, unless `max_rank` stops it.

    Args:
        array: The tensor, with two axes or more and finite values, real or complex.
        l2_error: The relative error allowed, in the Frobenius norm.
        max_rank: The highest rank allowed, or None for no limit.
        tree: Nested pairs of the axes, with strongly coupled ones together. By default they are halved in order.
        seed: The seed of the random choices, or a NumPy generator.

    >>> a, b, c, d = np.ix_(*[np.linspace(0, 1, 9)] * 4)
    >>> ht_svd(np.sin(a + c) * np.cos(b - d), l2_error=1e-10, tree=((0, 2), (1, 3))).ranks
    {0: 2, 2: 2, (0, 2): 1, 1: 2, 3: 2, (1, 3): 1}
    """
    check_truncation(l2_error, max_rank)
    rest, unit = moderated_numbers(array, "array")
    if rest.ndim < 2 or not rest.size:
        raise InputError(f"array must have two axes or more, none empty, but its shape is {rest.shape}")
    root = _halved(0, rest.ndim) if tree is None else _as_pairs(tree)
    if not isinstance(root, tuple) or sorted(_axes(root)) != list(range(rest.ndim)):
        raise InputError(f"tree must hold each of the axes 0 to {rest.ndim - 1} once, but it is {tree}")

    # Each step projects what is left on one node's basis. The parts cut off are orthogonal, so their energies add.
    # The axes come first, since they shrink the tensor at the least cost.
    steps = sorted(_nodes(root), key=lambda node: len(_axes(node)))[:-1]
    budget, rng, factors = l2_error**2 * energy(rest), np.random.default_rng(seed), {}
    nodes: list[Tree] = list(range(rest.ndim))  # whose rank each axis of `rest` is
    for done, node in enumerate(steps):
        parts = list(node) if isinstance(node, tuple) else [node]
        rest = np.moveaxis(rest, [nodes.index(part) for part in parts], range(len(parts)))
        own, others = rest.shape[: len(parts)], rest.shape[len(parts) :]
        # The root's two branches share one bond, so the last step has little left to cut.
        share = budget / max(len(steps) - 1 - done, 1)
        basis, rest, lost = leading_subspace(rest.reshape(np.prod(own), -1), share, max_rank, rng)
        factors[node], rest, budget = basis.reshape(*own, -1), rest.reshape(-1, *others), max(budget - lost, 0.0)
        nodes = [node, *(other for other in nodes if other not in parts)]
    factors[root] = unit * rest.transpose([nodes.index(branch) for branch in root])[:, :, None]
    return HierarchicalTucker(root, factors)


def _nodes(tree: Tree) -> Iterator[Tree]:
    """Yield every part of a tree, each after its own parts."""
    if isinstance(tree, tuple):
        for branch in tree:
            yield from _nodes(branch)
    yield tree


def _axes(tree: Tree) -> list[int]:
    return [node for node in _nodes(tree) if isinstance(node, int)]


def _halved(start: int, stop: int) -> Tree:
    middle = (start + stop) // 2
    return start if stop - start == 1 else (_halved(start, middle), _halved(middle, stop))


def _as_pairs(tree: object) -> Tree:
    if isinstance(tree, Integral):
        return int(tree)
    if not isinstance(tree, tuple | list) or len(tree) != 2:
        raise InputError(f"each part of tree must be an axis or a pair, not {tree!r}")
    return _as_pairs(tree[0]), _as_pairs(tree[1])

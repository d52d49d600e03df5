"""A short sum of products of basis functions, chosen greedily for all outputs at once, and the train that equals it.

It is a linear fit, so it has no poor local minimum, and it finds inputs that act together wherever they stand in the
train. That makes it the start for sweeps, their way out of a stall, and a quick test of whether they have a chance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.subspace import leading_subspace, random_range
from tcompress.tensors.fitting.shared.chain import Chain, Table

_FIRST_TERMS, _GROWTH = 12, 0.5  # how many terms a round adds: at least so many, and this share of those that there are
_JUDGES = 4  # the leading combinations of the outputs' residuals, which choose the next terms
_MOST_PARENTS = 128
# A term stays if it explains so many times the variance that one fitted to noise would, plus as much again for each
# factor of e in the number of terms that are as simple.
_SIGNIFICANT = 3.0


class Expansion(NamedTuple):
    terms: Array  # [term, input]: which of each input's functions is a factor
    coefficients: Array  # [term, output]

    def __call__(self, features: Sequence[Array]) -> Array:
        return _columns(features, self.terms).T @ self.coefficients

    def refitted(self, table: Table) -> "Expansion":
        return Expansion(self.terms, _solved(_columns(table.features, self.terms), table.targets)[0])


def expansions(table: Table, most_terms: int) -> Iterator[Expansion]:
    """Yield fits with more and more terms, to targets that are all known."""
    singles = np.hstack([features[:, 1:] for features in table.features])
    factors = np.array([(axis, i) for axis, own in enumerate(table.features) for i in range(1, own.shape[1])], int)
    terms, added = np.zeros((1, len(table.features)), int), 0
    residuals = table.targets - table.targets.mean(axis=0)
    yield Expansion(terms, table.targets.mean(axis=0, keepdims=True))
    while len(factors) and len(terms) < most_terms and added < 2 * most_terms and residuals.any():
        count = min(max(_FIRST_TERMS, int(_GROWTH * len(terms))), most_terms - len(terms))
        terms = np.vstack([terms, _next_terms(table, singles, factors, terms, residuals, count)])
        terms, coefficients, residuals = _significant(terms, _columns(table.features, terms), table.targets)
        added += max(count, _FIRST_TERMS)
        yield Expansion(terms, coefficients)


def _columns(features: Sequence[Array], terms: Array) -> Array:
    """Return [term, sample] values."""
    columns = np.ones((len(terms), len(features[0])))
    for own, indices in zip(features, terms.T):
        used = np.flatnonzero(indices)
        columns[used] *= own.T[indices[used]]
    return columns


def _next_terms(table: Table, singles: Array, factors: Array, terms: Array, residuals: Array, count: int) -> Array:
    """Return the new terms that best match the residuals, among those that are a parent times one more factor.

    The parents are the first terms, each also with any one factor left out, and each input's first function.
    """
    inputs = terms.shape[1]
    which, axes = np.nonzero(terms)
    shortened = terms[which] * (axes[:, None] != np.arange(inputs))
    firsts = np.eye(inputs, dtype=int)[np.unique(factors[:, 0])]
    distinct = {term.tobytes(): term for term in np.vstack([firsts, terms[: _MOST_PARENTS // 2], shortened])}
    parents = np.array(list(distinct.values())[: _MOST_PARENTS + inputs])
    columns = _columns(table.features, parents)
    if residuals.shape[1] > _JUDGES:
        residuals = residuals @ random_range(residuals.T, _JUDGES)
    scores = sum(np.square((columns * judge) @ singles) for judge in residuals.T)
    scores /= (np.square(columns) @ np.square(singles) + 1e-300) * (2 + parents.sum(axis=1)[:, None] + factors[:, 1])
    scores[parents[:, factors[:, 0]] > 0] = 0
    # A term has a parent for each of its factors, and so turns up several times.
    best = np.argsort(-scores, axis=None)[: min(4 * (count + len(terms)), np.count_nonzero(scores))]
    children = parents[best // len(factors)]
    children[np.arange(len(best)), factors[best % len(factors), 0]] = factors[best % len(factors), 1]
    known = {term.tobytes() for term in terms}
    new = {key: child for child in children if (key := child.tobytes()) not in known}
    return np.array(list(new.values())[:count], int).reshape(-1, inputs)


def _solved(columns: Array, targets: Array) -> tuple[Array, Array]:
    """Return the least-squares coefficients, and the inverse of the Gram matrix."""
    gram = columns @ columns.T
    inverse = np.linalg.inv(gram + 1e-11 * np.diag(gram.diagonal() + 1))
    return inverse @ (columns @ targets), inverse


def _significant(terms: Array, columns: Array, targets: Array) -> tuple[Array, Array, Array]:
    """Drop the terms that add nothing, the weakest first; return the others, their coefficients and the residuals."""
    coefficients, inverse = _solved(columns, targets)
    noise = np.square(targets - columns.T @ coefficients).sum() / max(len(targets) - len(terms), 1)
    kept, hurdles = np.ones(len(terms), bool), _SIGNIFICANT * (1 + np.log1p(terms).sum(axis=1))
    while kept.sum() > 1:
        others = 1 + np.flatnonzero(kept[1:])  # the constant always stays
        losses = np.square(coefficients[others]).sum(axis=1) / (inverse.diagonal() * hurdles)[others]
        if losses.min() > noise:
            break
        weakest = others[losses.argmin()]
        shares = inverse[:, [weakest]] / inverse[weakest, weakest]
        coefficients, inverse = coefficients - shares * coefficients[weakest], inverse - shares * inverse[weakest]
        kept[weakest] = False
    return terms[kept], coefficients[kept], targets - columns[kept].T @ coefficients[kept]


def as_chain(expansion: Expansion, tolerance: float, max_rank: int, order: Sequence[int] | None = None) -> Chain:
    """Return a train in which each bond loses a norm of at most `tolerance`.

    Without an `order`, each place goes to the input after which the least is left to pass on.
    """
    basis, weights, _ = leading_subspace(expansion.coefficients.T, tolerance**2, max_rank)
    terms, cores, placed = expansion.terms, [basis[None]], []
    waiting = list(range(terms.shape[1]) if order is None else order)
    while waiting:
        splits = {axis: _unfolded(terms, weights, axis) for axis in (waiting if order is None else waiting[:1])}
        axis = min(splits, key=lambda axis: _load(splits[axis][1], tolerance))
        terms, block = splits[axis]
        basis, weights, _ = leading_subspace(block.reshape(-1, len(terms)), tolerance**2, max_rank)
        cores.append(basis.reshape(*block.shape[:2], -1))
        placed.append(axis)
        waiting.remove(axis)
    return Chain(tuple(placed), [*cores[:-1], cores[-1] @ weights])


def _unfolded(terms: Array, weights: Array, axis: int) -> tuple[Array, Array]:
    """Split one input off the terms: return their distinct rests, and the weights as [rank, function, rest]."""
    rests = terms * (np.arange(terms.shape[1]) != axis)
    _, first, which = np.unique(rests.view(np.dtype((np.void, rests[0].nbytes)))[:, 0], True, True)
    block = np.zeros((len(weights), terms[:, axis].max() + 1, len(first)))
    block[:, terms[:, axis], which] = weights
    return rests[first], block


def _load(block: Array, tolerance: float) -> float:
    """Return about the bits that the bond after a block carries."""
    values = np.linalg.svd(block.reshape(-1, block.shape[2]), compute_uv=False)
    return float(np.log2(np.hypot(values, tolerance) / tolerance).sum())

"""The two steps that improve a train: a sweep that refits and grows one core at a time, and a move of them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tcompress.tensors.checks import Array
from tcompress.tensors.decompositions.subspace import leading_subspace, singular_vectors
from tcompress.tensors.decompositions.train import mirrored, right_orthogonal
from tcompress.tensors.fitting.shared.chain import Chain, Table, split, widened
from tcompress.tensors.fitting.shared.solving import Site, decay, likeliest_steps, outer

_RANK_GROWTH = 4  # in a sweep, a bond gains one rank, and one more for every so many that it has
_WIDTH_GROWTH = 6  # and a core has one spare function, and one more for every so many that it needs
_SIGNIFICANT = 14  # the squared score, in standard errors, at which the misses call for a new function
_STEP_LENGTHS = (1.0, 0.5, 0.2)


class Limits(NamedTuple):
    """What a step may leave out. Both errors are norms over the outputs, as `Table.error` gives."""

    noise: float  # the error so far, on samples that were not fitted
    tolerance: float  # a part of the function with a smaller norm is not needed
    max_rank: int

    def least_energy(self, samples: int) -> float:
        """Return the squared norm below which a part of the function is not needed, or cannot be told from noise."""
        return max(self.tolerance**2, self.noise**2 / samples)


def swept(chain: Chain, table: Table, limits: Limits, grow: bool) -> Chain:
    """Refit each core in turn. With `grow`, each bond first gains the directions in which the error falls fastest."""
    chain = _trimmed(chain, limits, len(table.targets))
    cores, rights = list(chain.cores), chain.interfaces(table.features)
    centre, misses = _refitted_outputs(cores[0], rights[0], table, limits.noise)
    site, gradient = None, misses
    for place, axis in enumerate(chain.order, 1):
        features, basis = table.features[axis], _left_orthogonal(centre)
        if grow:
            basis = _enriched(basis, gradient, outer(_damped(features, cores[place]), rights[place]), limits.max_rank)
        cores[place - 1], misses = basis, misses if site else misses @ basis[0]
        site = _next_site(site, basis, centre, cores[place], features, rights[place])
        site = site._replace(core=widened(site.core, _width(site, misses, limits))) if grow else site
        (step,), misses = likeliest_steps([site], misses, limits.noise)
        centre = site.core + step
        gradient = outer(site.pulled_back(misses), features[:, : centre.shape[1]] * decay(centre.shape[1]))
    return Chain(chain.order, [*cores[:-1], centre])


def moved_jointly(chain: Chain, table: Table, limits: Limits) -> Chain:
    """Take a Gauss-Newton step on all the inputs' cores, since sweeps alone crawl."""
    chain = _trimmed(chain, limits, len(table.targets))
    rights = chain.interfaces(table.features)
    centre, misses = _refitted_outputs(chain.cores[0], rights[0], table, limits.noise)
    before, sites, site = [], [], None
    for axis, core, right in zip(chain.order, chain.cores[1:], rights[1:]):
        before.append(_left_orthogonal(centre))
        sites.append(site := _next_site(site, before[-1], centre, core, table.features[axis], right))
        centre = site.core
    steps = [np.zeros(before[0].shape), *likeliest_steps(sites, misses @ before[0][0], limits.noise)[0]]
    # The ridge may raise the error on these samples, as long as that stays below the error on others.
    allowed = max(float(np.linalg.norm(misses)) / len(misses) ** 0.5, 0.9 * limits.noise)
    for length in _STEP_LENGTHS:
        trial = Chain(chain.order, retracted(before, chain.cores, centre, [length * step for step in steps]))
        if table.error(trial(table.features)) < allowed:
            return trial
    return chain


def retracted(before: Sequence[Array], after: Sequence[Array], last: Array, steps: Sequence[Array]) -> list[Array]:
    """Return the cores of a train that is moved by a step at each core, and cut to its old ranks.

    `before` are its left-orthogonal cores, which `last` completes, and `after` its right-orthogonal ones. The moved
    trains sum to one with the cores [[after, 0], [step, before]].
    """
    cores = [np.dstack([step, core]) for step, core in zip(steps, before)] + [steps[-1] + last]
    for axis in range(1, len(cores)):
        spare = cores[axis].shape[2] - after[axis].shape[2]
        cores[axis] = np.vstack([np.pad(after[axis], [(0, 0), (0, 0), (0, spare)]), cores[axis]])
    cores = right_orthogonal(cores)
    for axis, old in enumerate(after[:-1]):
        cores[axis], weights = split(cores[axis], old.shape[2])
        cores[axis + 1] = np.tensordot(weights, cores[axis + 1], 1)
    return cores


def _trimmed(chain: Chain, limits: Limits, samples: int) -> Chain:
    """Return right-orthogonal cores, with each bond sorted by singular value and cut where those stop mattering."""
    cores = right_orthogonal(mirrored(chain.cores))
    for place in range(len(cores) - 1):
        basis, weights = split(cores[place], limits.max_rank)
        rank = max(np.count_nonzero(np.square(weights).sum(axis=1) > limits.least_energy(samples)), 1)
        cores[place], cores[place + 1] = basis[..., :rank], np.tensordot(weights[:rank], cores[place + 1], 1)
    return Chain(chain.order, mirrored(cores))


def _left_orthogonal(core: Array) -> Array:
    """Return orthonormal columns that span the core's, as many as it has."""
    return singular_vectors(core.reshape(-1, core.shape[2]), precise=True)[0].reshape(*core.shape[:2], -1)


def _next_site(site: Site | None, basis: Array, centre: Array, core: Array, features: Array, right: Array) -> Site:
    """Move on to `core`, leaving `basis` for `centre`. The first basis's columns stand for the outputs from then on."""
    if site is None:
        left = np.broadcast_to(np.eye(basis.shape[2], dtype=np.float32), (len(right), basis.shape[2], basis.shape[2]))
    else:
        left = site.left @ np.tensordot(site.features[:, : basis.shape[1]], basis, (1, 1)).astype(np.float32)
    return Site(left, features, right, np.tensordot(np.tensordot(basis, centre, ((0, 1), (0, 1))), core, 1))


def _refitted_outputs(core: Array, right: Array, table: Table, noise: float) -> tuple[Array, Array]:
    """Return the outputs' own core, and the misses that it leaves."""
    factor = core[0].T
    penalties = noise**2 / (np.square(factor).sum(axis=1) + noise**2)
    gram = right.T @ right + np.diag(penalties + 1e-12 * len(right))
    factor = factor + np.linalg.solve(gram, right.T @ table.misses(right @ factor) - penalties[:, None] * factor)
    return factor.T[None], table.misses(right @ factor)


def _damped(features: Array, core: Array) -> Array:
    """Return the functions that a core uses and one more, each scaled by the size expected of its coefficients."""
    used = features[:, : core.shape[1] + 1]
    return used * decay(used.shape[1])


def _enriched(basis: Array, gradient: Array, ahead: Array, max_rank: int) -> Array:
    """Add to a core's columns those along which it and the next core together could lower the error most."""
    columns, rank = basis.reshape(-1, basis.shape[2]), basis.shape[2]
    count = min(1 + rank // _RANK_GROWTH, min(max_rank, len(columns), ahead.shape[1]) - rank)
    if count <= 0:
        return basis
    pair = gradient.T @ ahead
    extra = leading_subspace(pair - columns @ (columns.T @ pair), 0.0, count)[0]
    return np.linalg.qr(np.hstack([columns, extra]))[0].reshape(*basis.shape[:2], -1)


def _width(site: Site, misses: Array, limits: Limits) -> int:
    """Return how many functions a core gets: a few past the last that it needs, or that the misses call for."""
    # The leading ranks have the most to gain from a new function, and the others would only add noise to the test.
    pulls = outer(site.pulled_back(misses)[:, :2], site.right[:, :2])
    gains = np.square(site.features.T @ pulls)
    called_for = (gains > _SIGNIFICANT * (np.square(site.features.T) @ np.square(pulls))).any(axis=1)
    called_for &= gains.sum(axis=1) > (limits.tolerance * len(misses)) ** 2
    needed = np.square(site.core).sum(axis=(0, 2)) > limits.least_energy(len(misses))
    last = max(np.flatnonzero(each).max(initial=0) for each in (called_for, needed))
    return min(last + 2 + last // _WIDTH_GROWTH, site.features.shape[1])

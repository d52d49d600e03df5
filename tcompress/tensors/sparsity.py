"""Sparse solutions of a least-squares problem: an ℓ1 path, cut where leave-one-out is best."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tcompress.extras import needs
from tcompress.tensors.checks import Array
from tcompress.tensors.solver import Problem

# Residuals below this fraction of the targets are rounding, and justify no further term.
ROUNDING = 1e-14
# A column of which less than this fraction is new adds nothing to those before it.
DEPENDENT = 1e-10


class SparseSolution(NamedTuple):
    coefficients: Array
    left_out: Array  # each row's residual under a fit to the other rows
    error: float  # their norm, raised a little for each term


def sparse_solve(problem: Problem, priors: Array, most: int) -> SparseSolution:
    """Fit with at most `most` columns, taken in the order of least-angle regression.

    The path is that of the penalty Σ |x[j]| / priors[j].

    >>> design = np.random.default_rng(0).standard_normal((30, 60))
    >>> solution = sparse_solve(Problem(design, 2 * design[:, 7] - design[:, 40]), np.ones(60), most=20)
    >>> np.flatnonzero(solution.coefficients)
    array([ 7, 40])
    """
    design, targets = problem
    most = max(min(most, design.shape[1], len(design) * 2 // 3), 1)
    return best_prefix(problem, _entry_order(design * priors, targets, most))


def best_prefix(problem: Problem, order: Array) -> SparseSolution:
    """Fit with as many of the columns in `order` as leave-one-out prefers.

    One QR factorisation serves every prefix: leaving out row q turns its residual r into
    r / (1 − h), where the leverage h is the squared norm of row q of Q.
    """
    design, targets = problem
    coefficients = np.zeros(design.shape[1])
    basis, triangle = linalg.qr(design[:, order], mode="economic", check_finite=False)
    pivots = np.abs(np.diag(triangle))
    usable = int(np.argmin(np.append(pivots > DEPENDENT * pivots.max(), False)))
    if not usable:
        return SparseSolution(coefficients, targets, float(np.linalg.norm(targets)))
    basis = basis[:, :usable]
    along = targets @ basis
    residuals = targets[:, None] - np.cumsum(basis * along, axis=1)
    residuals /= np.maximum(1 - np.cumsum(basis**2, axis=1), 1e-12)
    errors = np.maximum(np.linalg.norm(residuals, axis=0), ROUNDING * np.linalg.norm(targets))
    errors *= 1 + np.arange(1, usable + 1) / len(design)
    count = int(np.argmin(errors)) + 1
    coefficients[order[:count]] = linalg.solve_triangular(triangle[:count, :count], along[:count])
    return SparseSolution(coefficients, residuals[:, count - 1], float(errors[count - 1]))


def shrinking_step(problem: Problem, current: Array, variances: Array) -> Array:
    """Return the likeliest step that fits the targets, if current + step has these prior variances.

    The targets are a model's residuals, and their size stands for the noise.
    """
    design, targets = problem
    noise = np.mean(targets**2)
    penalty = noise / variances
    # The damping fixes the directions in which cores or factors can move without changing the model.
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += penalty + 1e-9 * gram.diagonal()
    return linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), targets @ design - penalty * current)


def _entry_order(design: Array, targets: Array, most: int) -> Array:
    with needs("fit"):
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import lars_path_gram

    if not targets.any() or not design.any():
        return np.zeros(1, np.intp)
    # scikit-learn's thresholds are absolute: at these scales they stop the path only at rounding level.
    design = design * (1e4 / np.linalg.norm(design, axis=0).max())
    targets = targets * (1e12 / np.linalg.norm(targets))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        path = lars_path_gram(
            targets @ design, design.T @ design, n_samples=len(design), max_iter=most, return_path=False
        )
    return np.array(path[1] or [0], np.intp)

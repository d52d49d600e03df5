"""Sparse solutions of a least-squares problem: an ℓ1 path, cut where leave-one-out is best."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from tcompress.tensors.checks import Array
from tcompress.tensors.solver import Problem

# Residuals below this fraction of the targets are rounding, and justify no further term.
ROUNDING = 1e-14
# A column counts as dependent if less than this fraction of it is orthogonal to the columns before it.
DEPENDENT = 1e-10
# That limit where it is read from a Gram matrix, which has half the digits.
DEPENDENT_IN_GRAM = 1e-7
# Training residuals understate a model's errors, so the noise variance is taken as this times their mean square.
NOISE_FACTOR = 6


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
    return best_prefix(problem, entry_order(Problem(design * priors, targets), most))


def best_prefix(problem: Problem, order: Array) -> SparseSolution:
    """Fit with as many of the columns in `order` as leave-one-out prefers.

    One QR factorisation serves every prefix: leaving out row q turns its residual r into
    r / (1 − h), where the leverage h is the squared norm of row q of Q.
    """
    design, targets = problem
    coefficients = np.zeros(design.shape[1])
    basis, triangle, along = _orthogonalised(design[:, order], targets)
    if not (usable := len(along)):
        return SparseSolution(coefficients, targets, float(np.linalg.norm(targets)))
    residuals, slack = basis * -along, -np.square(basis, out=basis)
    residuals[:, 0] += targets
    slack[:, 0] += 1
    np.cumsum(residuals, axis=1, out=residuals)
    residuals /= np.maximum(np.cumsum(slack, axis=1, out=slack), 1e-12, out=slack)
    errors = np.maximum(np.sqrt(np.einsum("qk,qk->k", residuals, residuals)), ROUNDING * np.linalg.norm(targets))
    errors *= 1 + np.arange(1, usable + 1) / len(design)
    count = int(np.argmin(errors)) + 1
    coefficients[order[:count]] = linalg.solve_triangular(triangle[:count, :count], along[:count], check_finite=False)
    return SparseSolution(coefficients, residuals[:, count - 1], float(errors[count - 1]))


def _orthogonalised(columns: Array, targets: Array) -> tuple[Array, Array, Array]:
    """Return Q, R and Qᵀ · targets for the columns before the first dependent one.

    On tall matrices, LAPACK's recursive factorisation and Q = A R⁻¹ take two thirds of `qr`'s time.
    """
    columns = columns[:, : len(columns)]
    packed, reflectors, _ = linalg.lapack.dgeqrt(min(32, columns.shape[1]), columns)
    pivots = np.abs(packed.diagonal())
    usable = int(np.argmin(np.append(pivots > DEPENDENT * pivots.max(), False)))
    along = linalg.lapack.dgemqrt(packed, reflectors, targets[:, None], trans="T")[0][:usable, 0]
    triangle = np.triu(packed[:usable, :usable])
    basis = linalg.blas.dtrsm(1.0, triangle, columns[:, :usable], side=1) if usable else columns[:, :0]
    return basis, triangle, along


def shrinking_step(problem: Problem, current: Array, variances: Array) -> Array:
    """Return the likeliest step that fits the targets, if current + step has these prior variances.

    The targets are a model's residuals, and their size stands for the noise.
    """
    design, targets = problem
    penalty = NOISE_FACTOR * np.mean(targets**2) / variances
    # The damping fixes the directions in which cores or factors can move without changing the model.
    gram = design.T @ design
    gram[np.diag_indices_from(gram)] += penalty + 1e-9 * gram.diagonal()
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, targets @ design - penalty * current, check_finite=False)


def entry_order(problem: Problem, most: int) -> Array:
    """Return up to `most` columns in the order in which least-angle regression takes them.

    The fit moves so that the correlations of all taken columns with the residual fall at one rate,
    until another column's is as large. With a Cholesky factor of the Gram matrix that gains a row for
    each column, a step is one product; scikit-learn's solver, which also finds the coefficients,
    takes several times as long.
    """
    design, targets = problem
    gram, correlations = design.T @ design, targets @ design
    factor, slopes = np.empty((most, len(gram))), np.zeros(len(gram))
    waiting = np.ones(len(gram), bool)
    order: list[int] = []
    column = int(np.argmax(np.abs(correlations)))
    level = abs(correlations[column])  # the correlation of every taken column
    least_level = np.finfo(float).eps * level
    while level > least_level and len(order) < most:
        waiting[column], rows = False, factor[: len(order)]
        new = gram[column] - rows[:, column] @ rows
        if new[column] > DEPENDENT_IN_GRAM**2 * gram[column, column]:
            factor[len(order)] = new / math.sqrt(new[column])
            slopes += new * ((math.copysign(1, correlations[column]) - slopes[column]) / new[column])
            order.append(column)
        column, step = _next_tie(level, correlations, slopes, waiting)
        correlations -= step * slopes
        level -= step
    return np.array(order or [0], np.intp)


def _next_tie(level: float, correlations: Array, slopes: Array, waiting: Array) -> tuple[int, float]:
    """Return the waiting column with the least step t at which |correlation − t · slope| = level − t, and t."""
    # Where the fit of the taken columns is complete, at t = level, each correlation has the sign of its tie.
    signs = np.sign(correlations - level * slopes)
    closing = 1 - signs * slopes
    gaps = np.maximum(level - signs * correlations, 0)
    steps = np.divide(gaps, closing, out=np.full(len(gaps), level), where=waiting & (closing > 0))
    column = int(steps.argmin())
    return column, min(steps[column], level)

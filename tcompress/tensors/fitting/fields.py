"""Fitting a function whose value is a whole field: one train, in which all cells share the inputs' cores."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tcompress.errors import InputError
from tcompress.tensors.checks import Array, unit_of
from tcompress.tensors.decompositions.subspace import leading_subspace
from tcompress.tensors.fitting import judging
from tcompress.tensors.fitting.bases import Basis
from tcompress.tensors.fitting.models import FieldModel
from tcompress.tensors.fitting.shared import growth
from tcompress.tensors.fitting.shared.chain import Chain, Table
from tcompress.tensors.fitting.shared.steps import Limits

_ROUNDING = 1e-13  # the least relative error that is aimed at
_SPARE_MODES = 2  # the fields are first reduced to so many times the modes that the model may have


class _Reduced(NamedTuple):
    """Fields as offset + unit · scores · modes, with orthonormal modes."""

    offset: Array
    unit: float
    scores: Array  # [sample, mode]
    modes: Array  # [mode, cell]
    goal: float  # the error to reach, in units, as a norm over the cells


def fit_fields(
    points: Array,
    fields: Array,
    first_bases: Sequence[tuple[Any, int]],
    l2_error: float,
    max_rank: int,
    rows: int,
    rng: np.random.Generator,
) -> FieldModel:
    """Fit one field for each point. Each input has a basis, and a degree to which that may be raised, or 0."""
    held, reduced = judging.held_out(points, rng), _reduced(fields, l2_error, _SPARE_MODES * max_rank, rng)
    bases = [replace(basis, degree=highest) if highest else basis for basis, highest in first_bases]
    turns = [_constant_first(basis) for basis in bases]

    def table(chosen: Array) -> Table:
        features = [basis(x) @ turn for basis, turn, x in zip(bases, turns, points[chosen].T)]
        return Table(features, reduced.scores[chosen])

    judges, fitted = np.flatnonzero(held), rng.permutation(np.flatnonzero(~held))
    tolerance = reduced.goal / (2 * math.sqrt(len(bases) + 1))
    rounds = growth.rounds(table(fitted[:rows]), table(judges), tolerance, max_rank)
    chain, error = judging.best_of(rounds, reduced.goal)
    everything = table(np.concatenate([judges, fitted[: judging.FINAL_ROWS * rows]]))
    chain = growth.polished(chain, everything, Limits(error, tolerance, max_rank))
    return _model(chain, reduced, bases, turns, [highest > 0 for _, highest in first_bases])


def _reduced(fields: Array, l2_error: float, most_modes: int, rng: np.random.Generator) -> _Reduced:
    """Take off the mean field, and find the modes of what is left. A cell with no value in any field stays NaN."""
    flat = fields.reshape(len(fields), -1)
    missing = np.isnan(flat).all(axis=0)
    if (wrong := ~(np.isfinite(flat) | missing)).any():
        first = ", ".join(map(str, np.unravel_index(wrong.argmax(), fields.shape)))
        raise InputError(
            f"values must be finite, except in cells that are NaN in all samples, but values[{first}] is not"
        )
    centred = np.where(missing, 0.0, flat)
    centred /= (unit := unit_of(centred))
    goal = max(l2_error, _ROUNDING) * (float(np.linalg.norm(centred)) / math.sqrt(len(flat)) or 1.0)
    # By way of the first field, a cell that never changes comes to exactly 0.
    first_field = centred[0].copy()
    centred -= first_field
    centred -= (mean := centred.mean(axis=0))
    vectors, modes, _ = leading_subspace(centred, goal**2 * len(flat) / 4, most_modes, rng)
    norms = np.linalg.norm(modes, axis=1)
    modes /= np.where(norms > 0, norms, 1.0)[:, None]
    offset = np.where(missing, np.nan, (first_field + mean) * unit).reshape(fields.shape[1:])
    return _Reduced(offset, unit, vectors * norms, modes, goal)


def _constant_first(basis: Basis) -> Array:
    """Return the rotation after which a basis starts with the constant 1, and its functions get rougher."""
    by_roughness = np.eye(basis.size)[:, np.argsort(basis.roughness, kind="stable")]
    turn, triangle = np.linalg.qr(np.column_stack([basis.means, by_roughness[:, 1:]]))
    return turn * np.sign(triangle.diagonal())


def _model(chain: Chain, reduced: _Reduced, bases: list[Any], turns: list[Array], adaptive: list[bool]) -> FieldModel:
    """Turn the cores back to their bases, and lower each adaptive degree to what its core uses."""
    bases, cores = list(bases), []
    for axis, core in zip(chain.order, chain.cores[1:]):
        if adaptive[axis]:
            bases[axis] = replace(bases[axis], degree=core.shape[1] - 1)
        cores.append(turns[axis][: bases[axis].size, : core.shape[1]] @ core)
    modes = (reduced.unit * chain.cores[0][0].T @ reduced.modes).reshape(-1, *reduced.offset.shape)
    return FieldModel(tuple(bases), chain.order, tuple(cores), modes, reduced.offset)

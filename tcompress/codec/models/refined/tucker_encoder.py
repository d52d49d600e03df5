"""Fitting the Tucker model of each tier, from the one that the finest tier would have on its own.

All tiers have the bases of that *target*. A coarser tier keeps fewer of their columns, with fewer digits.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TypeGuard

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec.models import cores, correction, filling, search
from tcompress.codec.models.base import Decoder, Encoded, Field
from tcompress.codec.models.refined.tucker import MOST_DOUBLINGS, Refinement, corner, factor_to_bytes
from tcompress.codec.models.tucker.factors import Factor
from tcompress.codec.models.tucker.model import TuckerDecoder, TuckerModel
from tcompress.spec.options import Effort

_UNIT_PER_STEP = 0.62  # of a core on a trellis
# A direction is stored to this share of the precision at which its errors would equal those of the core.
_FINENESS = 0.5
# A core's step over the bound, compared with the target's. A looser bound on its own is best served by a larger one.
# But later tiers build on a core, and not on its corrections, so a smaller one makes the sum of all tiers less.
_FIRST_STEP, _MIDDLE_STEP = 1.1, 0.8


def _step(target: TuckerDecoder, effort: Effort) -> float:
    return target.tucker.core.unit / (1 if effort == "fast" else _UNIT_PER_STEP)


def _halvings(target: TuckerDecoder, axis: int, coarseness: float, effort: Effort) -> Array:
    """Return how many binary digits each direction of a learned basis can lose in a tier that is so much coarser."""
    directions, core = target.tucker.factors[axis].directions, target.coefficients
    assert directions is not None
    if coarseness == 1:
        return np.zeros(len(directions), int32)
    others = tuple(other for other in range(core.ndim) if other != axis)
    step = _step(target, effort) * coarseness
    wanted = _FINENESS * np.sqrt(np.square(core / step).sum(others, float))
    halvings = np.rint(np.log2(np.linalg.norm(directions, axis=1) / np.maximum(wanted, 1)))
    return halvings.clip(0, MOST_DOUBLINGS).astype(int32)


def _coarsened(factor: Factor, halvings: Array) -> Factor:
    assert factor.directions is not None
    sizes = np.ldexp(np.abs(factor.directions), -halvings[:, None])
    directions = (np.sign(factor.directions) * np.floor(sizes + 0.4)).astype(int32)
    np.fill_diagonal(directions, np.maximum(directions.diagonal(), 1))
    return replace(factor, directions=directions)


def _doublings(factor: Factor, coarser: Factor) -> Array:
    """Return the powers of two that take the coarser tier's directions nearest to these."""
    if factor.directions is None or coarser.directions is None:
        return np.zeros(0, int32)
    own, others = (np.linalg.norm(each[: coarser.rank], axis=1) for each in (factor.directions, coarser.directions))
    return np.rint(np.log2(own / others)).clip(0, MOST_DOUBLINGS).astype(int32)


def _is_beginning(coarser: Decoder | None, target: TuckerDecoder) -> TypeGuard[TuckerDecoder]:
    """Tell whether a model's factors are of the same kinds as the target's, and have no more columns."""

    def basis(factor: Factor) -> tuple[int, int]:
        return factor.kind, 0 if factor.directions is None else factor.directions.shape[1]

    pairs = zip(coarser.tucker.factors, target.tucker.factors) if isinstance(coarser, TuckerDecoder) else None
    return pairs is not None and all(basis(own) == basis(other) and own.rank <= other.rank for own, other in pairs)


class TierFit:
    """A tier's factors, and the part of its unquantised core that the `coarser` tier, if any, lacks."""

    def __init__(
        self, field: Field, factors: list[Factor], coarser: TuckerDecoder | None, effort: Effort, workers: int
    ) -> None:
        self._field, self._coarser, self._effort, self._workers = field, coarser, effort, workers
        self._factors = factors
        core, self._middle = filling.centred(field)
        for axis, factor in enumerate(self._factors):
            core = factor.analyse(core, axis, workers, spend=True)
        self._core, self._scale = core, 0.0
        if coarser:
            known, own = coarser.coefficients.astype(core.dtype, copy=False), core[corner(coarser.coefficients.shape)]
            self._scale = float(np.sum(own * known, dtype=float) / max(np.sum(np.square(known), dtype=float), 1e-30))
            own -= known * core.dtype.type(self._scale)

    def encode(self, step: float) -> Encoded:
        core, coarser = cores.quantise(self._core, step, self._effort), self._coarser
        ranks = np.maximum(core.levels.shape, coarser.coefficients.shape if coarser else 1).tolist()
        factors = [factor.cropped(rank) for factor, rank in zip(self._factors, ranks)]
        tucker = TuckerModel(self._middle, self._core.dtype.type, factors, core)
        if coarser:
            refinement, pairs = Refinement(tucker, self._scale), zip(factors, coarser.tucker.factors)
            stored = b"".join(factor_to_bytes(own, other, _doublings(own, other)) for own, other in pairs)
            data, coefficients = (
                refinement.to_bytes(stored, self._effort),
                refinement.coefficients(coarser.coefficients),
            )
        else:
            data, coefficients = tucker.to_bytes(self._effort), core.values(tucker.precision)
        corrected = correction.encode(
            self._field, partial(tucker.synthesise, coefficients), self._effort, self._workers
        )
        return Encoded(data + corrected.data, corrected.decoded, ("refined-tucker" if coarser else "tucker",))


def encode(
    field: Field, target: TuckerDecoder, coarseness: float, coarser: Decoder | None, effort: Effort, workers: int
) -> Encoded | None:
    """Encode a tier whose bounds are `coarseness` times the target's. Return None if it cannot meet an RMS limit."""
    factors = [
        each if each.directions is None else _coarsened(each, _halvings(target, axis, coarseness, effort))
        for axis, each in enumerate(target.tucker.factors)
    ]
    fit = TierFit(field, factors, coarser if _is_beginning(coarser, target) else None, effort, workers)
    # Both lattices span the same values.
    step = _step(target, effort) * coarseness * field.top / max(target._frame.top, 1)
    if field.rms == math.inf:
        return fit.encode(step * (1 if coarseness == 1 else _MIDDLE_STEP if coarser else _FIRST_STEP))

    def attempt(step: float) -> tuple[float, Encoded]:
        encoded = fit.encode(step)
        return field.rms_error(encoded.decoded), encoded

    largest = max(2.0 * field.step, step) if field.step < 8 * field.rms else 1e3 * field.top * field.values.size
    found = search.coarsest(attempt, step, field.rms, search.SLACK[effort], 6, largest, 0.7)
    return found and found[1]

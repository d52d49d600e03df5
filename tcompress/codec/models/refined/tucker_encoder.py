"""Fitting the Tucker model of each tier, from the one that the finest tier would have on its own.

All tiers have the bases of that *target*. A coarser tier keeps fewer of their columns, with fewer digits.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import int32

from tcompress.base.arrays import Array
from tcompress.codec.models import cores, correction, filling, search
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.refined.tucker import MOST_DOUBLINGS, Refinement, corner, factor_to_bytes
from tcompress.codec.models.tucker.factors import Factor
from tcompress.codec.models.tucker.model import TuckerDecoder, TuckerModel
from tcompress.spec.options import Effort

_UNIT_PER_STEP = 0.62
# A direction is stored to this share of the step at which its errors would equal those of the core.
_FINENESS = 0.8
STEP = 1.0
LAST = 1.0


class Target(NamedTuple):
    """The finest tier's own model, as one tier sees it."""

    model: TuckerDecoder
    step: float  # of its core, as a multiple of the error that its field allows
    coarseness: float  # this tier's bound, over the finest


def _halvings(target: TuckerDecoder, axis: int, coarseness: float) -> Array:
    """Return how many binary digits each direction of a learned basis can lose in a tier that is so much coarser."""
    directions, core = target.tucker.factors[axis].directions, target.coefficients
    assert directions is not None
    if coarseness == 1:
        return np.zeros(len(directions), int32)
    others = tuple(other for other in range(core.ndim) if other != axis)
    step = target.tucker.core.unit / _UNIT_PER_STEP * coarseness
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


def continues(coarser: TuckerDecoder, target: TuckerDecoder) -> bool:
    """Tell whether a tier's model has the target's bases, or their first columns."""

    def basis(factor: Factor) -> tuple[int, int]:
        return factor.kind, 0 if factor.directions is None else factor.directions.shape[1]

    pairs = zip(coarser.tucker.factors, target.tucker.factors)
    return all(basis(own) == basis(other) and own.rank <= other.rank for own, other in pairs)


class TierFit:
    """A tier's factors, and the part of its unquantised core that the `coarser` tier, if any, lacks."""

    def __init__(self, field: Field, target: Target, coarser: TuckerDecoder | None, effort: Effort, workers: int) -> None:
        self._field, self._coarser, self._effort, self._workers = field, coarser, effort, workers
        self._factors = [
            each if each.directions is None else _coarsened(each, _halvings(target.model, axis, target.coarseness))
            for axis, each in enumerate(target.model.tucker.factors)
        ]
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
            data, coefficients = refinement.to_bytes(stored, self._effort), refinement.coefficients(coarser.coefficients)
        else:
            data, coefficients = tucker.to_bytes(self._effort), core.values(tucker.precision)
        corrected = correction.encode(self._field, partial(tucker.synthesise, coefficients), self._effort, self._workers)
        DEBUG.append((len(stored) if coarser else 0, len(data), len(corrected.data)))
        return Encoded(data + corrected.data, corrected.decoded, ("refined-tucker" if coarser else "tucker",))

DEBUG=[]
def encode(field: Field, target: Target, coarser: TuckerDecoder | None, effort: Effort, workers: int) -> Encoded | None:
    """Encode a field with the target's bases. Return None if those cannot meet an RMS limit."""
    fit, step = TierFit(field, target, coarser, effort, workers), target.step * field.error_scale
    if field.rms == math.inf:
        return fit.encode(step * (LAST if target.coarseness == 1 else STEP))

    def attempt(step: float) -> tuple[float, Encoded]:
        encoded = fit.encode(step)
        return field.rms_error(encoded.decoded), encoded

    largest = 2.0 * field.step if field.step < 8 * field.rms else math.inf
    found = search.coarsest(attempt, step, field.rms, search.SLACK[effort], 6, max(largest, step), 0.7)
    return found and found[1]

"""Where a tensor train is tried: on many axes, on an axis that repeats, and on a long signal of low rank."""

import math

import numpy as np

from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.periods import periodic_folding
from tcompress.spec.options import Effort
from tcompress.tensors.decompositions.folding import Folding, sub_grid

_MANY_AXES = 5
_FOLDED_CELLS, _FOLDED_SAMPLE, _FOLDED_RANK = 1 << 14, 64, 8
# A train's bits over those of the Tucker core that it starts from. It loses to Tucker above about 0.9, and the
# ratio in a small corner is up to twice that of the whole. Where an axis repeats, the core has gained by folding too.
_IN_CORNER, _IN_ALL, _IN_CORNER_IF_PERIODIC = 1.2, 0.9, 1.3


def train(
    field: Field, effort: Effort, workers: int, prospects: tuple[float, ...] = (), folding: Folding | None = None
) -> Encoded | None:
    """Return the tensor-train model, or None if the field's shape does not allow one or it lacks the prospects."""
    from tcompress.codec.models.train import encoder

    return encoder.encode(field, effort, workers, encoder.Prospects(*prospects), folding)


def has_many_axes(field: Field) -> bool:
    return sum(length > 1 for length in field.values.shape) >= _MANY_AXES


def on_many_axes(field: Field, effort: Effort, workers: int) -> Encoded | None:
    """At the default effort, return a train only if it looks set to beat Tucker."""
    return train(field, effort, workers, () if effort == "best" else (_IN_CORNER, _IN_ALL))


def _folds_well(field: Field) -> bool:
    """Tell whether a long signal, folded into a square, has a low rank on a sample of rows and columns."""
    values, side = field.values.reshape(-1), math.isqrt(field.values.size)
    if values.size < _FOLDED_CELLS or field.holes:
        return False
    sample = sub_grid(values[: side * side].reshape(side, side), _FOLDED_SAMPLE**2).astype(np.float64)
    return bool(np.linalg.svd(sample, compute_uv=False)[_FOLDED_RANK] < field.error_scale)


def folded(field: Field, effort: Effort, workers: int, best: Encoded) -> Encoded | None:
    """Return a train over a folded axis, if that has a chance against the best model so far."""
    if max(field.values.shape) == field.values.size:
        return train(field, effort, workers) if _folds_well(field) else None
    # An axis that repeats has a low rank, and so a decomposition will have won so far.
    if (effort == "best" or "tucker" in best.names) and (folding := periodic_folding(field)):
        return train(field, effort, workers, () if effort == "best" else (_IN_CORNER_IF_PERIODIC,), folding)
    return None

"""Where a tensor train is tried: on many axes, and on a long signal of low rank."""

import math

import numpy as np

from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.periods import Period
from tcompress.spec.options import Effort
from tcompress.tensors.decompositions.folding import sub_grid

_MANY_AXES = 5
_FOLDED_CELLS, _FOLDED_SAMPLE, _FOLDED_RANK = 1 << 14, 64, 8
# A train's bits over those of the Tucker core that it starts from. It loses to Tucker above about 0.9, and the
# ratio in a small corner is up to twice that of the whole.
_IN_CORNER, _IN_ALL = 1.2, 0.9
_MOST_BITS = 1.0  # a value. A train of more has such high ranks that it takes many times Tucker's time


def train(
    field: Field, effort: Effort, workers: int, prospects: tuple[float, ...] = (), period: Period | None = None
) -> Encoded | None:
    """Return the tensor-train model, or None if the field's shape does not allow one or it lacks the prospects."""
    from tcompress.codec.models.train import encoder

    return encoder.encode(field, effort, workers, encoder.Prospects(*prospects), period)


def has_many_axes(field: Field) -> bool:
    return sum(length > 1 for length in field.values.shape) >= _MANY_AXES


def on_many_axes(field: Field, effort: Effort, workers: int) -> Encoded | None:
    """At the default effort, return a train only if it looks set to beat Tucker."""
    return train(field, effort, workers, () if effort == "best" else (_IN_CORNER, _IN_ALL, _MOST_BITS))


def _folds_well(field: Field) -> bool:
    """Tell whether a long signal, folded into a square, has a low rank on a sample of rows and columns."""
    values, side = field.values.reshape(-1), math.isqrt(field.values.size)
    if values.size < _FOLDED_CELLS or field.holes:
        return False
    sample = sub_grid(values[: side * side].reshape(side, side), _FOLDED_SAMPLE**2).astype(np.float64)
    return bool(np.linalg.svd(sample, compute_uv=False)[_FOLDED_RANK] < field.error_scale)


def on_a_signal(field: Field, effort: Effort, workers: int) -> Encoded | None:
    is_signal = max(field.values.shape) == field.values.size
    return train(field, effort, workers) if is_signal and _folds_well(field) else None

"""Which model a field gets: the one that the user names, or else the smallest of those that stand a chance."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tcompress.codec.models import constant
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.periods import periodic_folding
from tcompress.codec.models.selection import grids, rounded, screening
from tcompress.codec.models.selection.candidates import decomposed, on_mesh, predicted, spline, train
from tcompress.errors import InputError
from tcompress.spec.options import Effort, Method, Options
from tcompress.tensors.decompositions.folding import sub_grid

_FEWEST_CELLS, _FEWEST_BYTES = 1 << 12, 256  # below either, another model has next to nothing to gain
_MANY_AXES = 5
_MOST_BITS = 1.5  # a value; a field that takes more has too much detail for a train or a spline to win
# The shares of the screening's estimate that the predictor may take, and Tucker where its ratio is promising.
_LEAST_PREDICTED, _LEAST_DECOMPOSED, _PROMISING = 0.95, 0.3, 0.75
_FOLDED_CELLS, _FOLDED_SAMPLE, _FOLDED_RANK = 1 << 14, 64, 8


def _folds_well(field: Field) -> bool:
    """Tell whether a long signal, folded into a square, has a low rank on a sample of rows and columns."""
    values, side = field.values.reshape(-1), math.isqrt(field.values.size)
    if values.size < _FOLDED_CELLS or field.holes:
        return False
    sample = sub_grid(values[: side * side].reshape(side, side), _FOLDED_SAMPLE**2).astype(np.float64)
    return bool(np.linalg.svd(sample, compute_uv=False)[_FOLDED_RANK] < field.error_scale)


def _least_bits_on_grid(field: Field) -> float:
    """Return about the bits a value that no model gets below if it takes the nodes in the order given."""
    estimate = screening.estimate(field)
    share = _LEAST_DECOMPOSED if estimate.ratio < _PROMISING else _LEAST_PREDICTED
    return estimate.predictor_bits * min(estimate.ratio, 1) * share


def _automatic(field: Field, effort: Effort, workers: int) -> Encoded:
    """Start with the mesh model or a grid's, and try a spline or a train where the size so far leaves it a chance."""
    best = on_mesh(field, effort, workers)
    if not best or effort == "best" or field.bits(best) > _least_bits_on_grid(field):
        quick = rounded.quickly(field, workers) if effort == "default" else None
        best = smallest(quick or grids.encode(field, effort, workers), best)
    if effort == "fast" or field.values.size < _FEWEST_CELLS or len(best.data) < _FEWEST_BYTES:
        return best
    if field.coords is not None and field.bits(best) < _MOST_BITS:
        best = smallest(best, spline(field, effort, workers, insist=False))
    axes = sum(length > 1 for length in field.values.shape)
    if (
        (axes >= _MANY_AXES and field.bits(best) < _MOST_BITS)
        or (axes == 1 and _folds_well(field))
        or periodic_folding(field)
    ):
        best = smallest(best, train(field, effort, workers))
    return best


def _predict(field: Field, effort: Effort, workers: int) -> Encoded:
    return on_mesh(field, effort, workers) or predicted(field, effort, workers)


def _tensor_train(field: Field, effort: Effort, workers: int) -> Encoded:
    return train(field, effort, workers) or decomposed(field, effort, workers)


def _functional(field: Field, effort: Effort, workers: int) -> Encoded:
    from tcompress.codec.models.functional.model import MOST_AXES

    if field.coords is not None and field.coords.shape[-1] > MOST_AXES:
        raise InputError(
            f"method 'functional' takes coords of up to {MOST_AXES} dimensions, not {field.coords.shape[-1]}: "
            "use 'auto', or tcompress.tensors.fit for a model that can be evaluated"
        )
    return spline(field, effort, workers, insist=True) or decomposed(field, effort, workers)


_METHODS: dict[Method, Callable[[Field, Effort, int], Encoded]] = {
    "auto": _automatic,
    "predict": _predict,
    "tucker": decomposed,
    "tt": _tensor_train,
    "functional": _functional,
}


def encode(field: Field, options: Options, workers: int) -> Encoded:
    """Return the field under the model that `options` names, or the one that suits it best."""
    field = replace(field, series=True) if options.series else field
    return constant.encode(field) or _METHODS[options.method](field, options.effort, workers)

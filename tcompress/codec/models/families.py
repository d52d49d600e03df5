"""When the models for many axes and for meshes are tried. Their modules load only then."""

import math
from collections.abc import Callable

import numpy as np

from tcompress.codec.models import screening
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.settings import Effort
from tcompress.errors import InputError
from tcompress.tensors.folding import sub_grid

Encoder = Callable[[Field, Effort, int], Encoded]
_FEWEST_CELLS = 1 << 12
_FEWEST_BYTES = 256  # below which there is next to nothing left to gain
_MANY_AXES = 5
# Past these bits a value, a field has too much detail for a train or a spline to win.
_MOST_BITS = 1.5
_GRID_LUCK = 0.3  # a model may beat the screening by so much, where it sees more than its boxes
_FOLDED_CELLS, _FOLDED_SAMPLE, _FOLDED_RANK = 1 << 14, 64, 8


def _on_mesh(field: Field, effort: Effort, workers: int) -> Encoded | None:
    if field.coords is None:
        return None
    from tcompress.codec.models.mesh import model

    return model.encode(field, effort, workers) if field.coords[..., 0].size >= model.FEWEST_NODES else None


def _train(field: Field, effort: Effort, workers: int) -> Encoded | None:
    from tcompress.codec.models.train import encoder

    return encoder.encode(field, effort, workers)


def _spline(store: Encoder, insist: bool, field: Field, effort: Effort, workers: int) -> Encoded | None:
    from tcompress.codec.models.functional import encoder

    return encoder.encode(field, effort, workers, lambda grid: store(grid, effort, workers), insist)


def _folds_well(field: Field) -> bool:
    """Tell whether a long signal, folded into a square, has a low rank on a sample of rows and columns."""
    values, side = field.values.reshape(-1), math.isqrt(field.values.size)
    if values.size < _FOLDED_CELLS or field.holes:
        return False
    sample = sub_grid(values[: side * side].reshape(side, side), _FOLDED_SAMPLE**2).astype(np.float64)
    return bool(np.linalg.svd(sample, compute_uv=False)[_FOLDED_RANK] < field.error_scale)


def _least_bits_on_grid(field: Field) -> float:
    """Return about the bits a value that no model gets below if it takes the nodes in the order given."""
    outlook = screening.look(field)
    return outlook.predictor * min(outlook.odds, 1) * _GRID_LUCK


def predicted(on_grid: Encoder, field: Field, effort: Effort, workers: int) -> Encoded:
    """Predict from neighbours in space if the field lies on a mesh."""
    return _on_mesh(field, effort, workers) or on_grid(field, effort, workers)


def train(tucker: Encoder, field: Field, effort: Effort, workers: int) -> Encoded:
    return _train(field, effort, workers) or tucker(field, effort, workers)


def functional(tucker: Encoder, field: Field, effort: Effort, workers: int) -> Encoded:
    from tcompress.codec.models.functional.model import MOST_AXES

    if field.coords is not None and field.coords.shape[-1] > MOST_AXES:
        raise InputError(
            f"method 'functional' takes coords of up to {MOST_AXES} dimensions, not {field.coords.shape[-1]}: "
            "use 'auto', or tcompress.tensors.fit for a model that can be evaluated"
        )
    return _spline(tucker, True, field, effort, workers) or tucker(field, effort, workers)


def automatic(on_grid: Encoder, tucker: Encoder, field: Field, effort: Effort, workers: int) -> Encoded:
    """Try these models beside the usual ones, where the size so far leaves them a chance."""
    best = _on_mesh(field, effort, workers)
    if not best or effort == "best" or field.bits(best) > _least_bits_on_grid(field):
        best = smallest(on_grid(field, effort, workers), best)
    if effort == "fast" or field.values.size < _FEWEST_CELLS or len(best.data) < _FEWEST_BYTES:
        return best
    if field.coords is not None and field.bits(best) < _MOST_BITS:
        best = smallest(best, _spline(tucker, False, field, effort, workers))
    axes = sum(length > 1 for length in field.values.shape)
    if (axes >= _MANY_AXES and field.bits(best) < _MOST_BITS) or (axes == 1 and _folds_well(field)):
        best = smallest(best, _train(field, effort, workers))
    return best

"""Which model a field gets: the one that the user names, or else the smallest of those that stand a chance."""

import math
from collections.abc import Callable
from dataclasses import replace

from tcompress.codec.models import constant
from tcompress.codec.models.base import Encoded, Field, smallest
from tcompress.codec.models.selection import grids, rounded, screening, trains
from tcompress.codec.models.selection.candidates import decomposed, on_mesh, predicted, spline
from tcompress.spec.options import Effort, Method, Options

_FEWEST_CELLS, _FEWEST_BYTES = 1 << 12, 256  # below either, another model has next to nothing to gain
# Coordinates of so many dimensions are a study's parameters, and a functional train can gain much on few of its runs.
_MANY_INPUTS, _FEWEST_RUNS = 4, 512
_MOST_BITS = 1.5  # a value; a field that takes more has too much detail for a spline to win
# The shares of the screening's estimate that the predictor may take, and Tucker where its ratio is promising.
_LEAST_PREDICTED, _LEAST_DECOMPOSED, _PROMISING = 0.95, 0.3, 0.75


def _least_bits_on_grid(field: Field) -> float:
    """Return about the bits a value that no model gets below if it takes the nodes in the order given."""
    estimate = screening.estimate(field)
    share = _LEAST_DECOMPOSED if estimate.ratio < _PROMISING else _LEAST_PREDICTED
    return estimate.predictor_bits * min(estimate.ratio, 1) * share


def _functional_train(field: Field, effort: Effort, workers: int, best: Encoded | None) -> Encoded | None:
    """Return the functional train of a field with coordinates, unless a sample says that it will not beat `best`."""
    from tcompress.codec.models.functional_train.screening import has_chance

    most_bits = field.bits(best) if best else math.inf
    if best and not has_chance(field, effort, most_bits):
        return None
    from tcompress.codec.models.functional_train import encoder

    def store(weights: Field) -> Encoded:
        # The weights are often few and smooth, and on so few cells the choice for grids does not try Tucker.
        rival = decomposed(weights, effort, workers) if weights.values.size < _FEWEST_CELLS else None
        return constant.encode(weights) or smallest(grids.encode(weights, effort, workers), rival)

    return encoder.encode(field, effort, workers, store, most_bits)


def _over_points(field: Field, effort: Effort, workers: int, best: Encoded) -> Encoded:
    """Try a spline on a large field that is cheap already, and then a functional train."""
    assert field.coords is not None
    is_large = field.values.size >= _FEWEST_CELLS
    if is_large and field.bits(best) < _MOST_BITS:
        best = smallest(best, spline(field, effort, workers, insist=False))
    if is_large or (field.coords.shape[-1] >= _MANY_INPUTS and field.values.size >= _FEWEST_RUNS):
        best = smallest(best, _functional_train(field, effort, workers, best))
    return best


def _automatic(field: Field, effort: Effort, workers: int) -> Encoded:
    """Start with the mesh model or a grid's, and try a function or a tensor train where it has a chance."""
    best = on_mesh(field, effort, workers)
    if not best or effort == "best" or field.bits(best) > _least_bits_on_grid(field):
        quick = rounded.quickly(field, workers) if effort == "default" else None
        best = smallest(quick or grids.encode(field, effort, workers), best)
    if effort == "fast" or len(best.data) < _FEWEST_BYTES:
        return best
    if field.coords is not None:
        best = _over_points(field, effort, workers, best)
    return smallest(best, trains.on_a_signal(field, effort, workers))


def _predict(field: Field, effort: Effort, workers: int) -> Encoded:
    return on_mesh(field, effort, workers) or predicted(field, effort, workers)


def _tensor_train(field: Field, effort: Effort, workers: int) -> Encoded:
    return trains.train(field, effort, workers) or decomposed(field, effort, workers)


def _functional(field: Field, effort: Effort, workers: int) -> Encoded:
    best = spline(field, effort, workers, insist=True)
    if field.coords is not None and (rival := _functional_train(field, effort, workers, best)):
        best = smallest(rival, best)
    return best or decomposed(field, effort, workers)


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

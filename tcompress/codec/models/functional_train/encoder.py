"""Quantising a fitted functional train, and sharing the bytes between it and its corrections."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.models import balance, rates, registry
from tcompress.codec.models.base import ABSENT, Encoded, Field, everything
from tcompress.codec.models.correction import Synthesis
from tcompress.codec.models.functional import nested
from tcompress.codec.models.functional_train import fitting
from tcompress.codec.models.functional_train.model import Function, Site, to_bytes
from tcompress.codec.models.functional_train.samples import Samples
from tcompress.codec.models.train.encoder import store_in_turn
from tcompress.spec.options import Effort
from tcompress.tensors.decompositions.train import right_orthogonal

_SEARCH_RATIO = {"fast": 3.0, "default": 1.6, "best": 1.25}
_BIAS_CELLS, _BIAS_NODES = 1 << 15, 1 << 10  # the mean miss is measured on so many cells, and at least so many nodes
_HIGHEST_LEVEL = 1 << 26
_ROUNDING = 0.38  # added to a magnitude before it is rounded down; a smaller level takes fewer bits


def encode(
    field: Field, effort: Effort, workers: int, store: Callable[[Field], Encoded], most_bits: float
) -> Encoded | None:
    """Return None if the field looks set to take over `most_bits` a value. `store` encodes the modes' weights."""
    samples = Samples.of(field)
    if not (found := fitting.fit(samples, effort, most_bits)):
        return None
    approximate, guess = partial(_quantised, field, found, store), found.first_unit(samples.step)
    encoded = balance.encode(field, approximate, guess, _SEARCH_RATIO[effort], effort, workers)
    return encoded._replace(names=("functional",))


def _quantised(
    field: Field, found: fitting.Fit, store: Callable[[Field], Encoded], unit: float
) -> tuple[bytes, Synthesis]:
    """Return the bytes of the train with its coefficients in whole units, and its synthesis."""
    assert field.coords is not None
    leading, exact = field.values.shape[: 1 - field.coords.ndim], right_orthogonal(found.chain.cores)
    unit = max(unit, float(np.linalg.norm(exact[0])) / _HIGHEST_LEVEL)
    axes, sites, weights_data, weights = iter(found.chain.order), [], b"", None

    def store_weights(core: Array) -> Array:
        nonlocal weights_data, weights
        if core.size == 1:
            return np.ones(core.shape)
        weights_data, by_mode = nested.encode(store, (core.shape[2], *leading), core[0].T, unit / math.sqrt(12))
        weights = by_mode.T.reshape(*leading, -1)
        return by_mode.T[None]

    def store_site(core: Array) -> Array:
        axis, levels = next(axes), np.trunc(core / unit + np.copysign(_ROUNDING, core)).astype(np.int32)
        width = np.flatnonzero(levels.any(axis=(0, 2))).max(initial=0) + 1
        sites.append(Site(axis, found.bases[axis].first(width), levels[:, :width]))
        return levels * unit

    store_in_turn(exact, unit, [store_weights, *[store_site] * len(found.bases)])
    # Rounding the largest coefficients leaves a bias, which would take many more bytes to shift away.
    offset = _mean_miss(field, Function(field.coords, weights, sites, unit, 0.0))
    data = registry.tag("functional-train") + to_bytes(sites, unit, offset) + weights_data
    return data, Function(field.coords, weights, sites, unit, offset).synthesise


def _mean_miss(field: Field, function: Function) -> float:
    """Return the mean of the misses that will get no correction, on a sample of the nodes."""
    assert field.coords is not None
    samples, leading = Samples.of(field), field.values.shape[: 1 - field.coords.ndim]
    some = slice(None, None, rates.stride(len(samples.nodes), max(_BIAS_CELLS // len(samples.slices), _BIAS_NODES)))
    numbers = samples.slices[:, some]
    misses = numbers - function.at(everything(leading), samples.nodes[some]).reshape(numbers.shape)
    left = misses[(numbers != ABSENT) & (np.abs(misses) < field.step / 2)]
    return float(left.mean()) if left.size else 0.0

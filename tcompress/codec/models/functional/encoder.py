"""Fitting the functional model, whose grid is stored as a field of its own."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.models import balance, registry
from tcompress.codec.models.base import Encoded, Field
from tcompress.codec.models.correction import Synthesis
from tcompress.codec.models.functional import fitting, nested
from tcompress.codec.models.functional.model import MOST_AXES, SHORTEST, Domain, Splines, most_coefficients, points_of
from tcompress.codec.models.mesh import layout
from tcompress.codec.models.mesh import model as mesh
from tcompress.spec.options import Effort

_GUESS = 0.1  # the error of the stored grid, in steps of the field
_SEARCH_RATIO = {"fast": 3.0, "default": 1.6, "best": 1.3}
_PATCH = 1 << 13  # points
# Past this error, in steps, corrections would cost too much. A patch is mostly edges, so it is allowed more.
_HOPELESS, _HOPELESS_PATCH = 0.25, 0.75


def encode(
    field: Field, effort: Effort, workers: int, store: Callable[[Field], Encoded], insist: bool
) -> Encoded | None:
    """Return None if no grid fits within the format's limits or, unless `insist`, if the field is too rough."""
    points = points_of(field.values.shape, field.coords)
    columns, leading = layout.known(points), field.values.shape[: 1 - points.ndim]
    box = Domain(columns.min(axis=1), columns.max(axis=1))
    axes = max(1, int(np.count_nonzero(box.highs > box.lows)))
    if axes > MOST_AXES or math.prod(leading) * SHORTEST**axes > most_coefficients(field.values.size):
        return None
    # Along a Morton curve, successive points use the same coefficients.
    order = layout.curve_order(columns)
    slices = field.values.reshape(-1, len(order))
    points_in_order, step = points.reshape(len(order), -1)[order], max(field.error_scale, 2)
    if not insist and not _may_fit(field, box, points_in_order, slices[len(slices) // 2][order], step, effort):
        return None
    slices = slices.take(order, axis=1)
    if not (found := fitting.fit(box, points_in_order, slices, step, effort, math.inf if insist else _HOPELESS)):
        return None
    shape = (*leading, *found.grids.shape[1:])
    header = registry.tag("functional") + found.domain.to_bytes() + wire.counts(*found.grids.shape[1:])
    stored = partial(nested.encode, store, shape)
    grids = fitting.simplified(found, points_in_order, slices, step, effort, lambda *given: stored(*given)[1])

    def approximate(error: float) -> tuple[bytes, Synthesis]:
        data, decoded = stored(grids, error)
        return header + data, partial(Splines.of(found.domain, decoded.reshape(shape), len(leading)).synthesise, points)

    encoded = balance.encode(field, approximate, _GUESS * step, _SEARCH_RATIO[effort], effort, workers)
    return encoded._replace(names=("functional",))


def _may_fit(field: Field, box: Domain, points: Array, values: Array, step: float, effort: Effort) -> bool:
    """Try one slice, first on a patch of its points that is rougher than most, and then on all."""
    patches = len(points) // _PATCH
    if patches >= 4:
        jumps = np.abs(np.diff(np.maximum(values[: patches * _PATCH], 0).reshape(patches, -1))).sum(axis=1)
        start = _PATCH * int(np.argsort(jumps)[patches * 2 // 3])
        some = points[start : start + _PATCH]
        columns = layout.known(some)
        own = Domain(columns.min(axis=1), columns.max(axis=1))
        if not (found := fitting.fit(own, some, values[None, start : start + _PATCH], step, effort, _HOPELESS_PATCH)):
            return False
        # Where a node's own neighbours miss it by much, only the grid that the values came from can do better.
        if effort != "best" and not found.domain.linear and mesh.roughness(field, effort) > _HOPELESS * len(columns):
            return False
    return (
        field.values.size == len(points) or fitting.fit(box, points, values[None], step, effort, _HOPELESS) is not None
    )

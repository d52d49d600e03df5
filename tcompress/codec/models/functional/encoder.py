"""Fitting the functional model, whose grid is stored as a field of its own."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tcompress.codec import wire
from tcompress.codec.models import balance, registry
from tcompress.codec.models.base import ABSENT, ANY_STEP, HIGHEST_TOP, Encoded, Field
from tcompress.codec.models.correction import Synthesis
from tcompress.codec.models.functional import fitting
from tcompress.codec.models.functional.model import (
    MOST_AXES,
    SHORTEST,
    Domain,
    Splines,
    most_coefficients,
    points_of,
    squeezed,
)
from tcompress.codec.models.mesh import layout
from tcompress.codec.settings import Effort

_GUESS = 0.1  # the error of the stored grid, in steps of the field
_UNITS_PER_ERROR = 32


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
    slices, sorted_points = (
        field.values.reshape(-1, len(order)).take(order, axis=1),
        points.reshape(len(order), -1)[order],
    )

    def fit(rows: slice, insist: bool) -> fitting.Fit | None:
        return fitting.fit(
            box, sorted_points, slices[rows], slices[rows] != ABSENT, field.error_scale, effort, insist
        )

    if not insist and len(slices) > 1 and not fit(slice(len(slices) // 2, len(slices) // 2 + 1), False):
        return None
    if not (found := fit(slice(None), insist)):
        return None
    header = registry.tag("functional") + found.domain.to_bytes() + wire.counts(*found.grids.shape[1:])
    grids = found.grids.reshape(*leading, *found.grids.shape[1:])
    origin, span = float(grids.min()), float(np.ptp(grids))

    def approximate(error: float) -> tuple[bytes, Synthesis]:
        unit = max(error / _UNITS_PER_ERROR, span / (HIGHEST_TOP - 1))
        numbers = np.rint((grids - origin) / unit).astype(np.int32)
        top = int(numbers.max())
        stored = store(Field(numbers.reshape(squeezed(grids.shape)), top, ANY_STEP, _UNITS_PER_ERROR))
        splines = Splines.of(found.domain, stored.decoded.reshape(grids.shape) * unit + origin, len(leading))
        data = header + wire.reals(origin, unit) + wire.counts(top) + wire.sized(stored.data)
        return data, partial(splines.synthesise, points)

    encoded = balance.encode(field, approximate, _GUESS * max(field.error_scale, 2), effort, workers)
    return encoded._replace(names=("functional",))

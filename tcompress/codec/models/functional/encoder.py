"""Fitting the functional model, whose grid of coefficients is stored as a field of its own."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tcompress.codec import wire
from tcompress.codec.models import balance, registry
from tcompress.codec.models.base import ABSENT, ANY_STEP, HIGHEST_TOP, Encoded, Field
from tcompress.codec.models.correction import Synthesis
from tcompress.codec.models.functional import fitting, spline
from tcompress.codec.models.functional.model import (
    MOST_AXES,
    SHORTEST,
    Spline,
    most_coefficients,
    points_of,
    squeezed,
)
from tcompress.codec.models.mesh import layout
from tcompress.codec.settings import Array, Effort

_POINTS_PER_COEFFICIENT = 2
_ITERATIONS = {"fast": 8, "default": 24, "best": 60}
# In steps of the field: the error at which a grid is fine enough, and the first guess for storing it.
_AIM, _GUESS = 0.04, 0.1
_HOPELESS = 0.25
_UNITS_PER_ERROR = 32


def encode(
    field: Field, effort: Effort, workers: int, store: Callable[[Field], Encoded], insist: bool
) -> Encoded | None:
    """Return None if no grid fits within the format's limits or, unless `insist`, if the field is too rough."""
    points = points_of(field.values.shape, field.coords)
    columns, leading = layout.known(points), field.values.shape[: 1 - points.ndim]
    lows, highs = columns.min(axis=1), columns.max(axis=1)
    places = spline.fractions(points.reshape(-1, len(columns)).T, lows, highs)
    if places.shape[1] > MOST_AXES or math.prod(leading) * SHORTEST ** places.shape[1] > most_coefficients(
        field.values.size
    ):
        return None
    # Along a Morton curve, successive points use the same coefficients.
    order = np.argsort(layout.morton_codes(layout.positions(columns, layout.STRETCHED)), kind="stable")
    slices, places = field.values.reshape(-1, len(places))[:, order], places[order]
    if (
        not insist
        and len(slices) > 1
        and _fit(slices[[len(slices) // 2]], places, field, effort, False) is None
    ):
        return None
    if (grids := _fit(slices, places, field, effort, insist)) is None:
        return None
    header = registry.tag("functional") + wire.reals(*lows, *highs) + wire.counts(*grids.shape[1:])
    grids, origin, span = grids.reshape(*leading, *grids.shape[1:]), float(grids.min()), float(np.ptp(grids))

    def approximate(error: float) -> tuple[bytes, Synthesis]:
        unit = max(error / _UNITS_PER_ERROR, span / (HIGHEST_TOP - 1))
        numbers = np.rint((grids - origin) / unit).astype(np.int32)
        top = int(numbers.max())
        stored = store(Field(numbers.reshape(squeezed(grids.shape)), top, ANY_STEP, _UNITS_PER_ERROR))
        decoded = Spline.of(lows, highs, origin, unit, stored.decoded.reshape(grids.shape), len(leading))
        data = header + wire.reals(origin, unit) + wire.counts(top) + wire.sized(stored.data)
        return data, partial(decoded.synthesise, points)

    encoded = balance.encode(field, approximate, _GUESS * max(field.error_scale, 2), effort, workers)
    return encoded._replace(names=("functional",))


def _fit(slices: Array, places: Array, field: Field, effort: Effort, insist: bool) -> Array | None:
    """Give up once even a cubic's full rate of convergence would leave the finest grid too far off."""
    most, step = len(places) / _POINTS_PER_COEFFICIENT, field.error_scale
    present = slices != ABSENT
    for grids, error in fitting.refinements(
        places, slices * present, present, most, _AIM * step, _ITERATIONS[effort]
    ):
        if (
            not insist
            and error * min(grids[0].size / most, 1) ** (spline.ORDER / places.shape[1]) > _HOPELESS * step
        ):
            return None
    return grids

"""Fields that only rise or only fall along time, such as running totals.

A model's errors would let such a field turn back. So its values are first rounded by one function for the whole
variable, which never swaps two values, and the rounded values are then stored exactly. That keeps the order
along every axis, and across the borders of chunks.
"""

import math
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.bias.balance import ErrorShares
from tcompress.codec.lattices.even import cast, snapped_unit
from tcompress.spec.tolerance import Tolerance

# Shares of the limits at which the rounding is tried, until one has no bias. The last cannot have any.
FINENESSES = (1, 0.97, 0.94, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.25, 0.17, 0.1, 0.05, 0.025, 0.009)
_UNIFORM = 1.7  # the largest error of rounding over its root mean square, or a little less


def _largest_error(tolerance: Tolerance) -> float:
    """Return the one absolute limit that the rounding keeps."""
    parts = (tolerance, *tolerance.component_limits)
    least = min(limit for part in parts for limit in (part.absolute, *part.level_errors))
    return min(least, _UNIFORM * tolerance.variable_rms) * tolerance.ordered


def _spacing(values: Array, tolerance: Tolerance) -> Array | float:
    """Return the spacing of the grid at each value, or 0 where the values must stay as they are."""
    error, is_whole = _largest_error(tolerance), values.dtype.kind != "f"
    largest = max(map(abs, tolerance.extremes))
    if is_whole and largest >= 2.0**51:
        return 0.0
    if tolerance.relative == math.inf:
        rounding = 0.0 if is_whole else largest * float(np.finfo(values.dtype).eps)
        return snapped_unit(error - rounding / 2, is_whole) if error > 4 * rounding else 0.0
    # Powers of two, so that the grid of each size holds the ends of that size's interval, and is exact in the dtype.
    sizes = np.maximum(np.abs(values, dtype=float), tolerance.floor)
    limits = np.minimum(np.ldexp(min(tolerance.relative * tolerance.ordered, 0.5), np.frexp(sizes)[1] - 1), error)
    return np.ldexp(1.0, np.frexp(limits)[1]) * (limits > 0)


def _fixed_points(dtype: np.dtype, tolerance: Tolerance) -> Array:
    """Return the values that stay as they are, and that no other value may pass."""
    markers = np.array(tolerance.missing.values, dtype)
    if dtype.kind == "f":
        above = np.array(tolerance.thresholds, dtype)
        above = np.where(above < np.array(tolerance.thresholds), np.nextafter(above, math.inf), above)
        beside = [np.nextafter(markers, -math.inf), np.nextafter(markers, math.inf), np.nextafter(above, -math.inf)]
    else:
        above = np.ceil(tolerance.thresholds).astype(dtype)
        beside = [markers - 1, markers + 1, above - 1]
    points = np.concatenate([np.array((*tolerance.kept, *tolerance.extremes), dtype), above, *beside])
    return np.unique(points[(points >= tolerance.extremes[0]) & (points <= tolerance.extremes[-1])])


def rounded(values: Array, tolerance: Tolerance) -> tuple[Array, Tolerance]:
    """Return real values on the variable's grid, and a tolerance under which a snapped encoding leaves them there."""
    spacing, exact = _spacing(values, tolerance), Tolerance(absolute=0.0, missing=tolerance.missing)
    if not np.any(spacing):
        return values, exact
    moves, points = ~tolerance.missing.mask(values) & (spacing > 0), _fixed_points(values.dtype, tolerance)
    on_grid = np.rint(values / np.asarray(spacing, float)) * spacing
    for point in points:
        np.minimum(on_grid, point, out=on_grid, where=values <= point)
        np.maximum(on_grid, point, out=on_grid, where=values >= point)
    cast(np.where(moves, on_grid, 0), result := np.empty_like(values))
    np.copyto(result, values, where=~moves)
    if np.ndim(spacing):
        return result, exact
    error = float(spacing) / 2 if values.dtype.kind != "f" else float(spacing) / snapped_unit(1.0, False)
    return result, replace(exact, absolute=error, kept=tuple(points.tolist()))


def unbiased_fineness(values: Array, tolerance: Tolerance) -> float:
    """Return the first fineness, from the tolerance's own on, that suits a box of values."""
    finer = (each for each in FINENESSES if each <= tolerance.ordered)
    return next((each for each in finer if _is_fine_enough(values, replace(tolerance, ordered=each))), FINENESSES[-1])


def _is_fine_enough(values: Array, tolerance: Tolerance) -> bool:
    """Tell whether the rounding leaves a box of values without bias, and within any limit on the average error."""
    present = ~tolerance.missing.mask(values)
    errors = np.subtract(rounded(values, tolerance)[0], values, out=np.zeros(values.shape), where=present, dtype=float)
    bound: Array | float = min(_largest_error(replace(tolerance, ordered=1.0)), tolerance.variable_rms)
    if tolerance.relative < math.inf:
        bound = np.minimum(bound, tolerance.relative * np.maximum(np.abs(values, dtype=float), tolerance.floor))
    shares = np.divide(errors, bound, out=np.zeros(values.shape, np.float32), where=errors != 0)
    is_close = np.sum(np.square(errors / tolerance.variable_rms), where=errors != 0) <= 0.999 * present.sum()
    return bool(is_close) and not ErrorShares(shares, present).are_biased(tolerance.slicing)

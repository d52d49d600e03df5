"""Values that no cell may cross, reach or leave."""

import math
from typing import Any

import numpy as np

from tcompress.errors import InputError
from tcompress.spec.packing import Packing

MOST_THRESHOLDS = 1000


def checked_thresholds(given: Any) -> tuple[float, ...] | None:
    """Return one threshold or several, in ascending order, or None if there are none."""
    try:
        values = np.asarray(given)
    except ValueError:
        values = np.asarray(None)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or not np.isfinite(values).all():
        raise InputError(f"thresholds must be a finite number or a list of such, not {given!r}")
    if values.size > MOST_THRESHOLDS:
        raise InputError(f"a variable can have at most {MOST_THRESHOLDS:,} thresholds, not {values.size:,}")
    return tuple(np.unique(values.astype(float)).tolist()) or None


def cuts(thresholds: tuple[float, ...], dtype: np.dtype, packing: Packing | None) -> tuple[float, ...]:
    """Return stored values such that `<`, `==` and `>` give the same for all that lie between the same two.

    NumPy compares a float32 with the threshold as float32 holds it, and unpacks in the precision of the packing. So
    each way to round counts.

    >>> cuts((0.5,), np.dtype("f4"), None)
    (0.5, 0.5000000000000001)
    """
    places = np.array(thresholds, float)
    with np.errstate(over="ignore"):
        if packing:
            doubt = 2 * packing.epsilon * (np.abs(places) + abs(float(packing.offset))) / packing.unit
            places = (places - float(packing.offset)) / float(packing.scale)
            places = np.concatenate([places - doubt, places, places + doubt])
        elif dtype.kind == "f":
            places = np.append(places, places.astype(dtype))
    return tuple(np.unique([places, np.nextafter(places, math.inf)]).tolist())

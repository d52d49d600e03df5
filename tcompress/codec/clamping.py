"""Bringing floats into a range, with the same bits on any machine.

Where 0.0 meets -0.0, NumPy's `clip` picks one by its version, and `minimum` and `maximum` by the processor.
"""

import numpy as np

from tcompress.base.arrays import Array
from tcompress.compiled.jit import kernel


@kernel
def _confine(values: Array, low: float, high: float) -> None:
    for cell in range(values.size):
        raised = low if values[cell] < low else values[cell]
        values[cell] = high if raised > high else raised


def confine(values: Array, low: float, high: float) -> Array:
    """Change only the values that lie outside, and so no NaN or zero within. Contiguous float64 changes in place."""
    values = np.require(values, np.float64, ("C", "A", "W"))
    _confine(values.reshape(-1), float(low), float(high))
    return values


def at_least(values: Array, low: Array | float) -> Array:
    """Raise values in place. One that equals `low` takes its bits."""
    np.copyto(values, low, where=values <= low)
    return values


def at_most(values: Array, high: Array | float) -> Array:
    """Lower values in place. One that equals `high` takes its bits."""
    np.copyto(values, high, where=values >= high)
    return values

"""The values of a chunk that may mark missing cells, for a filter that cannot read `_FillValue`.

Each stays exact, and no other value is rounded to it. So a wrong guess costs bytes, and nothing else.
"""

import math

import numpy as np

from tcompress.spec.survey import Survey

# The markers that are in common use even where data lie on both sides of them.
CUSTOMARY = (-1, -9, -99, -999, -9999, -99999, -32767, 999, 9999, 99999, -99.9, -999.9, -99.99, -999.99, 999.9, 9999.9)
_MOST_DIGITS = 5
_HALF_PRECISION, _SINGLE_PRECISION = 2.0**-10, 2.0**-23


def likely_markers(survey: Survey, dtype: np.dtype) -> tuple[float, ...]:
    """Return the customary markers in a chunk's range, and its extremes if they are round numbers.

    >>> likely_markers(Survey((-2.5, -2.4871534, 0.0, 7.1230474)), np.dtype("f4"))
    (-2.5, -1)
    """
    # The cells that are not written yet hold 0, which must not hide the extreme next to it.
    nonzero = [value for value in survey.extremes if value]
    markers = [value for value in nonzero[:1] + nonzero[1:][-1:] if _is_round(value, dtype)]
    # Among floats, 0 is the grid value of all that is small. Among integers it often means "no data".
    if dtype.kind in "iu" and 0 in (survey.minimum, survey.maximum):
        markers.append(0)
    low, high, holds_fractions = survey.minimum, survey.maximum, dtype.kind in "fc"
    return (*markers, *[each for each in CUSTOMARY if low < each < high and (holds_fractions or each % 1 == 0)])


def _is_round(value: float, dtype: np.dtype) -> bool:
    """Tell whether a value is whole or has few digits. A float64 may have been a float32 before."""
    precision = _HALF_PRECISION if dtype.char == "e" else _SINGLE_PRECISION
    return value % 1 == 0 or math.isclose(value, float(f"{value:.{_MOST_DIGITS}g}"), rel_tol=precision / 2)

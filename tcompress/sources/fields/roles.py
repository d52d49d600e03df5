"""Which variables are fields, and why each of the others stays exact."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.sources.conventions.interface import FIELD
from tcompress.sources.fields.ordered import all_ordered, ordered_rows
from tcompress.sources.model import SourceVariable
from tcompress.spec.attributes import packing_of
from tcompress.spec.missing import Missing
from tcompress.spec.survey import Survey

SMALLEST_FIELD = 4096
SMALL = "small"
MOST_CATEGORIES = 256
PIECE_CELLS = 1 << 16
# Applies a function to each block of a variable, here or on a cluster.
Scan = Callable[[Callable[[Array], Any]], Iterator[Any]]


def exact_reason(variable: SourceVariable, role: str | None) -> str:
    """Say why a variable with this role stays exact, as far as can be told without its values."""
    if reason := stored_reason(variable) or (role if role != FIELD else None):
        return reason
    if variable.values.dtype.kind in "iu" and not packing_of(variable.attrs):
        return "integers"
    return SMALL if variable.size < SMALLEST_FIELD else ""


def stored_reason(variable: SourceVariable) -> str:
    """Say why a variable cannot be lossy even when it is named."""
    if variable.size == 0:
        return "empty"
    return variable.pinned or {"S": "text", "U": "text", "b": "flags", "M": "time", "m": "time"}.get(
        variable.values.dtype.kind, ""
    )


def has_ordered_rows(variable: SourceVariable, is_stacked: bool, scan: Scan) -> bool:
    """Tell whether a variable of one or two axes, beside one that stacks files, is strictly ordered along every row."""
    shape = variable.values.shape
    long_axes = [axis for axis in range(is_stacked, len(shape)) if shape[axis] > 1]
    if variable.values.dtype.kind not in "iuf" or len(shape) - is_stacked > 2 or not long_axes:
        return False
    axis = long_axes[-1]  # A single column is taken as a row.
    return all_ordered(scan(partial(ordered_rows, axis=axis)), shape[axis])


def holds_categories(dtype: np.dtype, missing: Missing, survey: Survey, scan: Scan) -> bool:
    """Tell whether floats take only a few different values, all of them whole numbers."""
    # The extremes settle the matter for nearly every real field, with no more reading.
    known = (*survey.extremes, *survey.sentinels)
    if dtype.kind != "f" or len(known) < 2 or not all(float(value).is_integer() for value in known):
        return False
    seen: set[float] = set()
    for codes in scan(partial(codes_in, missing=missing)):
        if codes is None or len(seen := seen | codes) > MOST_CATEGORIES:
            return False
    return True


def codes_in(block: Array, missing: Missing) -> set[float] | None:
    """Return the different values, unless there are many or some are not whole."""
    values, seen = block.ravel("K"), set[float]()
    for start in range(0, values.size, PIECE_CELLS):
        piece = values[start : start + PIECE_CELLS]
        present = np.unique(piece[~missing.mask(piece)])
        if np.any(present != np.rint(present)) or len(seen := seen | set(present.tolist())) > MOST_CATEGORIES:
            return None
    return seen

"""Which variables are fields, and why each of the others stays exact."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from tcompress.codec.settings import Array, Missing
from tcompress.codec.survey import Survey
from tcompress.container.conventions import packing_of
from tcompress.container.recipe import ZERO_SHARE
from tcompress.sources.conventions import text
from tcompress.sources.model import Variable
from tcompress.sources.relations import ROLES, named_by

SMALLEST_FIELD = 4096
MOST_CATEGORIES = 256
PIECE_CELLS = 1 << 16
# Applies a function to each block of a variable, here or on a cluster.
Scan = Callable[[Callable[[Array], Any]], Iterator[Any]]

STANDARD_NAMES = {
    "coordinate": r"(grid_)?(latitude|longitude)|projection_[xy]_(angular_)?coordinate",
    "time": r"time|forecast_reference_time|forecast_period",
    "cell measure": r"cell_area|cell_thickness|ocean_volume",
}
UNITS = {"coordinate": r"degrees?[_ ]?(north|east|n|e)", "time": r"\w+ +(since|after|from|ref|@) +[-+]?\d.*"}
# For files that follow no convention. Matched against the whole name, in any letter case.
NAMES = {
    "coordinate": r"x|y|(nav_|geo|grid_|[tuvx])?(lat|lon|long|latitude|longitude)s?(2d|_(u|v|t|c|m|rho|psi))?"
    r"|c(lat|lon|long)|[xy]_?coords?|z_?coords?|coord(inate)?s?_?[xyz]?",
    "time": r"x?times?|time_(counter|centered|instant)|timestamps?",
    "cell bounds": r".+_(bnds|bounds|vertices)|(bounds|vertices)_.+",
    "cell measure": r"[tu]?area|areacell[ao]|volcello|cell_(area|volume)|d[xy][tu]|e[123][tuvfw](_0)?",
    "mesh geometry": r"(lat|lon|x|y|z|area)(cell|edge|vertex|triangle)|(dc|dv|angle|weightson)edge"
    r"|kiteareasonvertex|meshdensity|zgrid|mapfac_\w+|mf_vx_inv|(sin|cos)alpha|vertices|nodes|points",
}


def exact_reasons(variables: Mapping[str, Variable]) -> dict[str, str]:
    """Say why each variable that is no field stays exact, as far as names and attributes tell."""
    pointed = {
        target: role
        for variable in variables.values()
        for attr, role in ROLES.items()
        for target in named_by(variable, attr, variables)
    }
    reasons = {
        name: stored_reason(variable) or pointed.get(name) or declared_role(variable, variables)
        for name, variable in variables.items()
    }
    for name, variable in variables.items():
        if not reasons[name] and variable.values.dtype.kind in "iu" and not packing_of(variable.attrs):
            reasons[name] = "integers"
        if not reasons[name] and variable.size < SMALLEST_FIELD:
            reasons[name] = "small"
    return {name: reason for name, reason in reasons.items() if reason}


def stored_reason(variable: Variable) -> str:
    """Say why a variable cannot be lossy even when it is named."""
    if variable.size == 0:
        return "empty"
    return variable.pinned or {"S": "text", "U": "text", "b": "flags", "M": "time", "m": "time"}.get(
        variable.values.dtype.kind, ""
    )


def declared_role(variable: Variable, variables: Mapping[str, Variable]) -> str:
    attrs, shape = variable.attrs, variable.values.shape
    group, name = posixpath.split(variable.name)
    # Older files give fields an `axis` too, with a letter for each dimension.
    has_axis = len(text(attrs, "axis")) == 1 or "_CoordinateAxisType" in attrs
    if variable.is_scale or variable.dims == (name,) or has_axis:
        return "coordinate"
    if "cf_role" in attrs:
        return "mesh geometry"
    if attrs.keys() & {"flag_values", "flag_masks", "flag_meanings"}:
        return "category codes"
    for table, word in ((STANDARD_NAMES, text(attrs, "standard_name")), (UNITS, text(attrs, "units")), (NAMES, name)):
        for role, pattern in table.items():
            if re.fullmatch(pattern, word, re.IGNORECASE):
                return role
    # Elsewhere "z" is geopotential and "t" is temperature.
    x = variables.get(posixpath.join(group, "X" if name.isupper() else "x"))
    if name in ("z", "Z") and (len(shape) == 1 or (x is not None and x.values.shape == shape)):
        return "coordinate"
    return "time" if name == "t" and len(shape) == 1 and not text(attrs, "units") else ""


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


def has_offset_zeros(variable: Variable, missing: Missing, survey: Survey, scan: Scan) -> bool:
    """Tell whether many values unpack to zero from a stored value that is not zero itself."""
    packing = packing_of(variable.attrs)
    if packing is None or not packing.offset:
        return False
    zero = round(packing.origin) if variable.values.dtype.kind in "iu" else packing.origin
    if abs(zero - packing.origin) > 1e-3 or not survey.minimum <= zero <= survey.maximum:
        return False
    zeros, count = np.sum(list(scan(partial(count_of, value=zero, missing=missing))), axis=0).tolist()
    return zeros > 0 and zeros >= ZERO_SHARE * count


def count_of(block: Array, value: float, missing: Missing) -> tuple[int, int]:
    """Count the cells that hold a value, and all that are not missing."""
    present = block[~missing.mask(block)]
    return int(np.count_nonzero(present == value)), present.size

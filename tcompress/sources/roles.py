"""Which variables are fields, and why each of the others stays exact."""

import posixpath
import re
from collections.abc import Iterator, Mapping

import numpy as np

from tcompress.codec.settings import Missing
from tcompress.container.conventions import packing_of
from tcompress.container.recipe import ZERO_SHARE
from tcompress.sources.conventions import missing_of, text
from tcompress.sources.model import Variable
from tcompress.sources.tiles import Workspace, blocks

SMALLEST_FIELD = 4096
MOST_CATEGORIES = 256

# Attributes whose words name other variables, and what that makes those.
POINTERS = {
    "coordinates": "coordinate",
    "bounds": "cell bounds",
    "climatology": "cell bounds",
    "edges": "cell bounds",
    "cell_measures": "cell measure",
    "formula_terms": "formula term",
    "grid_mapping": "coordinate",
    "node_coordinates": "mesh geometry",
    "edge_coordinates": "mesh geometry",
    "face_coordinates": "mesh geometry",
    "volume_coordinates": "mesh geometry",
}
STANDARD_NAMES = {
    "coordinate": r"(grid_)?(latitude|longitude)|projection_[xy]_(angular_)?coordinate",
    "time": r"time|forecast_reference_time|forecast_period",
    "cell measure": r"cell_area|cell_thickness|ocean_volume",
}
UNITS = {"coordinate": r"degrees?[_ ]?(north|east|n|e)", "time": r"\w+ +since +[-+]?\d.*"}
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
        for attr, role in POINTERS.items()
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


def named_by(variable: Variable, attr: str, variables: Mapping[str, Variable]) -> Iterator[str]:
    """Yield the variables that an attribute names. As in CF, the nearest enclosing group wins."""
    for word in text(variable.attrs, attr).replace(",", " ").split():
        group = variable.name
        while group and not word.endswith(":"):
            group = posixpath.dirname(group)
            name = posixpath.normpath(posixpath.join("/", group, word)).lstrip("/")
            if name in variables:
                yield name
                break


def declared_role(variable: Variable, variables: Mapping[str, Variable]) -> str:
    attrs, shape = variable.attrs, variable.values.shape
    group, name = posixpath.split(variable.name)
    if variable.is_scale or variable.dims == (name,) or text(attrs, "axis") or "_CoordinateAxisType" in attrs:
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


def holds_categories(variable: Variable, missing: Missing, space: Workspace) -> bool:
    """Tell whether floats take only a few different values, all of them whole numbers."""
    values = variable.values
    if values.dtype.kind != "f" or variable.continuous:
        return False
    seen = np.empty(0, values.dtype)
    for box in blocks(values, variable.grain, space):
        block = values[box].ravel("K")
        # The first piece settles the matter for nearly every real field.
        for start in range(0, block.size, 1 << 16):
            piece = block[start : start + (1 << 16)]
            present = piece[~missing.mask(piece)]
            if np.any(present != np.rint(present)):
                return False
            seen = np.union1d(seen, present[present != seen[0]] if seen.size else present)
            if seen.size > MOST_CATEGORIES:
                return False
    return seen.size > 1


def has_offset_zeros(variable: Variable, space: Workspace) -> bool:
    """Tell whether many values unpack to zero from a stored value that is not zero itself."""
    packing, values = packing_of(variable.attrs), variable.values
    if packing is None or not packing.offset:
        return False
    zero = round(packing.origin) if values.dtype.kind in "iu" else packing.origin
    if abs(zero - packing.origin) > 1e-3:
        return False
    missing, zeros, count = missing_of(variable), 0, 0
    for box in blocks(values, variable.grain, space):
        block = values[box]
        present = block[~missing.mask(block)]
        zeros, count = zeros + int(np.count_nonzero(present == zero)), count + present.size
    return zeros > 0 and zeros >= ZERO_SHARE * count

"""The variables that a variable's attributes and dimensions name, by the CF and UGRID conventions."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from tcompress.sources.conventions import text
from tcompress.sources.model import SourceVariable

# Attributes whose words name other variables, and what that makes those.
ROLES = {
    "coordinates": "coordinate",
    "grid_mapping": "coordinate",
    "coordinate_interpolation": "coordinate",
    "interpolation_parameters": "coordinate",
    "bounds": "cell bounds",
    "bounds_tie_points": "cell bounds",
    "climatology": "cell bounds",
    "edges": "cell bounds",
    "cell_measures": "cell measure",
    "formula_terms": "formula term",
    "node_coordinates": "mesh geometry",
    "edge_coordinates": "mesh geometry",
    "face_coordinates": "mesh geometry",
    "volume_coordinates": "mesh geometry",
}
# These name variables that a variable needs, but say nothing of whether they are fields.
OTHER_POINTERS = re.compile(
    r"ancillary_variables|quantization|tie_point_mapping|geometry|nodes|(part_)?node_count|interior_ring"
    r"|mesh|location_index_set|volume_shape_type|\w+_connectivity"
)
# In these a word before a colon is a variable too. Elsewhere it is a key, as in "area: cell_area".
KEYED_BY_VARIABLES = ("grid_mapping", "coordinate_interpolation")


def named_by(variable: SourceVariable, attr: str, variables: Mapping[str, SourceVariable]) -> Iterator[str]:
    """Yield the variables that an attribute names."""
    for word, colon in re.findall(r"([^\s,:]+)(:?)", text(variable.attrs, attr)):
        if (attr in KEYED_BY_VARIABLES or not colon) and (name := nearest(word, variable, variables)):
            yield name


def nearest(word: str, variable: SourceVariable, variables: Mapping[str, SourceVariable]) -> str | None:
    """Look a name or a path up from a variable's group, and then from each that encloses it."""
    group = variable.name
    while group := group.rstrip("/"):
        group = posixpath.dirname(group)
        if (name := posixpath.normpath(posixpath.join("/", group, word)).lstrip("/")) in variables:
            return name
    return None


def coordinate_of(
    variable: SourceVariable, dim: str, length: int, variables: Mapping[str, SourceVariable]
) -> str | None:
    """Find a dimension's coordinate variable: in an enclosing group, or else in any, from the top down."""
    if name := nearest(dim, variable, variables):
        return name
    alike = (
        name
        for name, other in variables.items()
        if posixpath.basename(name) == dim and (other.dims, other.values.shape) == ((dim,), (length,))
    )
    return min(alike, key=lambda name: name.count("/"), default=None)


def with_companions(names: list[str], variables: Mapping[str, SourceVariable]) -> set[str]:
    """Add all that some variables need in order to be understood: coordinates, bounds, meshes and the like."""
    # The counts or indices of a ragged or gathered array are named by nothing, and name dimensions instead.
    ragged = {
        name: text(each.attrs, "sample_dimension") or each.dims[0]
        for name, each in variables.items()
        if each.dims and each.attrs.keys() & {"sample_dimension", "instance_dimension", "compress"}
    }
    identifiers = [name for name, each in variables.items() if text(each.attrs, "cf_role").endswith("_id")]
    all_lengths = {dim: n for each in variables.values() for dim, n in zip(each.dims or (), each.values.shape)}
    found, pending = set(names), list(names)
    while pending:
        variable = variables[pending.pop()]
        lengths = dict(zip(variable.dims or (), variable.values.shape))
        targets = f"{text(variable.attrs, 'compress')} {text(variable.attrs, 'instance_dimension')}".split()
        lengths |= {dim: all_lengths[dim] for dim in targets if dim in all_lengths}
        needed = [coordinate_of(variable, dim, length, variables) for dim, length in lengths.items()]
        needed += [name for name, dim in ragged.items() if dim in lengths]
        needed += [name for name in identifiers if (variables[name].dims or ("",))[0] in lengths]
        for attr in variable.attrs:
            if attr in ROLES or OTHER_POINTERS.fullmatch(attr):
                needed += named_by(variable, attr, variables)
        pending += set(filter(None, needed)) - found
        found.update(pending)
    return found

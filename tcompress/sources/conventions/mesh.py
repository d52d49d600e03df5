"""Finding the coordinates of fields on unstructured meshes."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from tcompress.sources.conventions import text
from tcompress.sources.model import SourceVariable

LONGITUDE = re.compile(r"lon|degrees?_?e", re.IGNORECASE)


def mesh_coordinates(
    field: SourceVariable, candidates: Iterable[Sequence[str]], variables: Mapping[str, SourceVariable]
) -> tuple[str, ...]:
    """Name the two or three variables that place each index of a field's last axis, longitude first."""
    if not field.dims:
        return ()
    for names in candidates:
        found = [
            variables[name]
            for name in dict.fromkeys(names)
            if name in variables and name != field.name and is_place(variables[name], field)
        ]
        if len(found) in (2, 3):
            return tuple(each.name for each in sorted(found, key=lambda each: not is_longitude(each)))
    return ()


def is_place(coordinate: SourceVariable, field: SourceVariable) -> bool:
    """Leave out times and identifiers, which a `coordinates` attribute may list too."""
    is_number = coordinate.values.dtype.kind == "f" or "scale_factor" in coordinate.attrs
    is_time = " since " in text(coordinate.attrs, "units")
    return is_number and not is_time and len(coordinate.values.shape) == 1 and lies_on(field, [coordinate])


def is_longitude(variable: SourceVariable) -> bool:
    words = (posixpath.basename(variable.name), text(variable.attrs, "units"), text(variable.attrs, "standard_name"))
    return any(LONGITUDE.search(word) for word in words)


def lies_on(field: SourceVariable, coordinates: Sequence[SourceVariable]) -> bool:
    """Tell whether a field's last axes are those of some coordinates, or of one table of points."""
    is_table = len(coordinates) == 1 and len(coordinates[0].values.shape) > 1
    for coordinate in coordinates:
        rank = len(coordinate.values.shape) - is_table
        if not rank or field.values.shape[-rank:] != coordinate.values.shape[:rank]:
            return False
        if field.dims and coordinate.dims and field.dims[-rank:] != coordinate.dims[:rank]:
            return False
    return True

"""The CF and UGRID conventions, whose attributes count whether or not the file declares them."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from tcompress.sources.conventions.attributes import text
from tcompress.sources.conventions.interface import (
    CATEGORY_CODES,
    CELL_MEASURE,
    COORDINATE,
    MESH_GEOMETRY,
    TIME,
    Convention,
    role_of_word,
)
from tcompress.sources.conventions.labels import labelled, labels
from tcompress.sources.conventions.relations import ROLES, named_by, nearest
from tcompress.sources.model import SourceVariable
from tcompress.spec.structure import Components

STANDARD_NAMES = {
    COORDINATE: r"(grid_)?(latitude|longitude)|projection_[xy]_(angular_)?coordinate",
    TIME: r"time|forecast_reference_time|forecast_period",
    CELL_MEASURE: r"cell_area|cell_thickness|ocean_volume",
}
UNITS = {COORDINATE: r"degrees?[_ ]?(north|east|n|e)", TIME: r"\w+ +(since|after|from|ref|@) +[-+]?\d.*"}
# Any one of these attributes tells what a coordinate measures.
TIME_SIGNS = {"axis": "T", "_CoordinateAxisType": "Time", "units": UNITS[TIME], "standard_name": "time|forecast_period"}
VERTICAL_SIGNS = {
    "axis": "Z",
    "cartesian_axis": "Z",
    "_CoordinateAxisType": "GeoZ|Height|Pressure",
    "positive": "up|down",
    "formula_terms": r"(?s).+",
    "units": r"(h|k|hecto|kilo)?(pa|pascals?)|(m|d|milli|deci)?bars?|mb|atm|(sigma_)?level|layer",
    "standard_name": r"(air|sea_water)_pressure|altitude|(geopotential_)?height(_above_\w+)?|depth(_below_\w+)?"
    r"|model_level_number|air_potential_temperature|(atmosphere|ocean)_\w+_coordinate(_g[12])?",
}
HORIZONTAL_SIGNS = {"axis": "X|Y", "units": UNITS[COORDINATE], "standard_name": STANDARD_NAMES[COORDINATE]}
LABEL_SUFFIXES = ("", "_name", "_names", "_label", "_labels")  # after the dimension's name


class CF(Convention):
    def covers_file(self) -> bool:
        return bool(re.search(r"\b(CF|COARDS|UGRID)\b", text(self.root, "Conventions"), re.IGNORECASE))

    def role(self, variable: SourceVariable) -> str | None:
        attrs = variable.attrs
        if variable.name in self._pointed_at:
            return self._pointed_at[variable.name]
        # Older files give fields an `axis` too, with a letter for each dimension.
        has_axis = len(text(attrs, "axis")) == 1 or "_CoordinateAxisType" in attrs
        if variable.is_scale or variable.dims == (posixpath.basename(variable.name),) or has_axis:
            return COORDINATE
        if "cf_role" in attrs:
            return MESH_GEOMETRY
        if attrs.keys() & {"flag_values", "flag_masks", "flag_meanings"}:
            return CATEGORY_CODES
        return role_of_word(STANDARD_NAMES, text(attrs, "standard_name")) or role_of_word(UNITS, text(attrs, "units"))

    def time_axis(self, field: SourceVariable) -> int | None:
        return self._axis_with(field, lambda coordinate: shows(coordinate, TIME_SIGNS))

    def vertical_axis(self, field: SourceVariable) -> int | None:
        return self._axis_with(field, lambda coordinate: shows(coordinate, VERTICAL_SIGNS))

    def components(self, field: SourceVariable) -> Components | None:
        for axis, coordinate in self._coordinates(field, LABEL_SUFFIXES):
            # Labelled stations and profiles hold one quantity, at different places.
            is_place = "cf_role" in coordinate.attrs or (field.dims or ())[axis] in self._dimensions_of_places
            if not is_place and (components := labelled(field, axis, labels(coordinate))):
                return components
        return None

    def mesh_coordinates(self, field: SourceVariable) -> Iterator[Sequence[str]]:
        variables = self.variables
        for mesh in named_by(field, "mesh", variables):
            yield list(named_by(variables[mesh], f"{text(field.attrs, 'location')}_coordinates", variables))
        yield list(named_by(field, "coordinates", variables))

    @cached_property
    def _pointed_at(self) -> dict[str, str]:
        """The roles of the variables that other variables' attributes name."""
        return {
            target: role
            for variable in self.variables.values()
            for attr, role in ROLES.items()
            for target in named_by(variable, attr, self.variables)
        }

    @cached_property
    def _dimensions_of_places(self) -> set[str]:
        vectors = (each for each in self.variables.values() if len(each.values.shape) == 1)
        return {dim for each in vectors if shows(each, HORIZONTAL_SIGNS) for dim in each.dims or ()}

    def _coordinates(
        self, field: SourceVariable, suffixes: Sequence[str] = ("",)
    ) -> Iterator[tuple[int, SourceVariable]]:
        """Yield the variables that run along one of a field's axes, with that axis: auxiliary coordinates last."""
        dims = field.dims or ()
        own = [nearest(dim + suffix, field, self.variables) for dim in dims for suffix in suffixes]
        for name in filter(None, (*own, *named_by(field, "coordinates", self.variables))):
            coordinate = self.variables[name]
            along = coordinate.dims or ()
            has_characters = len(along) == 2 and coordinate.values.dtype.kind == "S" and along[1] not in dims
            if len(along) - has_characters == 1 and along[0] in dims:
                yield dims.index(along[0]), coordinate

    def _axis_with(self, field: SourceVariable, is_wanted: Callable[[SourceVariable], bool]) -> int | None:
        for axis, coordinate in self._coordinates(field):
            dim = (field.dims or ())[axis]
            # The stations' altitudes do not make their dimension a vertical one.
            may_tell = posixpath.basename(coordinate.name) == dim or dim not in self._dimensions_of_places
            if may_tell and is_wanted(coordinate):
                return axis
        return None


def shows(coordinate: SourceVariable, signs: dict[str, str]) -> bool:
    return any(re.fullmatch(pattern, text(coordinate.attrs, attr), re.IGNORECASE) for attr, pattern in signs.items())

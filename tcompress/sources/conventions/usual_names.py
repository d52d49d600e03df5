"""The names that geometry and dimensions usually have, for whatever no convention explains."""

import posixpath
from collections.abc import Iterator, Sequence

from tcompress.sources.conventions.attributes import text
from tcompress.sources.conventions.interface import (
    CELL_BOUNDS,
    CELL_MEASURE,
    COORDINATE,
    MESH_GEOMETRY,
    TIME,
    Convention,
    axis_named,
    role_of_word,
)
from tcompress.sources.model import SourceVariable

NAMES = {
    COORDINATE: r"x|y|(nav_|geo|grid_|[tuvx])?(lat|lon|long|latitude|longitude)s?(2d|_(u|v|t|c|m|rho|psi))?"
    r"|c(lat|lon)|[xy]_?coords?|z_?coords?|coord(inate)?s?_?[xyz]?",
    TIME: r"x?times?|time_(counter|centered|instant)|timestamps?",
    CELL_BOUNDS: r".+_(bnds|bounds|vertices)|(bounds|vertices)_.+",
    CELL_MEASURE: r"[tu]?area|areacell[ao]|volcello|cell_(area|volume)|d[xy][tu]|e[123][tuvfw](_0)?",
    MESH_GEOMETRY: r"vertices|nodes|points",
}
TIME_DIMENSIONS = r"t|n?times?\d*|time_\w+|\w+_time|(time)?steps?"
VERTICAL_DIMENSIONS = (
    r"(n|i|p|o|m|al)?(lev|level|lvl)s?(_?\d+)?|model_level_number|lv_\w+|lev(grnd|soi|lak)"
    r"|\w*(layer|level)s?|depth[tuvw]?|(height|alt|altitude|isobaric)(_?\d+)?|isobaricInhPa|pres|pressure|pfull|phalf"
    r"|n?z1?|z_?[twli]|z_w_(top|bot)|z_t_150m|s_(rho|w)|s[tw]_ocean|sigma|hybrid"
)
# By the mesh's dimension: of CAM-SE, and of ICON.
MESH_COORDINATES = {"ncol": ("lon", "lat"), "ncells": ("clon", "clat")}


class UsualNames(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        (group, name), shape = posixpath.split(variable.name), variable.values.shape
        # Elsewhere "z" is geopotential and "t" is temperature.
        x = self.variables.get(posixpath.join(group, "X" if name.isupper() else "x"))
        if name in ("z", "Z") and (len(shape) == 1 or (x is not None and x.values.shape == shape)):
            return COORDINATE
        if name == "Y" and len(shape) > 2 and x is None:  # the mass fractions of a reacting flow
            return None
        if name == "t" and len(shape) == 1 and not text(variable.attrs, "units"):
            return TIME
        return role_of_word(NAMES, name)

    def time_axis(self, field: SourceVariable) -> int | None:
        return axis_named(TIME_DIMENSIONS, field)

    def vertical_axis(self, field: SourceVariable) -> int | None:
        return axis_named(VERTICAL_DIMENSIONS, field)

    def mesh_coordinates(self, field: SourceVariable) -> Iterator[Sequence[str]]:
        if field.dims and (names := MESH_COORDINATES.get(field.dims[-1])):
            yield [posixpath.join(posixpath.dirname(field.name), name) for name in names]

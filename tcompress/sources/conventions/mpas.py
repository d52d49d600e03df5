"""The meshes of MPAS. Their names count in any file, since tools that cut one up often drop its attributes."""

import posixpath
from collections.abc import Iterator, Sequence

from tcompress.sources.conventions.interface import MESH_GEOMETRY, Convention, axis_named, role_of_word
from tcompress.sources.model import SourceVariable

NAMES = {
    MESH_GEOMETRY: r"(lat|lon|x|y|z|area)(cell|edge|vertex|triangle)|(dc|dv|angle|weightson)edge"
    r"|kiteareasonvertex|meshdensity|zgrid"
}
VERTICAL_DIMENSIONS = r"n(Vert|Soil|Ozn|Aer)Levels(P[12])?|nIsoLevels\w*|n(Ice|Snow)Layers|nVertInterfaces"
LOCATIONS = {"nCells": "Cell", "nEdges": "Edge", "nVertices": "Vertex"}


class MPAS(Convention):
    def covers_file(self) -> bool:
        return "on_a_sphere" in self.root

    def role(self, variable: SourceVariable) -> str | None:
        return role_of_word(NAMES, posixpath.basename(variable.name))

    def vertical_axis(self, field: SourceVariable) -> int | None:
        return axis_named(VERTICAL_DIMENSIONS, field)

    def mesh_coordinates(self, field: SourceVariable) -> Iterator[Sequence[str]]:
        if field.dims and (location := LOCATIONS.get(field.dims[-1])):
            for pair in (("lon", "lat"), ("x", "y")):
                yield [posixpath.join(posixpath.dirname(field.name), axis + location) for axis in pair]

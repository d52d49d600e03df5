"""The output of WRF. Its names count in any file, since tools that cut it up often drop its attributes."""

import posixpath

from tcompress.sources.conventions.interface import (
    COORDINATE,
    MESH_GEOMETRY,
    TIME,
    Convention,
    axis_named,
    role_of_word,
)
from tcompress.sources.model import SourceVariable

NAMES = {
    COORDINATE: r"[xc](lat|long)(_[uvmc])?",
    TIME: r"xtime|times",
    MESH_GEOMETRY: r"mapfac_\w+|mf_vx_inv|(sin|cos)alpha",
}
VERTICAL_DIMENSIONS = r"bottom_top(_stag)?|(soil|snow|snso)_layers_stag|num_metgrid_levels|num_s[tm]_layers"


class WRF(Convention):
    def covers_file(self) -> bool:
        return "WEST-EAST_GRID_DIMENSION" in self.root

    def role(self, variable: SourceVariable) -> str | None:
        return role_of_word(NAMES, posixpath.basename(variable.name))

    def vertical_axis(self, field: SourceVariable) -> int | None:
        return axis_named(VERTICAL_DIMENSIONS, field)

"""The data dumps of Enzo: a group for each grid, which holds its fields and its particles."""

import posixpath
import re

from tcompress.sources.conventions.interface import (
    FIELD,
    IDENTIFIERS,
    PARTICLE_GEOMETRY,
    PARTICLE_WEIGHTS,
    TIME,
    Convention,
    role_of_word,
)
from tcompress.sources.model import SourceVariable

GRID = re.compile(r"Grid\d{8,}/")
PARTICLE_NAMES = {
    PARTICLE_GEOMETRY: r"(tracer_)?particle_position_[xyz]",  # Readers drop a particle that has left its grid.
    PARTICLE_WEIGHTS: r"particle_(initial_)?mass",
    IDENTIFIERS: r"particle_(index|type)",
    TIME: r"creation_time",  # Its sign tells stars from dark matter.
}


class Enzo(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        group, name = posixpath.split(variable.name)
        if GRID.match(variable.name):
            return role_of_word(PARTICLE_NAMES, name) or FIELD
        # A dump that is not packed has a file for each grid, and no groups.
        return role_of_word(PARTICLE_NAMES, name) if not group and "particle_position_x" in self.variables else None

"""The snapshots and halo catalogues of Gadget, whose layout AREPO, GIZMO and SWIFT share."""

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
from tcompress.sources.conventions.labels import labelled, labels
from tcompress.sources.model import SourceVariable
from tcompress.spec.structure import Components

PARTICLES = re.compile(r"Part(icle)?Type\d+/")
HALOS = re.compile(r"(Group|Subhalo)/\1")
NAMES = {
    PARTICLE_GEOMETRY: r"\w*(Coordinates|Positions?|Pos|Hsml)|CenterOfMass|(Group|Subhalo)CM"
    r"|SmoothingLengths?|Softenings?|Volume",
    PARTICLE_WEIGHTS: r"Mass(es)?|\w*(Initial|BH_|Subgrid|Dynamical)Mass(es)?|(Group|Subhalo)Mass\w*|Group_M_\w+",
    IDENTIFIERS: r"(Particle|Parent|Tracer)IDs?",
    TIME: r"\w*StellarFormationTime|Birth(Times|ScaleFactors)",  # In AREPO its sign tells stars from wind.
}


class Gadget(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        if not (PARTICLES.match(variable.name) or HALOS.match(variable.name)):
            return None
        return role_of_word(NAMES, posixpath.basename(variable.name)) or FIELD

    def components(self, field: SourceVariable) -> Components | None:
        """SWIFT names the columns of a table such as the elements' mass fractions."""
        if not PARTICLES.match(field.name):
            return None
        columns = self.variables.get(f"SubgridScheme/NamedColumns/{posixpath.basename(field.name)}")
        return labelled(field, 1, labels(columns))

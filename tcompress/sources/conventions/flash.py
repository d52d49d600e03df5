"""The plot, checkpoint and particle files of FLASH, whose fields have the axes (block, z, y, x)."""

from functools import cached_property

from tcompress.sources.conventions.interface import FIELD, MESH_GEOMETRY, PARTICLE_TABLE, Convention
from tcompress.sources.conventions.labels import labelled, labels
from tcompress.sources.model import SourceVariable
from tcompress.spec.structure import Components

PARTICLES = "tracer particles"
ROLES = {
    "bounding box": MESH_GEOMETRY,
    "block size": MESH_GEOMETRY,
    "coordinates": MESH_GEOMETRY,
    PARTICLES: PARTICLE_TABLE,
}
# Any one of these tells FLASH, since a file that was cut down may have lost the others.
MARKERS = {"bounding box", "block size", "refine level", "unknown names", PARTICLES}


class Flash(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        if not self._is_flash:
            return None
        return FIELD if variable.name in self._unknowns else ROLES.get(variable.name)

    def components(self, field: SourceVariable) -> Components | None:
        return labelled(field, 1, labels(self.variables.get("particle names"))) if field.name == PARTICLES else None

    @cached_property
    def _is_flash(self) -> bool:
        return any(marker in self.variables for marker in MARKERS)

    @cached_property
    def _unknowns(self) -> set[str]:
        """FLASH's word for its fields. Their datasets' names are padded to four characters in some versions."""
        names = labels(self.variables.get("unknown names"))
        return {*names, *(name.ljust(4) for name in names)}

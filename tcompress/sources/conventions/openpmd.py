"""The openPMD standard: meshes and particles, under the paths that the root's attributes give."""

import posixpath
import re

from tcompress.sources.conventions.attributes import text
from tcompress.sources.conventions.interface import (
    FIELD,
    IDENTIFIERS,
    PARTICLE_GEOMETRY,
    PARTICLE_WEIGHTS,
    TIME,
    Convention,
)
from tcompress.sources.conventions.labels import labelled
from tcompress.sources.model import SourceVariable
from tcompress.spec.structure import Components

PARTICLE_RECORDS = {
    # A particle lies at the sum of these two, so neither may move.
    "position": PARTICLE_GEOMETRY,
    "positionOffset": PARTICLE_GEOMETRY,
    "particlePatches": PARTICLE_GEOMETRY,
    "id": IDENTIFIERS,
    "weighting": PARTICLE_WEIGHTS,
    "weight": PARTICLE_WEIGHTS,
    "mass": PARTICLE_WEIGHTS,
    "charge": PARTICLE_WEIGHTS,
    "time": TIME,
    "timeOffset": TIME,
}


class OpenPMD(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        if self._below("meshesPath", variable):
            return FIELD  # A mesh's geometry is all in attributes.
        if parts := self._below("particlesPath", variable):
            return next((PARTICLE_RECORDS[part] for part in parts if part in PARTICLE_RECORDS), FIELD)
        return None

    def components(self, field: SourceVariable) -> Components | None:
        """The first axis of a `thetaMode` mesh holds mode 0, and then the two parts of each higher mode."""
        record = self.source.groups.get(posixpath.dirname(field.name), {}) | field.attrs
        if text(record, "geometry") != "thetaMode" or len(field.values.shape) != 3:
            return None
        modes = range(1, field.values.shape[0] // 2 + 1)
        return labelled(field, 0, ["mode 0", *(f"mode {m} {part}" for m in modes for part in ("real", "imaginary"))])

    def _below(self, path_attr: str, variable: SourceVariable) -> list[str]:
        """Return the parts of a variable's path below an iteration's meshes or particles, if it lies there."""
        if "openPMD" not in self.root or not (path := text(self.root, path_attr)):
            return []
        base = text(self.root, "basePath") or "/data/%T/"
        parts = [part for part in f"{base}/{path}".split("/") if part not in ("", ".")]
        prefix = "".join(re.escape(part).replace("%T", r"\d+") + "/" for part in parts)
        return variable.name[match.end() :].split("/") if (match := re.match(prefix, variable.name)) else []

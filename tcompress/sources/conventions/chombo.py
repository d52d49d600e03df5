"""The plot files of Chombo, which AMReX writes too.

A level's values lie in one flat array, box after box, and within a box component after component.
"""

import re

import numpy as np

from tcompress.base.boxes import Box
from tcompress.sources.conventions.attributes import text
from tcompress.sources.conventions.interface import FIELD, MESH_GEOMETRY, PARTICLE_TABLE, UNKNOWN_LAYOUT, Convention
from tcompress.sources.conventions.labels import names_or_numbers
from tcompress.sources.model import Attrs, SourceVariable
from tcompress.spec.attributes import numbers
from tcompress.spec.structure import Components

FLAT_ARRAY = re.compile(r"(?P<stem>(.*/)?level_\d+/[^/]+):datatype=(?P<number>\d+)")
PARTICLES = re.compile(r"(.*/)?level_\d+/particles:data")
# These hold the components once for each direction, or for irregular cells, in runs that the offsets do not give.
UNEVEN_BOXES = re.compile(r"Flux|Edge|EB")


class Chombo(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        array = FLAT_ARRAY.fullmatch(variable.name)
        if PARTICLES.fullmatch(variable.name) or (array and "num_component_real" in self.root):
            return PARTICLE_TABLE
        if not array:
            return None
        if self._count(array["stem"]) == 1:
            return FIELD
        if not (components := self.components(variable)):
            return UNKNOWN_LAYOUT
        # A mapped grid's nodes come in a plot file of their own.
        return MESH_GEOMETRY if set(components.names) <= {"x", "y", "z"} else FIELD

    def components(self, field: SourceVariable) -> Components | None:
        if not (array := FLAT_ARRAY.fullmatch(field.name)):
            return None
        count, offsets = self._count(array["stem"]), self.variables.get(f"{array['stem']}:offsets={array['number']}")
        if count < 2 or offsets is None or UNEVEN_BOXES.search(text(self._attrs(array["stem"]), "objectType")):
            return None
        if not (runs := runs_of(field, offsets, count)):
            return None
        names = [text(self.root, f"component_{index}") for index in range(count)]
        return Components(0, names_or_numbers(names, count), runs)

    def _attrs(self, stem: str) -> Attrs:
        return self.source.groups.get(f"{stem}_attributes", {})

    def _count(self, stem: str) -> int:
        """Count the components in each of a level's arrays; 0 if the file does not say."""
        if f"{stem}:datatype=1" in self.variables and f"{stem}:offsets=1" not in self.variables:
            return 1  # AMReX can give each component an array of its own, and they share their offsets.
        counts = [*numbers(self._attrs(stem), "comps"), *numbers(self.root, "num_components")]
        return int(counts[0]) if counts and np.isfinite(counts[0]) else 0


def runs_of(field: SourceVariable, offsets: SourceVariable, count: int) -> tuple[int, ...]:
    """Cut each box, ghost cells and all, into `count` equal runs. Return none if the offsets do not fit."""
    if len(field.values.shape) != 1 or len(offsets.values.shape) != 1 or offsets.values.dtype.kind not in "iu":
        return ()
    if offsets.size < 2 or count > field.size:
        return ()
    edges = np.asarray(offsets.values[Box.whole(offsets.values.shape).slices]).astype(np.int64)
    sizes = np.diff(edges)
    if edges[0] != 0 or edges[-1] != field.size or np.any(edges[1:] < edges[:-1]) or np.any(sizes % count):
        return ()
    return tuple(np.repeat(sizes[sizes > 0] // count, count).tolist())

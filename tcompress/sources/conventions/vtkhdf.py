"""VTK's HDF5 format. Fields lie in the groups PointData and CellData, and the mesh lies beside them."""

import posixpath

from tcompress.sources.conventions.attributes import text
from tcompress.sources.conventions.interface import FIELD, IDENTIFIERS, MESH_GEOMETRY, TIME, Convention, role_of_word
from tcompress.sources.model import SourceVariable

# The meanings that make an array something other than a field.
MEANINGS = {IDENTIFIERS: r"(Global|Pedigree|Process)Ids", MESH_GEOMETRY: r"RationalWeights|HigherOrderDegrees|TCoords"}


class VTKHDF(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        group, name = posixpath.split(variable.name)
        parts = group.split("/")
        if parts[0] != "VTKHDF" or "FieldData" in parts:  # FieldData may hold anything.
            return None
        if "Steps" in parts:
            return TIME if name == "Values" else MESH_GEOMETRY
        if not {"PointData", "CellData"} & set(parts):
            return MESH_GEOMETRY
        # An array's meaning is an attribute of its own, or one of its group that names it.
        attrs = self.source.groups.get(group, {})
        meanings = [text(variable.attrs, "Attribute"), *(key for key in attrs if text(attrs, key) == name)]
        return next(filter(None, (role_of_word(MEANINGS, meaning) for meaning in meanings)), FIELD)

    def time_axis(self, field: SourceVariable) -> int | None:
        """A grid's steps have an axis of their own. Those of other types lie end to end."""
        dataset, groups = posixpath.dirname(posixpath.dirname(field.name)), self.source.groups
        is_grid = text(groups.get(dataset, {}), "Type") in ("ImageData", "RectilinearGrid", "StructuredGrid")
        return 0 if is_grid and f"{dataset}/Steps" in groups and len(field.values.shape) > 2 else None

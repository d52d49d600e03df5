"""Variables whose values count or index the cells of other dimensions, by the CF and UGRID conventions.

Cutting such a dimension and copying the variable as it is would tie values to the wrong places.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tcompress.sources.conventions import text
from tcompress.sources.conventions.relations import named_by, nearest
from tcompress.sources.model import SourceVariable

ELEMENTS = ("node", "edge", "face", "volume")
COUNTS, POINTS = "counts runs of", "points into"
# The connectivity of MPAS, ICON and FVCOM, which no attribute declares, by the dimension that it points into.
MODEL_CONNECTIVITY = {
    "nCells": r"cellsOn(Cell|Edge|Vertex)",
    "nEdges": r"edgesOn(Cell|Edge|Vertex)",
    "nVertices": r"verticesOn(Cell|Edge)",
    "cell": r"neighbor_cell_index|adjacent_cell_of_edge|cells_of_vertex",
    "edge": r"edge_of_cell|edges_of_vertex",
    "vertex": r"vertex_of_cell|edge_vertices|vertices_of_vertex",
    "node": r"nv|nbsn",
    "nele": r"nbe|nbve",
}


@dataclass(frozen=True)
class Index:
    """One such variable."""

    name: str
    meaning: str  # what it does to its targets, as in "counts"
    targets: tuple[str, ...]  # the dimensions that its values refer to
    rows: tuple[str, ...]  # its own dimensions along which any part of it is still right

    @property
    def is_count(self) -> bool:
        """Whether it holds the lengths of the runs that make up its target."""
        return self.meaning == COUNTS


def indices(variables: Mapping[str, SourceVariable]) -> list[Index]:
    finders = (_ragged_and_gathered, _geometry, _mesh, _model_mesh, _tie_points)
    return [index for each in variables.values() for find in finders for index in find(each, variables)]


def _ragged_and_gathered(variable: SourceVariable, _: Mapping[str, SourceVariable]) -> Iterator[Index]:
    for attr, meaning in (("sample_dimension", COUNTS), ("instance_dimension", POINTS), ("compress", POINTS)):
        targets = tuple(word.rpartition("/")[2] for word in text(variable.attrs, attr).split())
        if targets and variable.dims and variable.values.dtype.kind in "iuf":
            yield Index(variable.name, meaning, targets, () if meaning == COUNTS else variable.dims)


def _geometry(container: SourceVariable, variables: Mapping[str, SourceVariable]) -> Iterator[Index]:
    nodes = _dims(container, "node_coordinates", variables)
    for attr in ("node_count", "part_node_count"):
        yield from (Index(name, COUNTS, nodes, ()) for name in named_by(container, attr, variables))


def _mesh(variable: SourceVariable, variables: Mapping[str, SourceVariable]) -> Iterator[Index]:
    for attr in variable.attrs:
        if match := re.fullmatch(rf"(\w+?)_({'|'.join(ELEMENTS)})_connectivity", attr):
            for name in named_by(variable, attr, variables):
                rows = _element_dims(variable, match[1], variables)
                yield Index(name, POINTS, _element_dims(variable, match[2], variables), rows)
    if text(variable.attrs, "cf_role") == "location_index_set":
        for mesh in named_by(variable, "mesh", variables):
            targets = _element_dims(variables[mesh], text(variable.attrs, "location"), variables)
            yield Index(variable.name, POINTS, targets, variable.dims or ())


def _model_mesh(variable: SourceVariable, _: Mapping[str, SourceVariable]) -> Iterator[Index]:
    if variable.values.dtype.kind in "iu" and variable.dims and len(variable.dims) == 2:
        for dim, pattern in MODEL_CONNECTIVITY.items():
            if re.fullmatch(pattern, posixpath.basename(variable.name)):
                yield Index(variable.name, POINTS, (dim,), variable.dims)


def _element_dims(mesh: SourceVariable, element: str, variables: Mapping[str, SourceVariable]) -> tuple[str, ...]:
    """Return the dimension that runs over a mesh's nodes, edges, faces or volumes, if the mesh tells it."""
    return (
        tuple(text(mesh.attrs, f"{element}_dimension").split())
        or _dims(mesh, f"{element}_coordinates", variables)
        or _dims(mesh, f"{element}_node_connectivity", variables)
    )[:1]


def _tie_points(variable: SourceVariable, variables: Mapping[str, SourceVariable]) -> Iterator[Index]:
    for dim, word in re.findall(r"(\S+):\s+(\S+)", text(variable.attrs, "tie_point_mapping")):
        if name := nearest(word, variable, variables):
            yield Index(name, POINTS, (dim,), ())


def _dims(variable: SourceVariable, attr: str, variables: Mapping[str, SourceVariable]) -> tuple[str, ...]:
    """Return the dimensions of the first variable that an attribute names."""
    return next((variables[name].dims or () for name in named_by(variable, attr, variables)), ())

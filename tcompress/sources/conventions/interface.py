"""The questions that a convention answers about the variables of one file."""

import re
from collections.abc import Iterable, Mapping, Sequence

from tcompress.sources.model import Source, SourceVariable
from tcompress.spec.structure import Components

# A variable's role is FIELD, or else the reason why it stays exact, which users are shown.
FIELD = "field"
COORDINATE = "coordinate"
TIME = "time"
CELL_BOUNDS = "cell bounds"
CELL_MEASURE = "cell measure"
MESH_GEOMETRY = "mesh geometry"
CATEGORY_CODES = "category codes"
IDENTIFIERS = "identifiers"
PARTICLE_GEOMETRY = "particle geometry"
PARTICLE_WEIGHTS = "particle weights"
PARTICLE_TABLE = "particle table"  # positions and identifiers share one array with the other properties
UNKNOWN_LAYOUT = "unknown layout"  # it stacks several quantities, and the file's account of them does not fit it


class Convention:
    """Every convention is asked about every file, and answers None wherever it has nothing to say."""

    def __init__(self, source: Source) -> None:
        self.source, self.variables = source, source.variables
        self.root = source.groups.get("", {})

    def covers_file(self) -> bool:
        """Tell whether the file declares a convention under which a variable with no other role is a field."""
        return False

    def role(self, variable: SourceVariable) -> str | None:
        return None

    def time_axis(self, field: SourceVariable) -> int | None:
        return None

    def vertical_axis(self, field: SourceVariable) -> int | None:
        return None

    def components(self, field: SourceVariable) -> Components | None:
        return None

    def mesh_coordinates(self, field: SourceVariable) -> Iterable[Sequence[str]]:
        """Yield sets of names, each of which may place the indices of a field's last axis."""
        return ()


def role_of_word(patterns: Mapping[str, str], word: str) -> str | None:
    """Return the first role whose pattern matches the whole word, in any letter case."""
    return next((role for role, pattern in patterns.items() if re.fullmatch(pattern, word, re.IGNORECASE)), None)


def axis_named(pattern: str, field: SourceVariable) -> int | None:
    """Return the first axis whose dimension's whole name matches, in any letter case."""
    return next((axis for axis, dim in enumerate(field.dims or ()) if re.fullmatch(pattern, dim, re.IGNORECASE)), None)

"""The .athdf files of Athena++, whose datasets have the axes (variable, block, x3, x2, x1)."""

import itertools
import re
from functools import cached_property

from tcompress.sources.conventions.interface import FIELD, MESH_GEOMETRY, UNKNOWN_LAYOUT, Convention
from tcompress.sources.conventions.labels import labelled, names_or_numbers, words
from tcompress.sources.model import SourceVariable
from tcompress.spec.attributes import numbers
from tcompress.spec.structure import Components

FACES_AND_CENTRES = r"x[123][fv]"


class Athena(Convention):
    def role(self, variable: SourceVariable) -> str | None:
        if self._names and re.fullmatch(FACES_AND_CENTRES, variable.name):
            return MESH_GEOMETRY
        if variable.name in self._names:
            return FIELD if self._names[variable.name] else UNKNOWN_LAYOUT
        return None

    def components(self, field: SourceVariable) -> Components | None:
        return labelled(field, 0, self._names.get(field.name, ()))

    @cached_property
    def _names(self) -> dict[str, tuple[str, ...]]:
        """The names of the variables in each dataset; none where their count is not its first length."""
        if "VariableNames" not in self.root:
            return {}
        datasets, names = words(self.root, "DatasetNames"), words(self.root, "VariableNames")
        found: dict[str, tuple[str, ...]] = dict.fromkeys(datasets, ())
        counts = numbers(self.root, "NumVariables")
        if counts.dtype.kind in "iu":
            for dataset, count, end in zip(datasets, counts.tolist(), itertools.accumulate(counts.tolist())):
                if dataset in self.variables and self.variables[dataset].values.shape[:1] == (count,):
                    found[dataset] = names_or_numbers(names[end - count : end], count)
        return found

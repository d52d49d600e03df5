"""What the conventions say of each variable of a file, or of several files that were joined."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tcompress.sources.conventions.interface import UNKNOWN_LAYOUT
from tcompress.sources.conventions.registry import Conventions, Meaning, first_free
from tcompress.sources.joined import LENGTHS_ATTR, Seam
from tcompress.sources.model import Source
from tcompress.spec.structure import Structure


def meanings(joined: Source, files: Sequence[Source], seams: Mapping[str, Seam]) -> dict[str, Meaning]:
    """Return each variable's role and structure.

    Stacking files gives a variable an axis that no convention expects, so such a one is looked up in its own files.
    """
    conventions = Conventions(joined)
    found = {name: conventions.meaning(variable) for name, variable in joined.variables.items()}
    for name, own in shared_meanings(files, [name for name, seam in seams.items() if seam.stacked]).items():
        stacks_levels = found[name].structure.vertical_axis == 0
        found[name] = replace(own, structure=with_first_axis(own.structure, stacks_levels))
    ragged = {name: seam for name, seam in seams.items() if LENGTHS_ATTR in joined.variables[name].attrs}
    for name, own in shared_meanings(files, list(ragged)).items():
        is_cut = own.structure.components and own.structure.components.axis == ragged[name].axis
        found[name] = Meaning(UNKNOWN_LAYOUT, replace(own.structure, components=None)) if is_cut else own
    for name, seam in seams.items():
        if name not in ragged:
            found[name] = replace(found[name], structure=with_time_by_default(found[name].structure, seam.axis))
    return found


def shared_meanings(files: Sequence[Source], names: Sequence[str]) -> dict[str, Meaning]:
    """Take each variable's meaning from the first file. Its components must lie in the same places in all."""
    found: dict[str, Meaning] = {}
    for file in files if names else ():
        conventions = Conventions(file)
        for name in names:
            variable = file.variables[name]
            if name not in found:
                found[name] = conventions.meaning(variable)
                continue
            structure = found[name].structure
            if structure.components and structure.components != conventions.structure(variable).components:
                found[name] = Meaning(UNKNOWN_LAYOUT, replace(structure, components=None))
        file.release()
    return found


def with_first_axis(structure: Structure, is_vertical: bool) -> Structure:
    vertical, time = (None if axis is None else axis + 1 for axis in (structure.vertical_axis, structure.time_axis))
    components = structure.components and replace(structure.components, axis=structure.components.axis + 1)
    return Structure(0 if is_vertical and vertical is None else vertical, time, components)


def with_time_by_default(structure: Structure, axis: int) -> Structure:
    taken = structure.vertical_axis, structure.components.axis if structure.components else None
    return replace(structure, time_axis=first_free((structure.time_axis, axis), taken))

"""What each variable of an archive gains from new files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

from tcompress.base.arrays import storable
from tcompress.base.boxes import Box
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.members import manners_of, member_source, seams_of
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.measure import measure
from tcompress.files.work import Work
from tcompress.sources.conversions import time_units
from tcompress.sources.joined import (
    JoinedValues,
    Manner,
    Seam,
    changes,
    check_match,
    check_names,
    is_ragged,
    joined_variable,
    manner_of,
)
from tcompress.sources.model import Source, SourceVariable
from tcompress.spec.points import names_in


class Extension(NamedTuple):
    variable: SourceVariable
    seam: Seam
    earlier: tuple[SourceVariable, Seam] | None = None  # the stored values, if they must be joined in another manner


class Extender:
    def __init__(self, archive: TczArchive, whole: Source, dim: str) -> None:
        """`whole` is the archive as a source."""
        self._archive, self._whole, self._dim = archive, whole, dim
        self._seams, self._manners = seams_of(archive), manners_of(archive)
        self._points = {name for each in archive.file.values() for name in names_in(each.coords)}

    def extensions(self, files: Sequence[Source]) -> dict[str, Extension]:
        """Leave out the variables that are stored once, and stay so."""
        check_names([self._whole, *files])
        found = {name: self._extension(stored, files) for name, stored in self._archive.file.items()}
        if moved := [name for name in self._points if found[name]]:
            raise InputError(f"{moved[0]} holds the points of a mesh, which cannot change; encode the series anew")
        return {name: extension for name, extension in found.items() if extension}

    def _extension(self, stored: StoredVariable, files: Sequence[Source]) -> Extension | None:
        seam = self._seams.get(stored.name)
        try:
            if seam:
                return self._longer(stored, files)
            self._check_unchanged(stored, files)
            return None
        except InputError:
            guards = stored.declaration.safeguards
            is_settled = seam and (seam.conversions or is_ragged(stored.dims, seam, self._dim))
            if is_settled or isinstance(stored.bounds.range_per, int) or (guards and guards.structure.components):
                raise
        return self._joined_anew(stored.name, files)

    def _longer(self, stored: StoredVariable, files: Sequence[Source]) -> Extension:
        name, manner = stored.name, self._manners[stored.name]
        components = stored.declaration.safeguards and stored.declaration.safeguards.structure.components
        if components and components.axis == manner.axis:
            raise InputError(f"{name} has its components along {self._dim}, and can get no more")
        check_match(files, name, manner)
        variable, seam = joined_variable(files, name, self._dim, manner)
        check_match([self._whole, replace(files[0], variables={name: variable})], name, manner._replace(stacked=False))
        if not seam.conversions:
            self._check_times(name, files)
        if variable.values.dtype.itemsize > stored.dtype.itemsize:
            raise InputError(f"the texts of {name} are longer than before")
        return Extension(variable, seam)

    def _check_times(self, name: str, files: Sequence[Source]) -> None:
        """Cell bounds may have other units than before, though their own attributes do not show it."""
        ours, *theirs = (time_units(each.variables[name], each.variables) for each in (self._whole, *files))
        if any(each != ours for each in theirs):
            raise InputError(f"the units of {name} are not those of the archive")

    def _check_unchanged(self, stored: StoredVariable, files: Sequence[Source]) -> None:
        name, work = stored.name, self._archive.work
        check_match([self._whole, *files], name, None)
        self._check_times(name, files)
        for file in (files[0], *changes(files, name)):
            if not all(_stands_for(tier, file.variables[name], work) for tier in (*stored.coarser_tiers(), stored)):
                raise InputError(f"{file.path}: {name} differs from that in the archive, which stores it only once")

    def _joined_anew(self, name: str, files: Sequence[Source]) -> Extension:
        """Read the earlier members back from the archive, and decide as if all the files were at hand."""
        members = [_named_like(member, files[0], name) for member in self._members]
        manner = manner_of([*members, *files], name, self._dim, True) or Manner(0, True)
        check_match([*members, *files], name, manner)
        (old, old_seam), (new, new_seam) = (joined_variable(each, name, self._dim, manner) for each in (members, files))
        widest = max(old.values.dtype, new.values.dtype, key=lambda dtype: dtype.itemsize)  # labels vary in length
        old = replace(old, values=replace(cast(JoinedValues, old.values), dtype=widest))
        return Extension(new, new_seam, (old, old_seam))

    @cached_property
    def _members(self) -> list[Source]:
        count = self._archive.joining.file_count
        return [member_source(self._whole, self._archive, self._seams, place) for place in range(count)]


def _named_like(member: Source, file: Source, name: str) -> Source:
    """Stacking gave names to the axes that had none."""
    if file.variables[name].dims is not None:
        return member
    variables: Mapping[str, SourceVariable] = {name: replace(member.variables[name], dims=None)}
    return replace(member, variables={**member.variables, **variables})


def _stands_for(stored: StoredVariable, variable: SourceVariable, work: Work) -> bool:
    """The recorded errors must stay true too, as they do if the values are the same as before."""
    if storable(variable.values.dtype) != stored.dtype:
        return False
    errors, summary = measure(variable, stored, stored, Box.whole(stored.shape), work, lambda _: None), stored.summary
    is_as_close = _is_within(errors.max_error, summary.max_error) and _is_within(errors.rms_error, summary.rms_error)
    return is_as_close and not errors.breaches(stored.bounds, summary.safeguards)


def _is_within(error: float, recorded: float) -> bool:
    return error <= recorded or math.isclose(error, recorded, rel_tol=1e-4)

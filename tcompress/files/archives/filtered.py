"""A netCDF-4 or HDF5 file whose fields go through the tcompress filter, as an archive."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tcompress.base import disk
from tcompress.base.system import system
from tcompress.container.format.loss import ATTRIBUTE, Loss
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.files.archives.filtered_variable import FilteredVariable
from tcompress.files.archives.interface import Archive, Joining
from tcompress.files.archives.losses import marks_of
from tcompress.files.archives.view import View
from tcompress.files.inputs import Inputs
from tcompress.files.work import Work
from tcompress.filters import sealed
from tcompress.sources.access.tiles import blocks, copy
from tcompress.sources.formats.export import chunks_for
from tcompress.sources.formats.hdf5.check import checksums
from tcompress.sources.formats.hdf5.check.comparison import filtered_difference, is_from_encode
from tcompress.sources.formats.hdf5.members import holders
from tcompress.sources.formats.hdf5.objects import datasets
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.formats.hdf5.write.refill import ChunkedSlot
from tcompress.sources.formats.hdf5.write.rewrite import rewrite, with_tail_of, without_filters
from tcompress.sources.formats.netcdf.comparison import header_differences
from tcompress.sources.formats.registry import format_named, open_source
from tcompress.sources.layout import noted_layout
from tcompress.sources.model import Attrs, Source, without_attrs


class FilteredArchive(Archive):
    def __init__(self, path: Path, work: Work, or_marked: bool = False) -> None:
        self.path, self.work, self.source = path, work, open_source(path)
        self.format = format_named(self.source.format)
        with hdf5_errors(f"cannot read {path}"), h5py.File(path, "r") as file:
            found = holders(datasets(file, self.format.is_netcdf))
            self._variables = {
                name: FilteredVariable(each, *found[name]) for name, each in self.source.variables.items()
            }
        if not any(each.is_filtered or (or_marked and ATTRIBUTE in each.attrs) for each in self._variables.values()):
            raise InputError(f"{path} has no variable that was compressed by tcompress")

    @property
    def variables(self) -> Mapping[str, FilteredVariable]:
        return self._variables

    @property
    def nbytes(self) -> int:
        return self.path.stat().st_size

    @property
    def groups(self) -> dict[str, Attrs]:
        return self.source.groups

    @property
    def dimensions(self) -> dict[str, int]:
        return self.source.dimensions

    @property
    def unlimited(self) -> tuple[str, ...]:
        return self.source.unlimited

    @property
    def carried(self) -> dict[str, str]:
        return self.source.carried

    @property
    def origin(self) -> None:
        return None

    @property
    def joining(self) -> Joining:
        for variable in self.variables.values():
            with suppress(KeyError, TypeError, ValueError):  # Only one field's note has this, if any does.
                noted = json.loads(variable.attrs[ATTRIBUTE])["sources"]
                return Joining(noted["count"], noted["concat"], noted_layout(noted["raw"]))
        return Joining()

    def loss(self, name: str) -> Loss:
        return self.variables[name].loss

    def reducible(self, feature: str) -> Mapping[str, StoredVariable]:
        raise InputError(f"{feature} needs a .tcz file, not a filtered netCDF or HDF5 file")

    def damage(self) -> list[str]:
        """Read every variable, which checks the checksum of each filtered chunk."""
        faults = []
        for variable in self.source.variables.values():
            try:
                for box in blocks(variable.values, variable.grain, self.work.space()):
                    variable.values[box.slices]
            except InputError as error:
                faults.append(str(error))
        return faults

    def other_damage(self) -> tuple[list[str], list[str]]:
        return checksums.check(self.path)

    def differences(self, originals: Inputs, start: int = 0) -> Iterator[str]:
        """Compare object by object if this is a copy of its original, and else by what netCDF shows."""
        original, filtered = originals.whole, self.source
        dropped = self._dropped_claims(original)
        if originals.concat is None and original.format == filtered.format and is_from_encode(filtered):
            if name := filtered_difference(original, filtered, dropped, self.format.is_netcdf):
                yield f"{name} differs from the original's, in its structure, attributes or other data"
            return
        yield from (f"{name} is only in the original" for name in original.carried if name not in filtered.carried)
        yield from (f"{name} is not in the original" for name in filtered.carried if name not in original.carried)
        expected = {name: without_attrs(each, dropped.get(name, ())) for name, each in original.variables.items()}
        yield from header_differences(replace(original, variables=expected), filtered, is_filtered=True)

    def _dropped_claims(self, original: Source) -> dict[str, set[str]]:
        """For each filtered variable, name the original's claims of precision that it breaks, and no longer makes."""
        fields = [name for name, each in self.variables.items() if each.is_filtered and name in original.variables]
        dropped = {name: set[str]() for name in fields}
        for name, mark in marks_of(self, fields).items():
            dropped[name] = {*mark.broken_claims(original.variables[name].attrs)} - self.variables[name].attrs.keys()
        return dropped

    def restore(self, path: Path, family: str) -> bool:
        if is_own := self.format.belongs_to(family):
            self.restore_each([path])
        return is_own

    def restore_each(self, paths: Sequence[Path], start: int = 0) -> None:
        """Write the same file without the filter."""
        (path,), is_netcdf = paths, self.format.is_netcdf
        filtered = {name: each for name, each in self.variables.items() if each.is_filtered}
        with h5py.File(self.path, "r") as source:
            found = datasets(source, is_netcdf)
            storage = {found[name].id: plain_storage(found[name], each) for name, each in filtered.items()}
            rewrite(source, path, storage, omit=ATTRIBUTE)
        advance = self.work.stage("decode", sum(each.nbytes for each in filtered.values()))
        with (
            hdf5_errors(f"cannot write {path.name}"),
            with_tail_of(self.path, path),
            h5py.File(path, "r+", rdcc_nbytes=0) as target,
            ThreadPoolExecutor(self.work.workers) as pool,
        ):
            found = datasets(target, is_netcdf)
            for name, each in filtered.items():
                slot = ChunkedSlot(found[name], np.dtype(found[name].dtype.str), pool, is_new=True)
                part = View(each, tuple(map(range, slot.shape)))
                copy(part, part.grain, slot, self.work.space(path.parent), advance)
        self.format.mark_filled(path, marks_of(self, filtered))

    def close(self) -> None:
        self.source.release()


def remove_filter(path: Path, work: Work) -> None:
    """Make a restored file readable without the plugin, if its source was a filtered one."""
    with hdf5_errors(f"cannot read {path.name}"), h5py.File(path, "r") as restored:
        if not any(map(sealed.describe, datasets(restored, False).values())):
            return
    with disk.drafts_folder(path.parent) as folder:
        with closing(FilteredArchive(path, replace(work, progress=None))) as archive:
            archive.restore_each([folder / path.name])
        system.replace(folder / path.name, path)


def plain_storage(dataset: h5py.Dataset, stored: FilteredVariable) -> Any:
    properties = without_filters(dataset, chunks_for(stored.variable, growable=True) or ())
    if level := stored.notes["deflate"]:
        properties.set_shuffle()
        properties.set_deflate(level)
    return properties

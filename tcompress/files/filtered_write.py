"""Writing an ordinary netCDF-4 or HDF5 file whose fields go through the tcompress filter."""

import json
from collections.abc import Container, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5z

from tcompress.errors import InputError
from tcompress.files.archives.interface import Archive, ArchivedVariable
from tcompress.files.archives.losses import marks_of
from tcompress.files.archives.tcz import TczArchive
from tcompress.files.decoding.selection import contents_of, refuse_to_drop, select
from tcompress.files.inputs import Inputs
from tcompress.files.plan import Plan
from tcompress.files.work import Work
from tcompress.files.write import write_tcz
from tcompress.filters import register, sealed
from tcompress.sources.access.tiles import copy
from tcompress.sources.formats.hdf5.check.checksums import checksums_note
from tcompress.sources.formats.hdf5.objects import datasets
from tcompress.sources.formats.hdf5.storage import hdf5_errors
from tcompress.sources.formats.hdf5.write.rewrite import rewrite, with_tail_of, without_filters
from tcompress.sources.formats.netcdf.export import NetcdfBuilder
from tcompress.sources.formats.registry import format_named
from tcompress.sources.layout import layout_note
from tcompress.sources.model import without_attrs


def write_filtered(path: Path, family: str, inputs: Inputs, plans: Mapping[str, Plan], work: Work) -> None:
    """Encode to a scratch .tcz file, lay the output out, and move the chunks across."""
    register()
    scratch, copied = path.with_name(path.name + ".tcz"), inputs.is_copied_to(family)
    if not copied:
        refuse_to_drop(inputs.whole.carried, "a .tcz file keeps those")
    fields = {name: plan for name, plan in plans.items() if not plan.exact}
    if not fields:
        raise InputError(f"no variable would be lossy, so {path.name} would gain nothing; --dry-run shows why")
    write_tcz(scratch, inputs, fields if copied else plans, work)
    is_netcdf = not copied or format_named(inputs.whole.format).is_netcdf
    with closing(TczArchive(scratch, work)) as archive:
        file, marks = archive.variables, marks_of(archive, fields)
        broken = {name: mark.broken_claims(file[name].attrs) for name, mark in marks.items()}
        if copied:
            with h5py.File(inputs.paths[0], "r") as source:
                found = datasets(source, is_netcdf)
                rewrite(source, path, {found[name].id: with_filter(found[name], file[name]) for name in fields})
        else:
            define_netcdf(path, archive, fields, broken, work)
        tail = with_tail_of(inputs.paths[0], path) if copied else nullcontext()
        with hdf5_errors(f"cannot write {path.name}"), tail, h5py.File(path, "r+") as target:
            found = datasets(target, is_netcdf)
            for name, plan in fields.items():
                for claim in broken.get(name, ()) if copied else ():
                    del found[name].attrs[claim]
                sealed.fill(found[name], file[name])
                add_to_note(found[name], {"missing": list(file[name].missing.values), "deflate": plan.variable.deflate})
            first = found[next(iter(fields))]
            add_to_note(first, sources_note(inputs) | checksums_note(first))
    scratch.unlink()
    inputs.check_unchanged()


def with_filter(dataset: h5py.Dataset, stored: ArchivedVariable) -> Any:
    properties = without_filters(dataset, stored.chunk_shape)
    properties.set_filter(sealed.FILTER_ID, h5z.FLAG_OPTIONAL, sealed.WORDS)
    return properties


def define_netcdf(
    path: Path, archive: Archive, fields: Container[str], broken: Mapping[str, list[str]], work: Work
) -> None:
    """Write a new file with all but the fields' values, and without their broken claims of precision."""
    file = archive.variables
    chosen = select(file, None, {}, companions=False)
    contents = contents_of(archive, {name: without_attrs(each, broken.get(name, ())) for name, each in chosen.items()})
    with NetcdfBuilder.of(path, contents) as builder:
        slots = {}
        for name, variable in contents.variables.items():
            if name not in fields:
                slots[name] = builder.add(variable)
            elif (slot := builder.add(replace(variable, deflate=0), file[name].chunk_shape)).stored == slot.dtype:
                sealed.define(slot.target)
            else:
                raise InputError(f"netCDF has no type {slot.dtype} for {name}; write a .tcz file")
        for name, slot in slots.items():
            variable = contents.variables[name]
            copy(variable.values, variable.grain, slot, work.space(path.parent), lambda _: None)


def sources_note(inputs: Inputs) -> dict[str, Any]:
    """Tell `verify` how to open originals that do not tell it themselves."""
    raw = layout_note(inputs.layout)
    if isinstance(raw, list):
        raw[2] = "F" if raw[2] else "C"
    noted = {"count": len(inputs.files), "concat": inputs.concat, "raw": raw}
    return {"sources": noted} if inputs.concat or raw else {}


def add_to_note(dataset: h5py.Dataset, more: dict[str, Any]) -> None:
    """Add what `verify` and `decode` need to the filter's own note."""
    noted = json.loads(dataset.attrs[sealed.ATTRIBUTE]) | more
    dataset.attrs[sealed.ATTRIBUTE] = np.bytes_(json.dumps(noted))

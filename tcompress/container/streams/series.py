"""A variable that grows along its first axis, as the file sees it: declared, resumed, extended and cut."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tcompress.base.boxes import Box
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.entry import Entry
from tcompress.container.format.metadata import Declaration, Record
from tcompress.container.read.variable import StoredVariable
from tcompress.container.write.catalog import Catalog
from tcompress.errors import InputError
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.attributes import packing_of
from tcompress.spec.settings import Settings
from tcompress.spec.structure import LARGE_SLICE, Structure
from tcompress.spec.tiers import NOT_KEPT

_MUST_MATCH = ("dtype", "bounds", "missing", "packing", "keep_zeros", "points_digest")


def start(catalog: Catalog, block: Declaration, settings: Settings) -> tuple[Record, Settings]:
    """Declare a stream with no steps, given one block of them, or find the file's own, which must be like it."""
    if settings.tiers:
        raise InputError(NOT_KEPT.format("a stream's chunks"))
    if settings.points is not None and settings.points.ndim > len(block.shape):
        raise InputError("the coords of a stream must be those of one step")
    declaration = replace(block, shape=(0, *block.shape[1:]), role="stream", keep_zeros=settings.keep_zeros is True)
    # However few the steps are so far, a level may yet come to have many cells.
    settings = replace(settings, slicing=Structure().slicing((LARGE_SLICE, *block.shape[1:]), settings.level_axis))
    if settings.request:
        settings = replace(settings, request=(request := replace(settings.request, is_stream=True)))
        request.check(block.shape, settings.dtype)
    record = catalog.find(declaration.name)
    if record is None:
        catalog.keep(record := catalog.declare(declaration))
        return record, settings
    stored = record.declaration
    if declaration.packing in (None, packing_of(stored.attrs)):  # its bounds go on in the units that they began in
        declaration, settings = replace(declaration, packing=stored.packing), replace(settings, packing=stored.packing)
    if settings.keep_zeros == "auto" and stored.keep_zeros:
        declaration, settings = replace(declaration, keep_zeros=True), replace(settings, keep_zeros=True)
    stored.check_readable()
    if stored.role != "stream":
        raise InputError(f"the file already holds {stored.name!r}, which is not a stream")
    pairs = {name: (getattr(stored, name), getattr(declaration, name)) for name in _MUST_MATCH}
    for name, (old, new) in {"shape": (stored.shape[1:], declaration.shape[1:]), **pairs}.items():
        if old != new:
            raise InputError(f"the stream {stored.name!r} has {name} {old}, and cannot go on with {new}")
    if declaration.attrs:
        catalog.keep(record := replace(record, declaration=replace(stored, attrs=stored.attrs | declaration.attrs)))
    return record, settings


def extend(
    catalog: Catalog,
    record: Record,
    steps: int,
    chunks: Iterable[tuple[Box, EncodedChunk]],
    sentinels: tuple[float, ...],
) -> Record:
    """Add steps, from chunks whose boxes count from the first of those."""
    length, *step_shape = record.declaration.shape
    new = Box((length, *[0] * len(step_shape)), (steps, *step_shape))
    described = ((Entry.of(box.moved(new.start), chunk), chunk.data) for box, chunk in chunks)
    longer = replace(record.declaration, shape=new.stop, sentinels=sentinels)
    catalog.keep(record := catalog.extended(replace(record, declaration=longer), described, new))
    return record


def cut(catalog: Catalog, record: Record, length: int) -> Record:
    """Drop the steps from `length` on. No value that stays is encoded again, so none changes."""
    declared = record.declaration
    kept = Box.whole((length, *declared.shape[1:]))
    lost = (Box.between(box.start, map(min, box.stop, kept.stop)) for box in declared.lost if box.start[0] < length)
    shorter = Record(record.number, replace(declared, shape=kept.shape, lost=tuple(lost)))
    with catalog.reader() as file:
        variable = file[declared.name]
        entries = list(variable.stored_entries())
        dropped = [entry for entry in entries if entry.box.stop[0] > length]
        split = [entry for entry in dropped if entry.box.start[0] < length]
        for entry in entries:
            if entry.box.stop[0] <= length:
                catalog.index(shorter, entry)
        shorter = catalog.extended(shorter, (_shortened(variable, entry, length) for entry in split), None)
    catalog.output.mark_dropped([entry.offset for entry in dropped])
    catalog.announce(shorter)
    catalog.keep(shorter)
    return shorter


def _shortened(variable: StoredVariable, entry: Entry, length: int) -> tuple[Entry, Any]:
    """Return a chunk's bytes as they are, described as holding only its steps before `length`."""
    box = Box.between(entry.box.start, (length, *entry.box.stop[1:]))
    short = entry._replace(box=box, surplus=entry.encoded_shape[0] - box.shape[0], count=box.size)
    if variable.dtype.kind not in "SUMm":
        missing = variable.missing.with_values(variable.sentinels)
        survey = Surveyor(missing, counts=True)(np.asarray(variable[box.key]), box.start, variable.shape)
        low, high = (math.nan, math.nan) if survey.imaginary else (survey.minimum, survey.maximum)
        short = short._replace(count=survey.count, minimum=low, maximum=high)
    return short, variable.payload(entry)[1]

"""Storing an archive's variable anew, because a new file needs it joined in another manner.

The decoded values are stored exactly, so they gain no error, though they may take more room.
"""

import math
from dataclasses import replace

import numpy as np

from tcompress.container.format.entry import Entry, described
from tcompress.container.format.metadata import Declaration, Record
from tcompress.container.read.variable import StoredVariable
from tcompress.container.write.catalog import Catalog
from tcompress.files.archives.origin import ON_GRID_NOTE, seam_note
from tcompress.files.work import Work
from tcompress.pipeline import sequence
from tcompress.pipeline.chunking import planned_chunk
from tcompress.sources.joined import Seam
from tcompress.sources.model import SourceVariable
from tcompress.spec.packing import unit_of
from tcompress.spec.safeguards import Safeguards
from tcompress.spec.settings import Settings
from tcompress.spec.tolerance import Tolerance


def rejoined(
    stored: StoredVariable, earlier: SourceVariable, seam: Seam, catalog: Catalog, work: Work
) -> StoredVariable:
    """Write the earlier members' values in the new manner. The result can be extended, but not read."""
    values = earlier.values
    settings = Settings.of(values.dtype, values.shape, {"lossless": True}, earlier.dims, earlier.attrs)
    chunks = planned_chunk(values.shape, settings, work.codec_memory)
    declared = _declaration(
        stored, Declaration.of(stored.name, values.shape, chunks, settings, earlier.dims, earlier.attrs), seam
    )
    tolerance = Tolerance(0.0, missing=declared.missing.with_values(declared.sentinels))
    tolerance = replace(tolerance, coarser=((1.0, tolerance),) * len(declared.tiers))
    encoded = sequence.encode_within(tolerance, work.threads.blocks(values, settings, chunks), settings)
    entries = ((_with_errors(entry, stored, declared), data) for entry, data in described(encoded))
    return StoredVariable(stored.file, catalog.extended(Record(stored.record.number, declared), entries, None))


def _declaration(stored: StoredVariable, plain: Declaration, seam: Seam) -> Declaration:
    """The axes may have moved, so of the safeguards only those remain that concern values."""
    before = stored.declaration
    declared = replace(plain, bounds=before.bounds, tiers=before.tiers, notes=before.notes | {"seam": seam_note(seam)})
    if not seam.conversions:
        guards = before.safeguards and Safeguards(before.safeguards.piles)
        kept = replace(declared, missing=before.missing, packing=before.packing, keep_zeros=before.keep_zeros)
        return replace(kept, sentinels=before.sentinels, safeguards=guards)
    packing = before.packing
    sentinels = tuple(packing.physical(np.array(before.sentinels)).tolist()) if packing else ()
    notes = declared.notes | ({} if before.bounds.lossless else {ON_GRID_NOTE: len(seam.lengths)})
    return replace(declared, notes=notes, sentinels=sentinels, safeguards=before.safeguards and Safeguards())


def _with_errors(entry: Entry, stored: StoredVariable, declared: Declaration) -> Entry:
    """Give a chunk the most that it can have of the variable's errors."""
    if not entry.count or stored.bounds.lossless:
        return entry
    summary, scale = stored.summary, float(declared.packing.scale) if declared.packing else 1.0
    largest = summary.max_error / unit_of(declared.packing)
    copies = math.prod(declared.shape) // stored.size  # of a variable that was stored once
    rms = summary.rms_error / unit_of(declared.packing) * math.sqrt(copies * summary.count / entry.count)
    return entry._replace(max_error=largest, rms_error=min(rms, largest), mean_error=summary.mean_error / scale)

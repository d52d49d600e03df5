"""A real chunk, bit for bit, in whichever form is smallest: as it is, or recast."""

from dataclasses import replace
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import general, lossless
from tcompress.codec.job import Job
from tcompress.codec.reading import PLAIN
from tcompress.codec.recast.registry import BROADCAST, CORNERS, DISTINCT, EXACT, NARROWED, PACKED, ROWS, STEPS

_FEWEST_CELLS = 16
# Values of these forms shrink for certain, so the time to encode them as they are is spent on small chunks only.
_SURE = (BROADCAST, NARROWED, CORNERS, PACKED)
_FEW_CELLS = 1 << 12
# No sample tells whether these pay. On a large chunk they are tried only where the models have lost to zstd or pcodec.
_SLOW = (DISTINCT, STEPS)


def encode(job: Job) -> EncodedChunk:
    holes = lossless.holes_of(job)
    return lossless.described(_smallest(job, ROWS, job.values, holes), job.values, holes)


def _smallest(job: Job, outer: int, values: Array, holes: Array | None = None) -> bytes:
    """Encode values that lie within a chunk of kind `outer`."""
    holes = holes if holes is not None and holes.any() else None
    job = replace(job, values=(values := np.ascontiguousarray(values)))
    if same := lossless.constant(values):
        return same
    within = replace(job, coords=None, options=replace(job.options, method="predict"))

    def recast(kind: int) -> bytes | None:
        if kind <= outer or values.size < _FEWEST_CELLS:
            return None
        data = EXACT[kind].encode(values, holes, partial(_smallest, within, kind))
        return None if data is None else wire.counts(kind) + data

    sure = next(filter(None, map(recast, _SURE)), None)
    if sure and values.size > _FEW_CELLS:
        rivals = general.rivals(values, len(sure), job.options.effort)
        return min([sure, *(wire.counts(PLAIN) + data for data in rivals)], key=len)
    best = lossless.to_bytes(job, holes, sure)
    is_worth_time = values.size <= general.SMALL or best[0] == PLAIN
    others = (kind for kind in EXACT if kind not in _SURE and (is_worth_time or kind not in _SLOW))
    return min([best, *filter(None, map(recast, others))], key=len)

"""A real chunk, bit for bit, in whichever form is smallest: as it is, or recast."""

from dataclasses import replace
from functools import partial

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import general, lossless
from tcompress.codec.job import Job
from tcompress.codec.reading import Chunk
from tcompress.codec.recast import packed
from tcompress.codec.recast.base import Encode
from tcompress.codec.recast.registry import BROADCAST, CORNERS, DISTINCT, EXACT, NARROWED, PACKED, ROWS

_FEWEST_CELLS = 16
# Values of these forms shrink for certain, so the time to try the other ways is spent on few cells only.
_SURE = (BROADCAST, NARROWED, CORNERS, PACKED)
_FEW_CELLS = 1 << 12
_MOST_CORNERS = 12  # of a mesh's cell


def encode(job: Job) -> EncodedChunk:
    holes = lossless.holes_of(job)
    return _audited(_smallest(job, ROWS, job.values, holes), job.values, holes) or lossless.encode(job)


def as_multiples(job: Job, unit: float) -> EncodedChunk | None:
    """Encode floats that have been rounded to the multiples of `unit`."""
    holes = lossless.holes_of(job)
    data = packed.encode_multiples(unit, job.values, holes, _within(job, PACKED))
    return _audited(wire.counts(PACKED) + data, job.values, holes) if data else None


def _audited(data: bytes, values: Array, holes: Array | None) -> EncodedChunk | None:
    """Like a lossy chunk, a recast one is accepted only on the very values that the decoder returns."""
    if data[0] in EXACT:
        decoded = Chunk(data, values.shape, values.dtype).read()
        if not np.array_equal(plain.bits_of(decoded), plain.bits_of(values)):
            return None
    return lossless.described(data, values, holes)


def _within(job: Job, kind: int) -> Encode:
    """Return the encoder of the chunks within one of this kind. They lie on no mesh."""
    return partial(_smallest, replace(job, coords=None), kind)


def _smallest(job: Job, outer: int, values: Array, holes: Array | None = None) -> bytes:
    """Encode values that lie within a chunk of kind `outer`."""
    holes = holes if holes is not None and holes.any() else None
    job = replace(job, values=(values := np.ascontiguousarray(values)))
    if same := lossless.constant(values):
        return same
    if outer > PACKED:  # residuals and pointers, which no transform suits
        job = replace(job, options=replace(job.options, method="predict"))

    def recast(kind: int) -> bytes | None:
        if kind <= outer or values.size < _FEWEST_CELLS:
            return None
        data = EXACT[kind].encode(values, holes, _within(job, kind))
        return data and wire.counts(kind) + data

    found = [next(filter(None, map(recast, _SURE)), None)]
    if not found[0] or values.size <= _FEW_CELLS:
        found.append(modelled := lossless.modelled(job, holes))
        # Finding equal values takes a sort, and a large field has many by chance. Those that help also help zstd.
        is_table = values.shape[-1] <= _MOST_CORNERS and values.ndim > 1
        may_sort = values.size <= general.SMALL or is_table or general.quick_size(values) < 1.1 * len(modelled or b"")
        found += [recast(kind) for kind in EXACT if kind not in _SURE and (may_sort or kind != DISTINCT)]
    return general.smallest(values, found, job.options.effort, thorough=outer == ROWS)

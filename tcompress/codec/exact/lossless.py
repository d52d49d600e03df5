"""A real chunk, bit for bit: as one value, under a model, or under zstd or pcodec, whichever is smallest."""

import math
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import plain, wire
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import general
from tcompress.codec.job import FEWEST_TO_MODEL, Job
from tcompress.codec.lattices import exact
from tcompress.codec.models import rates
from tcompress.codec.reading import CONSTANT

_SAMPLE = 1 << 10  # cells
_PLATEAU = 0.05  # of the cells


def encode(job: Job) -> EncodedChunk:
    holes = holes_of(job)
    data = constant(job.values) or general.smallest(job.values, [modelled(job, holes)], job.options.effort)
    return described(data, job.values, holes)


def holes_of(job: Job) -> Array | None:
    holes = job.tolerance.missing.mask(job.values)
    return holes if holes.any() else None


def described(data: bytes, values: Array, holes: Array | None) -> EncodedChunk:
    present = values if holes is None else values[~holes]
    low, high = (float(present.min()), float(present.max())) if present.size else (math.nan, math.nan)
    return EncodedChunk(data, ("constant" if data[0] == CONSTANT else "exact",), present.size, low, high, 0.0, 0.0)


def with_rounding_errors(chunk: EncodedChunk, rounded: Array, job: Job) -> EncodedChunk:
    """Describe a chunk that holds `rounded` exactly, as one of the job's values."""
    present = ~job.tolerance.missing.mask(rounded)
    errors = np.subtract(rounded, job.values, out=np.zeros(rounded.shape), where=present, dtype=float)
    if not (largest := float(max(errors.max(), -errors.min()))):
        return chunk
    errors /= largest
    mean, square = errors.sum() / chunk.count, np.square(errors, out=errors).sum() / chunk.count
    return replace(chunk, max_error=largest, rms_error=largest * math.sqrt(square), mean_error=float(largest * mean))


def constant(values: Array) -> bytes | None:
    bits = plain.bits_of(values).reshape(-1)
    return wire.counts(CONSTANT) + plain.item_bytes(bits[0]) if bits[0] == bits[-1] and not np.ptp(bits) else None


def _with_plateau(values: Array, holes: Array | None) -> Array | None:
    """Add to the holes a float that many cells hold among others that are all different, such as a field's zeros.

    A model would pay for every bit of it wherever it borders on the others.
    """
    if values.dtype.kind != "f":
        return holes
    bits, every = plain.bits_of(values), rates.stride(values.size, _SAMPLE)
    sample = bits.reshape(-1)[::every]
    distinct, counts = np.unique(sample if holes is None else sample[~holes.reshape(-1)[::every]], return_counts=True)
    if not counts.size or counts.max() < _PLATEAU * sample.size or 2 * len(distinct) < counts.sum() - counts.max():
        return holes
    plateau = bits == distinct[counts.argmax()]
    return plateau if holes is None else plateau | holes


def modelled(job: Job, holes: Array | None) -> bytes | None:
    holes = _with_plateau(job.values, holes)
    if job.values.size - (0 if holes is None else np.count_nonzero(holes)) < FEWEST_TO_MODEL:
        return None
    # Down to the last bit a transform seldom wins, and it takes long to find out.
    if job.options.method == "auto" and job.options.effort != "best" and job.coords is None:
        job = replace(job, options=replace(job.options, method="predict"))
    placed = exact.place(job.values, holes)
    return job.to_bytes(placed, job.model(placed))

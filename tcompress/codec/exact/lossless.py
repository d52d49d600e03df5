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
from tcompress.codec.reading import CONSTANT, PLAIN


def encode(job: Job) -> EncodedChunk:
    holes = holes_of(job)
    return described(constant(job.values) or to_bytes(job, holes), job.values, holes)


def holes_of(job: Job) -> Array | None:
    holes = job.tolerance.missing.mask(job.values)
    return holes if holes.any() else None


def described(data: bytes, values: Array, holes: Array | None) -> EncodedChunk:
    present = values if holes is None else values[~holes]
    low, high = (float(present.min()), float(present.max())) if present.size else (math.nan, math.nan)
    return EncodedChunk(data, ("constant" if data[0] == CONSTANT else "exact",), present.size, low, high, 0.0, 0.0)


def constant(values: Array) -> bytes | None:
    bits = plain.bits_of(values).reshape(-1)
    return wire.counts(CONSTANT) + plain.item_bytes(bits[0]) if bits[0] == bits[-1] and not np.ptp(bits) else None


def to_bytes(job: Job, holes: Array | None, rival: bytes | None = None) -> bytes:
    """Return the smallest encoding, which may be the `rival` that is already at hand."""
    present = job.values.size - (0 if holes is None else np.count_nonzero(holes))
    found = [rival] if rival else []
    if present >= FEWEST_TO_MODEL:
        found.append(_modelled(job, holes))
    to_beat = min(map(len, found), default=2 * job.values.nbytes + 64)
    found += [wire.counts(PLAIN) + data for data in general.rivals(job.values, to_beat, job.options.effort)]
    return min(found, key=len)


def _modelled(job: Job, holes: Array | None) -> bytes:
    # Down to the last bit a transform seldom wins, and it takes long to find out.
    if job.options.method == "auto" and job.options.effort != "best" and job.coords is None:
        job = replace(job, options=replace(job.options, method="predict"))
    placed = exact.place(job.values, holes)
    return job.to_bytes(placed, job.model(placed))

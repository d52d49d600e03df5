"""A real chunk, bit for bit: as one value, under zstd, or under a model, whichever is smallest."""

import math
from dataclasses import replace

from tcompress.base.arrays import Array
from tcompress.codec import plain, repeats, wire
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.job import FEWEST_TO_MODEL, Job
from tcompress.codec.lattices import exact
from tcompress.codec.reading import CONSTANT, PLAIN, REPEATS
from tcompress.spec.options import Options
from tcompress.spec.tolerance import LOSSLESS


def encode(job: Job) -> EncodedChunk:
    values, bits = job.values, plain.bits_of(job.values).reshape(-1)
    holes = job.tolerance.missing.mask(values)
    present = values[~holes] if holes.any() else values
    low, high = (float(present.min()), float(present.max())) if present.size else (math.nan, math.nan)
    if bits[0] == bits[-1] and bits.min() == bits.max():
        data, name = wire.counts(CONSTANT) + plain.item_bytes(bits[0]), "constant"
    else:
        data, name = wire.counts(PLAIN) + plain.encode(values, 1), "exact"
        if present.size >= FEWEST_TO_MODEL:
            modelled = _modelled(job, holes if present.size < values.size else None)
            # Where zstd beats the model, it has found repeats, or there is nothing to find.
            data = modelled if len(modelled) <= len(data) else min(data, _without_repeats(job) or data, key=len)
    return EncodedChunk(data, (name,), present.size, low, high, 0.0, 0.0)


def _modelled(job: Job, holes: Array | None) -> bytes:
    # Down to the last bit a transform seldom wins, and it takes long to find out.
    if job.options.method == "auto" and job.options.effort != "best" and job.coords is None:
        job = replace(job, options=replace(job.options, method="predict"))
    placed = exact.place(job.values, holes)
    return job.to_bytes(placed, job.model(placed))


def _without_repeats(job: Job) -> bytes | None:
    if job.options.effort == "fast" or exact.distinct_values(job.values) > 2 * job.values.size:
        return None
    distinct, pointers = repeats.split(job.values)
    if len(distinct) > 0.9 * job.values.size:
        return None
    inner = encode(Job(distinct, LOSSLESS, Options(job.options.effort), job.workers, None))
    return wire.counts(REPEATS, len(distinct)) + wire.sized(pointers) + inner.data

"""A chunk in tiers: several encodings within ever tighter limits, each of which refines the one before it.

Every tier takes the steps of `chunk`, with its own lattice, audit and shifts, and so keeps its own limits without bias.
Only its model differs. If the finest tier on its own would take the Tucker model, all tiers share that model's bases,
and each adds digits to the core. Otherwise the first tier is an ordinary chunk, and each later one is predicted from
its own neighbours and the coarser tier's values together. Where one way does poorly, the other is tried.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import recasting
from tcompress.codec.chunk import encode_job
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.job import Job
from tcompress.codec.reading import COMPONENTS, Chunk
from tcompress.codec.tier_job import TierJob
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

# The first tier may take this many times its bytes on its own, for the sake of bases that later tiers can share.
_MOST_SURCHARGE = 1.2
# A refinement does about as well as these models would on their own.
_MATCHED_MODELS = {"constant", "predict"}
# Where all tiers take more than this many times the bytes of the finest on its own, the other way to refine is tried.
_GOOD_ENOUGH = 1.12
_FEWEST_BITS_TO_PREDICT, _MOST_BITS_FOR_TUCKER, _FEWEST_CELLS_FOR_TUCKER = 1.0, 4.0, 1 << 12
Tiers = Sequence[tuple[float, Tolerance]]  # each with its multiple of the last one's bounds


def _on_its_own(job: Job) -> EncodedChunk:
    return recasting.encode(job.values, job.tolerance, job.options, job.workers, job.coords)


def _as_whole_numbers(job: Job) -> Job:
    """Integers that must be exact go on the grid of whole numbers, where they can be refined as any others are."""
    if job.values.dtype.kind not in "iu" or job.tolerance.absolute >= 1:
        return job
    exact = Tolerance(0.5, missing=job.tolerance.missing, kept=job.tolerance.kept)
    return replace(job, tolerance=exact, options=replace(job.options, snapped=True))


def _has_tucker(chunk: EncodedChunk) -> bool:
    return any(model.endswith("tucker") for model in chunk.models)


def _may_lose(chunk: EncodedChunk, finest: EncodedChunk) -> bool:
    """Tell whether a tier may be smaller on its own, since it continues neither the finest's form nor its models."""
    unmatched = set(finest.models) - _MATCHED_MODELS - ({"tucker"} if _has_tucker(chunk) else set())
    return bool(unmatched) or finest.data[0] > COMPONENTS


def _tier(job: TierJob, finest: EncodedChunk) -> tuple[EncodedChunk, bool]:
    """Return a tier's chunk, and whether its Tucker models have the bases of the finest."""
    if not job.coarser and not job.finest:
        return _on_its_own(job), False
    chunk, rival = encode_job(_as_whole_numbers(job)), None
    if job.coarseness == 1:
        rival = finest
    elif not job.coarser or _may_lose(chunk, finest):
        rival = _on_its_own(job)
    if rival and len(rival.data) * (1 if job.coarser else _MOST_SURCHARGE) < len(chunk.data):
        return rival, False
    return chunk, True


def _chain(job: TierJob, tiers: Tiers, finest: EncodedChunk) -> list[EncodedChunk]:
    chunks: list[EncodedChunk] = []
    parsed = None
    for coarseness, tolerance in tiers:
        if chunks:
            parsed = Chunk(chunks[-1].data, job.values.shape, job.values.dtype, job.coords, parsed)
            job = replace(job, coarser=parsed.as_coarser())
        chunk, shares_bases = _tier(replace(job, tolerance=tolerance, coarseness=coarseness), finest)
        # A tier may hold finer values than it must, unless order is kept: that takes one grid for all of its chunks.
        if not tolerance.ordered and (not chunk.max_error or len(chunk.data) >= len(finest.data)):
            chunk = finest if chunk.max_error else chunk
            return [*chunks, chunk, *[replace(chunk, data=b"")] * (len(tiers) - len(chunks) - 1)]
        chunks, job = [*chunks, chunk], replace(job, shares_bases=shares_bases)
    return chunks


def _size(chunks: list[EncodedChunk]) -> int:
    return sum(len(chunk.data) for chunk in chunks)


def _with_bases_of(chunk: EncodedChunk, job: TierJob) -> TierJob:
    if not _has_tucker(chunk):
        return job
    return replace(job, finest=Chunk(chunk.data, job.values.shape, job.values.dtype, job.coords).as_coarser())


def _other_chain(job: TierJob, tiers: Tiers, finest: EncodedChunk, size: int) -> list[EncodedChunk] | None:
    """Refine in the way that the finest tier's own model does not suggest, if that may take under `size` bytes."""
    bits = 8 * len(finest.data) / job.values.size
    if _has_tucker(finest):
        return _chain(job, tiers, finest) if bits > _FEWEST_BITS_TO_PREDICT else None
    if bits > _MOST_BITS_FOR_TUCKER or job.values.size < _FEWEST_CELLS_FOR_TUCKER:
        return None
    target = encode_job(Job(job.values, job.tolerance, replace(job.options, method="tucker"), job.workers, job.coords))
    return _chain(_with_bases_of(target, job), tiers, finest) if _GOOD_ENOUGH * len(target.data) < size else None


def encode(values: Array, tiers: Tiers, options: Options, workers: int, coords: Array | None) -> EncodedChunk:
    """Encode a non-empty numeric array within each tolerance in turn. The bytes do not depend on `workers`."""
    values = np.atleast_1d(np.require(values, values.dtype.newbyteorder("="), ("C", "A")))
    job = TierJob(values.view(np.uint8) if values.dtype == bool else values, tiers[-1][1], options, workers, coords)
    finest = _on_its_own(job)
    chunks = _chain(_with_bases_of(finest, job), tiers, finest)
    if options.method == "auto" and _size(chunks) > _GOOD_ENOUGH * len(finest.data):
        chunks = min(chunks, _other_chain(job, tiers, finest, _size(chunks)) or chunks, key=_size)
    return replace(chunks[-1], coarser=tuple(chunks[:-1]))

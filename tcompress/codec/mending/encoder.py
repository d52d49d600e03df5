"""How a chunk with conditions becomes bytes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import exceptions, recasting, wire
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.job import FEWEST_TO_MODEL, Job
from tcompress.codec.mended import layout
from tcompress.codec.mended.layout import FLOATS, Base, Part
from tcompress.codec.mending import planning
from tcompress.codec.mending.limits import LARGEST_VALUE, Limits
from tcompress.codec.mending.planning import Plan
from tcompress.codec.mending.repairs import Mending
from tcompress.codec.reading import MENDED, Chunk
from tcompress.spec.derived.tracing import Conditions
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_COSTLY = 0.25  # of a chunk's bytes; if mending takes more, a plan that needs less of it is tried too
_SMALL_BYTES = 2000  # below this, the fixed costs of mending count, so a plain chunk is tried too
_POOR_RATIO = 3  # so it is if the chunk is not this many times smaller than its values
_FLOAT32_STEPS = 2.0**14  # how many steps from zero float32 tells apart well


def encode(
    values: Array, tolerance: Tolerance, conditions: Conditions, options: Options, workers: int, coords: Array | None
) -> EncodedChunk:
    """Encode a non-empty numeric array within both its tolerance and its conditions."""
    values = np.atleast_1d(np.require(values, values.dtype.newbyteorder("="), ("C", "A")))
    job = Job(values, tolerance, options, workers, coords)
    with np.errstate(all="ignore"):
        if not _can_be_mended(job):
            return _plain(job, conditions)
        if conditions.curves and not planning.suits_curves(values, tolerance, conditions):
            conditions = conditions.traced(values)
        limits = Limits(values, tolerance, conditions)
        if _needs_no_mending(limits) or not limits.set_cells_aside():
            return _plain(job, conditions)
        chunks = list(_attempts(job, limits))
        if not chunks or not _SMALL_BYTES < min(len(each.data) for each in chunks) < values.nbytes / _POOR_RATIO:
            chunks.append(_plain(job, conditions))
        return min(chunks, key=lambda each: len(each.data))


def one_limit(values: Array, tolerance: Tolerance, conditions: Conditions) -> float:
    """Return the one limit for all cells that keeps the conditions."""
    with np.errstate(all="ignore"):
        present, conditions = ~tolerance.missing.mask(values), conditions.traced(values)
    sides = conditions.limits, *conditions.allowance, *(pool.safe for pool in conditions.pools)
    return min(float(np.min(np.broadcast_to(side, values.shape), where=present, initial=np.inf)) for side in sides)


def _plain(job: Job, conditions: Conditions) -> EncodedChunk:
    tolerance = job.tolerance & Tolerance(absolute=one_limit(job.values, job.tolerance, conditions))
    return recasting.encode(job.values, tolerance, job.options, job.workers, job.coords)


def _can_be_mended(job: Job) -> bool:
    values, tolerance = job.values, job.tolerance
    if values.dtype.kind not in "fiu" or values.size < FEWEST_TO_MODEL or not tolerance.rms:
        return False
    # Mending works in float64, which must hold the values, and their sums.
    return max(map(abs, tolerance.extremes), default=math.inf) < (
        LARGEST_VALUE if values.dtype.kind == "f" else 2.0**51
    )


def _needs_no_mending(limits: Limits) -> bool:
    """Tell whether one limit for all cells serves as well."""
    least = min(np.min(side) for side in limits.further)
    is_uniform = all(np.all(np.minimum(side, limits.tolerated) <= least) for side in limits.further)
    return is_uniform and not (limits.pools or limits.curves or limits.cuts_through)


def _attempts(job: Job, limits: Limits) -> Iterator[EncodedChunk]:
    """Encode with the pools in use and, if that takes much mending, with each cell within its own share."""
    floats = job.values.astype(np.result_type(job.values.dtype, np.float32))
    floats.clip(limits.span.low, limits.span.high, floats)
    if limits.holes is not None:
        np.copyto(floats, np.nan, where=limits.holes)
    for is_pooled in (True, False)[: 1 + bool(limits.pools)]:
        base, models = _base(job, limits, floats, planning.plan(limits, floats, is_pooled))
        if chunk := _mended(job, limits, base, models):
            yield chunk
            if sum(len(part.data) for part in base.parts) > (1 - _COSTLY) * len(chunk.data):
                return


def _scaled(tolerance: Tolerance, share: float) -> Tolerance:
    """Return a share of a tolerance's limits on single values, and none of what it keeps beside them."""
    if share == math.inf:
        return Tolerance(slicing=tolerance.slicing)
    return Tolerance(
        absolute=tolerance.absolute * share,
        relative=tolerance.relative * share,
        floor=tolerance.floor,
        level_axis=tolerance.level_axis,
        level_errors=tuple(error * share for error in tolerance.level_errors),
        components=tolerance.components,
        component_limits=tuple(_scaled(each, share) for each in tolerance.component_limits),
        slicing=tolerance.slicing,
    )


def _base(job: Job, limits: Limits, floats: Array, plan: Plan) -> tuple[Base, tuple[str, ...]]:
    """Encode each class of cells as a part. Return also the models that were used."""
    tolerance, rms = _scaled(job.tolerance, plan.share), job.tolerance.rms
    if job.values.dtype.kind != "f":  # rounding to whole numbers adds to the average error
        rms = math.sqrt(max(rms**2 - 1 / 11, rms**2 / 4))
    if plan.warp:
        floats = plan.warp.warp(floats, FLOATS[bool(plan.warp.places[-1] > _FLOAT32_STEPS)])
    classes = np.searchsorted(plan.steps[1:], plan.wanted, "right") if len(plan.steps) > 1 else 0
    # Limits by index, and a mesh, need all the indices.
    may_crop = job.coords is None and not (tolerance.level_errors or tolerance.components)
    parts, models = [], dict[str, None]()
    for number, step in enumerate(plan.steps):
        members = np.array(classes == number, ndmin=floats.ndim)
        others = (tuple(other for other in range(floats.ndim) if other != axis) for axis in range(floats.ndim))
        used = (
            np.broadcast_to(members.any(axes) | (not may_crop), length) for axes, length in zip(others, floats.shape)
        )
        part = Part(tuple(used), b"")
        own = floats if members.all() else np.where(members, floats, np.nan)[part.key]
        limit = replace(tolerance & Tolerance(absolute=step), rms=rms * 0.9995, variable_rms=job.tolerance.variable_rms)
        chunk = recasting.encode(own, limit, job.options, job.workers, job.coords)
        parts.append(part._replace(data=chunk.data))
        models |= dict.fromkeys(chunk.models)
    return Base(floats.dtype, plan.warp, parts), tuple(models)


def _mended(job: Job, limits: Limits, base: Base, models: tuple[str, ...]) -> EncodedChunk | None:
    def decode(data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return Chunk(data, shape, dtype, job.coords).read(workers=job.workers)

    mending = Mending(limits, base.values(limits.shape, decode))
    if not mending.finish():
        return None
    present = mending.decoded[~limits.missing] if limits.missing.any() else mending.decoded
    errors = mending.errors.reshape(-1)
    worst = max(float(errors.max()), -float(errors.min()))
    unit = worst if worst and not 1e-100 < worst < 1e100 else 1.0  # so that no square under- or overflows
    scaled = errors if unit == 1 else errors / unit
    rms = unit * math.sqrt(float(scaled @ scaled) / present.size)
    if rms > job.tolerance.rms * (1 - 2.0**-30):
        return None
    stragglers = exceptions.encode_stragglers(job.values, mending.stragglers)
    data = layout.to_bytes(
        limits.span, base, _holes(job, limits), mending.layers, mending.flips, mending.moves, stragglers
    )
    figures = float(present.min()), float(present.max()), worst, rms, float(errors.sum()) / present.size
    return EncodedChunk(wire.counts(MENDED) + data, models, present.size, *figures)


def _holes(job: Job, limits: Limits) -> bytes:
    """Encode the holes' values exactly. The other cells get a usual hole's, so that one kind of hole costs nothing."""
    if limits.holes is None:
        return b""
    own = job.values[limits.holes]
    filled = np.where(limits.holes, job.values, np.sort(own[:: 1 + own.size // 1000])[min(own.size, 1000) // 4])
    exact = Tolerance(absolute=0.0, missing=job.tolerance.missing)
    return recasting.encode(filled, exact, replace(job.options, method="auto"), job.workers, job.coords).data

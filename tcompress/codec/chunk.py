"""How a chunk becomes bytes. `reading` is the way back.

A chunk is holes + lattice + model + stragglers. The holes are set aside. The lattice turns the other
values into whole numbers, and the bound into a step. A model, with its corrections, returns each
number to within half a step. The audit then measures the very values that will be decoded, and any
straggler that rounding left outside the bound is stored exactly.

The bytes hold no shape, dtype or checksum: whoever stores them keeps those.
"""

import math
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import components, labels, order, plain, wire
from tcompress.codec.audit import Auditor
from tcompress.codec.bias import floors, removal
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import lossless
from tcompress.codec.extremes import ends
from tcompress.codec.job import FEWEST_TO_MODEL, Job
from tcompress.codec.lattices import choice as lattices
from tcompress.codec.lattices import exact
from tcompress.codec.models import sharing
from tcompress.codec.models.base import Field
from tcompress.codec.reading import COMPLEX, COMPONENTS, PLAIN, Chunk
from tcompress.spec.options import Options
from tcompress.spec.structure import Components
from tcompress.spec.tolerance import LOSSLESS, MOST_COMPONENTS, Tolerance

__all__ = ["Chunk", "demand", "encode_chunk", "encode_job"]

_FEWEST_TO_SAMPLE = 1 << 16
_RMS_MARGIN = 1 - 2.0**-16  # the audit adds up short runs of squares in float32


def encode_chunk(
    values: Array, tolerance: Tolerance, options: Options, workers: int = 1, coords: Array | None = None
) -> EncodedChunk:
    """Encode a non-empty numeric array of any layout. The bytes do not depend on `workers`."""
    values = np.atleast_1d(np.require(values, values.dtype.newbyteorder("="), ("C", "A")))
    values = values.view(np.uint8) if values.dtype == bool else values
    return encode_job(Job(values, tolerance, options, workers, coords))


def encode_job(job: Job) -> EncodedChunk:
    values, tolerance = job.values, job.tolerance
    with np.errstate(all="ignore"):
        if tolerance.ordered:
            return _in_order(job)
        if tolerance.components:
            return _by_components(job, tolerance.components)
        return _complex(job) if values.dtype.kind == "c" else _lossy(job) or lossless.encode(job)


def _lossy(job: Job) -> EncodedChunk | None:
    """Return None where the values' own bits serve as well."""
    tolerance, dtype, snapped = job.tolerance, job.values.dtype, job.options.snapped
    if 0 in (tolerance.absolute, tolerance.rms, tolerance.relative) or job.values.size < FEWEST_TO_MODEL:
        return None
    if tolerance.level_errors:
        job = replace(job, tolerance=(tolerance := lattices.simplified(tolerance, job.values.size)))
    floats, kept = _with_holes_blanked(job.values, tolerance)
    low, high, places = ends(floats)
    extreme = () if snapped else {place for end, place in zip((low, high), places) if end in tolerance.extremes}
    pinned = np.array(sorted(extreme), np.intp)
    auditor = Auditor(floats, max(-low, high), dtype, tolerance, snapped, pinned)
    if not snapped and low < 0 < high and (raised := floors.raised_to_zero(auditor)):
        floats, low, auditor = raised[0], 0.0, raised[1]
    for attempt in range(4):
        if not (placed := lattices.place(floats, low, high, dtype, tolerance, job.options)):
            return None
        placed, floor = floors.sunk(placed, removal.numbers_per_bound(placed, auditor))
        model = job.model(placed)
        shifts, audit = removal.remove(placed, floor, model.decoded, auditor, job.workers)
        count = placed.field.count + sum(kept.values())
        rms = audit.norm / math.sqrt(count)
        if rms <= job.tolerance.rms * _RMS_MARGIN:
            data, outer = job.to_bytes(placed, model, audit.stragglers, shifts), (audit.minimum, audit.maximum, *kept)
            figures = min(outer), max(outer), audit.max_error, rms, audit.total / count
            chunk = EncodedChunk(data, model.names, count, *figures)
            rivals = [lossless.encode(job)] if _lossless_may_win(job, placed.field, chunk) else []
            return min([*rivals, chunk], key=lambda each: len(each.data))
        # The cast to the dtype added more than was allowed for.
        tolerance = replace(tolerance, rms=tolerance.rms * job.tolerance.rms / rms * (1 - 0.002 * 8**attempt))
    return None


def _lossless_may_win(job: Job, field: Field, chunk: EncodedChunk) -> bool:
    """It may where the gain is poor, or the values lie further apart than the bound."""
    if 2 * len(chunk.data) >= job.values.nbytes:
        return True
    hasty = job.options.effort == "fast" or job.options.snapped or job.values.size < _FEWEST_TO_SAMPLE
    if hasty or 16 * len(chunk.data) <= chunk.count:
        return False
    return exact.has_fewer_distinct(job.values, min(field.top / field.error_scale, job.values.size) / 3)


def _with_holes_blanked(values: Array, tolerance: Tolerance) -> tuple[Array, dict[float, int]]:
    """Return the values as floats that are not finite in the holes, and how many holes each kept value has."""
    floats, kept = values.astype(np.result_type(values.dtype, np.float32), copy=False), set(tolerance.kept)
    if tolerance.relative < math.inf and not tolerance.floor:
        kept.add(0.0)
    if tolerance.missing == LOSSLESS.missing and not kept:
        return floats, {}
    holes, counts = tolerance.missing.mask(values), {}
    for value in kept:
        if count := np.count_nonzero(cells := (values == value) & ~holes):
            holes, counts[float(value)] = holes | cells, int(count)
    return np.where(holes, np.nan, floats) if holes.any() else floats, counts


def _in_order(job: Job) -> EncodedChunk:
    values, tolerance = order.rounded(job.values, job.tolerance)
    exact = replace(job, values=values, tolerance=tolerance, options=replace(job.options, snapped=True))
    if not (chunk := _lossy(exact)) or chunk.max_error:
        chunk = lossless.encode(exact)
    return lossless.with_rounding_errors(chunk, values, job)


def _by_components(job: Job, stacked: Components) -> EncodedChunk:
    tolerance, axis, chunks = job.tolerance, stacked.axis, []
    of_index = (stacked.of(np.arange(job.values.shape[axis])) % MOST_COMPONENTS).astype(np.uint8)
    for component, indices in components.members(of_index):
        values, own = job.values.take(indices, axis), replace(tolerance.component_limits[component], rms=tolerance.rms)
        chunks.append(encode_job(job.part(component, values, own, components.mesh_of(values.shape, job.coords))))
    if len(chunks) == 1:
        return chunks[0]
    data = components.to_bytes(axis, of_index, [chunk.data for chunk in chunks], job.options.effort)
    return EncodedChunk.joined(wire.counts(COMPONENTS) + data, chunks)


def _complex(job: Job) -> EncodedChunk:
    """Each part gets 1/√2 of every limit. Where one part is missing, both are stored exactly."""
    values, tolerance, margin = job.values, job.tolerance, 1 - 2.0**-40
    share = math.sqrt(0.5) * margin
    each = replace(
        tolerance,
        **{name: getattr(tolerance, name) * share for name in ("absolute", "rms", "variable_rms", "floor")},
        relative=tolerance.relative * (share if tolerance.floor else margin),
        level_errors=tuple(error * share for error in tolerance.level_errors),
    )
    holes = tolerance.missing.mask(values)
    real, imaginary = (
        encode_job(job.part(number, np.where(holes, np.nan, part), each, job.coords))
        for number, part in enumerate((values.real, values.imag))
    )
    data = wire.counts(COMPLEX) + wire.sized(real.data) + wire.sized(imaginary.data)
    if holes.any():
        data += wire.sized(labels.encode(holes.view(np.uint8), job.options.effort, job.workers))
        data += plain.encode(values[holes])
    models = tuple(dict.fromkeys(real.models + imaginary.models))
    errors = (
        math.hypot(real.max_error, imaginary.max_error),
        math.hypot(real.rms_error, imaginary.rms_error),
        real.mean_error,
    )
    if len(data) > values.nbytes:
        data, models, errors = wire.counts(PLAIN) + plain.encode(values), ("exact",), (0.0, 0.0, 0.0)
    return EncodedChunk(data, models, real.count, math.nan, math.nan, *errors)


def demand(values: Array, tolerance: Tolerance) -> sharing.Demand:
    """Return what a real chunk asks of an RMS limit that it shares with others; see `sharing.shares`."""
    floats, _ = _with_holes_blanked(np.atleast_1d(values), Tolerance(missing=tolerance.missing))
    return sharing.demand(floats, tolerance.rms)

"""Which form a chunk is encoded in: as it is, or recast so that it suits the models better.

A sample says which forms stand a chance. Each of those is encoded under the chunk's own tolerance, and the smallest
is kept, so a wrong guess costs only time.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.limits import MAX_RANK
from tcompress.codec import order, wire
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import lossless, recasts
from tcompress.codec.job import Job
from tcompress.codec.lattices.even import snapped_unit
from tcompress.codec.models import rates
from tcompress.codec.recast import rows, steps
from tcompress.codec.recast.registry import ROWS
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_FEWEST_CELLS = 1 << 12
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 1 << 13, 1 << 16  # of a line
_TRIAL_CELLS = 1 << 16


def encode(
    values: Array, tolerance: Tolerance, options: Options, workers: int = 1, coords: Array | None = None
) -> EncodedChunk:
    """Encode a non-empty numeric array of any layout. The bytes do not depend on `workers`."""
    if options.effort == "fast" or options.method != "auto" or values.dtype.kind not in "fiu":
        return encode_chunk(values, tolerance, options, workers, coords)
    values = np.atleast_1d(np.require(values, values.dtype.newbyteorder("="), ("C", "A")))
    job = Job(values, tolerance, options, workers, coords)
    with np.errstate(all="ignore"):
        if tolerance.absolute == 0 and not tolerance.components:
            return recasts.encode(job)
        chunk = _as_it_is(job)
        return min([chunk, *_recasts(job, chunk)], key=lambda each: len(each.data))


def _as_it_is(job: Job) -> EncodedChunk:
    return encode_chunk(job.values, job.tolerance, job.options, job.workers, job.coords)


def _recasts(job: Job, plain: EncodedChunk) -> Iterator[EncodedChunk]:
    """Yield the rivals of the chunk that was encoded as it is."""
    tolerance, bound = job.tolerance, min(job.tolerance.absolute, job.tolerance.rms)
    if plain.models == ("exact",) and not plain.max_error:
        yield recasts.encode(job)
    if job.values.size < _FEWEST_CELLS or job.options.snapped or plain.models == ("constant",):
        return
    if tolerance.ordered:
        yield _as_codes(job) or plain
        return
    if tolerance.relative < math.inf or tolerance.level_errors or tolerance.components or not 0 < bound < math.inf:
        return
    jumps = False
    if job.coords is None and job.values.shape[-1] >= _FEWEST_CELLS:
        line = _middle_line(job)
        if lengths := _hidden_lengths(job, line, bound):
            yield _in_rows(job, lengths)
        jumps = steps.longest_short_step(np.rint(line[np.isfinite(line)] / (2 * bound))) is not None
    # The models expect errors of one size, and return a value that repeats with a new error each time.
    if (jumps or steps.repeating_stride(job.values, bound)) and tolerance.rms == math.inf and _grid_pays(job):
        yield _on_one_grid(job)


def _middle_line(job: Job, every: int = 1, start: int = 0) -> Array:
    """Return a sample along the last axis, with NaN in the holes."""
    lines = job.values.reshape(-1, job.values.shape[-1])
    cells = min(max(job.values.size // 16, _SHORTEST_SAMPLE), _LONGEST_SAMPLE)
    line = lines[len(lines) // 2, start::every][:cells]
    return np.where(job.tolerance.missing.mask(line), np.nan, line)


def _hidden_lengths(job: Job, line: Array, bound: float) -> tuple[int, ...]:
    """Return the length of a row, after the number of rows in a plane if there are planes too."""
    is_sliced = any(job.values.ndim - 1 in axes for axes in job.tolerance.slicing)
    if is_sliced or job.values.ndim + rows.MOST_NEW_AXES > MAX_RANK or not (length := rows.hidden_length(line, bound)):
        return ()
    height = rows.hidden_length(_middle_line(job, length, length // 2), bound)
    return (height, length) if height else (length,)


def _in_rows(job: Job, lengths: tuple[int, ...]) -> EncodedChunk:
    shape, end = rows.shapes(job.values.shape, lengths)
    parts = [job.values[..., :end].reshape(shape), job.values[..., end:]]
    chunks = [_as_it_is(replace(job, values=part)) for part in parts if part.size]
    return EncodedChunk.joined(wire.counts(ROWS) + rows.to_bytes(lengths, [chunk.data for chunk in chunks]), chunks)


def _grid_pays(job: Job) -> bool:
    """Try the middle of a large chunk both ways."""
    if job.values.size < 4 * _TRIAL_CELLS:
        return True
    sides = rates.sides_within(job.values.shape, _TRIAL_CELLS)
    middle = tuple(slice((length - side) // 2, (length + side) // 2) for length, side in zip(job.values.shape, sides))
    values, tolerance = np.ascontiguousarray(job.values[middle]), replace(job.tolerance, slicing=())
    trial = replace(job, values=values, tolerance=tolerance, coords=None)
    return len(_on_one_grid(trial).data) <= len(_as_it_is(trial).data)


def _on_one_grid(job: Job) -> EncodedChunk:
    """Round the values to one grid without bias, as if their order had to be kept."""
    if not (extremes := _extremes(job)):
        return _as_it_is(job)
    tolerance = replace(job.tolerance, extremes=extremes, ordered=1.0)
    job = replace(job, tolerance=replace(tolerance, ordered=order.unbiased_fineness(job.values, tolerance)))
    return _as_codes(job) or _as_it_is(job)


def _extremes(job: Job) -> tuple[float, ...]:
    present = job.values[~job.tolerance.missing.mask(job.values)]
    return (float(present.min()), float(present.max())) if present.size else ()


def _as_codes(job: Job) -> EncodedChunk | None:
    """Store floats as their codes on the grid that keeps their order, if that is evenly spaced."""
    if job.values.dtype.kind != "f":
        return None
    values, on_grid = order.rounded(job.values, job.tolerance)
    if not on_grid.absolute:
        return None
    values[(values == 0) & (job.values != 0)] = 0  # a code has no negative zero
    chunk = recasts.as_multiples(replace(job, values=values), snapped_unit(on_grid.absolute, False))
    return chunk and lossless.with_rounding_errors(replace(chunk, models=("predict",)), values, job)

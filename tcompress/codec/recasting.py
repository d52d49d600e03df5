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
from tcompress.codec import order, plain, wire
from tcompress.codec.chunk import encode_chunk
from tcompress.codec.encoded import EncodedChunk
from tcompress.codec.exact import recasts
from tcompress.codec.job import Job
from tcompress.codec.models import rates
from tcompress.codec.recast import rows, steps
from tcompress.codec.recast.registry import ROWS
from tcompress.spec.options import Options
from tcompress.spec.tolerance import Tolerance

_FEWEST_CELLS = 1 << 12
_LINE_SAMPLE, _PAIRS = 1 << 15, 1 << 10
_LEAST_REPEATED = 0.2  # of the cells that are not on a plateau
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
        return min([_as_it_is(job), *_lossy_recasts(job)], key=lambda chunk: len(chunk.data))


def _as_it_is(job: Job) -> EncodedChunk:
    return encode_chunk(job.values, job.tolerance, job.options, job.workers, job.coords)


def _lossy_recasts(job: Job) -> Iterator[EncodedChunk]:
    tolerance = job.tolerance
    is_uniform = tolerance.relative == math.inf and not (tolerance.level_errors or tolerance.components)
    bound = min(tolerance.absolute, tolerance.rms)
    if job.values.size < _FEWEST_CELLS or not is_uniform or not 0 < bound < math.inf:
        return
    if job.options.snapped or tolerance.ordered:  # their grids are given
        return
    if job.coords is None and job.values.shape[-1] >= _FEWEST_CELLS:
        line = _middle_line(job)
        if lengths := _hidden_lengths(job, line, bound):
            yield _in_rows(job, lengths)
        elif _jumps_to_and_fro(line, bound) and (on_grid := _on_one_grid(job)):
            yield _rounded_and_exact(on_grid)
    if _repeats_steps(job) and _grid_pays(job) and (on_grid := _on_one_grid(job)):
        yield _as_it_is(on_grid)


def _with_nan_in_holes(values: Array, tolerance: Tolerance) -> Array:
    return np.where(tolerance.missing.mask(values), np.nan, values)


def _middle_line(job: Job, every: int = 1, start: int = 0) -> Array:
    lines = job.values.reshape(-1, job.values.shape[-1])
    return _with_nan_in_holes(lines[len(lines) // 2, start::every][:_LINE_SAMPLE], job.tolerance)


def _hidden_lengths(job: Job, line: Array, bound: float) -> tuple[int, ...]:
    """Return the length of a row, after the number of rows in a plane if there are planes too."""
    if job.values.ndim + rows.MOST_NEW_AXES > MAX_RANK or not (length := rows.hidden_length(line, bound)):
        return ()
    height = rows.hidden_length(_middle_line(job, length, length // 2), bound)
    return (height, length) if height else (length,)


def _in_rows(job: Job, lengths: tuple[int, ...]) -> EncodedChunk:
    shape, end = rows.shapes(job.values.shape, lengths)
    parts = [job.values[..., :end].reshape(shape), job.values[..., end:]]
    chunks = [_as_it_is(replace(job, values=part)) for part in parts if part.size]
    return EncodedChunk.joined(wire.counts(ROWS) + rows.to_bytes(lengths, [chunk.data for chunk in chunks]), chunks)


def _jumps_to_and_fro(line: Array, bound: float) -> bool:
    """Tell whether short steps are mixed with leaps there and back. The models expect errors of one size."""
    codes = np.rint(line[np.isfinite(line)][:_FEWEST_CELLS] / (2 * bound))
    return codes.size > 1 and np.ptp(codes) < 1 << 30 and steps.longest_short_step(np.diff(codes)) is not None


def _repeats_steps(job: Job) -> bool:
    """Tell whether cells often hold the very value of the cell before them along some axis, as in a running total.

    A model returns such cells with differing errors, and pays for each. Plateaus, such as zeros, do not count.
    """
    flat = job.values.reshape(-1)
    places = np.arange(0, flat.size, rates.stride(flat.size, _PAIRS))
    sample = flat[places]
    _, which, counts = np.unique(plain.bits_of(sample), return_inverse=True, return_counts=True)
    is_rare = counts[which] <= 0.02 * sample.size
    strides = {math.prod(job.values.shape[axis + 1 :]) for axis, length in enumerate(job.values.shape) if length > 1}
    repeats = max(np.count_nonzero(is_rare & (flat[places - stride] == sample)) for stride in strides)
    return repeats > _LEAST_REPEATED * max(np.count_nonzero(is_rare), 0.1 * sample.size)


def _grid_pays(job: Job) -> bool:
    """Try a large chunk's middle both ways."""
    if job.values.size < 8 * _TRIAL_CELLS:
        return True
    sides = rates.sides_within(job.values.shape, _TRIAL_CELLS)
    middle = tuple(slice((length - side) // 2, (length + side) // 2) for length, side in zip(job.values.shape, sides))
    trial = replace(job, values=job.values[middle], tolerance=replace(job.tolerance, slicing=()), coords=None)
    return (on_grid := _on_one_grid(trial)) is not None and len(_as_it_is(on_grid).data) < len(_as_it_is(trial).data)


def _on_one_grid(job: Job) -> Job | None:
    """Return the job of rounding the values to one grid without bias, if the tolerance allows that."""
    present = job.values[~job.tolerance.missing.mask(job.values)]
    if job.tolerance.rms < math.inf or not present.size or not np.isfinite(present).all():
        return None
    tolerance = replace(job.tolerance, extremes=(float(present.min()), float(present.max())), ordered=1.0)
    return replace(job, tolerance=replace(tolerance, ordered=order.unbiased_fineness(job.values, tolerance)))


def _rounded_and_exact(job: Job) -> EncodedChunk:
    values, tolerance = order.rounded(job.values, job.tolerance)
    chunk = recasts.encode(replace(job, values=values, tolerance=tolerance))
    present = ~tolerance.missing.mask(values)
    errors = np.subtract(values[present], job.values[present], dtype=float)
    if not (largest := float(np.abs(errors).max(initial=0.0))):
        return chunk
    rms = largest * math.sqrt(np.mean(np.square(errors / largest)))
    return replace(chunk, max_error=largest, rms_error=rms, mean_error=float(errors.mean()))

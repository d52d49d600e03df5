"""Encoding a variable that has thresholds, a limit for each cell, or limits on expressions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from tcompress.base.arrays import Array
from tcompress.base.blas import one_blas_thread
from tcompress.base.boxes import Box
from tcompress.codec.encoded import EncodedChunk
from tcompress.pipeline.executor import Blocks, ThreadBlocks
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.tracing import Conditions
from tcompress.spec.options import Options
from tcompress.spec.points import points_in
from tcompress.spec.settings import Settings
from tcompress.spec.thresholds import cuts
from tcompress.spec.tolerance import Tolerance

Trace = Callable[[Array, Box], Conditions]


def encode(
    tolerance: Tolerance, shares: Mapping[Box, float], blocks: Blocks, settings: Settings
) -> Iterator[tuple[Box, EncodedChunk]]:
    """Encode each block as a chunk, within any share that it has of a limit on the average error."""
    task = partial(_encode_box, shares, settings.options, settings.points)
    if not settings.bounds.reaches_beyond_chunks:
        return blocks.map(partial(task, tolerance, Conditions()))
    local, trace, tolerance = _traced(tolerance, blocks, settings)
    return local.map_each(lambda values, box: partial(task, tolerance, trace(values, box)))


def with_one_limit(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> Tolerance:
    """Return a tolerance that keeps the conditions without mending, which would disturb the order of the values."""
    from tcompress.codec.mending.encoder import one_limit

    def limit_of(conditions: Conditions, values: Array, box: Box, workers: int) -> float:
        return one_limit(values, tolerance, conditions)

    if not settings.bounds.reaches_beyond_chunks:
        return tolerance
    local, trace, tolerance = _traced(tolerance, blocks, settings)
    found = local.map_each(lambda values, box: partial(limit_of, trace(values, box)))
    return tolerance & Tolerance(absolute=min(limit for _, limit in found))


def _traced(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> tuple[ThreadBlocks, Trace, Tolerance]:
    """Return also the tolerance with the thresholds that the expressions compare the values with."""
    if not (isinstance(blocks, ThreadBlocks) and (request := settings.request)):
        raise settings.bounds.refusal("on a cluster, whose workers each see one chunk")
    own = Operand(request.name, blocks.source, request.dims, settings.missing, settings.packing)
    sentinels, ends = tolerance.missing.values[len(settings.missing.values) :], tolerance.extremes or (0.0,)
    trace, thresholds = request.tracer(own.surveyed(tolerance.extremes, sentinels))
    further = (each for each in cuts(thresholds, settings.dtype, settings.packing) if ends[0] < each <= ends[-1])
    return blocks, trace, tolerance.guarded(replace(tolerance, thresholds=(*tolerance.thresholds, *further)))


def _encode_box(
    shares: Mapping[Box, float], options: Options, points: Array | None, tolerance: Tolerance, conditions: Conditions,
    values: Array, box: Box, workers: int,
) -> EncodedChunk:  # fmt: skip
    from tcompress.codec.mending import encoder

    own = replace(tolerance, rms=shares[box]) if shares else tolerance
    with one_blas_thread:
        return encoder.encode(values, own.within(box), conditions, options, workers, points_in(points, box))

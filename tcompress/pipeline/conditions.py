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
from tcompress.spec.tolerance import Tolerance

Trace = Callable[[Array, Box], Conditions]


def encode(
    tolerance: Tolerance, shares: Mapping[Box, float], blocks: Blocks, settings: Settings
) -> Iterator[tuple[Box, EncodedChunk]]:
    """Encode each block as a chunk, within any share that it has of a limit on the average error."""
    task = partial(_encode_box, tolerance, shares, settings.options, settings.points)
    if not settings.bounds.reaches_beyond_chunks:
        return blocks.map(partial(task, Conditions()))
    local, trace = _traced(tolerance, blocks, settings)
    return local.map_each(lambda values, box: partial(task, trace(values, box)))


def with_one_limit(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> Tolerance:
    """Return a tolerance that keeps the conditions without mending, which would disturb the order of the values."""
    from tcompress.codec.mending.encoder import one_limit

    if not settings.bounds.reaches_beyond_chunks:
        return tolerance
    local, trace = _traced(tolerance, blocks, settings)
    found = local.map_each(lambda values, box: partial(_given, one_limit(values, tolerance, trace(values, box))))
    return tolerance & Tolerance(absolute=min(limit for _, limit in found))


def _given(limit: float, *_: object) -> float:
    return limit


def _traced(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> tuple[ThreadBlocks, Trace]:
    if not (isinstance(blocks, ThreadBlocks) and (request := settings.request)):
        raise settings.bounds.refusal("on a cluster, whose workers each see one chunk")
    own = Operand(request.name, blocks.source, request.dims, settings.missing, settings.packing)
    sentinels = tolerance.missing.values[len(settings.missing.values) :]
    return blocks, request.tracer(own.surveyed(tolerance.extremes, sentinels))


def _encode_box(
    tolerance: Tolerance, shares: Mapping[Box, float], options: Options, points: Array | None, conditions: Conditions,
    values: Array, box: Box, workers: int,
) -> EncodedChunk:  # fmt: skip
    from tcompress.codec.mending import encoder

    own = replace(tolerance, rms=shares[box]) if shares else tolerance
    with one_blas_thread:
        return encoder.encode(values, own.within(box), conditions, options, workers, points_in(points, box))

"""From an array to its encoded chunks: survey, tolerance, share, encode.

Blobs, files, streams, filters, Dask and MPI all come through here. They differ only in the `Blocks` that they
bring, which hold the values and run each step where the values are.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from tcompress.base.boxes import Box
from tcompress.codec.encoded import EncodedChunk
from tcompress.pipeline import chunks
from tcompress.pipeline.executor import Blocks
from tcompress.pipeline.surveyor import Surveyor
from tcompress.spec.settings import Settings
from tcompress.spec.survey import Survey
from tcompress.spec.tolerance import Tolerance

Result = TypeVar("Result")
# Called with the stage, "survey" or "encode", and the raw bytes that it has just got through.
Progress = Callable[[str, int], None]
Chunks = Iterator[tuple[Box, EncodedChunk]]
_NOTHING = Survey()


class Encoding(NamedTuple):
    survey: Survey
    chunks: Chunks  # they are encoded as they are taken


def encode(
    blocks: Blocks, settings: Settings, known: Survey | None = None, progress: Progress | None = None
) -> Encoding:
    """Encode each block as a chunk. The survey is left out if its result is `known`."""
    if settings.request:
        settings.request.check(blocks.shape, settings.dtype)
    surveyed = known or survey(blocks.as_stored(), settings, progress)
    encoded = encode_within(settings.tolerance(surveyed), blocks, settings)
    return Encoding(surveyed, _reported(encoded, "encode", settings, progress))


def survey(blocks: Blocks, settings: Settings, progress: Progress | None = None) -> Survey:
    """Find what the bounds need to know of the values. That takes a second pass if sentinels spoil the first."""
    if settings.bounds.lossless:
        return _NOTHING
    surveyor = Surveyor.of(settings)
    parts = _reported(blocks.map(surveyor.task(blocks.shape)), "survey", settings, progress)
    found = blocks.reduce((part for _, part in parts), Survey.merge, _NOTHING).without_sentinels()
    if found.sentinels and not surveyor.extremes_only:
        found = replace(survey_with(Surveyor.of(settings, found.sentinels), blocks), sentinels=found.sentinels)
    return found


def survey_with(surveyor: Surveyor, blocks: Blocks) -> Survey:
    return blocks.reduce((part for _, part in blocks.map(surveyor.task(blocks.shape))), Survey.merge, _NOTHING)


def encode_within(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> Chunks:
    """Give each block its share of the variable's tolerance, and encode it."""
    if settings.bounds.conditions and not settings.bounds.lossless:
        from tcompress.pipeline import conditions

        if not tolerance.ordered:
            return conditions.encode(tolerance, _rms_shares(tolerance, blocks, settings), blocks, settings)
        tolerance = conditions.with_one_limit(tolerance, blocks, settings)
    if tolerance.ordered:
        tolerance = tolerance.in_each_tier(lambda tier: _with_unbiased_grid(tier, blocks))
    shares = _rms_shares(tolerance, blocks, settings)
    return blocks.map(partial(chunks.encode_share, tolerance, shares, settings.options, settings.points))


def _rms_shares(tolerance: Tolerance, blocks: Blocks, settings: Settings) -> dict[Box, float]:
    """Divide a limit on the average error among the blocks, by what each asks of it."""
    if blocks.count < 2 or not 0 < tolerance.rms < math.inf or settings.dtype.kind not in "fiu" or tolerance.ordered:
        return {}
    own = blocks.map(partial(chunks.rms_demand, tolerance))
    return chunks.rms_shares(blocks.reduce(({box: demand} for box, demand in own), operator.ior, {}), tolerance)


def _with_unbiased_grid(tolerance: Tolerance, blocks: Blocks) -> Tolerance:
    """Make the one grid that keeps a field's order finer, until it leaves no block with a bias."""
    while True:
        needed = blocks.map(partial(chunks.unbiased_fineness, tolerance))
        fineness = blocks.reduce((each for _, each in needed), min, tolerance.ordered)
        if fineness == tolerance.ordered or blocks.count == 1:
            return replace(tolerance, ordered=fineness)
        tolerance = replace(tolerance, ordered=fineness)


def _reported(
    results: Iterator[tuple[Box, Result]], stage: str, settings: Settings, progress: Progress | None
) -> Iterator[tuple[Box, Result]]:
    """Pass on each box's result, and then tell `progress` of it."""
    for box, result in results:
        yield box, result
        if progress:
            progress(stage, box.size * settings.dtype.itemsize)

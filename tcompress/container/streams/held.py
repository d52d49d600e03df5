"""Steps that wait in a compact form, so that a stream with little memory still gets long chunks.

Each short block is first encoded quickly, within a small part of the bound. Once many have gathered, they are decoded
a chunk at a time and encoded together, within the rest of the bound.
"""

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.chunks import parse_chunk
from tcompress.spec.bound_kinds import MARGIN
from tcompress.spec.parts import with_limits
from tcompress.spec.points import points_in
from tcompress.spec.settings import Settings
from tcompress.spec.tolerance import Tolerance

FIRST_SHARE = 1 / 16  # of each limit, for the first encoding
LEAST_GAIN = 3  # blocks must become this many times longer to repay the second encoding
_MOST_LOOSER = 2.0  # steps share the tightest of their limits, so those must be about the same


class HeldRoom(NamedTuple):
    """How much one stream may hold."""

    steps: int
    nbytes: int


def can_be_held(tolerance: Tolerance, settings: Settings) -> bool:
    """Limits on single floats can be divided. To keep an average up to each step takes the originals."""
    is_on_each_value = tolerance.rms == math.inf and tolerance.absolute > 0 and tolerance.relative > 0
    return (
        is_on_each_value and settings.dtype.kind == "f" and settings.level_axis != 0 and not settings.bounds.conditions
    )


def first_part(tolerance: Tolerance) -> Tolerance:
    return _scaled(tolerance, FIRST_SHARE, FIRST_SHARE)


def second_part(tolerance: Tolerance) -> Tolerance:
    """A relative limit now applies to values that the first encoding may have made larger."""
    rest = (1 - FIRST_SHARE) * MARGIN
    growth = 1 + FIRST_SHARE * tolerance.relative if tolerance.relative < math.inf else 1
    return _scaled(tolerance, rest, rest / growth)


def _scaled(tolerance: Tolerance, share: float, relative_share: float) -> Tolerance:
    return with_limits(
        tolerance,
        absolute=tolerance.absolute * share,
        relative=tolerance.relative * relative_share,
        level_errors=tuple(error * share for error in tolerance.level_errors),
    )


class HeldSteps:
    """This process's part of some steps, as finely encoded chunks. It can be sliced like an array."""

    def __init__(self, settings: Settings, tolerance: Tolerance, step_shape: Shape, corner: Shape) -> None:
        self.shape, self.dtype = (0, *step_shape), settings.dtype
        self.tolerance = tolerance  # the whole of it, which suits all of the steps
        self.nbytes = 0  # in the process that holds the most
        self._points, self._corner = settings.points, corner
        self._chunks: list[tuple[Box, EncodedChunk]] = []  # the boxes count from the first step, in the whole domain

    def __len__(self) -> int:
        return self.shape[0]

    def admits(self, tolerance: Tolerance) -> bool:
        pairs = zip(*((each.absolute, *each.level_errors) for each in (self.tolerance, tolerance)))
        return all(max(pair) <= _MOST_LOOSER * min(pair) for pair in pairs)

    def add(self, steps: int, tolerance: Tolerance, chunks: Iterable[tuple[Box, EncodedChunk]], nbytes: int) -> None:
        """Append steps that were encoded within the first part of their tolerance."""
        earlier, shift = self.tolerance, (len(self), *[0] * len(self.shape[1:]))
        self._chunks += [(box.moved(shift), chunk) for box, chunk in chunks]
        self.shape, self.nbytes = (len(self) + steps, *self.shape[1:]), self.nbytes + nbytes
        self.tolerance = with_limits(
            tolerance,
            absolute=min(earlier.absolute, tolerance.absolute),
            relative=min(earlier.relative, tolerance.relative),
            level_errors=tuple(map(min, earlier.level_errors, tolerance.level_errors)),
            kept=tuple(sorted({*earlier.kept, *tolerance.kept})),
            thresholds=tuple(sorted({*earlier.thresholds, *tolerance.thresholds})),
        )

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        wanted = Box.of(key).moved(self._corner)
        values = np.empty(wanted.shape, self.dtype)
        for box, chunk, shared in self._overlaps(wanted):
            parsed = parse_chunk(chunk.data, box.shape, self.dtype, points_in(self._points, box))
            parsed.read(shared.relative_to(box).slices, values[shared.relative_to(wanted).slices])
        return values

    def with_first_errors(self, box: Box, chunk: EncodedChunk) -> EncodedChunk:
        """Add the first encoding's errors to the second's. The largest and the RMS error become upper limits."""
        overlaps = list(self._overlaps(box))
        largest = max(first.max_error for _, first, _ in overlaps)
        mean = sum(first.mean_error * shared.size for _, first, shared in overlaps) / box.size
        errors = chunk.max_error + largest, chunk.rms_error + largest, chunk.mean_error + mean
        return replace(chunk, max_error=errors[0], rms_error=errors[1], mean_error=errors[2])

    def _overlaps(self, wanted: Box) -> Iterable[tuple[Box, EncodedChunk, Box]]:
        for box, chunk in self._chunks:
            start, stop = tuple(map(max, box.start, wanted.start)), tuple(map(min, box.stop, wanted.stop))
            if all(map(operator.lt, start, stop)):
                yield box, chunk, Box.between(start, stop)

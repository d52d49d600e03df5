"""Keeps a stream's average error within its bound up to every step, so that it may be cut after any.

A chunk keeps an RMS limit only as a whole, and its error may lie mostly in its first steps. So each run of
steps is decoded, and its errors are summed step by step. Where those pass what the steps so far allow, with
what earlier runs left unused, the run is encoded again more finely. That is rare after a stream's first run,
which then leaves much unused.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, slabs
from tcompress.codec.encoded import EncodedChunk
from tcompress.container.format.chunks import parse_chunk
from tcompress.container.streams.running_limits import Run
from tcompress.spec.points import points_in
from tcompress.spec.settings import Settings

Chunks = Iterable[tuple[Box, EncodedChunk]]
_PIECE_CELLS = 1 << 16  # summed at once, so that the float64 temporaries stay in the cache
_FIRST_MARGIN = 1.02  # by which a second try aims lower still; it is squared for each further try
# Where a long run's errors must shrink below this share, only its first part is made finer, and pays for the rest.
_STEEP, _PARTS = 0.9, 4


class Averages:
    """`encode` gives a run's chunks, and `measure` their `step_sums` over the whole of each step."""

    def __init__(self, settings: Settings) -> None:
        self._bounds = settings.bounds
        self._spare = 0.0  # the root of the squared error that earlier runs were allowed, and did not make

    def keep(
        self, run: Run, encode: Callable[[Run], Chunks], measure: Callable[[Run, Chunks], Array], may_split: bool = True
    ) -> Iterator[tuple[Run, Chunks]]:
        """Yield a run, or its two parts, with chunks that keep the bound up to each step."""
        limit, aim, margin = run.tolerance.rms, run.tolerance.rms, _FIRST_MARGIN
        if run.length == 1 or not 0 < limit < math.inf:
            yield run, encode(run)
            return
        while True:
            chunks = list(encode(run._replace(tolerance=replace(run.tolerance, rms=aim))))
            errors, counts, norms = measure(run, chunks)
            made = errors.cumsum()
            allowed = min(self._spare / limit, 1e100) ** 2 + self._allowances(counts, norms).cumsum()
            if not (over := made > allowed).any():
                break
            chunks.clear()
            shrink = math.sqrt((allowed[over] / made[over]).min())
            if may_split and shrink < _STEEP and run.length >= 2 * _PARTS:
                cut = run.start + run.length // _PARTS
                for part in (run.part(run.start, cut), run.part(cut, run.stop)):
                    yield from self.keep(part, encode, measure, may_split=False)
                return
            aim, margin = min(aim, limit * math.sqrt(made[-1] / counts.sum())) * shrink / margin, margin * margin
        self._spare = limit * math.sqrt(allowed[-1] - made[-1])
        yield run, chunks

    def _allowances(self, counts: Array, norms: Array) -> Array:
        """Return the squared error that each step may have, in units of the limit's square."""
        allowed = (norms if bound.rests_on_magnitude else counts for bound in self._bounds.each if bound.is_average)
        return functools.reduce(np.minimum, allowed)


def step_sums(settings: Settings, values: Array, corner: Shape, run: Run, box: Box, chunk: EncodedChunk) -> Array:
    """Return three rows with a sum for each of a run's steps, over the cells of one chunk that are not missing.

    They sum (error / the RMS limit)², 1, and (value / the run's magnitude)². `values` lie at `corner`.
    """
    sums, decoded = np.zeros((3, run.length)), np.empty(box.shape, settings.dtype)
    parse_chunk(chunk.data, box.shape, settings.dtype, points_in(settings.points, box)).read(None, decoded)
    for piece in slabs(Box.whole(box.shape), _PIECE_CELLS):
        place = piece.moved(tuple(map(operator.sub, box.start, corner)))
        sums[:, place.slices[0]] += _sums(settings, run, values[place.key], decoded[piece.key])
    return sums


def _sums(settings: Settings, run: Run, values: Array, decoded: Array) -> Array:
    missing, wide = run.tolerance.missing, np.result_type(values, float)
    present = ~missing.mask(values)

    def squares(other: Array | float, unit: float) -> Array:
        differences = np.subtract(values, other, out=np.zeros(values.shape, wide), where=present, dtype=wide)
        rows = differences.reshape(len(values), -1).view(float) / unit
        return np.einsum("ij,ij->i", rows, rows)

    counts = present.reshape(len(values), -1).sum(axis=1)
    norms = squares(settings.origin, run.magnitude) if run.magnitude else np.zeros(len(values))
    return np.array([squares(decoded, run.tolerance.rms), counts, norms])

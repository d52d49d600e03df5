"""What the report shows of one variable, gathered in one pass over it."""

import math
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, grid
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.measure import Errors, holes, measure_tile, paired_tiles, physical
from tcompress.files.work import Work
from tcompress.sources.access.tiles import Advance, shrunk
from tcompress.sources.model import SourceVariable

BINS = 61
BLOCK_CELLS = 1 << 20
MOST_PIXELS, MOST_POINTS = 600, 40_000  # along each side of a plane, and along a line or a mesh
# Where slices are taken along the leading axes; the one that varies most is shown.
PLACES = (0.5, 0.0, 0.25, 0.75, 0.999)
SEGMENTS = (256, 64, 16)  # lengths for the spectrum; holes may leave room for only the shorter
FEWEST_SEGMENTS, SEGMENTS_PER_BLOCK = 8, 512


@dataclass
class Section:
    """A plane or a line through the variable. Holes are NaN."""

    picks: tuple[range, ...]
    values: Array  # the original, then the decoded

    def take(self, box: Box, pair: Array) -> None:
        inner, outer = [slice(None)], [slice(None)]
        for pick, side in zip(self.picks, box.slices):
            first, last = (max(-((pick.start - end) // pick.step), 0) for end in (side.start, side.stop))
            if not (part := pick[first:last]):
                return
            inner.append(slice(part[0] - side.start, part[-1] - side.start + 1, pick.step))
            outer.append(slice(first, first + len(part)))
        self.values[tuple(outer)] = pair[tuple(inner)]

    @property
    def interest(self) -> int:
        """Count the places where the original changes."""
        return int(np.count_nonzero(np.abs(np.diff(self.values[0].ravel())) > 0))


def sections_of(shape: tuple[int, ...], axes: list[int]) -> list[Section]:
    """Return empty sections along some axes, at a few places on the others."""

    def at(place: float) -> Section:
        most = MOST_PIXELS if len(axes) == 2 else MOST_POINTS
        picks = tuple(
            range(0, n, -(-n // most)) if axis in axes else range(int(place * n), int(place * n) + 1)
            for axis, n in enumerate(shape)
        )
        return Section(picks, np.full((2, *map(len, picks)), np.nan))

    return [at(place) for place in (PLACES if sum(length > 1 for length in shape) > len(axes) else (0.0,))]


class Spectrum:
    """Welch's estimate along one axis, of the original, the decoded and the error, from whole segments."""

    def __init__(self, length: int) -> None:
        self.length, self.count = length, 0
        self.window = np.hanning(length + 2)[1:-1]
        self._sums = np.zeros((3, length // 2 + 1))

    def add(self, rows: Array) -> None:
        """Take the original's and the decoded's rows, in an array of shape (2, count, length)."""
        segments = rows[..., : rows.shape[-1] // self.length * self.length].reshape(2, -1, self.length)
        whole = np.flatnonzero(~np.isnan(segments[0].sum(axis=-1)))
        pair = segments[:, whole[:: max(whole.size // SEGMENTS_PER_BLOCK, 1)]]
        three = np.concatenate([pair, pair[1:] - pair[:1]])
        power = np.abs(np.fft.rfft((three - three.mean(axis=-1, keepdims=True)) * self.window)) ** 2
        self._sums += power.sum(axis=1) * whole.size / max(pair.shape[1], 1)
        self.count += whole.size

    @property
    def frequencies(self) -> Array:
        return np.fft.rfftfreq(self.length)[1:]

    @property
    def power(self) -> Array:
        return self._sums[:, 1:] / (self.count * np.square(self.window).sum())


class Depiction:
    """Figures of the real parts, in physical units; sums of squares are in units of `scale`."""

    def __init__(self, stored: ArchivedVariable) -> None:
        self.stored, self.errors = stored, Errors()
        summary, bounds, shape = stored.summary, stored.bounds, stored.shape
        self.points = stored.points if stored.points is not None and stored.points.ndim == 2 else None
        long_axes = [axis for axis, length in enumerate(shape) if length > 1]
        self.axes = long_axes[-2:] if self.points is None else [len(shape) - 1]  # those of the sections
        self.sections = sections_of(shape, self.axes)
        # The order in which a mesh's nodes are stored has no spectrum and no gradient.
        self.grid_axes = [axis for axis in long_axes if self.points is None or axis != len(shape) - 1]
        self.block = shrunk(stored.chunk_shape if summary.count else shape, BLOCK_CELLS)
        wide = [axis for axis in self.grid_axes if self.block[axis] >= SEGMENTS[-1]]
        self.spectrum_axis = (wide or self.grid_axes or [0])[-1]
        side = self.block[self.spectrum_axis] if self.grid_axes else 0
        self.spectra = [Spectrum(n) for n in dict.fromkeys(min(n, side) for n in SEGMENTS) if n >= 8]
        self.is_relative = bounds.pointwise_rel_error is not None
        reach = summary.max_error if bounds.pointwise_rel_error is None else bounds.pointwise_rel_error
        self.scale = next(x for x in (summary.max_error, bounds.abs_error, 1.0) if x and math.isfinite(x))
        self.edges = np.linspace(-1, 1, BINS + 1) * (reach if reach > 0 else self.scale)
        self.histogram = np.zeros(BINS, np.int64)
        self.error_sum = 0.0
        self.gradients = np.zeros((len(self.grid_axes), 2))  # squares: of the original's steps, of the error's

    def add(self, box: Box, before: Array, after: Array) -> None:
        pair = np.where(holes(before, self.stored), np.nan, physical(np.stack([before, after]), self.stored).real)
        for section in self.sections:
            section.take(box, pair)
        error = pair[1] - pair[0]
        self.error_sum += float(np.nansum(error))
        shown = error
        if self.is_relative:
            shown = np.where(error == 0, 0, error / np.maximum(np.abs(pair[0]), self.stored.bounds.floor or 0))
        places = (shown[~np.isnan(shown)] / self.edges[-1] + 1) * (BINS / 2)
        self.histogram += np.bincount(np.clip(places, 0, BINS - 1).astype(np.intp), minlength=BINS)
        pair /= self.scale
        for row, axis in enumerate(self.grid_axes):
            steps = np.nan_to_num(np.diff(pair, axis=axis + 1), copy=False).reshape(2, -1)
            steps[1] -= steps[0]
            self.gradients[row] += np.einsum("ij,ij->i", steps, steps)
        if self.spectra:
            rows = np.moveaxis(pair, self.spectrum_axis + 1, -1).reshape(2, -1, before.shape[self.spectrum_axis])
            for spectrum in self.spectra:
                spectrum.add(rows)

    @property
    def section(self) -> Section:
        return max(self.sections, key=lambda section: section.interest)

    @property
    def spectrum(self) -> Spectrum | None:
        usable = [each for each in self.spectra if each.count >= FEWEST_SEGMENTS]
        return next(iter(usable or [each for each in self.spectra if each.count]), None)

    @property
    def bias(self) -> float:
        return self.error_sum / max(self.errors.count, 1)

    @property
    def gradient_errors(self) -> dict[int, float]:
        """By axis, the rms error of the difference between neighbours, over the rms of that difference."""
        return {axis: math.sqrt(b / a) for axis, (a, b) in zip(self.grid_axes, self.gradients) if a > 0}


def gather(original: SourceVariable, stored: ArchivedVariable, work: Work, advance: Advance) -> Depiction:
    comparison = Depiction(stored)
    for tile, before, after in paired_tiles(original, stored, work.space()):
        comparison.errors.add(measure_tile(tile, before, after, stored, work.workers))
        with np.errstate(all="ignore"):
            for part in grid(before.shape, comparison.block):
                comparison.add(part.moved(tile.start), before[part.slices], after[part.slices])
        advance(before.nbytes)
        del before, after
    return comparison

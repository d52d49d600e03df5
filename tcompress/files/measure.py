"""Errors measured afresh, with plain NumPy and none of the encoder's arithmetic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, grid
from tcompress.base.threads import ordered_map
from tcompress.files.work import Work
from tcompress.sources.access.tiles import Advance, Workspace, grow, readable_in, tile_along
from tcompress.sources.model import SourceVariable
from tcompress.spec.bounds import Bounds

PIECE_CELLS = 1 << 17


def paired_tiles(original: SourceVariable, stored: Any, space: Workspace) -> Iterator[tuple[Box, Array, Array]]:
    """Yield each tile's box, its original values and its decoded values."""
    tile = tile_along(original.values, stored.chunk_shape, original.grain, space.cells(stored.dtype) // 2)
    with readable_in(tile, original.values, original.grain, space) as values:
        for box in grid(stored.shape, tile):
            yield box, np.asarray(values[box.slices], stored.dtype), np.asarray(stored[box.slices], stored.dtype)


def holes(values: Array, stored: Any) -> Array:
    """Mark the missing values and the sentinels."""
    missing = replace(stored.missing, values=(*stored.missing.values, *stored.sentinels))
    return missing.mask(values)


def physical(values: Array, stored: Any) -> Array:
    wide = values.astype(np.result_type(values.dtype, np.float64))
    return wide * float(stored.packing.scale) + float(stored.packing.offset) if stored.packing else wide


def same_bits(a: Array, b: Array) -> Array:
    width = a.dtype.itemsize
    bits = np.dtype(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}")
    return np.ascontiguousarray(a).view(bits) == np.ascontiguousarray(b).view(bits)


def norm(magnitudes: Array) -> float:
    """Return the 2-norm, scaled so that no square under- or overflows."""
    largest = float(magnitudes.max(initial=0.0))
    return largest * math.sqrt(np.square(magnitudes / largest).sum()) if 0 < largest < math.inf else largest


@dataclass
class Errors:
    """Running figures over the cells that are not missing, in physical units."""

    count: int = 0
    max_error: float = 0.0
    error_norm: float = 0.0
    norm: float = 0.0
    max_relative: float = 0.0
    # The least and, negated, the greatest: of the original and then the decoded, real and then imaginary.
    ends: Array = field(default_factory=lambda: np.full((2, 2, 2), np.inf))
    faults: dict[str, int] = field(default_factory=dict)
    # By level: the same ends of the original, then the largest error, negated.
    levels: dict[int, Array] = field(default_factory=dict)

    def add(self, other: "Errors") -> None:
        self.count += other.count
        self.max_error = max(self.max_error, other.max_error)
        self.max_relative = max(self.max_relative, other.max_relative)
        self.error_norm = math.hypot(self.error_norm, other.error_norm)
        self.norm = math.hypot(self.norm, other.norm)
        self.ends = np.minimum(self.ends, other.ends)
        for fault, count in other.faults.items():
            self.faults[fault] = self.faults.get(fault, 0) + count
        for level, figures in other.levels.items():
            self.levels[level] = np.minimum(self.levels.get(level, figures), figures)

    @property
    def spread(self) -> float:
        return spread_of(self.ends[0])

    @property
    def rms_error(self) -> float:
        return self.error_norm / math.sqrt(max(self.count, 1))

    def reached(self, bounds: Bounds) -> dict[str, float]:
        """Return the figure that each bound limits."""
        by_level = [share(-figures[4], spread_of(figures[:4])) for figures in self.levels.values()]
        noise = share(self.rms_error, self.spread)
        figures = {
            "abs_error": self.max_error,
            "range_error": max(by_level) if by_level else share(self.max_error, self.spread),
            "pointwise_rel_error": self.max_relative,
            "rms_error": self.rms_error,
            "psnr": -20 * math.log10(noise) if noise else math.inf,
            "l2_error": share(self.error_norm, self.norm),
        }
        return {keyword: figure for keyword, figure in figures.items() if getattr(bounds, keyword) is not None}

    def breaches(self, bounds: Bounds) -> list[str]:
        found = [f"{count:,} {fault}" for fault, count in self.faults.items() if count]
        if np.any(self.ends[1, 0] < self.ends[0, 0]):
            found.append("values leave the original's range")
        for keyword, figure in self.reached(bounds).items():
            limit = getattr(bounds, keyword)
            if not (figure >= limit if keyword == "psnr" else figure <= limit):
                found.append(f"{keyword} is {figure:.6g}, past the bound of {limit:g}")
        return found


def spread_of(ends: Array) -> float:
    return max(0.0, *(-low - negated_high for low, negated_high in ends.reshape(2, 2).tolist()))


def share(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.inf if part else 0.0


def ends_of(values: Array, where: Any = True, axes: tuple[int, ...] | None = None) -> Array:
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    found = [[x.min(axes, initial=np.inf, where=where), -x.max(axes, initial=-np.inf, where=where)] for x in parts]
    return np.array(found * (3 - len(found)))


def compare(original: Array, decoded: Array, corner: tuple[int, ...], stored: Any) -> Errors:
    """Measure one piece, which lies at `corner` in its variable."""
    bounds = stored.bounds
    if bounds.lossless:
        return Errors(faults={"values differ": int(np.count_nonzero(~same_bits(original, decoded)))})
    absent = holes(original, stored)
    found = Errors()
    found.faults["missing values changed"] = int(np.count_nonzero(~same_bits(original[absent], decoded[absent])))
    present = ~absent
    before, after = (original[present], decoded[present]) if absent.any() else (original.ravel(), decoded.ravel())
    found.faults["values became missing"] = int(np.count_nonzero(holes(after, stored)))
    if stored.summary.keep_zeros:
        found.faults["zeros changed"] = int(np.count_nonzero((before == 0) & (after != 0)))
    with np.errstate(all="ignore"):
        before, after = physical(before, stored), physical(after, stored)
        error = np.abs(after - before)
        found.count = error.size
        found.max_error = float(error.max(initial=0.0))
        found.error_norm = norm(error)
        found.ends = np.array([ends_of(before), ends_of(after)])
        if bounds.l2_error is not None:
            found.norm = norm(np.abs(before))
        if bounds.pointwise_rel_error is not None:
            relative = error / np.maximum(np.abs(before), bounds.floor or 0.0)
            found.max_relative = float(relative.max(initial=0.0, where=error > 0))
        if (axis := bounds.level_axis(original.ndim, stored.dims)) is not None:
            others = tuple(other for other in range(original.ndim) if other != axis)
            before = physical(original, stored)
            worst = np.abs(physical(decoded, stored) - before).max(others, initial=0.0, where=present)
            figures = np.vstack([ends_of(before, present, others).reshape(4, -1), -worst])
            found.levels = dict(enumerate(figures.T, start=corner[axis]))
    return found


def measure(original: SourceVariable, stored: Any, work: Work, space: Workspace, advance: Advance) -> Errors:
    total = Errors()
    for box, before, after in paired_tiles(original, stored, space):
        total.add(measure_tile(box, before, after, stored, work.workers))
        advance(before.nbytes)
        del before, after
    return total


def measure_tile(box: Box, before: Array, after: Array, stored: Any, workers: int) -> Errors:
    def measure_piece(piece: Box) -> Errors:
        corner = piece.moved(box.start).start
        return compare(np.asarray(before[piece.slices]), np.asarray(after[piece.slices]), corner, stored)

    shape, total = box.shape, Errors()
    pieces = list(grid(shape, grow((1,) * len(shape), shape, PIECE_CELLS)))
    for found in ordered_map(measure_piece, pieces, min(workers, len(pieces))):
        total.add(found)
    return total

"""Errors measured afresh, with plain NumPy and none of the encoder's arithmetic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, grid
from tcompress.base.threads import ordered_map
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.work import Work
from tcompress.sources.access.tiles import Advance, Workspace, grow, readable_in, tile_along
from tcompress.sources.model import SourceVariable
from tcompress.spec.bound_kinds import FLAT, LEVEL_SHARE, ratio
from tcompress.spec.bounds import Bounds
from tcompress.spec.safeguards import Safeguards
from tcompress.spec.structure import Components

PIECE_CELLS = 1 << 17
WIPED = "levels are off by over a tenth of their range"


def paired_tiles(
    original: SourceVariable, stored: ArchivedVariable, space: Workspace, decoded: Sliceable | None = None
) -> Iterator[tuple[Box, Array, Array]]:
    """Yield each tile's box, its original values and its decoded values, which are by default the whole variable."""
    decoded = stored if decoded is None else decoded
    tile = tile_along(original.values, stored.chunk_shape, original.grain, space.cells(stored.dtype) // 2)
    with readable_in(tile, original.values, original.grain, space) as values:
        for box in grid(decoded.shape, tile):
            yield box, np.asarray(values[box.slices], stored.dtype), np.asarray(decoded[box.slices], stored.dtype)


def holes(values: Array, stored: ArchivedVariable) -> Array:
    """Mark the missing values and the sentinels."""
    return stored.missing.with_values(stored.sentinels).mask(values)


def physical(values: Array, stored: ArchivedVariable) -> Array:
    wide = values.astype(np.result_type(values.dtype, np.float64))
    return stored.packing.physical(wide) if stored.packing else wide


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
    is_real: bool = True
    total: float = 0.0  # of the real parts' errors, with their signs
    # By component and index: the same ends of the original, then the largest error, negated. `levels` are the parts
    # that have a range of their own, and `heights` the levels of a vertical axis.
    levels: dict[tuple[int, int], Array] = field(default_factory=dict)
    heights: dict[tuple[int, int], Array] = field(default_factory=dict)

    def add(self, other: "Errors") -> None:
        self.count += other.count
        self.max_error = max(self.max_error, other.max_error)
        self.max_relative = max(self.max_relative, other.max_relative)
        self.error_norm = math.hypot(self.error_norm, other.error_norm)
        self.norm = math.hypot(self.norm, other.norm)
        self.ends = np.minimum(self.ends, other.ends)
        for fault, count in other.faults.items():
            self.faults[fault] = self.faults.get(fault, 0) + count
        self.total, self.is_real = self.total + other.total, self.is_real and other.is_real
        for own, others in ((self.levels, other.levels), (self.heights, other.heights)):
            for part, figures in others.items():
                own[part] = np.minimum(own.get(part, figures), figures)

    @property
    def spread(self) -> float:
        return spread_of(self.ends[0])

    @property
    def rms_error(self) -> float:
        return self.error_norm / math.sqrt(max(self.count, 1))

    @property
    def mean_error(self) -> float:
        return self.total / max(self.count, 1)

    @property
    def magnitude(self) -> float:
        return self.norm / math.sqrt(max(self.count, 1))

    @property
    def max_range_share(self) -> float:
        by_part = (ratio(-figures[4], spread_of(figures[:4])) for figures in self.levels.values())
        return max(by_part, default=ratio(self.max_error, self.spread))

    def reached(self, bounds: Bounds) -> dict[str, float]:
        """Return the figure that each bound limits."""
        return {bound.keyword: bound.reached(self) for bound in bounds.each}

    def breaches(self, bounds: Bounds, safeguards: Safeguards | None = None) -> list[str]:
        found = [f"{count:,} {fault}" for fault, count in self.faults.items() if count]
        if np.any(self.ends[1, 0] < self.ends[0, 0]):
            found.append("values leave the original's range")
        elif safeguards and self.is_real and np.any(self.ends[1, 0] != self.ends[0, 0]):
            found.append("the minimum or the maximum changed")
        if wiped := self._wiped_heights():
            found.append(f"{wiped:,} {WIPED}")
        for bound in bounds.each:
            if not bound.holds(figure := bound.reached(self)):
                found.append(f"{bound.keyword} is {figure:.6g}, past the bound of {bound.value:g}")
        return found

    def judge_heights(self) -> None:
        """Count the wiped levels now, so that their ranges are those of the cells measured so far."""
        self.faults[WIPED], self.heights = self.faults.get(WIPED, 0) + self._wiped_heights(), {}

    def _wiped_heights(self) -> int:
        wholes: dict[int, Array] = {}
        for (component, _), figures in self.heights.items():
            wholes[component] = np.minimum(wholes.get(component, figures), figures)
        spreads = {part: spread_of(figures[:4]) for part, figures in self.heights.items()}
        return sum(
            spread > 2 * FLAT * spread_of(wholes[part[0]][:4]) and -self.heights[part][4] > LEVEL_SHARE * spread
            for part, spread in spreads.items()
        )


def spread_of(ends: Array) -> float:
    return max(0.0, *(-low - negated_high for low, negated_high in ends.reshape(2, 2).tolist()))


def ends_of(values: Array, where: Any = True, axes: tuple[int, ...] | None = None) -> Array:
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    found = [[x.min(axes, initial=np.inf, where=where), -x.max(axes, initial=-np.inf, where=where)] for x in parts]
    return np.array(found * (3 - len(found)))


def compare(original: Array, decoded: Array, corner: tuple[int, ...], stored: ArchivedVariable) -> Errors:
    """Measure one piece, which lies at `corner` in its variable."""
    bounds = stored.bounds
    if bounds.lossless:
        return Errors(faults={"values differ": int(np.count_nonzero(~same_bits(original, decoded)))})
    absent = holes(original, stored)
    found, guards = Errors(is_real=original.dtype.kind != "c"), stored.summary.safeguards or Safeguards()
    found.faults["missing values changed"] = int(np.count_nonzero(~same_bits(original[absent], decoded[absent])))
    present = ~absent
    before, after = (original[present], decoded[present]) if absent.any() else (original.ravel(), decoded.ravel())
    found.faults["values became missing"] = int(np.count_nonzero(holes(after, stored)))
    if stored.summary.keep_zeros:
        found.faults["zeros changed"] = int(np.count_nonzero((before == 0) & (after != 0)))
    if guards.piles:
        found.faults["kept values changed"] = int(np.count_nonzero(np.isin(before, guards.piles) & (after != before)))
    with np.errstate(all="ignore"):
        before, after = physical(before, stored), physical(after, stored)
        error = np.abs(after - before)
        for threshold in bounds.thresholds or ():
            crossed = int(np.count_nonzero(np.sign(before - threshold) != np.sign(after - threshold)))
            found.faults[f"values changed their side of {threshold:g}"] = crossed
        found.count, found.total = error.size, float(np.sum(after.real - before.real))
        found.max_error = float(error.max(initial=0.0))
        found.error_norm = norm(error)
        found.ends = np.array([ends_of(before), ends_of(after)])
        if any(bound.rests_on_magnitude for bound in bounds.each):
            found.norm = norm(np.abs(before))
        if bounds.pointwise_rel_error is not None:
            relative = error / np.maximum(np.abs(before), bounds.floor or 0.0)
            found.max_relative = float(relative.max(initial=0.0, where=error > 0))
        level_axis, structure = bounds.level_axis(original.ndim, stored.dims), guards.structure
        if level_axis is not None or structure.components or structure.vertical_axis is not None:
            before = physical(original, stored)
            piece = ErrorPiece(
                before, np.abs(physical(decoded, stored) - before), present, corner, structure.components
            )
            found.levels = piece.figures_along(level_axis)
            found.heights = {} if structure.vertical_axis is None else piece.figures_along(structure.vertical_axis)
    return found


class ErrorPiece(NamedTuple):
    """Some originals and the sizes of their errors, which lie at `corner` in their variable."""

    values: Array
    errors: Array
    present: Array
    corner: tuple[int, ...]
    components: Components | None

    def figures_along(self, axis: int | None) -> dict[tuple[int, int], Array]:
        """Return the ends of the values and the largest error, for each component at each index of an axis."""
        others = tuple(other for other in range(self.values.ndim) if other != axis)
        found: dict[tuple[int, int], Array] = {}
        for component, present in self._by_component():
            worst = self.errors.max(others, initial=0.0, where=present)
            figures = np.vstack([ends_of(self.values, present, others).reshape(4, -1), -worst])
            first = 0 if axis is None else self.corner[axis]
            found |= {(component, index): own for index, own in enumerate(figures.T, start=first)}
        return found

    def _by_component(self) -> Iterator[tuple[int, Array]]:
        if not self.components:
            yield 0, self.present
            return
        axis = self.components.axis
        owners = self.components.of(self.corner[axis] + np.arange(self.values.shape[axis]))
        for component in np.unique(owners).tolist():
            yield component, self.present & (owners == component).reshape(-1, *[1] * (self.values.ndim - 1 - axis))


def measure(
    original: SourceVariable, stored: ArchivedVariable, decoded: Sliceable, region: Box, work: Work, advance: Advance
) -> Errors:
    """Compare the original and the decoded values of a region of a variable."""
    total, guards = Errors(), stored.summary.safeguards
    axis = guards.structure.time_axis if guards else None
    for box, before, after in paired_tiles(original, stored, work.space(), decoded):
        total.add(measure_tile(box.moved(region.start), before, after, stored, work.workers))
        advance(before.nbytes)
        if axis is not None:
            step = box.along(axis, max(box.start[axis] - 1, 0), box.start[axis] or 1).slices
            before, after = (
                np.concatenate([original.values[step], before], axis),
                np.concatenate([decoded[step], after], axis),
            )
            total.add(Errors(faults={"steps turn back": turns(before, after, axis, stored)}))
        del before, after
    return total


def turns(before: Array, after: Array, axis: int, stored: ArchivedVariable) -> int:
    """Count the cells that go up or down along an axis where their originals do not."""
    before, after, present = (np.moveaxis(each, axis, 0) for each in (before, after, ~holes(before, stored)))
    rises, falls = (
        (after[1:] > after[:-1]) & (before[1:] <= before[:-1]),
        (after[1:] < after[:-1]) & (before[1:] >= before[:-1]),
    )
    return int(np.count_nonzero((rises | falls) & present[1:] & present[:-1]))


def measure_tile(box: Box, before: Array, after: Array, stored: ArchivedVariable, workers: int) -> Errors:
    def measure_piece(piece: Box) -> Errors:
        corner = piece.moved(box.start).start
        return compare(np.asarray(before[piece.slices]), np.asarray(after[piece.slices]), corner, stored)

    shape, total = box.shape, Errors()
    pieces = list(grid(shape, grow((1,) * len(shape), shape, PIECE_CELLS)))
    for found in ordered_map(measure_piece, pieces, min(workers, len(pieces))):
        total.add(found)
    return total

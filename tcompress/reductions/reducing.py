"""Runs a reduction over a variable's chunks, holding only a slab of decoded values at a time."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.blas import one_blas_thread
from tcompress.base.boxes import Box, Shape, slabs
from tcompress.base.threads import ordered_map, share_workers
from tcompress.container.format.entry import Entry
from tcompress.container.read.variable import StoredVariable
from tcompress.errors import InputError
from tcompress.pipeline.chunking import working_bytes
from tcompress.reductions.aggregations import Aggregation, Partial
from tcompress.reductions.blocks import FactoredBlock, blocks, factored, uncut
from tcompress.reductions.groupings import Grouping, Groupings
from tcompress.reductions.query import Query
from tcompress.spec.packing import Packing

_SLAB_CELLS = 1 << 22  # decoded at once; large, because each read of a Tucker chunk passes over its whole core
_PIECE_CELLS = 1 << 17  # reduced at once, so that the float64 temporaries stay in the cache


@dataclass(frozen=True)
class Operand:
    """A variable whose values count as offset + scale · stored."""

    variable: StoredVariable
    scale: float
    offset: float

    @classmethod
    def of(cls, variable: StoredVariable, packing: Packing, unit: float) -> "Operand":
        """Count the physical values in a unit. It divides the scale first, so that unpacking cannot overflow."""
        return cls(variable, float(packing.scale) / unit, float(packing.offset) / unit)

    def values(self, stored: Array, complete: bool) -> tuple[Array, Array | None]:
        """Return the values in double precision, and where they are missing."""
        holes = None if complete else self.variable.missing.mask(stored)
        values = stored.astype(np.result_type(stored, float))
        if self.scale != 1:
            values *= self.scale
        if self.offset:
            values += self.offset
        return values, holes

    def factored(self, entry: Entry, chunk: Any, box: Box, model: Any) -> FactoredBlock | None:
        found = factored(entry, chunk.content, box, model, self.variable.dtype)
        return found and found.mapped(self.scale, self.offset)

    def factored_at(self, box: Box) -> FactoredBlock | None:
        """Return the factors of the block that has exactly this box, if there is one."""
        entry, *others = self.variable.entries(box.slices)
        if others or entry.surplus:
            return None
        chunk = self.variable.chunk(entry)
        for own, parse in blocks(entry, chunk.content):
            if own == box:
                return self.factored(entry, chunk, box, parse())
        return None


class Totals:
    """Partial results, merged for each output of some groupings."""

    def __init__(self, kind: Aggregation, groupings: Groupings, dtype: np.dtype) -> None:
        self.kind, self.groupings = kind, groupings
        shape = [each.size for each in groupings]
        self.arrays = tuple(np.full(shape, start, dtype) for start in kind.start)

    def add(self, groupings: Groupings, partial: Partial) -> None:
        starts = (part.target.start - own.target.start for part, own in zip(groupings, self.groupings))
        box = Box(tuple(starts), tuple(each.size for each in groupings))
        self.kind.merge(tuple(array[box.key] for array in self.arrays), partial)


class Reduction:
    """One aggregation of the requested cells. The first operand's chunks set the order of the work."""

    def __init__(self, kind: Aggregation, operands: list[Operand], query: Query) -> None:
        self.kind, self.operands = kind, operands
        self.indexer, self.groupings, self.cell_weights = query.indexer, query.groupings, query.cell_weights
        self.variable = operands[0].variable
        self.dtype = np.result_type(float, *(each.variable.dtype for each in operands))

    def run(self, entries: list[Entry]) -> Partial:
        """Aggregate these chunks, side by side. The result does not depend on the number of workers."""
        file, totals = self.variable.file, Totals(self.kind, self.groupings, self.dtype)
        # `count` leaves sentinels out, so a chunk with a count of 0 may still hold some.
        entries = [entry for entry in entries if entry.count or self.variable.sentinels]
        largest = max((entry.box.size for entry in entries), default=1)
        room = 2 * file.memory // working_bytes(largest, self.dtype)
        at_once, each = share_workers(file.workers, len(entries), room)
        with one_blas_thread, np.errstate(all="ignore"):
            for part in ordered_map(lambda entry: self._chunk(entry, each), entries, at_once):
                totals.add(part.groupings, part.arrays)
        return totals.arrays

    def _groupings(self, place: Box) -> list[Grouping]:
        return [each[side] for each, side in zip(self.groupings, place.slices)]

    def _slices(self, place: Box, corner: Shape) -> tuple[slice, ...]:
        """Return the cells at a place among the selected cells, counted from a corner."""
        parts = (axis[side] for axis, side in zip(self.indexer.axes, place.slices))
        return tuple(slice(p[0] - low, p[-1] + 1 - low, p.step) for p, low in zip(parts, corner))  # type: ignore[union-attr]

    def _chunk(self, entry: Entry, workers: int) -> Totals:
        chunk = self.variable.chunk(entry)
        totals = Totals(self.kind, self._groupings(self.indexer.place(entry.box)), self.dtype)
        with self.variable.naming(entry.box), np.errstate(all="ignore"):
            for box, parse in blocks(entry, chunk.content):
                place = self.indexer.place(uncut(box, entry))
                if place.size:
                    # Factors can take only weights that are a product of one vector for each axis.
                    own = None if self.cell_weights else self.operands[0].factored(entry, chunk, box, parse())
                    for rest in self._from_factors(own, box, place, totals):
                        for slab in slabs(rest, _SLAB_CELLS):
                            self._from_values(entry, chunk, slab, totals, workers)
        return totals

    def _from_factors(self, own: FactoredBlock | None, box: Box, place: Box, totals: Totals) -> list[Box]:
        """Aggregate what the factors can give, and return the places that are left to decode."""
        others = [block for each in self.operands[1:] if own and (block := each.factored_at(box))]
        if not own or len(others) < len(self.operands) - 1:
            return [place]
        operands = [own, *others]
        slices, groupings, axis = self._slices(place, box.start), self._groupings(place), operands[0].axis
        rows = self.kind.rows(operands, slices, groupings)
        # A pass over the core costs about as much as decoding a few rows, so it must spare more than a few.
        if rows.mean() < 0.25:
            return [place]
        groupings[axis] = groupings[axis].only(rows)
        totals.add(groupings, self.kind.from_factors(operands, slices, groupings))
        ends = np.flatnonzero(np.diff(rows, prepend=True, append=True)).reshape(-1, 2).tolist()
        start, shape = list(place.start), list(place.shape)
        return [
            Box((*start[:axis], start[axis] + low, *start[axis + 1 :]), (*shape[:axis], high - low, *shape[axis + 1 :]))
            for low, high in ends
        ]

    def _from_values(self, entry: Entry, chunk: Any, slab: Box, totals: Totals, workers: int) -> None:
        stored = [chunk.read(self._slices(slab, entry.box.start), None, workers)]
        everywhere = (*self._slices(slab, itertools.repeat(0)), ...)  # type: ignore[arg-type]
        stored += [each.variable[everywhere] for each in self.operands[1:]]
        # The index's count still includes any value that `with_fill_value` has declared missing since.
        may_hold = any(entry.minimum <= value <= entry.maximum for value in self.variable.missing.values)
        complete = [entry.count == entry.box.size and not entry.surplus and not may_hold, False]
        for piece in slabs(Box.whole(slab.shape), _PIECE_CELLS):
            parts = [each.values(x[piece.key], c) for each, x, c in zip(self.operands, stored, complete)]
            values, masks = [x for x, _ in parts], [holes for _, holes in parts if holes is not None]
            holes: Any = np.logical_or.reduce(masks) if masks else np.False_
            for each in values if holes.any() else ():
                np.putmask(each, holes, 0)
            place = piece.moved(slab.start)
            groupings = self._groupings(place)
            totals.add(groupings, self.kind.from_values(values, self._shares(place, holes), groupings))

    def _shares(self, place: Box, holes: Any) -> Array | None:
        if not self.cell_weights:
            return ~holes if holes.any() else None
        shares = np.where(holes, 0.0, math.prod(each[place.key] for each in self.cell_weights))
        if np.isnan(shares).any():
            raise InputError(f"a weight is missing where {self.variable.name!r} has a value; 0 would leave it out")
        return shares

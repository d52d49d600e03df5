"""Runs a reduction over a variable's chunks, holding only a slab of decoded values at a time."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.blas import one_blas_thread
from tcompress.base.boxes import Box, Shape, overlap, slabs
from tcompress.base.threads import ordered_map, share_workers
from tcompress.container.format.index import Entry
from tcompress.container.read.selection import Request
from tcompress.container.read.variable import StoredVariable
from tcompress.pipeline.chunking import working_bytes
from tcompress.reductions import forms
from tcompress.reductions.folds import Fold, Folds
from tcompress.reductions.tallies import Sum, Tally

_SLAB_CELLS = 1 << 22  # decoded at once: each read of a Tucker chunk passes over its whole core
_PIECE_CELLS = 1 << 17  # reduced at once, so that the float64 temporaries stay in the cache


@dataclass(frozen=True)
class Operand:
    """A variable whose values count as offset + scale · stored."""

    variable: StoredVariable
    scale: float
    offset: float

    def values(self, stored: Array, complete: bool) -> tuple[Array, Array | None]:
        """Return the values in double precision, and where they are missing."""
        holes = None if complete else self.variable.missing.mask(stored)
        values = stored.astype(np.result_type(stored, float))
        if self.scale != 1:
            values *= self.scale
        if self.offset:
            values += self.offset
        return values, holes

    def form(self, entry: Entry, chunk: Any, box: Box, model: Any) -> forms.Form | None:
        found = forms.faithful(chunk.content, model, box.shape, self.variable.dtype, entry.max_error)
        return found and found.mapped(self.scale, self.offset)

    def form_of(self, box: Box) -> forms.Form | None:
        """Return the form of a block with just this box, if there is one."""
        entry, *others = self.variable.entries(box.slices)
        chunk = None if others or entry.surplus else self.variable.chunk(entry)
        for block, parse in blocks(entry, chunk) if chunk else ():
            if block == box:
                return self.form(entry, chunk, box, parse())
        return None


def blocks(entry: Entry, chunk: Any) -> Iterator[tuple[Box, Any]]:
    """Yield the boxes of a chunk's blocks in its variable, each with a function that parses its model."""
    for region, parse in forms.blocks(chunk.content, entry.encoded_shape):
        box = Box.between((side.start for side in region), (side.stop for side in region))
        if overlap(box := box.moved(entry.box.start), entry.box):
            yield box, parse


def uncut(block: Box, entry: Entry) -> Box:
    """Return a block without the steps that were cut from its stream."""
    return Box.between(block.start, map(min, block.stop, entry.box.stop))


class Totals:
    """The tallies of the outputs that some folds go to."""

    def __init__(self, kind: Sum, folds: Folds, dtype: np.dtype) -> None:
        self.kind, self.folds = kind, folds
        shape = [each.size for each in folds]
        self.arrays = tuple(np.full(shape, start, dtype) for start in kind.start)

    def add(self, folds: Folds, tally: Tally) -> None:
        starts = (part.target.start - own.target.start for part, own in zip(folds, self.folds))
        box = Box(tuple(starts), tuple(each.size for each in folds))
        self.kind.merge(tuple(array[box.key] for array in self.arrays), tally)


class Reduction:
    """One kind of tally of the requested cells. The first operand's chunks set the order of the work."""

    def __init__(self, kind: Sum, operands: list[Operand], request: Request, folds: Folds) -> None:
        self.kind, self.operands, self.request, self.folds = kind, operands, request, folds
        self.variable = operands[0].variable
        self.dtype = np.result_type(float, *(each.variable.dtype for each in operands))

    def run(self, entries: list[Entry]) -> Tally:
        """Tally these chunks, side by side. The result does not depend on the number of workers."""
        file, totals = self.variable.file, Totals(self.kind, self.folds, self.dtype)
        entries = [entry for entry in entries if entry.count or self.variable.sentinels]  # which `count` leaves out
        largest = max((entry.box.size for entry in entries), default=1)
        room = 2 * file.memory // working_bytes(largest, self.dtype)
        at_once, each = share_workers(file.workers, len(entries), room)
        with one_blas_thread, np.errstate(all="ignore"):
            for part in ordered_map(lambda entry: self._chunk(entry, each), entries, at_once):
                totals.add(part.folds, part.arrays)
        return totals.arrays

    def _folds(self, place: Box) -> list[Fold]:
        return [each[side] for each, side in zip(self.folds, place.slices)]

    def _window(self, place: Box, corner: Shape) -> tuple[slice, ...]:
        """Return the cells at a place in the request, counted from a corner."""
        parts = (axis[side] for axis, side in zip(self.request.axes, place.slices))
        return tuple(slice(p[0] - low, p[-1] + 1 - low, p.step) for p, low in zip(parts, corner))  # type: ignore[union-attr]

    def _chunk(self, entry: Entry, workers: int) -> Totals:
        chunk = self.variable.chunk(entry)
        totals = Totals(self.kind, self._folds(self.request.place(entry.box)), self.dtype)
        with self.variable.naming(entry.box), np.errstate(all="ignore"):
            for box, parse in blocks(entry, chunk):
                place = self.request.place(uncut(box, entry))
                if place.size:
                    own = self.operands[0].form(entry, chunk, box, parse())
                    for rest in self._from_forms(own, box, place, totals):
                        for slab in slabs(rest, _SLAB_CELLS):
                            self._from_values(entry, chunk, slab, totals, workers)
        return totals

    def _from_forms(self, own: forms.Form | None, box: Box, place: Box, totals: Totals) -> list[Box]:
        """Tally what the factors can give, and return the places that are left to decode."""
        others = [form for each in self.operands[1:] if own and (form := each.form_of(box))]
        if not own or len(others) < len(self.operands) - 1:
            return [place]
        window, folds, axis = self._window(place, box.start), self._folds(place), own.axis
        rows = self.kind.rows([own, *others], window, folds)
        # A pass over the core costs about as much as decoding a few rows.
        if rows.mean() < 0.25:
            return [place]
        folds[axis] = folds[axis].only(rows)
        totals.add(folds, self.kind.of_forms([own, *others], window, folds))
        ends = np.flatnonzero(np.diff(rows, prepend=True, append=True)).reshape(-1, 2).tolist()
        start, shape = list(place.start), list(place.shape)
        return [
            Box((*start[:axis], start[axis] + low, *start[axis + 1 :]), (*shape[:axis], high - low, *shape[axis + 1 :]))
            for low, high in ends
        ]

    def _from_values(self, entry: Entry, chunk: Any, slab: Box, totals: Totals, workers: int) -> None:
        stored = [chunk.read(self._window(slab, entry.box.start), None, workers)]
        everywhere = (*self._window(slab, itertools.repeat(0)), ...)  # type: ignore[arg-type]
        stored += [each.variable[everywhere] for each in self.operands[1:]]
        # A value that was declared missing only after encoding is in the index's figures.
        may_hold = any(entry.minimum <= value <= entry.maximum for value in self.variable.missing.values)
        complete = [entry.count == entry.box.size and not entry.surplus and not may_hold, False]
        for piece in slabs(Box.whole(slab.shape), _PIECE_CELLS):
            parts = [each.values(x[piece.key], c) for each, x, c in zip(self.operands, stored, complete)]
            values, masks = [x for x, _ in parts], [holes for _, holes in parts if holes is not None]
            holes: Any = np.logical_or.reduce(masks) if masks else np.False_
            for each in values if holes.any() else ():
                np.putmask(each, holes, 0)
            folds = self._folds(piece.moved(slab.start))
            totals.add(folds, self.kind.of_values(values, ~holes if holes.any() else None, folds))

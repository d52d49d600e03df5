"""Limits on expressions, and limits for each cell, measured afresh on the original and the decoded values."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape, grid
from tcompress.errors import InputError
from tcompress.files.archives.interface import ArchivedVariable
from tcompress.files.derived.check import DerivedCheck
from tcompress.files.derived.names import Names
from tcompress.files.derived.planning import operand_of, within_reach
from tcompress.files.measure import paired_tiles, physical
from tcompress.files.work import Work
from tcompress.sources.access.tiles import shrunk
from tcompress.sources.model import SourceVariable
from tcompress.spec.derived.binding import bind
from tcompress.spec.derived.nodes import Node
from tcompress.spec.derived.operands import Operand
from tcompress.spec.derived.pointwise import within
from tcompress.spec.derived.request import ARRAY, Request, recorded_limits
from tcompress.spec.derived.syntax import BARE

_BYTES_PER_CELL = 256  # of a tile, for the two trees' values
# Is shown each tile of a quantity: its box, its original values and its decoded ones.
Watcher = Callable[[Box, Array, Array], None]


@dataclass(frozen=True)
class Quantity:
    """An expression that a file records, with the variable for each of its names."""

    text: str
    limit: float
    meanings: tuple[tuple[str, str], ...]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.meanings))


def quantities_of(variables: Mapping[str, ArchivedVariable]) -> list[Quantity]:
    names, found = Names(variables), dict[Quantity, None]()
    for name, stored in variables.items():
        for text, limit in stored.bounds.derived or ():
            used = names.used(text, name)
            # A variable that was written on its own may have been called x.
            found[Quantity(text, limit, tuple((used if name in used.values() else {BARE: name}).items()))] = None
    return list(found)


class Measurer:
    """Compares an archive's variables with their originals, which are all at hand and of the same shapes."""

    def __init__(
        self, originals: Mapping[str, SourceVariable], stored: Mapping[str, ArchivedVariable], work: Work
    ) -> None:
        self._originals, self._stored, self._work = originals, stored, work

    def _operand(self, name: str, is_decoded: bool = False) -> Operand:
        stored, original = self._stored[name], self._originals[name]
        source, grain = (stored, None) if is_decoded else (original.values, original.grain)
        operand, summary = (
            Operand(name, source, stored.dims, stored.missing, stored.packing, grain=grain),
            stored.summary,
        )
        return (
            operand
            if stored.bounds.lossless
            else operand.surveyed((summary.minimum, summary.maximum), stored.sentinels)
        )

    def check(self, quantity: Quantity, watcher_for: Callable[[Node], Watcher] | None = None) -> DerivedCheck:
        widest = max((self._stored[name] for name in quantity.variables), key=lambda each: each.nbytes)
        cells, worst = self._work.memory // _BYTES_PER_CELL, 0.0
        originals = {word: self._operand(name) for word, name in quantity.meanings}
        decoded = {word: self._operand(name, is_decoded=True) for word, name in quantity.meanings}
        with within_reach(originals, widest.chunk_shape, self._work.space()) as originals, np.errstate(all="ignore"):
            before, after = (bind(quantity.text, functools.partial(_meant, each)) for each in (originals, decoded))
            watch = watcher_for(before) if watcher_for else None
            for box in _tiles(before.shape, widest.chunk_shape, cells):
                pair = np.asarray(before.values(box, {})), np.asarray(after.values(box, {}))
                worst = max(worst, float(errors_between(*pair).max()))
                if watch:
                    watch(box, *pair)
        return DerivedCheck(quantity.text, quantity.variables, quantity.limit, worst)

    def cells_past_their_limits(self, name: str) -> int | None:
        """Count the values that are off by more than their own limits, or return None if those are not known."""
        stored, source = self._stored[name], str(self._stored[name].bounds.limits)
        limits = recorded_limits(stored.notes) if source == ARRAY else operand_of(self._originals[source[1:]])
        own = self._operand(name)
        if not (node := Request(name, stored.dims, limits=limits).laid_over(own)):
            return None
        count = 0
        with np.errstate(all="ignore"):
            for box, before, after in paired_tiles(self._originals[name], stored, self._work.space()):
                allowed = np.nan_to_num(node.values(within(box, node.shape), {}))
                errors = np.abs(physical(after, stored) - physical(before, stored))
                count += int(np.count_nonzero(errors > allowed))
        return count


def _meant(operands: Mapping[str, Operand], word: str) -> Operand:
    if word not in operands:
        raise InputError(f"there is no variable {word}")
    return operands[word]


def _tiles(shape: Shape, chunk_shape: Shape, cells: int) -> Iterator[Box]:
    """Cut a quantity as its variables are cut, if it has their axes, so that few chunks are decoded at a time."""
    return grid(shape, shrunk(tuple(map(min, shape, chunk_shape)) if len(shape) == len(chunk_shape) else shape, cells))


def errors_between(before: Array, after: Array) -> Array:
    """Return the sizes of the errors. What is missing or infinite has none if it stays so, and else an infinite one."""
    is_same = (before == after) | (np.isnan(before) & np.isnan(after))
    return np.where(is_same, 0, np.nan_to_num(np.abs(after - before), nan=np.inf, posinf=np.inf))

"""A last axis that is really several: a flattened grid, or particles in the order of the lattice they started on.

The whole rows are one chunk, with more axes. The cells after the last whole row are another.
"""

import math
from collections.abc import Callable

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.components import Part
from tcompress.codec.models.base import Indices, everything, select

MOST_NEW_AXES = 2
_FEWEST_ROWS, _SHORTEST_ROW = 8, 4
_LONGEST_STEP = 1e24  # in units of the bound; the sums of longer ones could overflow
_LEAST_SAVING = 0.15  # of the bits that the steps along the line take


def _cost(errors: Array) -> float:
    """Return a figure in proportion to the bits that errors take, which are in units of the bound."""
    return float(np.log(1 + np.abs(errors)).mean())


def hidden_length(line: Array, bound: float) -> int | None:
    """Return the length of the rows that a line is made of, if a row tells much about the next. Holes are NaN."""
    longest = (line.size - 1) // _FEWEST_ROWS
    if longest <= _SHORTEST_ROW:
        return None
    steps = (np.subtract(line[1:], line[:-1], dtype=float) / bound).astype(np.float32)
    steps[~(np.abs(steps) < _LONGEST_STEP)] = 0
    # Bends are alike from row to row, but unlike steps not from cell to cell. Their roots give a few jumps less say.
    bends = steps[1:] - steps[:-1]
    roots = np.copysign(np.sqrt(np.abs(bends)), bends)
    spectrum = np.fft.rfft(roots, 1 << (roots.size - 1).bit_length())
    likeness = np.fft.irfft(spectrum * spectrum.conj())[_SHORTEST_ROW : longest + 1]
    length = _SHORTEST_ROW + int(likeness.argmax())
    along = min(_cost(steps), _cost(bends))
    across = min(_cost(each[length:] - each[:-length]) for each in (steps, bends))
    # On a smooth line any cell nearby tells much about a bend, but the very next tells more.
    return length if across < (1 - _LEAST_SAVING) * along and across < _cost(bends[1:] - bends[:-1]) else None


def shapes(shape: tuple[int, ...], lengths: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """Return the shape of the whole rows, and the number of indices of the last axis that they take."""
    count = shape[-1] // math.prod(lengths)
    return (*shape[:-1], count, *lengths), count * math.prod(lengths)


def to_bytes(lengths: tuple[int, ...], chunks: list[bytes]) -> bytes:
    return wire.counts(len(lengths), *lengths) + b"".join(map(wire.sized, chunks))


class Rows:
    """The decoder. `parse(data, shape)` gives that of a chunk within."""

    def __init__(
        self, reader: wire.Reader, shape: tuple[int, ...], parse: Callable[[wire.Buffer, tuple[int, ...]], Part]
    ) -> None:
        axes = reader.count(MOST_NEW_AXES, "count of axes", least=1)
        self._lengths = tuple(reader.count(shape[-1], "length of a row", least=2) for _ in range(axes))
        folded, self._end = shapes(shape, self._lengths)
        wire.require(self._end, "length of a row")
        self._rows = parse(reader.sized(), folded)
        self._rest = parse(reader.sized(), (*shape[:-1], shape[-1] - self._end)) if self._end < shape[-1] else None

    def read(self, indices: Indices, out: Array, workers: int) -> None:
        *leading, along = indices
        count, cells = int(np.searchsorted(along, self._end)), math.prod(self._lengths)
        if self._rest and count < len(along):
            self._rest.read((*leading, along[count:] - self._end), out[..., count:], workers)
        if count:
            first, last = int(along[0]) // cells, int(along[count - 1]) // cells
            wanted = (*leading, np.arange(first, last + 1), *map(np.arange, self._lengths))
            self._rows.read(wanted, values := np.empty(tuple(map(len, wanted)), out.dtype), workers)
            within = (*everything(out.shape[:-1]), along[:count] - first * cells)
            out[..., :count] = select(values.reshape(*out.shape[:-1], -1), within)

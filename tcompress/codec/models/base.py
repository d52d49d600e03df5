"""What a model is given, and what it gives back.

Models know nothing of dtypes or bounds. They see whole numbers from 0 to `top`, and must return each
to within half a `step`, and all of them to within `rms`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec.entropy.walk import NO_CELL
from tcompress.compiled.jit import inline, kernel
from tcompress.compiled.lanes import (
    WIDTH,
    Vector,
    convert,
    fma,
    full,
    greater,
    lane_numbers,
    lesser,
    load_where,
    total,
    where,
)

ABSENT = NO_CELL  # the value of a cell that need not be reproduced
HIGHEST_TOP = (1 << 29) - 1
ANY_STEP = (1 << 30) - 1  # puts no limit on a single value
Region = tuple[slice, ...]
Indices = tuple[Array, ...]  # ascending and distinct, for each axis


@inline
def load_clamped(approximation: Array, at: int, inside: Vector, top: int) -> Vector:
    """Return a vector of an approximation, clamped to the range from 0 to `top`."""
    return lesser(greater(load_where(approximation, at, inside), 0), top)


@kernel
def _squared_error(values: Array, decoded: Array) -> float:
    squares = full(0, np.float64)
    for at in range(0, values.size, WIDTH):
        inside = lane_numbers() < values.size - at
        value = load_where(values, at, inside)
        miss = convert(where(value != ABSENT, value - load_where(decoded, at, inside), 0), np.float64)
        squares = fma(miss, miss, squares)
    return total(squares)


@dataclass(frozen=True)
class Field:
    """A model's input: whole numbers from 0 to `top`. Each may be off by step // 2, so a step of 1 is exact."""

    values: Array  # int32, C-contiguous
    top: int
    step: int
    rms: float = math.inf
    holes: int = 0  # the number of ABSENT cells
    # The positions of the mesh's nodes, which the trailing axes run over.
    coords: Array | None = None
    fractions: Array | None = None  # float32: what rounding to a step of 1 took from each value, if known
    warped: bool = False  # the numbers are logarithms, and so have a kink at each zero crossing
    series: bool = False  # see `Options`

    @property
    def count(self) -> int:
        return self.values.size - self.holes

    @property
    def error_scale(self) -> float:
        """The step of a plain quantiser that would just meet the limits."""
        return max(1.0, min(self.step, self.rms * math.sqrt(12), 2.0 * self.top))

    @property
    def is_nearly_exact(self) -> bool:
        """Tell whether a step is too few numbers for a prediction to fall between two of its multiples."""
        return self.error_scale < 3

    def part(self, region: Region) -> "Field":
        """Return a box of the values, under the same limits."""
        values = np.ascontiguousarray(self.values[region])
        holes = int(np.count_nonzero(values == ABSENT)) if self.holes else 0
        return replace(
            self, values=values, holes=holes, fractions=None if self.fractions is None else self.fractions[region]
        )

    def bits(self, encoded: "Encoded") -> float:
        """Return an encoding's size in bits per value."""
        return 8 * len(encoded.data) / self.count

    def rms_error(self, decoded: Array) -> float:
        numbers = np.require(decoded, None, ("C", "W")).reshape(-1)
        return math.sqrt(_squared_error(self.values.reshape(-1), numbers) / max(self.count, 1))


class Encoded(NamedTuple):
    """A model's output."""

    data: bytes
    decoded: Array  # int32, exactly what the decoder will return; anything in the ABSENT cells
    names: tuple[str, ...] = ()  # of the models used


def smallest(first: Encoded, *others: Encoded | None) -> Encoded:
    return min(filter(None, (first, *others)), key=lambda encoded: len(encoded.data))


class Guide(Protocol):
    """What the next coarser tier holds of a field, for the models that refine it."""

    @property
    def model(self) -> "Decoder | None":
        """The coarser tier's own model of exactly these cells, if it has one."""

    def numbers(self) -> Array:
        """Return the coarser tier's values, as the field's own numbers."""

    def part(self, region: Region) -> "Guide": ...


@dataclass(frozen=True)
class Frame:
    """What a decoder knows of its field."""

    shape: tuple[int, ...]
    top: int
    step: int
    absent: Callable[[], Array] | None = None  # True in the ABSENT cells
    coords: Array | None = None
    depth: int = 0  # of models within models
    guide: Guide | None = None


Piece = tuple[Region, Array]  # a part of the selection, and its int32 values
Task = Callable[[], Iterable[Piece]]


class Decoder(Protocol):
    """A parsed model. Its tasks may run on any threads, and together yield each selected cell once."""

    def tasks(self, indices: Indices) -> Iterator[Task]: ...


def everything(shape: tuple[int, ...]) -> Indices:
    return tuple(np.arange(length) for length in shape)


def whole(indices: Indices) -> Region:
    return tuple(slice(0, len(along)) for along in indices)


def select(array: Array, indices: Indices) -> Array:
    """Return the outer selection, as a view where each axis's indices are a run."""
    runs = [along[-1] - along[0] == len(along) - 1 for along in indices]
    array = array[tuple(slice(along[0], along[-1] + 1) for along in indices)]
    for axis, along in enumerate(indices):
        if not runs[axis]:
            array = array.take(along - along[0], axis)
    return array


def selected(decoder: Decoder, indices: Indices) -> Array:
    """Return a selection of a model's values."""
    values = np.empty(tuple(map(len, indices)), np.int32)
    for task in decoder.tasks(indices):
        for region, piece in task():
            values[region] = piece
    return values


def assemble(decoder: Decoder, shape: tuple[int, ...]) -> Array:
    """Return all of a model's values."""
    return selected(decoder, everything(shape))


class DecodedWhole:
    """The decoder of a model that cannot decode a part. After a partial read it keeps its values."""

    def __init__(self, decode: Callable[[], Array]) -> None:
        self._decode = decode
        self._kept: Array | None = None

    def tasks(self, indices: Indices) -> Iterator[Task]:
        def task() -> Iterator[Piece]:
            values = self._decode() if self._kept is None else self._kept
            chosen = select(values, indices)
            if chosen.size < values.size:
                self._kept = values
            yield whole(indices), chosen

        yield task

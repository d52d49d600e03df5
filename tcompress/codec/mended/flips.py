"""Which side of a threshold the cells near it are on. One that came back on the wrong side is mirrored in it.

Mirroring never adds to an error. Each side is one bit, under a binary range coder. Its chance comes from a logistic
regression on the cell's distance from the threshold and on its neighbours, which is learned as the cells go by.
"""

import math
from typing import NamedTuple

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.codec import wire
from tcompress.codec.plain import item_bytes, read_items
from tcompress.compiled.jit import inline, kernel

MOST_GATES, MOST_NEIGHBOURS = 1 << 16, 8
_OWN_INPUTS, _NEIGHBOUR_INPUTS = 3, 4
_LEARNING_RATE, _NEGLIGIBLE = 0.3, 2.0**-10
_CHANCES = 1 << 16
_ALL = (1 << 32) - 1


class Gates(NamedTuple):
    """For each threshold, the nearest value that a cell below it may have, and the nearest above it. They ascend."""

    below: Array
    above: Array

    @property
    def centres(self) -> Array:
        return self.below / 2 + self.above / 2

    def nearest(self, values: Array) -> Array:
        centres = self.centres
        return (centres[:-1] / 2 + centres[1:] / 2).searchsorted(values, "right")

    def near(self, values: Array, reach: float) -> tuple[Array, Array]:
        """Return the flat places of the cells within reach of a gate, and the number of each one's gate."""
        centres = self.centres[self.nearest(values)] if len(self.below) > 1 else self.centres
        places = np.flatnonzero(np.abs(values - centres) <= reach)
        return places, self.nearest(values[places])


@inline
def _squashed(distance: float, knee: float) -> float:
    """Return a number between -1 and 1, or 0 for a hole."""
    distance = min(max(distance, -2.0), 2.0) if distance == distance else 0.0
    return distance / (abs(distance) + knee)


@inline
def _fill_inputs(
    values: Array, surprises: Array, place: int, centre: float, reach: float, distances: Array, inputs: Array
) -> None:
    value = values[place]
    own = (value - centre) / reach
    inputs[0], inputs[1], inputs[2] = 1.0, 2 * own, _squashed(own, 0.125)
    for number, distance in enumerate(distances):
        before, after = max(place - distance, 0), min(place + distance, values.size - 1)
        first = _OWN_INPUTS + _NEIGHBOUR_INPUTS * number
        inputs[first] = 1.0 * (values[before] > centre) - 1.0 * (values[before] < centre)
        inputs[first + 1] = surprises[before]
        inputs[first + 2] = _squashed((values[before] - value) / reach, 0.5)
        inputs[first + 3] = _squashed((values[after] - value) / reach, 0.5)


@inline
def _chance(inputs: Array, weights: Array) -> float:
    """Return about the logistic function of the weighted sum, without libm."""
    total = 0.0
    for each in range(inputs.size):
        total += weights[each] * inputs[each]
    odds = 1 + min(abs(total), 16.0) / 16
    for _ in range(4):
        odds *= odds
    return (odds if total > 0 else 1.0) / (1 + odds)


@kernel
def _code(
    values: Array, places: Array, owners: Array, gates: Array, reach: float, distances: Array, sides: Array,
    stream: Array, surprises: Array, model: Array,
) -> int:  # fmt: skip
    """Put each near cell on its side. The encoder gives the `sides`, and is told the stream's length."""
    inputs, weights, norms, is_decoding = model[0], model[1], model[2], not sides.size
    low, high, code, at = 0, _ALL, 0, 0
    while is_decoding and at < 4:
        code, at = code << 8 | (stream[at] if at < stream.size else 0), at + 1
    for number, place in enumerate(places):
        below, centre, above = gates[0, owners[number]], gates[1, owners[number]], gates[2, owners[number]]
        _fill_inputs(values, surprises, place, centre, reach, distances, inputs)
        chance = _chance(inputs, weights)
        middle = low + ((high - low) * min(max(int(chance * _CHANCES), 1), _CHANCES - 1) >> 16)
        is_above = code <= middle if is_decoding else sides[number]
        low, high = (low, middle) if is_above else (middle + 1, high)
        while low >> 24 == high >> 24:
            if is_decoding:
                code = code << 8 & _ALL | (stream[at] if at < stream.size else 0)
            else:
                stream[at] = low >> 24
            low, high, at = low << 8 & _ALL, high << 8 & _ALL | 255, at + 1
        value = values[place] if is_above == (values[place] > centre) else centre + (centre - values[place])
        gate = above if is_above else below
        values[place] = gate if (value < gate if is_above else value > gate) else value
        miss = 1.0 * is_above - chance
        surprises[place] = 2 * miss
        if abs(miss) > _NEGLIGIBLE:
            for each in range(inputs.size):
                slope = miss * inputs[each]
                norms[each] += slope * slope
                weights[each] += _LEARNING_RATE * slope / np.sqrt(norms[each])
    if not is_decoding:
        stream[at] = high >> 24  # followed by zeros, this lies between the two ends
    return at + 1


class Flips(NamedTuple):
    gates: Gates
    reach: float
    distances: tuple[int, ...]  # to a cell's neighbours, in flat order
    stream: wire.Buffer = b""

    @staticmethod
    def applied(gates: Gates, values: Array, originals: Array, wrong: Array) -> "Flips":
        """Put contiguous values on their originals' sides, given the flat places of those that are not there yet."""
        flat, originals = values.reshape(-1), originals.reshape(-1)
        centres = gates.centres[gates.nearest(flat[wrong])]
        is_across = (flat[wrong] > centres) != (originals[wrong] > centres)
        reach = float(np.abs(flat[wrong] - centres).max(where=is_across, initial=np.max(gates.above - gates.below)))
        flips, (places, owners) = Flips(gates, reach, _neighbours(values.shape)), gates.near(flat, reach)
        stream = np.empty(4 * len(places) + 1, np.uint8)
        length = flips._run(flat, places, owners, originals[places] > gates.centres[owners], stream)
        return flips._replace(stream=stream[:length].tobytes())

    def apply(self, values: Array) -> None:
        """Change flat values in place."""
        stream = np.frombuffer(bytearray(self.stream), np.uint8)
        self._run(values, *self.gates.near(values, self.reach), np.zeros(0, bool), stream)

    def _run(self, values: Array, places: Array, owners: Array, sides: Array, stream: Array) -> int:
        model = np.zeros((3, _OWN_INPUTS + _NEIGHBOUR_INPUTS * len(self.distances)))
        model[2], gates = 1, np.stack([self.gates.below, self.gates.centres, self.gates.above])
        rest = np.array(self.distances, np.int64), sides, stream, np.zeros(values.size, np.float32), model
        return _code(values, places, owners, gates, self.reach, *rest) if places.size else 0

    def to_bytes(self) -> bytes:
        head = wire.counts(len(self.gates.below)) + item_bytes(np.stack(self.gates)) + wire.reals(self.reach)
        return head + wire.counts(len(self.distances), *self.distances) + self.stream

    @staticmethod
    def from_bytes(data: wire.Buffer, cells: int) -> "Flips":
        reader = wire.Reader(data)
        count = reader.count(MOST_GATES, "number of thresholds", least=1)
        ends, reach = read_items(reader, 2 * count, np.dtype(float)).reshape(2, -1), reader.real()
        wire.require(np.isfinite(ends).all() and (np.diff(ends.T.reshape(-1)) >= 0).all() and reach > 0, "threshold")
        neighbours = range(reader.count(MOST_NEIGHBOURS, "number of neighbours"))
        distances = tuple(reader.count(cells, "neighbour", least=1) for _ in neighbours)
        return Flips(Gates(*ends), reach, distances, reader.rest())


def _neighbours(shape: Shape) -> tuple[int, ...]:
    """Return the distances to the next cell along the last four axes, and to two on the diagonals of the last two."""
    strides = [math.prod(shape[axis + 1 :]) for axis, length in enumerate(shape) if length > 1][::-1][:4]
    return (*strides, strides[1] - 1, strides[1] + 1) if len(strides) > 1 else (1, 2)

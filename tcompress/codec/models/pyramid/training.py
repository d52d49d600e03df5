"""Training a pass's network on examples from a trial run, as large a one as the pass's bytes can pay for."""

import numpy as np
from numpy import float32

from tcompress.codec.models import network, rates
from tcompress.codec.models.network import Network
from tcompress.codec.models.pyramid.passes import Room
from tcompress.codec.models.pyramid.refining import ALL_INPUTS, FEW_INPUTS, Refiner
from tcompress.compiled.lanes import WIDTH

_FEWEST_CELLS = 8000  # in a pass that is tried with a network
_MOST_EXAMPLES = 1 << 14  # vectors
# The least bytes of a pass's jumps for each size of network, with its inputs and its units.
_SIZES = [(60_000, ALL_INPUTS, 24), (20_000, ALL_INPUTS, 16), (6000, ALL_INPUTS, 8), (2000, FEW_INPUTS, 8)]
_DRAWS_PER_VECTOR, _FEWEST_DRAWS, _MOST_DRAWS = 1.5, 6000, 40_000  # vectors that are shown to a network


def _cells(room: Room) -> list[int]:
    return np.diff(room.extents[:, 0], prepend=0).tolist()


def first_pass(room: Room) -> int:
    """Return the number of the first pass that is large enough for a network, or else of all passes."""
    return next((number for number, cells in enumerate(_cells(room)) if cells >= _FEWEST_CELLS), room.passes)


def trial(room: Room, number: int) -> Refiner:
    """Return a refiner that takes examples of a pass."""
    width = int(room.extents[number, 1])
    vectors = _cells(room)[number] // width * -(-width // WIDTH)
    every = -(-vectors // _MOST_EXAMPLES)
    return Refiner.of(Network(ALL_INPUTS, 0, np.zeros(0, float32)), room.plane_size, vectors // every + 64, every)


def trained(trial: Refiner) -> Network | None:
    """Return a network for the examples that were taken, unless the pass takes too few bytes to pay for one."""
    examples = trial.examples[: trial.cursor[0]].reshape(-1, ALL_INPUTS + 2, WIDTH)
    jumps = np.rint(examples[:, -2])
    size = trial.every * (rates.bits_and_error(jumps, 1.0)[0]) / 8 if len(examples) else 0
    if not (chosen := next((each for each in _SIZES if size >= each[0]), None)):
        return None
    _, inputs, units = chosen
    if inputs < ALL_INPUTS:
        examples = np.ascontiguousarray(examples[:, [*range(inputs), -2, -1]])
    draws = int(_DRAWS_PER_VECTOR * len(examples) * trial.every)
    return network.train(examples, units, min(max(draws, _FEWEST_DRAWS), _MOST_DRAWS))

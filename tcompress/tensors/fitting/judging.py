"""Which samples are held out of a fit, and which of its rounds they find best."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from tcompress.errors import InputError
from tcompress.tensors.checks import Array

Result = TypeVar("Result")
# One sample in HELD_OUT, and at most MOST_HELD_OUT, is kept out of the fit to judge the ranks.
HELD_OUT, MOST_HELD_OUT = 8, 2000
# The ranks stop growing after PATIENCE rounds in a row that leave the held-out error above PROGRESS times its least.
PATIENCE, PROGRESS = 3, 0.97
# The last refit uses this many times as many samples as a round.
FINAL_ROWS = 4


def shuffled_point_numbers(points: Array, rng: np.random.Generator) -> Array:
    """Number the distinct points at random. Equal points share a number, so that they are held out together."""
    as_bytes = np.ascontiguousarray(points + 0.0).view(np.dtype((np.void, points.itemsize * points.shape[1])))
    distinct, which = np.unique(as_bytes[:, 0], return_inverse=True)
    return rng.permutation(len(distinct))[which]


def held_out(points: Array, rng: np.random.Generator) -> Array:
    """Return True for the samples that are kept out of the fit."""
    numbers = shuffled_point_numbers(points, rng)
    held = numbers < min((numbers.max() + 1) / HELD_OUT, MOST_HELD_OUT)
    if held.all():
        raise InputError("all the points are the same, so there is no function to fit")
    return held


def best_of(rounds: Iterator[tuple[Result, float]], goal: float) -> tuple[Result, float]:
    """Take rounds until the error reaches the goal or stalls. A later result has to be clearly better."""
    (best, least), idle = next(rounds), 0
    while idle < PATIENCE and least > goal:
        result, error = next(rounds)
        idle = 0 if error < PROGRESS * least else idle + 1
        if error < 0.98 * least:
            best, least = result, error
    return best, least

"""The steps of a stream that wait to be compressed together."""

import math
from functools import cache
from typing import Any

import numpy as np

from tcompress.base.arrays import Array, as_array
from tcompress.base.boxes import Shape
from tcompress.container.write.writer import BLOCK_SHARE
from tcompress.errors import InputError
from tcompress.pipeline.chunking import AXIS_LENGTH, FEW_VALUES
from tcompress.spec.settings import Settings


@cache
def block_steps(step_shape: Shape, dtype: np.dtype, memory: int) -> int:
    """Return how many steps are compressed together, under a memory budget for one stream."""
    size = max(math.prod(step_shape), 1)
    return max(1, min(memory // BLOCK_SHARE // (size * dtype.itemsize), max(AXIS_LENGTH, FEW_VALUES // size)))


class Block:
    """Copies of the steps that wait to be compressed together."""

    def __init__(self, name: str, settings: Settings, step_shape: Shape, capacity: int) -> None:
        self._name, self._settings = name, settings
        self._buffer = np.empty((capacity, *step_shape), settings.dtype)  # takes memory only as it fills
        self.capacity, self.length = capacity, 0
        self.rounded = self.taken = False

    @property
    def values(self) -> Array:
        return self._buffer[: self.length]

    def add(self, step: Any) -> None:
        step, place = as_array(step), self._buffer[self.length, ...]
        if step.shape != place.shape:
            raise InputError(f"a step of {self._name!r} must have the shape {place.shape}, not {step.shape}")
        step = self._settings.unmasked(step)
        if step.dtype == place.dtype:
            place[...] = step
        else:
            self._convert(step, place)
        self.length += 1

    def _convert(self, step: Array, place: Array) -> None:
        """Copy a step of another dtype. Only lossy floats may change, at the cost of their bound."""
        bounds = self._settings.bounds
        may_round = place.dtype.kind in "fc" and not bounds.lossless
        underflow: Any = "raise" if bounds.pointwise_rel_error is not None and not bounds.floor else "ignore"
        refusal = f"a step of dtype {step.dtype} has values that {self._name!r}, of {place.dtype}, cannot hold"
        numbers = step.dtype.kind in "biuf" and place.dtype.kind in "biufc"
        if not numbers and step.dtype.kind != place.dtype.kind:
            raise InputError(refusal)
        try:
            with np.errstate(over="raise", under=underflow, invalid="ignore"):
                place[...] = step
        except FloatingPointError as error:
            raise InputError(refusal) from error
        if not (self.rounded or np.array_equal(place, step, equal_nan=place.dtype.kind in "fcMm")):
            if bounds.conditions and not bounds.lossless:
                raise bounds.refusal(f"on steps of {step.dtype} that are rounded to {place.dtype}: give both one dtype")
            if not may_round:
                raise InputError(refusal)
            self.rounded = True

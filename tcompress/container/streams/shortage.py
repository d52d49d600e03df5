"""Telling the user when it is memory that limits a stream's ratio."""

import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import numpy as np

from tcompress.base.arrays import Array

_FEW_STEPS, _ENOUGH_STEPS = 16, 32  # in a chunk
_SAMPLED_CELLS = 1 << 12
_SLOW = 0.25  # steps predict each other if they change by less than this share of their spread
_warned: WeakSet[Any] = WeakSet()


class Shortage:
    """Watches for blocks that memory cuts short although their steps change slowly."""

    def __init__(self) -> None:
        self._last: Array | None = None  # a sample of the last step
        self._is_slow = False
        self._length = 0  # of a block that was cut short

    def see(self, steps: Array, holes: Callable[[Array], Array]) -> None:
        """Compare a block's first step with the one before. `holes` marks the missing values of an array."""
        rows = steps.reshape(len(steps), -1)
        sample = rows[:, :: 1 + rows.shape[1] // _SAMPLED_CELLS][[0, -1]]
        first, last = np.where(holes(sample), np.nan, sample)
        if self._last is not None and (present := np.isfinite(first) & np.isfinite(self._last)).any():
            before, after = self._last[present], first[present]
            with np.errstate(all="ignore"):
                self._is_slow = bool(np.abs(after - before).mean() < _SLOW * np.abs(after - after.mean()).mean())
        self._last = last

    def cut_short(self, length: int) -> None:
        """Note that memory has ended a block."""
        if self._is_slow and length < _FEW_STEPS:
            self._length = length

    def warn(self, name: str, file: Any) -> None:
        """Warn once for each file, on the user's own thread."""
        if self._length and file not in _warned:
            _warned.add(file)
            warnings.warn(
                f"memory limits the ratio of the stream {name!r}: it changes slowly, but its chunks can span only "
                f"{self._length} step{'s' * (self._length > 1)}. Create the file with memory="
                f"{file.memory * _ENOUGH_STEPS // self._length:_}, or as much of that as can be spared",
                stacklevel=3,
            )

"""What a solver's stream handles stand for. Each public method is a call, and takes its `Arguments`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.capi.arguments import Arguments, Ghosts
from tcompress.capi.messages import Values
from tcompress.capi.team import checked_by_all
from tcompress.plugins.mpi.team import Team


@dataclass(frozen=True)
class Step:
    """This process's part of a step, as it lies in the solver."""

    dtype: np.dtype  # a Fortran array brings its own
    shape: Shape
    ghosts: Ghosts


class LostSteps:
    """The error of an append that had already returned. It ends the file, since later steps would be out of place."""

    error: Exception | None = None

    def check(self) -> None:
        if self.error:
            raise self.error


class SolverStream:
    def __init__(self, stream: Any, step: Step | None, lost: LostSteps, team: Team | None) -> None:
        """`step` is None on a rank whose values are not stored."""
        self._stream, self._step, self._lost, self._team = stream, step, lost, team
        self._slot: Array | None = None
        self._is_unawaited = False

    def append(self, arguments: Arguments) -> None:
        is_in_slot = arguments.request.values == Values.IN_SLOT
        self._lost.check()
        if self._step and not is_in_slot:
            with checked_by_all(self._team):
                self._fetch(arguments, self._step)
        try:
            self._stream.append(self._slot)
        except Exception as error:
            if is_in_slot and self._is_unawaited:
                self._lost.error = error
            raise

    def _fetch(self, arguments: Arguments, step: Step) -> None:
        """Take a step that the library has not copied, since it is the first or unlike the one before."""
        dtype = arguments.dtype if arguments.request.is_fortran else step.dtype
        # One that ranks share may fail on another rank, and one that is converted may not fit.
        is_unawaited = not self._team and dtype == self._stream.dtype
        self._slot = arguments.array(dtype, step.shape, step.ghosts).fetch_into_slot(is_unawaited)
        self._is_unawaited = is_unawaited

    def length(self, arguments: Arguments) -> int:
        self._lost.check()
        return len(self._stream)

    def truncate(self, arguments: Arguments) -> None:
        self._lost.check()
        self._stream.truncate(arguments.request.number)

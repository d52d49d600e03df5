"""A file from tcz_create_mpi. A variable is split into the ranks' regions, or else rank 0 holds all of it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.boxes import Box, Shape
from tcompress.capi.files import WrittenFile
from tcompress.capi.memory import SolverArray
from tcompress.capi.team import checked_by_all
from tcompress.container.streams.stream import Stream
from tcompress.plugins.mpi.file import Region, SharedFile
from tcompress.plugins.mpi.team import Team


class SharedWrittenFile(WrittenFile):
    _team: Team
    _writer: SharedFile

    def __init__(self, path: Path, file: SharedFile) -> None:
        super().__init__(path, file, {"workers": file.workers})
        self._team = file.team

    def _gives_values(self, region: Box | None) -> bool:
        return region is not None or self._team.is_first

    def _start_stream(self, name: str, shape: Shape, dtype: np.dtype, region: Box | None, options: Any) -> Any:
        file = self._writer
        if region is None:
            return _FirstRankStream(file, name, lambda: Stream(file.writer, name, shape, dtype, options))
        return file.stream(name, shape, dtype, _slices(region), **options)

    def _write(self, name: str, source: SolverArray | None, shape: Shape, region: Box | None, options: Any) -> None:
        if region is None or source is None:
            self._writer.write(name, source, **options)
            return
        with checked_by_all(self._team):
            values = source.fetch()
        self._writer.write(name, values, shape, _slices(region), **options)

    def _abort(self) -> None:
        if self._team.is_first:
            self._writer.writer.abort()

    def leave(self, has_died: bool) -> None:
        """Without the solver, nothing can reach the other ranks."""
        if self._team.is_first:
            self._give_up(has_died)


class _FirstRankStream:
    """A stream of rank 0's values, such as the time. Its calls are collective, like those of a split one."""

    def __init__(self, file: SharedFile, name: str, start: Callable[[], Stream]) -> None:
        self._file, self._name = file, name
        self._stream: Stream = file.team.first(f"start {name} on rank 0", start)
        self._length = file.team.told("count", lambda: len(self._stream))

    def __len__(self) -> int:
        return self._length

    def append(self, step: Any) -> None:
        self._file.team.first(f"append {self._name}", lambda: self._stream.append(step))
        self._length += 1

    def truncate(self, length: int) -> None:
        self._file.team.first(f"truncate {self._name} to {length}", lambda: self._stream.truncate(length))
        self._length = length
        self._file.flush()


def _slices(region: Box) -> Region:
    return region.slices if region.size else None

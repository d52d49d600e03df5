"""What a solver's file handles stand for. Each public method that takes `Arguments` is a call."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.api import reading as api
from tcompress.base.arrays import storable
from tcompress.base.boxes import Box, Shape
from tcompress.capi import reading
from tcompress.capi.arguments import Arguments
from tcompress.capi.memory import SolverArray
from tcompress.capi.streams import LostSteps, SolverStream, Step
from tcompress.capi.team import checked_by_all
from tcompress.errors import InputError
from tcompress.plugins.mpi.team import Team


class ReadFile:
    """A file from tcz_open."""

    def __init__(self, file: api.File) -> None:
        self._file = file

    def _reader(self) -> AbstractContextManager[api.File]:
        return nullcontext(self._file)

    def _attrs(self, variable: str) -> Mapping[str, Any]:
        with self._reader() as file:
            return reading.attrs_of(file, variable)

    def shape(self, arguments: Arguments) -> int:
        with self._reader() as file:
            return reading.shape(file, arguments)

    def read(self, arguments: Arguments) -> None:
        with self._reader() as file:
            reading.read(file, arguments)

    def get_attr(self, arguments: Arguments) -> None:
        reading.get_attr(self._attrs(arguments.request.text), arguments)

    def get_attr_text(self, arguments: Arguments) -> None:
        reading.get_attr_text(self._attrs(arguments.request.text), arguments)

    def close(self, arguments: Arguments) -> None:
        self._file.close()

    def abort(self, arguments: Arguments) -> None:
        self._file.close()


class WrittenFile(ReadFile):
    """A file from tcz_create."""

    _team: Team | None = None

    def __init__(self, path: Path, writer: Any, options: Mapping[str, Any]) -> None:
        self.path, self._writer, self._workers = path, writer, options.get("workers")
        self._replaces = options.get("overwrite") and path.exists()
        self._lost = LostSteps()
        self.streams: dict[str, SolverStream] = {}

    def _reader(self) -> AbstractContextManager[api.File]:
        if not self.path.exists():
            raise InputError("a new file cannot be read before its first flush")
        return api.open(self.path, workers=self._workers)

    def _attrs(self, variable: str) -> Mapping[str, Any]:
        return super()._attrs(variable) if variable else self._writer.attrs

    def set_attr(self, arguments: Arguments) -> None:
        if (count := arguments.request.number) < 0:
            raise InputError(f"an attribute cannot have {count} values")
        values = arguments.array(arguments.dtype, (count,)).fetch().copy()
        self._writer.attrs[arguments.request.name] = values[0] if count == 1 else values

    def set_attr_text(self, arguments: Arguments) -> None:
        self._writer.attrs[arguments.request.name] = arguments.request.text

    def stream(self, arguments: Arguments) -> SolverStream:
        name = arguments.request.name
        with checked_by_all(self._team):
            if name in self.streams:
                raise InputError(f"the stream {name!r} is already open")
            dtype, shape = arguments.dtype, arguments.shape()
            options = arguments.options(1 + len(shape))
            stored, ghosts = storable(options.pop("dtype", dtype)), arguments.ghosts(options, len(shape))
            region = arguments.region(shape, arguments.axes("count"))
        stream = self._start_stream(name, shape, stored, region, options)
        step = Step(dtype, region.shape if region else shape, ghosts) if self._gives_values(region) else None
        self.streams[name] = SolverStream(stream, step, self._lost, self._team)
        return self.streams[name]

    def write(self, arguments: Arguments) -> None:
        with checked_by_all(self._team):
            options = arguments.options(rank := arguments.rank())
            ghosts = arguments.ghosts(options, rank)
            interior = arguments.interior(ghosts)
            shape = arguments.shape(interior)
            region = arguments.region(shape, interior or arguments.axes("count"))
            own = region.shape if region else shape
            source = arguments.array(arguments.dtype, own, ghosts) if self._gives_values(region) else None
        self._write(arguments.request.name, source, shape, region, options)

    def _gives_values(self, region: Box | None) -> bool:
        return True

    def _start_stream(self, name: str, shape: Shape, dtype: np.dtype, region: Box | None, options: Any) -> Any:
        _check_whole(region, shape)
        return self._writer.stream(name, shape, dtype, **options)

    def _write(self, name: str, source: SolverArray | None, shape: Shape, region: Box | None, options: Any) -> None:
        _check_whole(region, shape)
        self._writer.write(name, source, **options)

    def flush(self, arguments: Arguments) -> None:
        self._writer.flush()
        self._lost.check()

    def close(self, arguments: Arguments) -> None:
        self._writer.close()
        self._lost.check()

    def abort(self, arguments: Arguments) -> None:
        self._abort()

    def _abort(self) -> None:
        self._writer.abort()

    def leave(self, has_died: bool) -> None:
        """End a file that is left open. Steps exist nowhere else, but half a checkpoint must not replace a whole."""
        if self.streams or not (has_died or self._replaces):
            self._writer.close()
            self._lost.check()
        else:
            self._give_up(has_died)

    def _give_up(self, has_died: bool) -> None:
        self._abort()
        if not has_died:
            raise InputError("it was not closed, and stays as it was at its last flush")


def _check_whole(region: Box | None, shape: Shape) -> None:
    if region and region.shape != shape:
        raise InputError("a part of a variable can be written only to a file from tcz_create_mpi")

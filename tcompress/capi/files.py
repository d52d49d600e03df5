"""What a solver's handles stand for. Each public method is a call, and takes its `Arguments`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.api import reading as api
from tcompress.base.arrays import Array, storable
from tcompress.base.boxes import Box, Shape
from tcompress.capi import reading
from tcompress.capi.arguments import Arguments, Ghosts
from tcompress.capi.messages import Values
from tcompress.errors import InputError
from tcompress.plugins.mpi.file import SharedFile
from tcompress.plugins.mpi.team import Team


@contextmanager
def checked_by_all(team: Team | None) -> Iterator[None]:
    """If this rank's arguments fail their checks, say so in the vote with which the other ranks' call begins."""
    try:
        yield
    except Exception as error:
        if team:
            team.each("check", _raiser(error))
        raise


def _raiser(error: Exception) -> Callable[[], None]:
    def raise_it() -> None:
        raise error

    return raise_it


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

    team: Team | None = None

    def __init__(self, path: Path, writer: Any, options: Mapping[str, Any]) -> None:
        self.path, self._writer, self._workers = path, writer, options.get("workers")
        self._replaces = options.get("overwrite") and path.exists()
        self.streams: list[SolverStream] = []
        self.lost_step: Exception | None = None  # the error of an append that had already returned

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

    def stream(self, arguments: Arguments) -> "SolverStream":
        with checked_by_all(self.team):
            dtype, shape = arguments.dtype, arguments.shape()
            options = arguments.options(1 + len(shape))
            stored, ghosts = storable(options.pop("dtype", dtype)), arguments.ghosts(options, len(shape))
            box = arguments.box(shape, arguments.axes("count"))
        stream = self._writer.stream(arguments.request.name, shape, stored, *self._region(box, shape), **options)
        self.streams.append(SolverStream(self, stream, dtype, box.shape, ghosts))
        return self.streams[-1]

    def write(self, arguments: Arguments) -> None:
        name, request = arguments.request.name, arguments.request
        is_split = any(request.given(each) for each in ("start", "count"))
        with checked_by_all(self.team):
            shape = arguments.axes("shape")
            rank = len(arguments.axes("extents") or ()) if shape is None else len(shape)
            options = arguments.options(rank)
            ghosts = arguments.ghosts(options, rank)
            count = arguments.interior(ghosts) if request.is_fortran else arguments.axes("count")
            shape = count if request.is_fortran and shape is None and count is not None else arguments.shape()
            box = arguments.box(shape, count)
            is_read = is_split or not self.team or self.team.is_first
            source = arguments.array(arguments.dtype, box.shape, ghosts) if is_read else None
            region = self._region(box, shape) if is_split or box.shape != shape else ()
            values = source.fetch() if source and region else source
        self._writer.write(name, values, *((shape, *region) if region else ()), **options)

    def _region(self, box: Box, shape: Shape) -> tuple[Any, ...]:
        """Return the argument, if any, that tells the writer which part of a variable this process holds."""
        if box.shape != shape:
            raise InputError("a part of a variable can be written only to a file from tcz_create_mpi")
        return ()

    def flush(self, arguments: Arguments) -> None:
        self._writer.flush()
        self.check()

    def close(self, arguments: Arguments) -> None:
        self._writer.close()
        self.check()

    def check(self) -> None:
        if self.lost_step:
            raise self.lost_step

    def leave(self, has_died: bool) -> None:
        """End a file that is left open. Steps exist nowhere else, but half a checkpoint must not replace a whole."""
        if self.streams or not (has_died or self._replaces):
            self._writer.close()
            self.check()
        else:
            self._give_up(has_died)

    def _give_up(self, has_died: bool) -> None:
        self._abort()
        if not has_died:
            raise InputError("it was not closed, and stays as it was at its last flush")

    def abort(self, arguments: Arguments) -> None:
        self._abort()

    def _abort(self) -> None:
        self._writer.abort()


class SharedWrittenFile(WrittenFile):
    """A file from tcz_create_mpi."""

    team: Team

    def __init__(self, path: Path, file: SharedFile) -> None:
        super().__init__(path, file, {"workers": file.workers})
        self.team = file.team

    def _region(self, box: Box, shape: Shape) -> tuple[Any, ...]:
        return (box.slices if box.size else None,)

    def leave(self, has_died: bool) -> None:
        """Without the solver, nothing can reach the other ranks."""
        if self.team.is_first:
            self._give_up(has_died)

    def _abort(self) -> None:
        if self.team.is_first:
            self._writer.writer.abort()


class SolverStream:
    def __init__(self, file: WrittenFile, stream: Any, dtype: np.dtype, shape: Shape, ghosts: Ghosts) -> None:
        self.file, self._stream, self._dtype, self._shape, self._ghosts = file, stream, dtype, shape, ghosts
        self._slot: Array | None = None
        self._is_unawaited = False

    def append(self, arguments: Arguments) -> None:
        is_in_slot = arguments.request.values == Values.IN_SLOT
        self.file.check()
        if not is_in_slot:
            with checked_by_all(self.file.team):
                self._fetch(arguments)
        try:
            self._stream.append(self._slot)
        except Exception as error:
            if is_in_slot and self._is_unawaited:  # the solver has gone on, and its later steps would be out of place
                self.file.lost_step = error
            raise

    def _fetch(self, arguments: Arguments) -> None:
        """Take a step that the library has not copied, since it is the first or unlike the one before."""
        dtype = arguments.dtype if arguments.request.is_fortran else self._dtype
        # A step that is converted may not fit, and one that ranks share may fail on another.
        is_unawaited = dtype == self._stream.dtype and not self.file.team
        self._slot = arguments.array(dtype, self._shape, self._ghosts).fetch_into_slot(is_unawaited)
        self._is_unawaited = is_unawaited

    def length(self, arguments: Arguments) -> int:
        self.file.check()
        return len(self._stream)

    def truncate(self, arguments: Arguments) -> None:
        self.file.check()
        self._stream.truncate(arguments.request.number)

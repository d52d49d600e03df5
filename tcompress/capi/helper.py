"""The process that makes a solver's calls. c/calls.c is the other end."""

import os
import re
import resource
import sys
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from tcompress.api import reading, writing
from tcompress.bridge.process import open_channel
from tcompress.capi.arguments import Arguments
from tcompress.capi.files import ReadFile, WrittenFile
from tcompress.capi.messages import Link, Request, SolverGoneError, protocol
from tcompress.capi.options import parse_options
from tcompress.capi.orphans import Watch, wait_for_orphan
from tcompress.capi.shared_files import SharedWrittenFile
from tcompress.capi.streams import SolverStream
from tcompress.capi.team import Relay, RelayedTeam, checked_by_all
from tcompress.container.read.locations import is_url, local_path
from tcompress.errors import Error, InputError
from tcompress.plugins.mpi.file import DEFAULT_MEMORY, SharedFile

_RANK_DEFAULTS: dict[str, Any] = {"append": False, "overwrite": False, "workers": 1, "memory": DEFAULT_MEMORY}


def serve(library_protocol: str) -> NoReturn:
    """Make calls until the solver ends, and then close the files that it has left open."""
    if library_protocol != protocol():
        sys.exit("tcompress: this program was linked with another version: run `tcompress config`, and link it again")
    channel = open_channel()
    with suppress(ValueError):  # each stream holds a descriptor
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    warnings.formatwarning = lambda message, *_, **__: f"tcompress: {message}\n"  # type: ignore[assignment]
    session = _Session(Link(channel))
    watch = Watch(channel, lambda: [file.path for file in session.written_files()])
    with suppress(SolverGoneError):
        while True:
            session.answer()
    for file in session.written_files():
        try:
            file.leave(watch.has_died())
        except Exception as error:
            with suppress(OSError):  # whoever read the solver's output may have gone too
                print(f"tcompress: {file.path}: {_explain(error)}", file=sys.stderr, flush=True)
    watch.finish()
    os._exit(0)  # the solver may be waiting, and Python takes long to free its modules


class _Session:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._objects: dict[int, ReadFile | SolverStream] = {}  # by their handles

    def written_files(self) -> list[WrittenFile]:
        return [each for each in list(self._objects.values()) if isinstance(each, WrittenFile)]

    def answer(self) -> None:
        request = self._link.request()
        try:
            result = self._call(request)
        except Exception as error:
            self._link.finish(-1, _explain(error))
            return
        if request.new_handle:
            self._objects[request.new_handle], result = result, 0
        self._link.finish(result or 0)

    def _call(self, request: Request) -> Any:
        if request.call == "create":
            return self._create(request)
        if request.call == "open":
            return ReadFile(reading.open(_location(request), **_file_options(request, ("tier", "workers", "memory"))))
        target = self._objects[request.handle]
        if not hasattr(target, request.call):
            raise InputError("a file from tcz_open can only be read: use tcz_create with append=true")
        try:
            return getattr(target, request.call)(Arguments(self._link, request))
        finally:
            if request.call in ("close", "abort"):
                gone = {target, *getattr(target, "streams", {}).values()}
                self._objects = {handle: each for handle, each in self._objects.items() if each not in gone}

    def _create(self, request: Request) -> WrittenFile:
        team = RelayedTeam(Relay(self._link, request.team_rank, request.team_size)) if request.team_size else None
        with checked_by_all(team):
            options, location = _file_options(request, _RANK_DEFAULTS), _location(request)
            path = Path(os.path.realpath(location))
            if request.team_rank == 0:
                wait_for_orphan(path)
        if team:
            return SharedWrittenFile(path, SharedFile(location, team, **_RANK_DEFAULTS | options))
        return WrittenFile(path, writing.create(location, **options), options)


def _location(request: Request) -> str | Path:
    if not request.name:
        raise InputError("the path is empty")
    if is_url(request.name):
        return request.name
    # The texts were read as UTF-8, which need not be the encoding of this process's paths.
    folder, name = (os.fsdecode(text.encode(errors="surrogateescape")) for text in (request.folder, request.name))
    return local_path(name if name.startswith("~") else Path(folder, name))


def _file_options(request: Request, known: Collection[str]) -> dict[str, Any]:
    options = parse_options(request.text)
    for name, value in options.items():
        if name not in known:
            raise InputError(f"unknown argument {name}; the options of tcz_{request.call} are {', '.join(known)}")
        if name in ("append", "overwrite") and value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}")
    return options


def _explain(error: Exception) -> str:
    text = str(error) if isinstance(error, Error | OSError) else f"{type(error).__name__}: {error}"
    return re.sub(r"(?<==)True\b", "true", text)

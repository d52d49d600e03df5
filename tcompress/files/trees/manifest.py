"""The record of what each file of a packed tree stands for. formats/tree.md specifies it.

It is only ever appended to, so that a kill loses at most the last line, and several jobs can share it.
"""

import json
import os
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from tcompress.base import disk
from tcompress.base.names import local_name
from tcompress.base.system import system
from tcompress.errors import NewerError
from tcompress.files.fingerprints import Fingerprint
from tcompress.files.trees.names import OWN_FOLDER, ROOT, source_beside
from tcompress.files.trees.results import Kind
from tcompress.files.trees.workshop import wait_for_lock

PATH = f"{OWN_FOLDER}/manifest.jsonl"
VERSION = 1


@dataclass(frozen=True)
class ManifestLine:
    stored: str
    kind: Kind
    members: tuple[Fingerprint, ...]  # the sources, which all lie in the folder that this one's mirrors
    output: Fingerprint | None = None
    root: str = ""  # where the source tree was
    settings: dict[str, Any] = field(default_factory=dict)
    verified: bool = False
    removed: bool = False  # set before the first source is deleted

    @cached_property
    def sources(self) -> dict[str, Fingerprint]:
        return {source_beside(self.stored, each.name): each for each in self.members}

    @property
    def identity(self) -> tuple[Any, ...]:
        """What is equal for the records of hard links to one file."""
        contents = [(each.inode, each.modified, each.sha256) for each in self.members]
        return self.kind, *contents, json.dumps(self.settings, sort_keys=True)

    @classmethod
    def parse(cls, line: dict[str, Any]) -> "ManifestLine":
        members, output = tuple(map(_fingerprint, line["members"])), line["output"] and _fingerprint(line["output"])
        record = replace(cls(**line), stored=local_name(line["stored"]), members=members, output=output)
        names = [*str.split(record.stored, "/"), *(each.name for each in members)]
        is_root = record.kind == "folder" and names == [ROOT, ROOT]
        if not is_root and any(name in ("", ".", "..") or "/" in name or "\0" in name for name in names):
            raise ValueError("a path leads out of its folder")
        if record.kind not in get_args(Kind) or not members or (output is None) != (record.kind == "folder"):
            raise ValueError("the record is incomplete")
        return record


def _fingerprint(fields: dict[str, Any]) -> Fingerprint:
    if any(type(fields[name]) is not kind for name, kind in Fingerprint.__annotations__.items()):
        raise ValueError("a field has the wrong type")
    return replace(Fingerprint(**fields), name=local_name(fields["name"]))


class Manifest:
    def __init__(self, tree: Path) -> None:
        self.tree, self.path = tree, tree / PATH
        self.records: dict[str, ManifestLine] = {}  # by the stored path
        self.begun: set[str] = set()  # stored paths that a job was about to replace
        self.clashes: dict[str, tuple[str, str]] = {}  # by the stored path: two sources that have one name here
        self._spellings: dict[str, str] = {}  # what each source was called where it was packed
        self._owners: dict[str, str] = {}
        self._twins: dict[tuple[Any, ...], str] = {}
        self._read_bytes, self._lock = 0, threading.Lock()
        self.refresh()

    def owner(self, source: str) -> ManifestLine | None:
        """Return the latest record of a source."""
        return self.records.get(self._owners.get(source, ""))

    def owned(self, record: ManifestLine) -> dict[str, Fingerprint]:
        """Return those of a record's sources that no later record has taken over."""
        return {path: each for path, each in record.sources.items() if self._owners.get(path) == record.stored}

    def twin(self, record: ManifestLine) -> ManifestLine | None:
        """Find a record of the same file under another name."""
        found = self.records.get(self._twins.get(record.identity, ""))
        return found if found and found.stored != record.stored and found.identity == record.identity else None

    def refresh(self) -> None:
        """Read what has been added since the last time."""
        with self._lock, suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                # A line that is cut or damaged leaves its file without a record, and such a file is reported.
                with suppress(json.JSONDecodeError, UnicodeDecodeError):
                    self._take(json.loads(line))
                self._read_bytes += len(line)

    def _take(self, line: Any) -> None:
        match line:
            case {"version": int(version)} if version > VERSION:
                raise NewerError(f"{self.path} needs a newer tcompress")
            case {"begun": str(stored)}:
                self.begun.add(local_name(stored))
            case {"dropped": str(stored)}:
                self.records.pop(local_name(stored), None)
            case {"stored": str(stored)}:
                with suppress(KeyError, TypeError, ValueError):
                    record = ManifestLine.parse(line)
                    self.records[record.stored] = record
                    self.begun.discard(record.stored)
                    self._owners |= dict.fromkeys(record.sources, record.stored)
                    self._twins[record.identity] = record.stored
                    for path in (source_beside(stored, each["name"]) for each in line["members"]):
                        if self._spellings.setdefault(local_name(path), path) != path:
                            self.clashes[record.stored] = self._spellings[local_name(path)], path

    def add(self, *records: ManifestLine) -> None:
        self._append([asdict(record) for record in records])

    def begin(self, stored: str) -> None:
        """Claim a path, so that after a kill the file there is known to be ours."""
        self._append([{"begun": stored}])
        self.sync()

    def drop(self, stored: str) -> None:
        self._append([{"dropped": stored}])

    def sync(self) -> None:
        disk.sync(self.path)

    def _append(self, lines: list[dict[str, Any]]) -> None:
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        with self._lock, os.fdopen(wait_for_lock(self.path), "r+b") as file:
            if not (size := file.seek(0, os.SEEK_END)):
                text = json.dumps({"version": VERSION}) + "\n" + text
            elif system.read_at(file.fileno(), 1, size - 1) != b"\n":
                text = "\n" + text
            file.write(text.encode())
        self.refresh()

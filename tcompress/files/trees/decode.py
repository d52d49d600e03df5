"""A packed tree back to the folder that it was made from."""

import os
import posixpath
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tcompress.base import disk
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.errors import CorruptError, InputError
from tcompress.files.archives.opening import open_archive
from tcompress.files.decoding.decode import decode_file, refuse_lost
from tcompress.files.fingerprints import Fingerprint, stamp
from tcompress.files.trees.crew import NETCDF_LIBRARY, Crew
from tcompress.files.trees.metadata import copy, link_or_copy, make_folder, put, set_mode_and_time, sync_all
from tcompress.files.trees.names import ROOT, folder_of, unmirrored
from tcompress.files.trees.reading import Item, read_tree, sources_of, value_count
from tcompress.files.trees.results import FileOutcome, Report, TreeResult
from tcompress.files.trees.walk import check_target_folder
from tcompress.files.trees.workshop import Workshop
from tcompress.files.work import Progress, Work
from tcompress.sources.output import PathLike

DRAFTS = ".tcompress-decode.partial"
TICK = 100  # the nanoseconds to which Windows keeps a time


def decode_tree(
    source: PathLike,
    target: PathLike,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
    report: Report | None = None,
) -> TreeResult:
    """Restore a folder, with its links, modes and times. A second call skips the files that are there.

    A file that fails does not stop the others and raises nothing, so test the result.

    Args:
        source: What `encode_tree` wrote, a folder within that, or any folder of .tcz files.
        target: The folder to write, which is made if need be.
        overwrite: Replace the files that are there.
        workers: Threads; by default one for each core.
        memory: About how many bytes to use.
        progress: Called with a stage's name, its bytes done, and its bytes in all.
        report: Called with the outcome of each file, as soon as it is known.
    """
    tree, target = Path(source), Path(target)
    if target.resolve().is_relative_to(tree.resolve()):
        raise InputError(f"the output {target} is within the packed tree {tree}; choose another folder")
    check_target_folder(target)
    items, _ = read_tree(tree)
    crew = Crew(Work.of(workers, memory, progress), "decode", items, report)
    target.mkdir(exist_ok=True)
    make_folder(target / DRAFTS)
    unpacker = Unpacker(tree, target, crew, overwrite)
    unpacker.workshop.sweep()
    folders = [item for item in items if item.kind == "folder"]
    try:
        outcomes = []
        for depth in sorted({item.stored.count("/") for item in folders}):
            outcomes += crew.run(unpacker.make_folder, [item for item in folders if item.stored.count("/") == depth])
        firsts: dict[Any, Item] = {}  # The further names of a file with hard links wait for the first.
        files = [item for item in items if item.kind != "folder"]
        is_later = [bool(each.record) and firsts.setdefault(identity(each), each) is not each for each in files]
        for later in (False, True):
            outcomes += crew.run(unpacker.restore, [item for item, flag in zip(files, is_later) if flag == later])
    finally:
        with suppress(OSError):
            (target / DRAFTS).rmdir()
    for item in reversed(folders):  # last, since a folder may be read-only, and writing in it changes its time
        if (path := unmirrored(item.stored)) in unpacker.folders:
            disk.sync(target / path)
            own = item.record.members[0] if item.record else Fingerprint.of_folder(tree / item.stored, "")
            with suppress(PermissionError):  # a folder that was there, and is someone else's
                set_mode_and_time(target / path, own)
    return TreeResult.of(tree, outcomes)


def identity(item: Item) -> Any:
    return item.record.identity if item.record and len(item.record.members) == 1 else item.stored


def is_converted(path: Path) -> bool:
    """Tell whether an archive's source was read by an engine, and so comes back as netCDF."""
    with open_archive(path, Work.of(1)) as archive:
        return archive.origin is not None and not archive.origin.format.is_restored


@dataclass
class Unpacker:
    tree: Path
    target: Path
    crew: Crew
    overwrite: bool
    folders: set[str] = field(default_factory=lambda: {ROOT})  # those that are ready
    restored: dict[Any, Path] = field(default_factory=dict)  # by the identity of their records
    taken: set[str] = field(default_factory=set)
    naming: threading.Lock = field(default_factory=threading.Lock)

    @property
    def workshop(self) -> Workshop:
        return Workshop(self.target / DRAFTS)

    def make_folder(self, item: Item) -> list[FileOutcome]:
        if (path := unmirrored(item.stored)) != ROOT:
            self._require_folder_of(path)
            make_folder(self.target / path, item.record.members[0].mode if item.record else 0o777)
            self.folders.add(path)
        return []

    def _require_folder_of(self, path: str) -> None:
        if folder_of(path) not in self.folders:
            raise InputError("its folder could not be made")

    def restore(self, item: Item) -> list[FileOutcome]:
        item.require_present()
        stored, notes = self.tree / item.stored, []
        if (
            item.record
            and item.record.output
            and item.record.output.renewed(stored).sha256 != item.record.output.sha256
        ):
            if item.kind != "archive":
                raise CorruptError(f"{stored} has changed since it was written")
            notes.append(f"{stored} has changed since it was written, so it is restored by its own account")
            item = replace(item, record=None)
        paths = sources_of(self.tree, item)
        own = item.record.members if item.record else [Fingerprint.of(stored)] * len(paths)
        wanted = set(item.sources if item.record else paths)
        if item.kind == "archive" and is_converted(stored):
            # A series comes back as one file, which must not pass for its first member.
            name = f"{posixpath.join(posixpath.dirname(paths[0]), stored.stem) if paths[1:] else paths[0]}.nc"
            paths, own, wanted = [name], [replace(own[0], mode=own[0].mode & 0o666)], {name}
        self._require_folder_of(paths[0])
        (self.target / DRAFTS).mkdir(exist_ok=True)  # Another job may have finished, and removed it.
        with self.workshop.bench(item.stored) as scratch:
            absent = {path for path, each in zip(paths, own) if path in wanted and self._is_to_write(path, each)}
            drafts = [scratch / Path(path).name for path in paths]
            if absent:
                self._write(item, drafts)
            for path, draft, each in zip(paths, drafts, own):
                if path in absent:
                    sync_all(draft)
                    set_mode_and_time(draft, each)
                    self._publish(draft, path)
        if wanted:
            self.restored[identity(item)] = self.target / paths[0]
        size, listed = sum(stamp(self.target / path)[0] for path in wanted), [path for path in paths if path in wanted]
        return [
            FileOutcome(
                item.stored, listed, item.kind, "restored" if absent else "skipped", size, item.size, notes=notes
            )
        ]

    def _is_to_write(self, path: str, source: Fingerprint) -> bool:
        """A file gets its time before its name, so one that has the source's time is whole."""
        target = self.target / path
        if self.overwrite or not os.path.lexists(target):
            return True
        if target.lstat().st_mtime_ns // TICK != source.modified // TICK:
            raise InputError(f"{target} exists, and is another file; --force overwrites it")
        return False

    def _write(self, item: Item, drafts: list[Path]) -> None:
        stored = self.tree / item.stored
        if item.kind != "link" and (twin := self.restored.get(identity(item))) and twin.is_file():
            link_or_copy(twin, drafts[0])
        elif item.kind != "archive":
            copy(stored, drafts[0])
        elif is_converted(stored):
            with NETCDF_LIBRARY, self.crew.share(value_count(stored)) as work:
                decode_file(stored, drafts[0], workers=work.workers, memory=work.memory, progress=work.progress)
        else:
            with self.crew.share(value_count(stored)) as work, open_archive(stored, work) as archive:
                if archive.origin is None:  # It was written array by array, and is its own original.
                    copy(stored, drafts[0])
                    return
                refuse_lost(archive.variables, archive.variables)
                if (len(archive.variables), len(drafts)) != (archive.origin.variables, len(archive.origin.files)):
                    raise InputError(f"{stored} no longer holds just its sources; decode it by itself")
                archive.restore_each(drafts)

    def _publish(self, draft: Path, path: str) -> None:
        with self.naming:
            if path in self.taken:
                raise InputError(f"two files of the tree would become {self.target / path}")
            self.taken.add(path)
        put(draft, self.target / path)

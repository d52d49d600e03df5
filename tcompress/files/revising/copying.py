"""Writing an archive anew from its own chunks, of which some may be replaced."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from tcompress.container.format.entry import Entry
from tcompress.container.format.metadata import Declaration
from tcompress.container.format.shared import SharedChunk
from tcompress.container.read.file import StoredFile
from tcompress.container.read.variable import StoredVariable
from tcompress.container.write.draft import Draft
from tcompress.container.write.output import Output
from tcompress.errors import CorruptError, InputError

Chunks = Iterable[tuple[Entry, bytes | memoryview]]
# An archive is compacted once earlier roots take this share of its size, and this many bytes more.
MOST_WASTE, LEAST_WASTE_BYTES = 0.25, 1 << 16
ENTRY_BYTES = 80  # in the index, about


class Copy:
    """Fills a draft. The variables that are `replaced` get their chunks from the caller, and the rest keep theirs."""

    def __init__(
        self, draft: Draft, file: StoredFile, declarations: Mapping[str, Declaration], replaced: Iterable[str] = ()
    ) -> None:
        self._draft, self.numbers = draft, {name: number for number, name in enumerate(file)}
        self._variables = [*file.values(), *file.blobs.values()]
        revised = [declarations.get(name, each.declaration) for name, each in file.items()]
        self._kept = dict(enumerate(self._variables))
        for name in replaced:
            del self._kept[self.numbers[name]]
        held = {number: [e for e in each.entries() if e.held is not None] for number, each in self._kept.items()}
        draft.begin_with(revised + [each.declaration for each in file.blobs.values()], held)

    def write(self, name: str, chunks: Chunks) -> None:
        self._draft.write_entries(self.numbers[name], chunks)

    def write_kept(self) -> None:
        sharers = defaultdict[int, dict[int, int]](dict)  # by a shared chunk's offset: old numbers to new ones
        for number, stored in self._kept.items():
            for entry in (each for each in stored.entries() if each.shared):
                sharers[entry.offset][stored.record.number] = number
        for number, stored in self._kept.items():
            entries = [entry for tier in (*stored.coarser_tiers(), stored) for entry in tier.entries()]
            for entry in (each for each in entries if each.shared and each.offset in sharers):
                chunk: SharedChunk = stored.file.shared.member(stored.record, entry)[0]
                members = {new: chunk.members[old] for old, new in sharers.pop(entry.offset).items()}
                self._draft.write_shared(chunk._replace(members=members))
            framed = [entry for entry in entries if entry.held is None and not entry.shared]
            self._draft.write_entries(number, _own_chunks(stored, framed))


def own_chunk(stored: StoredVariable, entry: Entry) -> tuple[Entry, memoryview]:
    return entry._replace(held=None), stored.payload(entry)[1]


def _own_chunks(stored: StoredVariable, entries: list[Entry]) -> Chunks:
    """Fetch neighbouring chunks together."""
    for entry, frame in zip(entries, stored.file.storage.frames(entries)):
        with stored.naming(entry.box):
            data = stored.payload(entry, frame)[1]
        yield entry, data


def about(file: StoredFile) -> dict[str, dict]:
    return {"attrs": file.attrs, "groups": file.groups, "notes": file.notes}


def compact(output: Output) -> None:
    """Replace a file by a copy without its earlier roots, if those take much room.

    Each append writes a root that lists every member, so the roots alone would grow as the square of their number.
    """
    path = output.path
    copy = path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.compact")
    # Neither a full disk nor, on Windows, a reader is a reason to call the append a failure.
    with suppress(OSError, InputError):
        with StoredFile(path, 1) as file:
            if not _is_wasteful(file) or path.stat().st_nlink > 1:
                return
            copy.unlink(missing_ok=True)  # that of a run which was killed
            with Draft(copy, about(file)) as draft:
                Copy(draft, file, {}).write_kept()
        with StoredFile(copy, 1) as written:
            faults = written.check()
        try:
            if faults:
                raise CorruptError(f"the files were added, but a compact copy of {path} is faulty: {faults[0]}")
            shutil.copymode(path, copy)
            output.replace_with(copy)
        finally:
            copy.unlink(missing_ok=True)


def _is_wasteful(file: StoredFile) -> bool:
    summaries = [each.summary for each in (*file.values(), *file.blobs.values())]
    live = (
        sum(each.nbytes + ENTRY_BYTES * each.chunks * max(len(each.tiers), 1) for each in summaries)
        + file.commit.length
        - file.commit.root
    )
    return file.nbytes > live * (1 + MOST_WASTE) + LEAST_WASTE_BYTES

"""Checking a packed tree: by its checksums and, given the original, by every promise."""

import os
from pathlib import Path

from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.errors import CorruptError, InputError
from tcompress.files.encode import require_verified
from tcompress.files.fingerprints import digest, stamp
from tcompress.files.trees.crew import Crew, library_turn
from tcompress.files.trees.names import archive_of, mirrored
from tcompress.files.trees.reading import Item, read_tree, sources_of, value_count
from tcompress.files.trees.results import FileOutcome, Report, TreeResult
from tcompress.files.trees.walk import require_folder, walk
from tcompress.files.work import Progress, Work
from tcompress.sources.model import listing
from tcompress.sources.output import PathLike


def verify_tree(
    path: PathLike,
    original: PathLike | None = None,
    *,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    progress: Progress | None = None,
    report: Report | None = None,
) -> TreeResult:
    """Check that every file of a packed tree is there and intact and, given the original, measure the errors afresh.

    A file fails also if it is in only one of the two trees, or if its source has changed. A source that
    `encode_tree` removed is not missed. The result is true if nothing is wrong.

    Args:
        path: What `encode_tree` wrote, a folder within that, or any folder of .tcz files.
        original: The folder that was encoded.
        workers: Threads; by default one for each core.
        memory: About how many bytes to use.
        progress: Called with a stage's name, its bytes done, and its bytes in all.
        report: Called with the outcome of each file, as soon as it is known.
    """
    tree, root = Path(path), None if original is None else Path(original)
    items, has_manifest = read_tree(tree)
    if root is not None:
        require_folder(root)
        if root.samefile(tree):
            raise InputError(f"{tree} is given twice; name the packed tree, and then its original")
    if not has_manifest and not any(item.kind == "archive" for item in items):
        raise InputError(f"{tree} is not a packed tree, and holds no .tcz file")
    crew, held = Crew(Work.of(workers, memory, progress), "verify", items, report), set[str]()

    def check(item: Item) -> list[FileOutcome]:
        held.update(item.sources)
        item.require_present()
        sources = list(item.sources) if item.record else sources_of(tree, item)
        held.update(sources)
        if has_manifest and not item.record:
            raise InputError(f"{tree / item.stored} is extra: it is not in the tree's manifest")
        return [check_item(item, sources, tree, root, crew)]

    outcomes = crew.run(check, items)
    for entry in walk(root, tree) if root else ():
        if entry.kind != "special" and (entry.error or entry.path not in held):
            stored = (archive_of if entry.kind == "archive" else mirrored)(entry.path)
            error = entry.error or f"{entry.path} is missing from {tree}"
            outcomes.append(FileOutcome(stored, [entry.path], entry.kind, "failed", entry.size, error=error))
            if report:
                report(outcomes[-1])
    unchecked = "there is no manifest, so a lost file, or damage to one that is not .tcz, would not show"
    return TreeResult.of(tree, outcomes, [] if has_manifest or root else [unchecked])


def check_item(item: Item, sources: list[str], tree: Path, root: Path | None, crew: Crew) -> FileOutcome:
    stored, record, notes = tree / item.stored, item.record, []
    recorded = record.sources if record else {}
    present = {each: root / each for each in sources if root and os.path.lexists(root / each)}
    gone = [each for each in sources if each not in present]
    if root and gone and not (record and record.removed):
        raise InputError(f"{stored} is extra: {root} has no {listing(gone, 3)}")
    for source, path in present.items() if item.kind != "folder" else ():
        if record and not recorded[source].matches(path):
            raise InputError(f"{stored} is stale: {path} has changed since it was stored")
        if not record and item.kind != "archive" and digest(path) != digest(stored):
            raise InputError(f"{stored} differs from {path}")
    is_compared = bool(present) and len(present) == len(recorded or sources)
    if item.kind == "archive":
        originals = list(present.values()) if is_compared else []
        with library_turn(originals), crew.share(value_count(stored)) as work:
            notes = require_verified(stored, originals or None, work)
    if record and record.output and not record.output.matches(stored):
        raise CorruptError(f"{stored} has changed since it was written")
    size = sum(recorded[each].size for each in sources) if record else sum(stamp(each)[0] for each in present.values())
    verified = is_compared or bool(record and record.verified)
    return FileOutcome(item.stored, sources, item.kind, "verified", size, item.size, verified=verified, notes=notes)

"""When a file of a packed tree may be replaced or deleted: only if nothing is lost with it."""

import os
from contextlib import suppress
from pathlib import Path

from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.files.fingerprints import Fingerprint
from tcompress.files.trees.manifest import Manifest, ManifestLine
from tcompress.files.trees.workshop import Busy, Workshop
from tcompress.files.verify import verify_file
from tcompress.sources.model import listing


def intact_output(record: ManifestLine, manifest: Manifest) -> Fingerprint | None:
    """Return the present fingerprint of a record's file, if that is there and has the recorded contents."""
    path = manifest.tree / record.stored
    if record.output is None or not os.path.lexists(path):
        return None
    now = record.output.renewed(path)
    return now if now.sha256 == record.output.sha256 else None


def check_replaceable(new: ManifestLine, manifest: Manifest, overwrite: bool) -> None:
    target, old, sources = manifest.tree / new.stored, manifest.records.get(new.stored), new.sources
    for path, now in sources.items():
        owner = manifest.owner(path)
        if not owner or owner.sources[path].sha256 == now.sha256 or not os.path.lexists(manifest.tree / owner.stored):
            continue
        if owner.removed:
            raise InputError(
                f"{manifest.tree / owner.stored} is the only copy of an earlier {path}, which was removed; "
                "give the new file another name, or move that archive away"
            )
        if owner.root != new.root and not overwrite:
            raise InputError(f"{owner.stored} holds another {path}, from {owner.root}; --force replaces it")
    if not os.path.lexists(target):
        return
    if old and (others := [path for path in manifest.owned(old) if path not in sources]):
        raise InputError(f"{target} cannot be redone, since it is the only copy of {listing(others, 3)}")
    if overwrite or new.stored in manifest.begun:
        return
    if old is None:
        raise InputError(f"{target} exists, and is not in the tree's manifest; --force overwrites it")
    if old.kind == "archive" and not intact_output(old, manifest) and _may_hold_more(target, old):
        raise InputError(f"{target} has been replaced or added to since it was written; --force overwrites it")


def _may_hold_more(archive: Path, record: ManifestLine) -> bool:
    """Tell a changed archive from one that is only damaged. One that has grown may be both."""
    try:
        return bool(record.output and archive.stat().st_size > record.output.size) or verify_file(archive, workers=1).ok
    except InputError:
        return False


def drop_superseded(manifest: Manifest) -> None:
    """Delete the files whose sources have all gone into others, as when a series is newly joined."""
    for stored in [stored for stored, record in manifest.records.items() if not manifest.owned(record)]:
        with suppress(Busy), Workshop(manifest.path.parent).bench(stored):
            manifest.refresh()
            record = manifest.records.get(stored)
            if not record or record.kind == "folder" or manifest.owned(record) or not intact_output(record, manifest):
                continue
            if _is_covered(record, manifest):
                manifest.sync()
                system.remove_file(manifest.tree / stored)
                manifest.drop(stored)


def _is_covered(record: ManifestLine, manifest: Manifest) -> bool:
    heirs = {}
    for path, source in record.sources.items():
        heir = manifest.owner(path)
        if heir is None or (record.removed and heir.sources[path].sha256 != source.sha256):
            return False
        heirs[heir.stored] = heir
    return all(intact_output(heir, manifest) for heir in heirs.values())

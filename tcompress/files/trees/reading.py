"""What a packed tree holds: its files, set against its manifest. A folder of .tcz files needs no manifest."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from tcompress.errors import InputError
from tcompress.files.archives.opening import open_archive
from tcompress.files.archives.origin import distinct
from tcompress.files.trees import manifest
from tcompress.files.trees.manifest import Manifest, ManifestLine
from tcompress.files.trees.names import OWN_FOLDER, ROOT, SUFFIX, source_beside, unmirrored
from tcompress.files.trees.results import FileOutcome, Kind
from tcompress.files.trees.walk import require_folder, walk
from tcompress.files.work import Work


@dataclass(frozen=True)
class Item:
    """A file, a link or a folder of a packed tree."""

    stored: str
    kind: Kind
    size: int = 0
    record: ManifestLine | None = None
    sources: tuple[str, ...] = ()  # those that it is the latest copy of; unknown for an archive with no record
    error: str = ""

    def failure(self, error: str) -> FileOutcome:
        return FileOutcome(self.stored, list(self.sources), self.kind, "failed", stored_bytes=self.size, error=error)

    def require_present(self) -> None:
        if self.error:
            raise InputError(self.error)


def is_packed(folder: Path) -> bool:
    return (folder / manifest.PATH).is_file()


def read_tree(tree: Path) -> tuple[list[Item], bool]:
    """Return the items, with each folder before its contents, and whether there is a manifest.

    The tree may be a folder within a packed tree.
    """
    require_folder(tree)
    real = tree.resolve()
    top = next((folder for folder in (real, *real.parents) if is_packed(folder)), None)
    whole, prefix = Manifest(top or real), real.relative_to(top or real).as_posix()
    recorded: dict[str, Item] = {}
    for stored, record in whole.records.items():
        if prefix == ROOT or f"{stored}/".startswith(f"{prefix}/"):
            here = replace(record, stored=PurePosixPath(stored).relative_to(prefix).as_posix())
            if here.stored == ROOT:
                here = replace(here, members=(replace(record.members[0], name=ROOT),))
            owned = whole.owned(record)
            sources = tuple(path for path, in_whole in zip(here.sources, record.sources) if in_whole in owned)
            clash = whole.clashes.get(stored)
            error = f"{clash[0]} and {clash[1]} have the same name on this system" if clash else ""
            recorded[here.stored] = Item(here.stored, record.kind, 0, here, sources, error)

    def is_whole(path: Path) -> bool:  # a store that was copied
        item = recorded.get(path.relative_to(tree).as_posix())
        return item is not None and item.kind == "copy"

    items = []
    for entry in walk(tree, tree / OWN_FOLDER, is_encoded=is_whole):
        if item := recorded.pop(entry.path, None):
            items.append(replace(item, size=entry.size, error=entry.error or item.error))
        elif entry.kind == "copy" and entry.path.endswith(SUFFIX):
            items.append(Item(entry.path, "archive", entry.size, error=entry.error))
        elif entry.kind != "special":
            items.append(Item(entry.path, entry.kind, entry.size, None, (unmirrored(entry.path),), entry.error))
    lost = (replace(item, error=f"{tree / item.stored} is missing") for item in recorded.values() if item.sources)
    return [*items, *lost], top is not None


def sources_of(tree: Path, item: Item) -> list[str]:
    """Return the paths of all that an item holds. Without a record, an archive's own note tells."""
    if item.record or item.kind != "archive":
        return list(item.record.sources if item.record else item.sources)
    with open_archive(tree / item.stored, Work.of(1)) as archive:
        names = [each.name for each in archive.origin.files] if archive.origin else []
    if len(names) <= 1:  # named as the archive is, since that may have been renamed
        stem, suffix = Path(item.stored).stem, Path(names[0]).suffix if names else SUFFIX
        names = [stem if stem.endswith(suffix) else stem + suffix]
    return [source_beside(item.stored, name) for name in distinct(names)]


def value_count(path: Path) -> int:
    with open_archive(path, Work.of(1)) as archive:
        return sum(each.nbytes // max(each.dtype.itemsize, 1) for each in archive.variables.values())

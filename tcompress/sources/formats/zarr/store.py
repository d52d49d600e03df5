"""A zarr store's folder as a whole: telling it from any other, measuring it and replacing it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tcompress.base import disk
from tcompress.errors import InputError

SUFFIX = ".zarr"
NODE_FILES = ("zarr.json", ".zarray", ".zgroup")


def is_store(path: Path) -> bool:
    """Tell whether a folder is the root of a zarr group or array."""
    for name in NODE_FILES:
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            if (path / name).is_file() and json.loads((path / name).read_bytes())["zarr_format"] in (2, 3):
                return True
    return False


def is_plain_folder(path: Path) -> bool:
    """Tell whether an output names a folder to write into, and not a store to write."""
    return path.is_dir() and path.suffix.lower() != SUFFIX and not is_store(path)


def walk(
    folder: Path, prefix: str = "", above: tuple[os.stat_result, ...] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the names of all files, and of all folders with a slash at the end. Links are followed, as zarr does."""
    with os.scandir(folder) as entries:
        listed = sorted(entries, key=lambda entry: entry.name)
    for entry in listed:
        if not entry.is_file() and not entry.is_dir():
            raise InputError(f"{entry.path} is neither a file nor a folder, nor a link to one")
        status = os.stat(entry)  # noqa: PTH116  (on Windows, the entry's own has no inode and may be outdated)
        if entry.is_file():
            yield prefix + entry.name, status
        elif any(os.path.samestat(status, each) for each in above):
            raise InputError(f"the links that lead to {entry.path} form a loop")
        else:
            yield f"{prefix}{entry.name}/", status
            yield from walk(Path(entry.path), f"{prefix}{entry.name}/", (*above, status))


def size_and_time(path: Path) -> tuple[int, int]:
    """Return the bytes in a file or in a folder's files, and when the latest was changed, in nanoseconds."""
    found = [status for name, status in walk(path) if not name.endswith("/")] if path.is_dir() else [path.stat()]
    return sum(each.st_size for each in found), max((each.st_mtime_ns for each in found), default=0)


def refuse_nesting(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse an output that would change an input store, or whose replacement would take an input with it."""
    for source in inputs:
        if output.resolve() in source.resolve().parents or (
            source.resolve() in output.resolve().parents and is_store(source)
        ):
            raise InputError(f"of the output {output} and the input {source}, one lies in the other")


def publish(draft: Path, path: Path) -> None:
    """Give a finished store its name. A store that has the name moves into the draft's folder, to go with that."""
    if not draft.is_dir():
        raise InputError(f"cannot write {path}: it is a zarr store, which only another may replace")
    for name, _ in walk(draft):
        disk.sync(draft / name)
    replaced = draft.with_name("replaced" if draft.name != "replaced" else "old")
    try:
        with suppress(FileNotFoundError):
            path.rename(replaced)
        draft.rename(path)
    except BaseException:
        with suppress(FileNotFoundError):
            if draft.exists():
                replaced.rename(path)
        raise

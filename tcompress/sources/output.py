"""Output that appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tcompress.base import disk, locks
from tcompress.base.system import system
from tcompress.errors import InputError
from tcompress.sources.formats.zarr import store

PathLike = str | os.PathLike[str]
_REMEDY = "--force (overwrite=True) overwrites it"


def check_target(path: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    """Refuse an output that would destroy something."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"the output {path} is also an input; choose another name")
    store.refuse_nesting(path, inputs)
    if overwrite and store.is_store(path):
        return
    if store.is_store(path):
        raise InputError(f"{path} exists; {_REMEDY}")
    disk.check_target(path, overwrite, _REMEDY)
    locks.check_no_writer(path)


@contextmanager
def new_files(paths: Sequence[Path], overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> Iterator[list[Path]]:
    """Yield unused paths to write to, which replace `paths`, all in one folder, if the block succeeds.

    The drafts' own folder takes scratch files too, and is removed in any case.
    """
    sources = [Path(source) for source in inputs]
    for path in paths:
        check_target(path, overwrite, sources)
    with disk.drafts_folder(paths[0].parent, suffix=".partial") as folder:
        drafts = [folder / path.name for path in paths]
        yield drafts
        for draft, path in zip(drafts, paths):
            disk.sync(draft)
            check_target(path, overwrite, sources)
        for draft, path in zip(drafts, paths):
            if draft.is_dir() or path.is_dir():
                store.publish(draft, path)
                continue
            with locks.without_writers(path):
                disk.check_target(path, overwrite, _REMEDY)
                system.replace(draft, path)
        disk.sync(folder.parent)


@contextmanager
def new_file(path: PathLike, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield an unused path to write to, which replaces `path` if the block succeeds."""
    with new_files([Path(path)], overwrite, inputs) as (draft,):
        yield draft

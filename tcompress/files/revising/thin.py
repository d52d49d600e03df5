"""Dropping an archive's finer tiers. The chunks that stay are copied as they are."""

from pathlib import Path
from typing import Any

from tcompress.container.read.file import StoredFile
from tcompress.container.read.locations import Location, anchored
from tcompress.container.write.draft import Draft
from tcompress.errors import InputError
from tcompress.files.revising.copying import Copy, about
from tcompress.files.summary import FileSummary, summarize_file
from tcompress.sources.output import PathLike, new_file


def thin_file(
    source: Location,
    target: PathLike,
    *,
    tier: int,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> FileSummary:
    """Copy a .tcz file without the tiers that are finer than `tier`. Nothing is encoded again.

    The new file has that tier's bounds and values. Only the bytes that it needs are read.

    Args:
        source: A path, an fsspec URL or a binary file.
        target: The new .tcz file.
        tier: The finest tier to keep, from 0 for the coarsest.
        overwrite: Replace `target` if it exists.
        storage_options: Passed to fsspec with a URL.
    """
    if Path(target).suffix.lower() != ".tcz":
        raise InputError(f"{target} would be a .tcz file, so give it that suffix; `decode --tier` writes other formats")
    inputs = [path] if isinstance(path := anchored(source), Path) else []
    with StoredFile(source, 1, storage_options=storage_options, tier=tier) as file:
        if file.tier is None or file.tier_count == 1:
            raise InputError("name the tier to keep" if tier is None else "the file was encoded without tiers")
        with new_file(target, overwrite, inputs) as path:
            with Draft(path, about(file)) as draft:
                Copy(draft, file, {}).write_kept()
            file.check_unchanged()
    return summarize_file(target)

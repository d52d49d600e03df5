"""The file or files to encode or to compare with, as one set of variables."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from tcompress.base.boxes import Box
from tcompress.errors import InputError
from tcompress.sources.formats.registry import format_named, open_source
from tcompress.sources.formats.zarr.store import size_and_time
from tcompress.sources.joined import Manner, Seam, join, join_as, natural_order
from tcompress.sources.layout import Layout
from tcompress.sources.model import Source, SourceVariable
from tcompress.sources.output import PathLike
from tcompress.sources.tables import with_tables_split

Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Inputs:
    files: list[Source]
    whole: Source  # the only file, or all of them joined
    seams: dict[str, Seam]
    concat: str | None
    layout: Layout | None
    stamps: list[tuple[int, int]]

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    def is_copied_to(self, family: str) -> bool:
        """Tell whether a filtered output copies the source's own objects, or is defined anew."""
        format = format_named(self.whole.format)
        return self.concat is None and format.has_filters and format.belongs_to(family)

    def check_unchanged(self) -> None:
        for path, before in zip(self.paths, self.stamps):
            if size_and_time(path) != before:
                raise InputError(f"{path} changed while it was being read; wait until its writer has finished")


def as_paths(paths: Paths) -> list[Path]:
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else natural_order(map(Path, paths))
    if not listed:
        raise InputError("no input file was given")
    seen: set[Path] = set()
    for path in listed:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice")
        seen.add(path.resolve())
    return listed


@contextmanager
def open_inputs(
    paths: Paths,
    concat: str | None = None,
    layout: Layout | None = None,
    opener: Callable[[Path, Layout | None], Source] = open_source,
    manners: Mapping[str, Manner] | None = None,
) -> Iterator[Inputs]:
    """`manners` joins the files as those of an archive were, and then they stay in the order given."""
    listed = as_paths(paths) if manners is None else list(map(Path, cast(Sequence[PathLike], paths)))
    if len(listed) > 1 and concat is None:
        raise InputError("several files go into one only with --concat DIMENSION")
    with ExitStack() as stack:
        files, stamps = [], []
        for path in listed:
            stamps.append(size_and_time(path) if path.exists() else (0, 0))
            files.append(opener(path, layout))
            stack.callback(files[-1].release)
        if manners is None and len(files) > 1:
            names = {name for file in files for name in file.variables}
            files = [with_tables_split(file, names) for file in files]
        joined, seams = files[0], dict[str, Seam]()
        if concat is not None:
            joined, seams = join(files, concat) if manners is None else join_as(files, concat, manners)
        yield Inputs(files, joined, seams, concat, layout, stamps)


def loaded(variable: SourceVariable) -> SourceVariable:
    """Bring a variable's values into memory."""
    return replace(variable, values=np.asarray(variable.values[Box.whole(variable.values.shape).slices]), grain=None)

"""The file or files to encode or to compare with, as one set of variables."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tcompress.base.boxes import Box
from tcompress.errors import InputError
from tcompress.sources.formats.registry import format_named, open_source
from tcompress.sources.formats.zarr.store import size_and_time
from tcompress.sources.joined import Seam, join, natural_order
from tcompress.sources.layout import Layout
from tcompress.sources.model import Source, SourceVariable
from tcompress.sources.output import PathLike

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
) -> Iterator[Inputs]:
    listed = as_paths(paths)
    if len(listed) > 1 and concat is None:
        raise InputError("several files go into one only with --concat DIMENSION")
    with ExitStack() as stack:
        files, stamps = [], []
        for path in listed:
            stamps.append(size_and_time(path) if path.exists() else (0, 0))
            files.append(opener(path, layout))
            stack.callback(files[-1].release)
        joined, seams = (files[0], {}) if concat is None else join(files, concat)
        yield Inputs(files, joined, seams, concat, layout, stamps)


def loaded(variable: SourceVariable) -> SourceVariable:
    """Bring a variable's values into memory."""
    return replace(variable, values=np.asarray(variable.values[Box.whole(variable.values.shape).slices]), grain=None)

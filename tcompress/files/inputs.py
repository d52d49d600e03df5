"""The file or files to encode or to compare with, as one set of variables."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tcompress.base.arguments import lengths
from tcompress.base.boxes import Box
from tcompress.errors import InputError
from tcompress.sources.formats.registry import format_named, open_source
from tcompress.sources.joined import Seam, join, natural_order
from tcompress.sources.model import RawLayout, Source, SourceVariable
from tcompress.sources.output import PathLike

Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Inputs:
    files: list[Source]
    whole: Source  # the only file, or all of them joined
    seams: dict[str, Seam]
    concat: str | None
    layout: RawLayout | None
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
            if stamp(path) != before:
                raise InputError(f"{path} changed while it was being read; wait until its writer has finished")


def stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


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


def raw_layout(shape: Sequence[int] | None, dtype: Any, order: str = "C") -> RawLayout | None:
    if shape is None and dtype is None and order == "C":
        return None
    if shape is None or dtype is None:
        raise InputError("raw binary needs both --shape and --dtype")
    if order not in ("C", "F"):
        raise InputError(f"order must be 'C' or 'F', not {order!r}")
    try:
        parsed = np.dtype(dtype)
    except (TypeError, SyntaxError, ValueError) as error:
        raise InputError(f"{dtype!r} is not a type; try float32, float64 or, for big-endian, '>f4'") from error
    if parsed.kind not in "biufc" or parsed.char in "gG":
        raise InputError(f"raw binary must hold numbers of up to 64 bits, not {parsed}")
    if any(length < 0 for length in lengths("shape", shape)):
        raise InputError(f"the shape {tuple(shape)} has a negative length")
    return RawLayout(lengths("shape", shape), parsed, order == "F")


@contextmanager
def open_inputs(
    paths: Paths,
    concat: str | None = None,
    layout: RawLayout | None = None,
    opener: Callable[[Path, RawLayout | None], Source] = open_source,
) -> Iterator[Inputs]:
    listed = as_paths(paths)
    if len(listed) > 1 and concat is None:
        raise InputError("several files go into one only with --concat DIMENSION")
    with ExitStack() as stack:
        files, stamps = [], []
        for path in listed:
            stamps.append(stamp(path) if path.exists() else (0, 0))
            files.append(opener(path, layout))
            stack.callback(files[-1].release)
        joined, seams = (files[0], {}) if concat is None else join(files, concat)
        yield Inputs(files, joined, seams, concat, layout, stamps)


def loaded(variable: SourceVariable) -> SourceVariable:
    """Bring a variable's values into memory."""
    return replace(variable, values=np.asarray(variable.values[Box.whole(variable.values.shape).slices]), grain=None)

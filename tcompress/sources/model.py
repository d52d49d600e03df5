"""What a source file holds, whatever its format."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tcompress.base.arrays import Array, Sliceable
from tcompress.base.boxes import Box, Shape

Attrs = dict[str, Any]


class Slot(Protocol):
    """The place of a variable's values in a file that is being written. Boxes are written in C order."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def grain(self) -> Shape | None:
        """The shape of the file's chunks, if each must be written whole."""

    def write(self, box: Box, values: Array) -> None: ...


@dataclass(frozen=True)
class SourceVariable:
    """One array of a source, as stored: neither unpacked nor masked."""

    name: str  # with its groups, as in "ocean/temp"
    values: Sliceable
    dims: tuple[str, ...] | None = None
    attrs: Attrs = field(default_factory=dict)
    grain: Shape | None = None  # the shape of the source's chunks, if each must be read whole
    deflate: int = 0  # the source's zlib level
    default_fill: Any = None  # what the format puts in cells that nobody wrote
    is_scale: bool = False
    pinned: str = ""  # why the values also stay in the skeleton, and so cannot be lossy

    @property
    def size(self) -> int:
        return math.prod(self.values.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.values.dtype.itemsize


@dataclass(frozen=True)
class Table:
    """A dataset of records, with what its `Source` gets if each member is a variable."""

    members: dict[str, SourceVariable]
    extents: Array  # rows of (offset, length)
    groups: dict[str, Attrs]
    carried: dict[str, str]


@dataclass
class Source:
    """An open file: its arrays, and where its skeleton, which is all its other bytes, lies."""

    path: Path
    format: str  # one of a registered format's `names`
    variables: dict[str, SourceVariable]
    # The skeleton, in rows of (offset, length, count, stride): `count` runs of `length` bytes each.
    pieces: Array
    groups: dict[str, Attrs] = field(default_factory=dict)  # the root is ""
    dimensions: dict[str, int] = field(default_factory=dict)  # of the root, in order; the unused too
    unlimited: tuple[str, ...] = ()
    carried: dict[str, str] = field(default_factory=dict)  # datasets and links that are no variables, and why
    tables: dict[str, Table] = field(default_factory=dict)  # also those that are too short to be variables
    notes: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # why `verify` could not read it with the usual library
    patches: dict[int, bytes] = field(default_factory=dict)  # pieces whose bytes are not the file's, by offset
    bundle: Sliceable | None = None  # bytes that stand for a source that is no one file; `pieces` lie in those
    release: Callable[[], None] = lambda: None  # closes the file; a later read reopens it


def without_attrs(variable: SourceVariable, names: Container[str]) -> SourceVariable:
    return replace(variable, attrs={name: value for name, value in variable.attrs.items() if name not in names})


def pieces_around(holes: Array, size: int) -> Array:
    """Return the pieces of a file of `size` bytes that lie outside the (offset, length) holes.

    >>> pieces_around(np.array([[6, 2], [2, 4]]), 10).tolist()
    [[0, 2, 1, 0], [8, 2, 1, 0]]
    """
    holes = np.asarray(holes, np.int64).reshape(-1, 2)
    holes = holes[holes[:, 1] > 0]
    holes = holes[np.argsort(holes[:, 0])]
    starts = np.append(0, np.maximum.accumulate(holes.sum(axis=1)))
    lengths = np.append(holes[:, 0], size) - starts
    return np.stack([starts, lengths, np.ones_like(starts), np.zeros_like(starts)], axis=1)[lengths > 0]


def unnamed_dim(axis: int, length: int) -> str:
    """Name an axis that has no name. Those of equal length then share one, as they do in ncdump."""
    return f"dim{axis}_{length}"


def listing(words: Sequence[str], most: int) -> str:
    """
    >>> listing("abcde", 3)
    'a, b, c and 2 more'
    """
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if words[most:] else "")


def plain_text(raw: bytes) -> str:
    """Decode a name or an attribute. Older files often hold Latin-1, as in a degree sign."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")

"""What the file commands ask of a compressed file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.container.format.entry import Entry
from tcompress.container.format.loss import Loss
from tcompress.container.format.metadata import Summary
from tcompress.container.read.variable import StoredVariable
from tcompress.files.archives.origin import Origin
from tcompress.files.inputs import Inputs
from tcompress.sources.layout import Layout
from tcompress.sources.model import Attrs
from tcompress.spec.bounds import Bounds
from tcompress.spec.missing import Missing
from tcompress.spec.packing import Packing


class ArchivedVariable(Protocol):
    """A variable of an archive. The members mean what they do in `StoredVariable`."""

    name: str
    shape: Shape
    dtype: np.dtype
    nbytes: int
    dims: tuple[str, ...] | None
    attrs: Attrs
    notes: dict[str, Any]
    bounds: Bounds
    missing: Missing
    sentinels: tuple[float, ...]
    packing: Packing | None
    chunk_shape: Shape
    coords: str | tuple[str, ...] | None
    lost: tuple[Box, ...]
    lacking: tuple[str, ...]

    @property
    def summary(self) -> Summary: ...

    @property
    def points(self) -> Array | None: ...

    def __getitem__(self, key: Any, /) -> Any: ...

    def coarser_tiers(self) -> "Sequence[ArchivedVariable]":
        """Return the variable as it reads at each tier before its last."""

    def entries(self, selection: Any = None) -> list[Entry]:
        """Return the index entries of the chunks that a key touches, or none if the archive has no index."""


class Joining(NamedTuple):
    """How the originals were opened for encoding."""

    file_count: int = 1
    concat: str | None = None
    layout: Layout | None = None


class Archive(Protocol):
    """A .tcz file, or a netCDF-4 or HDF5 file whose fields go through the tcompress filter."""

    @property
    def variables(self) -> Mapping[str, ArchivedVariable]: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def groups(self) -> dict[str, Attrs]:
        """The attributes of each group. The root is ""."""

    @property
    def dimensions(self) -> dict[str, int]:
        """The lengths of the root's declared dimensions."""

    @property
    def unlimited(self) -> tuple[str, ...]: ...

    @property
    def carried(self) -> dict[str, str]:
        """What it holds beside its variables, and why each is not one."""

    @property
    def origin(self) -> Origin | None:
        """The files that it was made from, if it keeps their skeletons."""

    @property
    def joining(self) -> Joining: ...

    def loss(self, name: str) -> Loss:
        """Return a variable's errors, with those that its source had."""

    def reducible(self, feature: str) -> Mapping[str, StoredVariable]:
        """Return the variables in the form that the reductions need, or refuse the named feature."""

    def damage(self) -> list[str]:
        """Check the checksums of the compressed data, and describe each fault."""

    def other_damage(self) -> tuple[list[str], list[str]]:
        """Check what `damage` does not cover. Return the faults, and remarks on what cannot be checked."""

    def differences(self, originals: Inputs, start: int = 0) -> Iterator[str]:
        """Compare with the originals all that is not a variable's values. They begin with the file numbered `start`."""

    def restore(self, path: Path, family: str) -> bool:
        """Write one file with the source's own structure, if that is of this family. Tell whether it was written."""

    def restore_each(self, paths: Sequence[Path], start: int = 0) -> None:
        """Write one of the original files to each path, beginning with the one numbered `start`."""

    def close(self) -> None: ...

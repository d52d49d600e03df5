"""Reading a .tcz file: `open`, and the file and variables that it gives."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.base.limits import DEFAULT_MEMORY
from tcompress.container.format.metadata import Summary
from tcompress.container.read.display import file_html, variable_html
from tcompress.container.read.file import StoredFile
from tcompress.container.read.locations import Location
from tcompress.container.read.variable import StoredVariable
from tcompress.reductions.statistics import Reductions
from tcompress.spec.bounds import Bounds


class Variable(Reductions):
    """A stored variable, like a read-only NumPy array. Indexing decodes only the chunks that it touches.

    Its statistics skip what is declared missing, and are in physical units, as float64. In each of them,
    `axis` is a number, a dimension's name, a tuple of those, or None for all. `box` is integers and slices,
    as a tuple or by axis. `weights` maps an axis to a weight for each of its indices, or a tuple of axes to
    one for each of their cells.
    `keepdims`, `dtype` and `out` are NumPy's, so that `np.mean(variable)` works; `out` must be None.
    """

    @property
    def name(self) -> str:
        """The name, after those of its groups: "ocean/T"."""
        return self._stored.name

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._stored.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the values that indexing gives."""
        return self._stored.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._stored.ndim

    @property
    def size(self) -> int:
        """The number of values."""
        return self._stored.size

    @property
    def nbytes(self) -> int:
        """The size when decoded; `summary.nbytes` is the size in the file."""
        return self._stored.nbytes

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The name of each axis, if they were given."""
        return self._stored.dims

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes."""
        return self._stored.attrs

    @property
    def bounds(self) -> Bounds:
        """The error bounds that it was encoded under."""
        return self._stored.bounds

    @property
    def summary(self) -> Summary:
        """The size, the errors reached and the extremes, from the index: nothing is decoded."""
        return self._stored.summary

    @property
    def chunk_shape(self) -> Shape:
        """The shape of a chunk; those at the far edges may be smaller."""
        return self._stored.chunk_shape

    @property
    def coords(self) -> str | tuple[str, ...] | None:
        """The names of the variables that hold the points of its mesh, if it lies on one."""
        return self._stored.coords

    @property
    def sentinels(self) -> tuple[float, ...]:
        """Values that were kept exactly because they look like markers of missing values."""
        return self._stored.sentinels

    @property
    def lost(self) -> tuple[Box, ...]:
        """The regions that `recover` could not save."""
        return self._stored.lost

    def with_fill_value(self, *values: float) -> "Variable":
        """Return the same variable, in whose statistics these stored values count as missing too."""
        return Variable(self._stored.with_fill_value(*values))

    def __getitem__(self, key: Any) -> Any:
        """Decode the values at integers, slices, `...`, None, or a list of integers or booleans for each axis."""
        return self._stored[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._stored.__array__(dtype, copy)

    def __len__(self) -> int:
        return len(self._stored)

    def _repr_html_(self) -> str:
        return variable_html(self._stored)

    def __repr__(self) -> str:
        return repr(self._stored)


class File(Mapping[str, Variable]):
    """The variables of a file as they were when `open` was called. Any number of threads may read them."""

    def __init__(self, stored: StoredFile) -> None:
        self._stored = stored
        self._variables = {name: Variable(each) for name, each in stored.items()}

    @property
    def attrs(self) -> dict[str, Any]:
        """The file's own attributes."""
        return self._stored.attrs

    @property
    def groups(self) -> dict[str, dict[str, Any]]:
        """The attributes of each group, by its path."""
        return self._stored.groups

    @property
    def nbytes(self) -> int:
        """The file's size."""
        return self._stored.nbytes

    @property
    def blobs(self) -> tuple[str, ...]:
        """The names of what `write_blob` stored."""
        return tuple(self._stored.blobs)

    def read_blob(self, name: str) -> Iterator[bytes]:
        """Yield the bytes that `write_blob` stored, piece by piece."""
        return self._stored.read_blob(name)

    def check(self) -> list[str]:
        """Check every byte against its checksum, and describe each fault. Nothing is decoded."""
        return self._stored.check()

    def close(self) -> None:
        """Close the file, and free the chunks that were kept."""
        self._stored.close()

    def __getitem__(self, name: str) -> Variable:
        return self._variables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return File, (self._stored,)

    def _repr_html_(self) -> str:
        return file_html(self._stored)

    def __repr__(self) -> str:
        return repr(self._stored)


def open(
    location: Location,
    *,
    tier: int | None = None,
    workers: int | None = None,
    memory: int = DEFAULT_MEMORY,
    storage_options: dict[str, Any] | None = None,
) -> File:
    """Open a .tcz file as a mapping of lazy variables.

    Args:
        location: a path, an fsspec URL or a binary file.
        tier: read only up to this tier, from 0 for the coarsest. Each variable then has that tier's `bounds`.
        workers: threads; by default one for each core.
        memory: the bytes that decoding may use, beside its result.
        storage_options: passed to fsspec with a URL.
    """
    return File(StoredFile(location, workers, memory, storage_options, tier=tier))


def stored(variable: Variable) -> StoredVariable:
    """Return the container's own variable, for the parts of tcompress that work on its chunks."""
    return variable._stored

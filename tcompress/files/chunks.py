"""The shape of the chunks of a file's variables."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tcompress.base.arguments import positive
from tcompress.base.boxes import Shape
from tcompress.base.limits import check_chunk_size
from tcompress.errors import InputError
from tcompress.filters import stepwise
from tcompress.pipeline.chunking import CHUNK_VALUES, chunk_shape, planned_chunk, working_bytes
from tcompress.sources.fields.roles import SMALLEST_FIELD
from tcompress.sources.model import SourceVariable, listing
from tcompress.spec.settings import Settings
from tcompress.spec.structure import Structure

_FEWEST_STEPS = 16  # of a series
# Reading a step fetches all the chunks that it touches. Together they have about so many values, or so many steps.
_BAND_VALUES, _DEEP_ENOUGH = 1 << 25, 64


class Chunking:
    """Chooses chunks for a .tcz file or, if `filtered`, for a file that is read through the HDF5 filter."""

    def __init__(self, keywords: Mapping[str, Any], variables: Mapping[str, SourceVariable], filtered: bool) -> None:
        self._filtered, self._asked = filtered, checked(keywords.get("chunks"), variables.values())
        self._bytes_along = Counter[Any]()
        for variable in variables.values():
            self._bytes_along[first_dimension(variable)] += variable.nbytes

    def is_series(self, variable: SourceVariable, settings: Settings, structure: Structure) -> bool:
        """Tell whether to spend some bytes so that single steps are quick to read. Time must be the first axis."""
        if self._filtered or self._asked_of(variable) or settings.bounds.lossless or structure.time_axis != 0:
            return False
        return settings.options.effort == "default" and variable.values.shape[0] >= _FEWEST_STEPS

    def shape(self, variable: SourceVariable, settings: Settings, memory: int) -> Shape:
        """Return the lengths that were asked for, and along the other axes those that suit the output."""
        shape, dtype = variable.values.shape, variable.values.dtype
        own = self._planned(variable, settings, memory)
        asked = {axis: min(length, max(shape[axis], 1)) for axis, length in self._asked_of(variable).items()}
        if not asked:
            return own
        # The other axes share the room that the given lengths leave.
        most = stepwise.most_values(dtype) if self._filtered else CHUNK_VALUES
        room = min(memory, working_bytes(most, dtype)) // math.prod(asked.values())
        longest = self._longest(variable, settings)
        free = tuple(1 if axis in asked else length for axis, length in enumerate(longest))
        chunks = tuple(asked.get(axis, n) for axis, n in enumerate(chunk_shape(free, dtype, "default", room)))
        # `time=1` is meant for fields, and would cut a table of times into single values.
        if settings.bounds.lossless and math.prod(chunks) < SMALLEST_FIELD:
            return own
        try:
            check_chunk_size(chunks, dtype)
        except InputError as error:
            raise InputError(f"--chunks for {variable.name}: {error}") from error
        return chunks

    def _planned(self, variable: SourceVariable, settings: Settings, memory: int) -> Shape:
        if self._filtered:
            return stepwise.chunk_shape(self._longest(variable, settings), settings, memory)
        shape = variable.values.shape
        if settings.options.series and settings.points is None:
            most = max(_DEEP_ENOUGH, _BAND_VALUES * shape[0] // max(variable.size, 1))
            shape = -(-shape[0] // -(-shape[0] // most)), *shape[1:]
        return planned_chunk(shape, settings, memory)

    def _longest(self, variable: SourceVariable, settings: Settings) -> Shape:
        """Return the most that a chunk may span along each axis."""
        if not self._filtered or not variable.size:
            return variable.values.shape
        # A loop over the steps may read all the variables that have them, in turn.
        together = self._bytes_along[first_dimension(variable)] / variable.nbytes
        return stepwise.band_shape(variable.values.shape, settings, together)

    def _asked_of(self, variable: SourceVariable) -> dict[int, int]:
        if isinstance(self._asked, dict):
            return {axis: self._asked[dim] for axis, dim in enumerate(variable.dims or ()) if dim in self._asked}
        return dict(enumerate(self._asked)) if len(self._asked) == len(variable.values.shape) else {}


def first_dimension(variable: SourceVariable) -> Any:
    """Return a key that is the same for the variables of one group that have the same first axis."""
    return posixpath.dirname(variable.name), (variable.dims or ())[:1], variable.values.shape[:1]


def checked(chunks: Any, variables: Iterable[SourceVariable]) -> dict[str, int] | Shape:
    """Return the lengths that a user asks for, by dimension or by position, if they fit some variable."""
    if chunks is None:
        return {}
    if isinstance(chunks, Mapping):
        known = list(dict.fromkeys(dim for each in variables for dim in each.dims or ()))
        if unknown := [dim for dim in chunks if dim not in known]:
            hint = f"there are: {listing(known, 20)}" if known else "the axes have no names, so give a length for each"
            raise InputError(f"--chunks: there is no dimension {unknown[0]}; {hint}")
        return {dim: positive(f"a chunk's length along {dim}", length) for dim, length in chunks.items()}
    if isinstance(chunks, str | bytes) or not np.iterable(chunks):
        raise InputError(f"chunks must be a length for each axis, or a mapping from dimensions to lengths: {chunks!r}")
    lengths = tuple(positive("a chunk's length", length) for length in chunks)
    if not lengths or all(len(each.values.shape) != len(lengths) for each in variables):
        raise InputError(f"--chunks gives {len(lengths)} lengths, but no array has so many axes")
    return lengths

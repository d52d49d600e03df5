"""Encoding for containers that decode, patch and encode a chunk again on every partial write.

Decoded values lie in their originals' cells of one fixed grid, so encoding them again adds no
error. Only a bound that needs no statistic of the data can fix a grid.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from tcompress.base.arguments import is_array
from tcompress.base.arrays import Array, is_numeric
from tcompress.base.boxes import Box
from tcompress.base.limits import DEFAULT_MEMORY, check_chunk_size
from tcompress.errors import InputError
from tcompress.filters import framing
from tcompress.filters.markers import likely_markers
from tcompress.pipeline import sequence
from tcompress.pipeline.executor import Threads
from tcompress.spec.bounds import Bounds
from tcompress.spec.keywords import IN_NO_FILTER, ArrayKeywords, FilterKeywords, ValueKeywords, check_names, declared
from tcompress.spec.options import Effort, Method
from tcompress.spec.settings import Settings

_MOST_OFF_GRID = 64  # distinct values; each takes a pass over the chunk


@dataclass(frozen=True)
class Snapped:
    """What a filter is asked for."""

    bounds: Bounds
    effort: Effort = "default"
    method: Method = "auto"
    fill_value: float | None = None

    @classmethod
    def of(cls, instead: str, keywords: FilterKeywords) -> "Snapped":
        """Check a user's keywords; `instead` names the call that takes the bounds that are refused."""
        if is_array(keywords.get("abs_error")):
            raise InputError(f"an array for abs_error {IN_NO_FILTER}")
        if refused := [name for name in declared(ValueKeywords) if name in keywords.keys() - declared(FilterKeywords)]:
            raise InputError(
                f"a filter sees one chunk at a time, so it cannot keep {refused[0]}: "
                f"give it abs_error, pointwise_rel_error or lossless=True, or use {instead}"
            )
        check_names(keywords, FilterKeywords)
        settings = Settings.of("f8", (), cast(ArrayKeywords, keywords))
        if len(named := [bound.keyword for bound in settings.bounds.each]) > 1:
            raise InputError(f"a filter keeps one bound; for {' with '.join(named)}, use {instead}")
        if len(settings.missing.values) > 1:
            raise InputError(f"a filter takes one fill_value; for several, use {instead}")
        bounds = Bounds(lossless=True) if settings.bounds.lossless else settings.bounds
        return cls(bounds, settings.options.effort, settings.options.method, *settings.missing.values)

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that `of` takes."""
        fill = {} if self.fill_value is None else {"fill_value": self.fill_value}
        return self.bounds.as_dict() | {"effort": self.effort, "method": self.method} | fill

    def settings(self, dtype: np.dtype, shape: tuple[int, ...]) -> Settings:
        """Return the settings for chunks of this dtype and shape, or say why there is none."""
        if not is_numeric(dtype):
            raise InputError(f"tcompress compresses numbers of up to 64 bits, not values of dtype {dtype}")
        check_chunk_size(shape, dtype)
        settings = Settings.of(dtype, shape, cast(ArrayKeywords, self.as_dict()))
        return replace(settings, options=replace(settings.options, snapped=not self.bounds.lossless))

    def encode(self, values: Array, container_fill: Any = None, workers: int = 1) -> bytes:
        """Return a framed chunk. The container's own fill value, if it has one, is kept exactly."""
        has_fill = container_fill is not None and np.isfinite(container_fill)
        return self._encode(values, (np.asarray(container_fill).real.item(),) if has_fill else (), workers)

    def encode_exactly(self, values: Array, workers: int = 1) -> bytes:
        """Return a framed chunk that keeps every bit, and is as small as `encode`'s if the values are on the grid.

        A few values that a filter decodes are off it: the markers, and the ends of each chunk's range.
        """
        if not self.bounds.lossless:
            chunk, changed = self._attempt(values, (), workers)
            if 0 < len(changed) <= _MOST_OFF_GRID:
                chunk, changed = self._attempt(values, tuple(changed.real.tolist()), workers)
            if not len(changed):
                return chunk
        return self.lossless().encode(values, workers=workers)

    def lossless(self) -> "Snapped":
        return Snapped(Bounds(lossless=True), self.effort, self.method)

    def _attempt(self, values: Array, exact: tuple[float, ...], workers: int) -> tuple[bytes, Array]:
        """Return a framed chunk, and the distinct values whose bits it changes."""
        chunk = self._encode(values, exact, workers)
        layout, data = framing.Framing.parse(chunk)
        bits = f"V{values.itemsize}"
        return chunk, np.unique(values[layout.decode(data, workers=workers).view(bits) != values.view(bits)])

    def _encode(self, values: Array, exact: tuple[float, ...], workers: int) -> bytes:
        settings = _settings(self, values.dtype, values.shape, exact)
        layout = framing.Framing.of(values)
        if 0 in layout.coded:
            return layout.pack(b"")
        coded = (values.T if layout.fortran else values)[Box.whole(layout.coded).key]
        blocks = Threads(workers, DEFAULT_MEMORY).blocks(coded, settings, layout.coded)
        survey = sequence.survey(blocks, settings)
        if markers := likely_markers(survey, settings.dtype):
            settings = _settings(self, values.dtype, values.shape, exact + markers)
        ((_, chunk),) = sequence.encode(blocks, settings, survey).chunks
        return layout.pack(chunk.data)


@lru_cache(maxsize=256)
def _settings(asked: Snapped, dtype: np.dtype, shape: tuple[int, ...], exact: tuple[float, ...]) -> Settings:
    """Return the settings that keep some more values exact. A dataset's chunks nearly all have the same."""
    settings = asked.settings(dtype, shape)
    return replace(settings, missing=settings.missing.with_values(exact))

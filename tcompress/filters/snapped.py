"""Encoding for containers that decode, patch and encode a chunk again on every partial write.

Decoded values lie in their originals' cells of one fixed grid, so encoding them again adds no
error. Only a bound that needs no statistic of the data can fix a grid.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.base.arrays import Array, is_numeric
from tcompress.base.boxes import Box
from tcompress.base.limits import check_chunk_size
from tcompress.errors import InputError
from tcompress.filters import framing
from tcompress.filters.markers import likely_markers
from tcompress.pipeline.chunks import encode_box
from tcompress.pipeline.recipe import Recipe
from tcompress.spec.bounds import LIMITS, Bounds
from tcompress.spec.missing import Missing
from tcompress.spec.options import Effort, Method

GRID_BOUNDS = ("abs_error", "pointwise_rel_error")
_MOST_OFF_GRID = 64  # distinct values; each takes a pass over the chunk


@dataclass(frozen=True)
class Snapped:
    """What a filter is asked for."""

    bounds: Bounds
    effort: Effort = "default"
    method: Method = "auto"
    fill_value: float | None = None

    @classmethod
    def of(cls, instead: str, **settings: Any) -> "Snapped":
        """Check a user's keywords; `instead` names the call that takes the bounds that are refused."""
        if unknown := sorted({"range_per", "missing", "packing", "keep_zeros"} & settings.keys()):
            raise InputError(f"a filter does not take {unknown[0]}: use {instead}")
        recipe = Recipe.of("f8", 0, **settings)
        named = [name for name in LIMITS if name in recipe.bounds.as_dict()]
        if refused := [name for name in named if name not in GRID_BOUNDS]:
            raise InputError(
                f"a filter sees one chunk at a time, so it cannot keep {refused[0]}: "
                f"give it abs_error, pointwise_rel_error or lossless=True, or use {instead}"
            )
        if len(named) > 1:
            raise InputError(f"a filter keeps one bound; for {' with '.join(named)}, use {instead}")
        if len(recipe.missing.values) > 1:
            raise InputError(f"a filter takes one fill_value; for several, use {instead}")
        bounds = Bounds(lossless=True) if recipe.bounds.lossless else recipe.bounds
        return cls(bounds, recipe.options.effort, recipe.options.method, *recipe.missing.values)

    def as_dict(self) -> dict[str, Any]:
        """Return the keywords that `of` takes."""
        fill = {} if self.fill_value is None else {"fill_value": self.fill_value}
        return self.bounds.as_dict() | {"effort": self.effort, "method": self.method} | fill

    def recipe(self, dtype: np.dtype, shape: tuple[int, ...]) -> Recipe:
        """Return the recipe for chunks of this dtype and shape, or say why there is none."""
        if not is_numeric(dtype):
            raise InputError(f"tcompress compresses numbers of up to 64 bits, not values of dtype {dtype}")
        check_chunk_size(shape, dtype)
        recipe = Recipe.of(dtype, len(shape), **self.as_dict())
        return replace(recipe, options=replace(recipe.options, snapped=not self.bounds.lossless))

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
        layout, data = framing.Layout.parse(chunk)
        bits = f"V{values.itemsize}"
        return chunk, np.unique(values[layout.decode(data, workers=workers).view(bits) != values.view(bits)])

    def _encode(self, values: Array, exact: tuple[float, ...], workers: int) -> bytes:
        recipe = self.recipe(values.dtype, values.shape)
        recipe = replace(recipe, missing=_with_values(recipe.missing, exact))
        layout = framing.Layout.of(values)
        box = Box.whole(layout.coded)
        if not box.size:
            return layout.pack(b"")
        coded = recipe.read(values.T if layout.fortran else values, box)
        survey = recipe.survey(coded, boxes=[box])
        tolerance = recipe.tolerance(survey)
        tolerance = replace(tolerance, missing=_with_values(tolerance.missing, likely_markers(survey, recipe.dtype)))
        return layout.pack(encode_box(coded, box, tolerance, recipe.options, workers).data)


def _with_values(missing: Missing, values: tuple[float, ...]) -> Missing:
    return replace(missing, values=missing.values + values)

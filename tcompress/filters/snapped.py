"""Encoding for containers that decode, patch and encode a chunk again on every partial write.

Decoded values lie in their originals' cells of one fixed grid, so encoding them again adds no
error. Only a bound that needs no statistic of the data can fix a grid.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tcompress.codec.bounds import LIMITS, Bounds
from tcompress.codec.settings import Array, Effort, Method, Tolerance
from tcompress.codec.survey import Survey
from tcompress.container.boxes import Box
from tcompress.container.encoding import encode_box
from tcompress.container.metadata import check_chunk_size
from tcompress.container.recipe import Recipe
from tcompress.container.values import is_numeric
from tcompress.errors import InputError
from tcompress.filters import framing

GRID_BOUNDS = ("abs_error", "pointwise_rel_error")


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
        recipe = self.recipe(values.dtype, values.shape)
        if container_fill is not None and np.isfinite(container_fill):
            fills = (*recipe.missing.values, np.asarray(container_fill).real.item())
            recipe = replace(recipe, missing=replace(recipe.missing, values=fills))
        layout = framing.Layout.of(values)
        box = Box.whole(layout.coded)
        if not box.size:
            return layout.pack(b"")
        coded = recipe.read(values.T if layout.fortran else values, box)
        survey = recipe.survey(coded, boxes=[box])
        tolerance = _with_markers(recipe.tolerance(survey), survey)
        return layout.pack(encode_box(coded, box, tolerance, recipe.options, workers).data)


def _with_markers(tolerance: Tolerance, survey: Survey) -> Tolerance:
    """Keep an extreme exact if it is a whole number that stands apart.

    A filter cannot read attributes, so this is all that it sees of a `missing_value` such as −1.
    """
    ends = [survey.extremes[:2], survey.extremes[:-3:-1]] if len(survey.extremes) > 1 else []
    markers = tuple(
        end
        for end, inner in ends
        if end and end % 1 == 0 and abs(end - inner) > min(tolerance.absolute, tolerance.relative * abs(end))
    )
    return replace(tolerance, missing=replace(tolerance.missing, values=tolerance.missing.values + markers))

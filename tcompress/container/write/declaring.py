"""From a user's keywords to a new variable's declaration and settings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tcompress.base.arguments import lengths
from tcompress.base.arrays import Array
from tcompress.container.format.metadata import Declaration
from tcompress.pipeline.chunking import planned_chunk
from tcompress.spec.keywords import VariableKeywords
from tcompress.spec.points import Coords
from tcompress.spec.settings import Settings


def declare(
    name: str,
    shape: Sequence[int],
    dtype: Any,
    memory: int,
    keywords: VariableKeywords,
    mesh: tuple[Coords, Array] | None = None,
) -> tuple[Declaration, Settings]:
    """Check what is said of a variable, and plan its chunks. A `mesh` is the names of its points, and those."""
    shape, dims, chunks = lengths("shape", shape), keywords.get("dims"), keywords.get("chunks")
    names = None if dims is None else (dims,) if isinstance(dims, str) else tuple(dims)
    settings = Settings.of(dtype, shape, keywords, names, keywords.get("attrs"))
    coords, points = mesh or (None, None)
    settings = replace(settings, points=points, request=settings.request and replace(settings.request, name=name))
    if chunks is None:
        chunks = planned_chunk(shape, settings, memory)
    elif len(chunks := lengths("chunks", chunks)) == len(shape):
        chunks = tuple(min(step, max(length, 1)) for step, length in zip(chunks, shape))
    return Declaration.of(name, shape, chunks, settings, names, keywords.get("attrs"), coords), settings

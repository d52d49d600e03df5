"""The shape of the chunks of a file's variables."""

from collections.abc import Mapping
from typing import Any

from tcompress.base.boxes import Shape
from tcompress.filters import sealed
from tcompress.pipeline.chunking import chunk_shape
from tcompress.sources.model import SourceVariable
from tcompress.spec.settings import Settings


class Chunking:
    """Chooses chunks for a .tcz file or, if `filtered`, for a file that is read through the HDF5 filter."""

    def __init__(self, keywords: Mapping[str, Any], variables: Mapping[str, SourceVariable], filtered: bool) -> None:
        self._filtered = filtered

    def shape(self, variable: SourceVariable, settings: Settings, memory: int) -> Shape:
        plan = sealed.chunk_shape if self._filtered else chunk_shape
        return plan(variable.values.shape, variable.values.dtype, settings.options.effort, memory)

"""The kinds of recast chunk, by their numbers in the format."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tcompress.base.arrays import Array
from tcompress.codec import wire
from tcompress.codec.components import Part


class ParseInner(Protocol):
    def __call__(self, data: wire.Buffer, shape: tuple[int, ...], dtype: np.dtype, coords: Array | None) -> Part:
        """Parse a chunk within this one, which is of a plain, constant, modelled or shifted kind."""


Parser = Callable[[wire.Reader, tuple[int, ...], np.dtype, Array | None, ParseInner], Part]
PARSERS: dict[int, Parser] = {}

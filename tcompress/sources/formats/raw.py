"""Raw binary, whose shape and type the user gives."""

import math
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.formats.single_array import SingleArray, single_array
from tcompress.sources.layout import Layout, raw_only
from tcompress.sources.model import Source


class Raw(SingleArray):
    names = ("RAW",)
    family = "raw"
    suffixes = (".raw", ".bin", ".dat", ".f32", ".f64")

    def recognises(self, path: Path, head: bytes) -> bool:
        return False

    def open(self, path: Path, layout: Layout | None) -> Source:
        layout = raw_only(layout)
        size, expected = path.stat().st_size, math.prod(layout.shape) * layout.dtype.itemsize
        # The size is the only check of the shape and type. A type of half the width leaves as much again.
        rest = size - layout.offset - expected
        if rest and not (layout.offset and 0 < rest < expected):
            after = f" after an offset of {layout.offset:,}" * bool(layout.offset)
            hint = f"; if the rest is a header, give --offset {size - expected}" * (0 < size - expected < expected)
            raise InputError(f"{path} has {size:,} bytes, but {layout} takes {expected:,}{after}{hint}")
        source = single_array(path, "RAW", layout.offset, layout)
        source.notes += [f"the {rest:,} bytes after the array are kept as they are"] * bool(rest)
        return source

    def map(self, path: Path, layout: Layout | None) -> Array:
        layout = raw_only(layout)
        if 0 in layout.shape:  # An empty file cannot be mapped.
            return np.empty(layout.shape, layout.dtype)
        return np.memmap(path, layout.dtype, "r", layout.offset, layout.shape, "F" if layout.fortran else "C")

    def header(self, shape: Shape, dtype: np.dtype) -> bytes:
        return b""

"""Raw binary, whose shape and type the user gives."""

import math
from pathlib import Path

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.formats.single_array import SingleArray, single_array
from tcompress.sources.layout import Layout, RawLayout
from tcompress.sources.model import Source


class Raw(SingleArray):
    names = ("RAW",)
    family = "raw"
    suffixes = (".raw", ".bin", ".dat", ".f32", ".f64")

    def recognises(self, path: Path, head: bytes) -> bool:
        return False

    def open(self, path: Path, layout: Layout | None) -> Source:
        layout = required(layout)
        size, expected = path.stat().st_size, math.prod(layout.shape) * layout.dtype.itemsize
        if size != expected:
            shape = " x ".join(map(str, layout.shape))
            hint = "; Fortran record markers would explain the difference" if size - expected in (8, 16) else ""
            raise InputError(f"{path} has {size:,} bytes, but {shape} of {layout.dtype} takes {expected:,}{hint}")
        return single_array(path, "RAW", 0, layout)

    def map(self, path: Path, layout: Layout | None) -> Array:
        layout = required(layout)
        if 0 in layout.shape:  # An empty file cannot be mapped.
            return np.empty(layout.shape, layout.dtype)
        return np.memmap(path, layout.dtype, "r", shape=layout.shape, order="F" if layout.fortran else "C")

    def header(self, shape: Shape, dtype: np.dtype) -> bytes:
        return b""


def required(layout: Layout | None) -> RawLayout:
    if not isinstance(layout, RawLayout):
        raise InputError("raw binary needs both --shape and --dtype")
    return layout

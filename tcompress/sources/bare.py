"""Files of one array: .npy and raw binary."""

import math
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.flat import FlatArray, packed_strides
from tcompress.sources.model import Source, SourceVariable, pieces_around

NPY_MAGIC = b"\x93NUMPY"
NAME = "data"
ARRAY_KINDS = "biufcSUMm"


@dataclass(frozen=True)
class RawLayout:
    """What a raw file does not say of itself."""

    shape: Shape
    dtype: np.dtype
    fortran: bool = False


def open_npy(path: Path) -> Source:
    try:
        # Mapping reads only the header, checks the length, and refuses pickled objects.
        with np.errstate(over="raise"):
            mapped = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, SyntaxError, TypeError, ArithmeticError, TokenError) as error:
        raise InputError(f"{path} is not a whole .npy file of plain values: {error}") from error
    size = path.stat().st_size
    if mapped.dtype.kind not in ARRAY_KINDS or mapped.dtype.char in "gG":
        return Source(path, "NPY", {}, pieces_around(np.empty(0), size), carried={NAME: f"type {mapped.dtype}"})
    layout = RawLayout(mapped.shape, mapped.dtype, not mapped.flags.c_contiguous)
    return single_array(path, "NPY", mapped.offset, layout)


def open_raw(path: Path, layout: RawLayout) -> Source:
    size, expected = path.stat().st_size, math.prod(layout.shape) * layout.dtype.itemsize
    if size != expected:
        shape = " x ".join(map(str, layout.shape))
        hint = "; Fortran record markers would explain the difference" if size - expected in (8, 16) else ""
        raise InputError(f"{path} has {size:,} bytes, but {shape} of {layout.dtype} takes {expected:,}{hint}")
    return single_array(path, "RAW", 0, layout)


def single_array(path: Path, format: str, offset: int, layout: RawLayout) -> Source:
    step = -1 if layout.fortran else 1
    strides = packed_strides(layout.shape[::step], layout.dtype.itemsize)[::step]
    values = FlatArray(path, offset, layout.shape, layout.dtype, strides)
    pieces = pieces_around(np.array([offset, values.end - offset]), path.stat().st_size)
    return Source(path, format, {NAME: SourceVariable(NAME, values)}, pieces)

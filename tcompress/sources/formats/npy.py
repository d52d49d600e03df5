"""NumPy's .npy files."""

import io
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Shape
from tcompress.errors import InputError
from tcompress.sources.formats.single_array import NAME, SingleArray, single_array
from tcompress.sources.layout import Layout, RawLayout
from tcompress.sources.model import Source, pieces_around

ARRAY_KINDS = "biufcSUMm"
_MAPPED_PAST_THE_END = 8  # an error of Windows, whose text blames the memory


class Npy(SingleArray):
    names = ("NPY",)
    family = "npy"
    suffixes = (".npy",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith(np.lib.format.MAGIC_PREFIX)

    def open(self, path: Path, layout: Layout | None) -> Source:
        try:
            # Mapping reads only the header, checks the length, and refuses pickled objects.
            with np.errstate(over="raise"):
                mapped = np.load(path, mmap_mode="r")
        except (ValueError, EOFError, SyntaxError, TypeError, ArithmeticError, TokenError) as error:
            raise InputError(f"{path} is not a whole .npy file of plain values: {error}") from error
        except OSError as error:
            if getattr(error, "winerror", None) != _MAPPED_PAST_THE_END:
                raise
            raise InputError(f"{path} is not a whole .npy file: it is shorter than its header says") from error
        size = path.stat().st_size
        if mapped.dtype.kind not in ARRAY_KINDS or mapped.dtype.char in "gG":
            return Source(path, "NPY", {}, pieces_around(np.empty(0), size), carried={NAME: f"type {mapped.dtype}"})
        layout = RawLayout(mapped.shape, mapped.dtype, not mapped.flags.c_contiguous)
        return single_array(path, "NPY", mapped.offset, layout)

    def map(self, path: Path, layout: Layout | None) -> Array:
        return np.load(path, mmap_mode="r")

    def header(self, shape: Shape, dtype: np.dtype) -> bytes:
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        return header.getvalue()

"""What all formats need to write a new file. That is done when a source cannot be restored, or a part is wanted."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tcompress.base.arrays import Array
from tcompress.base.boxes import Box, Shape
from tcompress.errors import InputError
from tcompress.sources.access.tiles import grow
from tcompress.sources.model import Attrs, SourceVariable

CHUNK_CELLS = 1 << 18
TIME_UNITS = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}
TIME_UNITS |= {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass(frozen=True)
class ExportContents:
    """What a new file is to hold."""

    variables: dict[str, SourceVariable]
    groups: dict[str, Attrs] = field(default_factory=dict)
    unlimited: tuple[str, ...] = ()
    dimensions: dict[str, int] = field(default_factory=dict)  # to define first, in this order


@dataclass(frozen=True)
class LibrarySlot:
    """A variable of h5py or netCDF4."""

    target: Any
    shape: Shape
    dtype: np.dtype
    grain: Shape | None
    stored: np.dtype  # object for text of any length

    def write(self, box: Box, values: Array) -> None:
        if self.stored.kind == "O" and values.dtype.kind == "S":
            values = np.asarray(np.strings.decode(values, errors="replace"))
        self.target[box.slices or ...] = values.astype(self.stored, copy=False)[()]


def time_attrs(dtype: np.dtype) -> Attrs:
    """Describe NumPy's times, which both libraries store as counts, in CF's terms."""
    if dtype.kind not in "Mm":
        return {}
    code, count = np.datetime_data(dtype)
    if code not in TIME_UNITS or count != 1:
        raise InputError(f"values of type {dtype} can be written only to .npy or raw files")
    return {"units": TIME_UNITS[code] + (" since 1970-01-01" if dtype.kind == "M" else "")}


def chunks_for(variable: SourceVariable, growable: bool = False) -> Shape | None:
    shape = variable.values.shape
    if not shape or not (growable or (variable.deflate and variable.size)):
        return None
    return grow((1,) * len(shape), shape, CHUNK_CELLS)


def attr_value(value: Any) -> Any:
    """Reduce an attribute to text, a list of texts or plain numbers."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, list | tuple) and not all(np.isscalar(item) for item in value):
        return json.dumps(value, default=str)
    array = np.asarray(value)
    if array.dtype.kind in "US":
        return array.astype(str).ravel().tolist()
    return array if array.dtype.kind in "biufc" else json.dumps(value, default=str)

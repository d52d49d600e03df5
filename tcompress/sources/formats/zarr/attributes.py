"""Dimensions' names and `_FillValue`, which xarray and netCDF keep in a store in ways of their own."""

import base64
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from tcompress.sources.formats.export import attr_value
from tcompress.sources.formats.zarr.codecs import Document
from tcompress.sources.model import Attrs, plain_text, unnamed_dim

DIMENSIONS = "_ARRAY_DIMENSIONS"  # format 2 has no names for them itself
FILL = "_FillValue"
_DOUBLE = struct.Struct("<d")


def visible(attrs: Attrs) -> Attrs:
    return {name: value for name, value in attrs.items() if name != DIMENSIONS and name[:7].lower() != "_nczarr"}


def dims_of(document: Document, attrs: Attrs) -> tuple[str, ...] | None:
    names, shape = document.get("dimension_names") or attrs.get(DIMENSIONS), document["shape"]
    if not isinstance(names, list) or len(names) != len(shape) or (shape and not any(names)):
        return None
    return tuple(str(name or unnamed_dim(axis, length)) for axis, (name, length) in enumerate(zip(names, shape)))


def read_attrs(document: Document, attrs: Attrs, dtype: np.dtype, fill_value: Any) -> Attrs:
    """Return an array's attributes as netCDF would have them."""
    found = visible(attrs)
    if document["zarr_format"] == 2 and DIMENSIONS in attrs and fill_value is not None and dtype.kind in "iuf":
        found[FILL] = fill_value
    elif FILL in found:
        with suppress(ValueError, TypeError, OverflowError, struct.error), np.errstate(all="ignore"):
            found[FILL] = _decoded_fill(found[FILL], dtype)
    return found


def _decoded_fill(given: Any, dtype: np.dtype) -> Any:
    if dtype.kind == "c":
        return dtype.type(complex(*(_decoded_fill(part, np.dtype(float)) for part in given)))
    if dtype.kind == "S":
        return base64.b64decode(given, validate=True)
    if dtype.kind == "f" and isinstance(given, str) and given.endswith("="):
        given = _DOUBLE.unpack(base64.b64decode(given))[0]
    return dtype.type(given) if dtype.kind == "f" or (dtype.kind in "iu" and isinstance(given, int)) else given


def encoded_fill(fill: Any, dtype: np.dtype) -> Any:
    """Spell `_FillValue` as xarray wants it in format 3."""
    if dtype.kind == "c":
        return [encoded_fill(part, np.dtype(float)) for part in (np.real(fill), np.imag(fill))]
    return base64.b64encode(_DOUBLE.pack(fill)).decode() if dtype.kind == "f" else int(fill)


def json_attrs(attrs: Attrs) -> Attrs:
    return {name: _plain(value) for name, value in attrs.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return json_attrs(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return plain_text(value)
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.dtype.kind not in "Mm" else attr_value(value.astype(str))
    return [value.real, value.imag] if isinstance(value, complex) else value

"""What the conventions of scientific files say of a variable."""

from tcompress.sources.conventions.attributes import (
    VALUE_ATTRS,
    Reinterpreted,
    missing_of,
    netcdf_default_fill,
    netcdf_fill,
    text,
    unpacked_attrs,
    with_true_sign,
)

__all__ = [
    "VALUE_ATTRS",
    "Reinterpreted",
    "missing_of",
    "netcdf_default_fill",
    "netcdf_fill",
    "text",
    "unpacked_attrs",
    "with_true_sign",
]
